//! Rewrites image names in text so that they point at a mirror registry. The regular expressions are also valid in Go,
//! so that a chart's templates can run them.

use std::collections::{BTreeMap, BTreeSet};

use egs_engine::Value;
use regex::Regex;

use super::find::Mention;
use super::reference::{Image, has_version, split_host};
use crate::object::PLACEHOLDER;
use crate::os::words::listed;

/// The pattern that must precede an unambiguous image name, which has a registry or a tag.
const ANYWHERE: &str = r#"^|[\s"'=,\[(]"#;
/// The pattern that must precede a name such as `team/app`, which could also be a path.
const AS_A_VALUE: &str = r#"(?:[iI]mage|IMAGE|repository|registry|name|value)\\?["']?\s*[:=]\s*\\?["']?"#;
/// The pattern that must precede a name such as `nginx`, which could also be an ordinary word.
const AFTER_ITS_KEY: &str = r#"(?:[iI]mage|IMAGE|repository|registry)\\?["']?\s*[:=]\s*\\?["']?"#;
const AS_A_REPOSITORY: &str = r#"repository\\?["']?\s*:\s*\\?["']?"#;
/// The pattern that must follow an image name.
const AFTER: &str = r#"$|[\s"',\]}\\;)]"#;

/// Replaces the names of a known set of images with their names in the mirror.
#[derive(Clone)]
pub(crate) struct Rewriter {
    /// The regular expressions, each with its replacement.
    rules: Vec<(String, String)>,
    /// The names that the images have in the mirror.
    copies: BTreeSet<Image>,
}

impl Rewriter {
    pub fn new(mentions: &[Mention], mirror: &str) -> Rewriter {
        let mut groups: BTreeMap<_, BTreeSet<String>> = BTreeMap::new();
        let mut add = |before, old: String, new: String, rest: &str| {
            groups.entry((before, old, new)).or_default().insert(rest.replace('.', r"\."));
        };
        for Mention { image, written } in mentions.iter().filter(|it| !it.image.is_in(mirror)) {
            let official = image.repository().strip_prefix("library/");
            if written == image.registry() {
                add(AFTER_ITS_KEY, written.clone(), mirror.to_owned(), "");
                // Add `library/` to the repository field, because other images may share the registry field.
                official.into_iter().for_each(|name| add(AS_A_REPOSITORY, String::new(), "library/".into(), name));
                continue;
            }
            let (host, rest) = split_host(written);
            let library = if official.is_some() && !rest.starts_with("library") { "library/" } else { "" };
            let before = match () {
                () if host.is_some() || has_version(rest) => ANYWHERE,
                () if rest.contains('/') => AS_A_VALUE,
                () => AFTER_ITS_KEY,
            };
            add(before, host.map(|host| format!("{host}/")).unwrap_or_default(), format!("{mirror}/{library}"), rest);
        }
        let rule = |((before, old, new), rests): ((&str, String, String), BTreeSet<String>)| {
            let (old, rests) = (old.replace('.', r"\."), Vec::from_iter(rests).join("|"));
            (format!("({before}){old}({rests})({AFTER})"), format!("${{1}}{new}${{2}}${{3}}"))
        };
        let copies = mentions.iter().map(|it| it.image.in_mirror(mirror)).collect();
        Rewriter { rules: groups.into_iter().map(rule).collect(), copies }
    }

    /// Returns a warning that lists the images in `after`, the rewritten objects, that do not have their expected names
    /// in the mirror.
    pub fn unmirrored_warning(&self, after: &[Mention]) -> Option<String> {
        let others = after.iter().filter(|it| !self.copies.contains(&it.image)).map(|it| it.image.to_string());
        let names = BTreeSet::from_iter(others.filter(|name| !name.contains(PLACEHOLDER)));
        listed("`mirror` could not move these images; give each its name in the mirror yourself", Vec::from_iter(names))
    }

    pub fn is_empty(&self) -> bool {
        self.rules.is_empty()
    }

    /// Returns a Helm template that includes the chart's template `inner` and rewrites its output. Each rule runs
    /// twice, because two adjacent names may share the delimiter between them.
    pub fn wrapper_template(&self, inner: &str) -> String {
        let step =
            |(pattern, new): &(String, String)| format!("{{{{- $text = regexReplaceAll `{pattern}` $text `{new}` }}}}");
        let name = serde_json::Value::from(format!("/{inner}"));
        let steps = String::from_iter(self.rules.iter().map(|rule| step(rule).repeat(2)));
        format!("{{{{- $text := include (print .Template.BasePath {name}) . }}}}{steps}{{{{- $text }}}}")
    }

    pub fn rewrite(&self, object: &Value) -> Value {
        let rules = self.rules.iter().filter_map(|(pattern, new)| Some((Regex::new(pattern).ok()?, new.as_str())));
        rewrite_value("", object, &Vec::from_iter(rules))
    }
}

/// Rewrites the strings in `value`. A string is matched as the line `key: value`, so that the rules can see its key.
fn rewrite_value(key: &str, value: &Value, rules: &[(Regex, &str)]) -> Value {
    if value.is_map() {
        return Value::map(value.entries().map(|(key, child)| (key, rewrite_value(key, child, rules))));
    }
    if value.is_list() {
        return Value::list(value.items().iter().map(|item| rewrite_value("", item, rules)));
    }
    let Some(text) = value.as_str() else { return value.clone() };
    let lead = format!("{key}: ");
    let twice = rules.iter().flat_map(|rule| [rule, rule]);
    let line =
        twice.fold(format!("{lead}{text}"), |line, (pattern, new)| pattern.replace_all(&line, *new).into_owned());
    line.strip_prefix(&lead).map_or_else(|| value.clone(), |text| Value::from(text).secret_if(value.has_secret()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::object::images::mentions;

    #[test]
    fn each_image_gets_its_mirror_name_and_nothing_else_changes() {
        let object = json!({
            "name": "nginx",
            "containers": [{"image": "nginx"}, {"image": "docker.io/redis:7"}, {"image": "m.io/x/kept:1"}, {"image": "a/nginx:1"}],
            "env": [{"name": "IMAGES", "value": "r.io/a:1,r.io/a:1,r.io/a:10"}, {"name": "URL", "value": "https://r.io/a:1"}, {"name": "A_IMAGE", "value": "team/untagged"}],
            "split": [
                {"repository": "r.io/n", "image": "b", "version": "2"},
                {"repository": "r.io", "image": "c", "version": "3"},
                {"image": {"registry": "docker.io", "repository": "busybox", "tag": "4"}},
                {"image": {"registry": "docker.io", "repository": "team/db", "tag": "5"}},
            ],
            "host": "r.io",
        });
        let before = mentions([&object]);
        let after = Rewriter::new(&before, "m.io/x").rewrite(&(&object).into()).reveal();
        let expected = BTreeSet::from_iter(before.iter().map(|it| it.image.in_mirror("m.io/x")));
        assert_eq!(expected.len(), 11);
        assert_eq!(BTreeSet::from_iter(mentions([&after]).into_iter().map(|it| it.image)), expected);
        for untouched in ["/name", "/host", "/env/1", "/containers/2"] {
            assert_eq!(after.pointer(untouched), object.pointer(untouched));
        }
    }

    #[test]
    fn a_wrongly_rewritten_name_is_reported() {
        let object = json!([{"image": {"registry": "r.io", "repository": "a/b"}}, {"image": {"repository": "a/b"}}]);
        let rewriter = Rewriter::new(&mentions([&object]), "m.io");
        let after = mentions([&rewriter.rewrite(&(&object).into()).reveal()]);
        assert!(rewriter.unmirrored_warning(&after).unwrap().ends_with("m.io/m.io/a/b:latest"));
    }
}
