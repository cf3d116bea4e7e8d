//! Finds the container images that objects refer to: in pod specs, and in the variables, flags and settings that tell
//! an operator which images to run.

use std::collections::BTreeSet;

use serde_json::Value as Json;

use super::reference::{Image, has_version, split_host};

/// The characters that end an image name in a command line, a script or a file.
const DELIMITERS: [char; 15] = [' ', '\t', '\r', '\n', '"', '\'', '=', ',', '[', ']', '}', '\\', ';', '(', ')'];
/// The keys that are not searched. A label may be called `image`, and KServe documents its settings under `_example`.
const WITHOUT_IMAGES: [&str; 5] = ["labels", "matchLabels", "selector", "nodeSelector", "_example"];

/// A reference to an image in an object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Mention {
    pub image: Image,
    /// The literal text that the image's name starts with. The rest of the name, such as the tag, may be in other
    /// fields.
    pub written: String,
}

/// The results so far of a search for images.
#[derive(Default)]
struct Search {
    found: BTreeSet<Mention>,
    /// Strings that look like fully qualified image names, but whose context does not say that they are images.
    candidates: BTreeSet<String>,
}

/// Returns the images that `objects` refer to. CRDs and Secrets are not searched.
pub(crate) fn mentions<'a>(objects: impl IntoIterator<Item = &'a Json>) -> Vec<Mention> {
    let mut search = Search::default();
    let is_skipped = |object: &&Json| matches!(object["kind"].as_str(), Some("CustomResourceDefinition" | "Secret"));
    objects.into_iter().filter(|object| !is_skipped(object)).for_each(|object| search.walk("", object));
    // A candidate counts as an image if a known image uses the same registry.
    let hosts = BTreeSet::from_iter(search.found.iter().map(|it| it.image.registry().to_owned()));
    for name in std::mem::take(&mut search.candidates) {
        if split_host(&name).0.is_some_and(|host| hosts.contains(host)) {
            search.add(&name, &name);
        }
    }
    search.found.into_iter().collect()
}

fn names_an_image(key: &str) -> bool {
    key.to_lowercase().ends_with("image")
}

fn text(json: &Json) -> Option<&str> {
    json.as_str().filter(|text| !text.is_empty())
}

fn versioned(name: &str, version: Option<&str>) -> String {
    match version.filter(|_| !has_version(name)) {
        Some(version) => format!("{name}{}{version}", if version.contains(':') { '@' } else { ':' }),
        None => name.to_owned(),
    }
}

impl Search {
    fn add(&mut self, written: &str, whole: &str) {
        self.found.extend(Image::parse(whole).map(|image| Mention { image, written: written.to_owned() }));
    }

    /// Adds a name only if it clearly is a container image, because outside a container `image` may mean a picture.
    /// `is_var_or_flag` says that the name is the value of an environment variable or a flag.
    fn add_if_unambiguous(&mut self, written: &str, whole: &str, is_var_or_flag: bool) {
        let is_unambiguous =
            has_version(whole) || split_host(whole).0.is_some() || (is_var_or_flag && whole.contains('/'));
        if is_unambiguous && !whole.starts_with(['/', '.']) {
            self.add(written, whole);
        }
    }

    fn walk(&mut self, key: &str, json: &Json) {
        match json {
            Json::Array(items) => {
                self.in_list(items);
                items.iter().for_each(|item| self.walk(key, item));
            }
            Json::Object(_) if json["enabled"] == false => {}
            Json::Object(map) => {
                self.in_map(key, json);
                let children = map.iter().filter(|(key, _)| !WITHOUT_IMAGES.contains(&key.as_str()));
                children.for_each(|(key, child)| self.walk(key, child));
            }
            Json::String(text) => self.in_text(text),
            _ => {}
        }
    }

    /// Searches a list as a container's environment variables, and as its arguments.
    fn in_list(&mut self, items: &[Json]) {
        for (name, value) in items.iter().filter_map(|item| text(&item["name"]).zip(text(&item["value"]))) {
            let lower = name.to_lowercase();
            let is_named = ["image", "images", "image_name"].iter().any(|end| lower.ends_with(end));
            let is_in_full = |name: &str| has_version(name) && split_host(name).0.is_some();
            let tag = items.iter().find(|it| it["name"] == format!("{name}_TAG")).and_then(|it| text(&it["value"]));
            for value in value.split(',').map(str::trim) {
                if is_named || lower.starts_with("related_image_") || (lower.contains("image") && is_in_full(value)) {
                    self.add_if_unambiguous(value, &versioned(value, tag), true);
                }
            }
        }
        for (flag, value) in items.windows(2).filter_map(|pair| text(&pair[0]).zip(text(&pair[1]))) {
            if flag.starts_with('-') && names_an_image(flag) {
                self.add_if_unambiguous(value, value, true);
            }
        }
    }

    fn in_map(&mut self, key: &str, map: &Json) {
        let spelt = |it: &Json| text(it).map(str::to_owned).or(it.as_number().map(ToString::to_string));
        let version = ["tag", "version", "defaultImageVersion"].into_iter().find_map(|key| spelt(&map[key]));
        let versioned = |name: &str| versioned(name, version.as_deref());
        let is_container = key.to_lowercase().trim_end_matches('s').ends_with("container");
        let repository =
            text(&map["repository"]).or(text(&map["name"]).filter(|_| names_an_image(key) && version.is_some()));
        match (text(&map["registry"]), repository, text(&map["image"])) {
            (None, Some(start), Some(rest)) | (Some(start), None, Some(rest)) => {
                self.add(start, &versioned(&format!("{start}/{rest}")))
            }
            (_, _, Some(name)) if is_container => self.add(name, &versioned(name)),
            (_, _, Some(name)) => self.add_if_unambiguous(name, &versioned(name), false),
            (Some(start), Some(rest), None) if names_an_image(key) => {
                self.add(start, &versioned(&format!("{start}/{rest}")))
            }
            (None, Some(name), None) if names_an_image(key) => self.add(name, &versioned(name)),
            _ => {}
        }
        let others = map.as_object().into_iter().flatten().filter(|(key, _)| *key != "image" && names_an_image(key));
        let names = others.filter_map(|(_, value)| value.as_str()).flat_map(|names| names.split(',')).map(str::trim);
        names.for_each(|name| self.add_if_unambiguous(name, name, false));
    }

    fn in_text(&mut self, text: &str) {
        if !text.contains(['/', ':']) {
            return;
        }
        let may_name_one = text.contains("mage") || text.contains("IMAGE");
        let parsed = || serde_json::from_str(text).ok().or_else(|| serde_yaml::from_str(text).ok());
        if may_name_one && let Some(inner @ (Json::Object(_) | Json::Array(_))) = parsed() {
            self.walk("", &inner);
            // A script may parse as YAML, with commands as keys. Such text is also searched line by line.
            let is_a_key = |key: &String| !key.contains(char::is_whitespace);
            if inner.as_object().is_none_or(|map| map.keys().all(is_a_key)) {
                return;
            }
        }
        for line in text.lines().filter(|line| !line.trim_start().starts_with('#')) {
            let words = Vec::from_iter(line.split(DELIMITERS).filter(|word| !word.is_empty() && *word != ":"));
            let in_full = words.iter().filter(|word| has_version(word) && split_host(word).0.is_some());
            self.candidates.extend(in_full.map(|word| word.to_string()));
            // Match `image: NAME`, `--job-image=NAME` and `IMAGE=NAME`, but not the word "image" in a sentence.
            for pair in words.windows(2).filter(|pair| may_name_one && names_an_image(pair[0].trim_end_matches(':'))) {
                let is_var_or_flag = pair[0].starts_with('-') || line.contains(&format!("{}=", pair[0]));
                if is_var_or_flag || pair[0].ends_with(':') {
                    self.add_if_unambiguous(pair[1], pair[1], is_var_or_flag);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn images(object: Json) -> Vec<String> {
        mentions([&object]).iter().map(|it| it.image.to_string()).collect()
    }

    #[test]
    fn an_image_is_found_in_each_form_that_operators_take() {
        let digest = format!("sha256:{}", "a".repeat(64));
        for (object, image) in [
            (json!({"containers": [{"image": "nginx"}]}), "docker.io/library/nginx:latest"),
            (json!({"args": ["--job-image=r.io/a:1"]}), "r.io/a:1"),
            (json!({"env": [{"name": "SIDECAR_IMAGE", "value": "team/a:1"}]}), "docker.io/team/a:1"),
            (json!({"args": ["--job-image", "r.io/a:1"]}), "r.io/a:1"),
            (
                json!({"env": [{"name": "A_IMAGE", "value": "r.io/a"}, {"name": "A_IMAGE_TAG", "value": "2"}]}),
                "r.io/a:2",
            ),
            (json!({"data": {"a.yaml": "meshImage:\n  name: r.io/a\n  tag: 16\n"}}), "r.io/a:16"),
            (json!({"data": {"a.yaml": "a:\n  image: r.io/a\n  tag: v1\n"}}), "r.io/a:v1"),
            (json!({"repository": "r.io/n", "image": "a", "version": "1"}), "r.io/n/a:1"),
            (json!({"repository": "r.io", "image": "a", "version": digest}), &format!("r.io/a@{digest}")),
            (json!({"image": {"registry": "r.io:5000", "repository": "a", "tag": "1"}}), "r.io:5000/a:1"),
            (json!({"data": {"a": "{\"x\": {\"image\" : \"r.io/a\", \"defaultImageVersion\": \"v2\"}}"}}), "r.io/a:v2"),
            (json!({"data": {"run.sh": "# image: r.io/old:1\nkubectl apply <<E\n  image: 'r.io/a:1'\nE"}}), "r.io/a:1"),
        ] {
            assert_eq!(images(object), [image]);
        }
    }

    #[test]
    fn text_that_only_looks_like_an_image_is_ignored() {
        let object = json!({
            "image": "r.io/a:1",
            "args": ["--reloader=r.io/b:2", "--taint=nvidia.com/gpu:NoSchedule", "--url=https://r.io/c:3"],
            "env": [{"name": "IMAGE_PULL_POLICY", "value": "Always"}, {"name": "IMAGE_DIR", "value": "/var/images"},
                {"name": "IMAGE_SERVICE", "value": "imaginary:8080"}, {"name": "IMAGE_MIME", "value": "image/png"},
                {"name": "IMAGE_REGISTRY_PASSWORD", "value": "ci:hunter2"}, {"name": "IMAGE_REGISTRY", "value": "r.io/team"}],
            "labels": {"image": "web:1"},
            "page": r#"{"image": "logo.png", "backgroundImage": "img/bg.png"}"#,
            "script": "crane pull r.io/e:5; echo $(echo r.io/f:6)",
            "driver": {"enabled": false, "repository": "r.io", "image": "driver", "version": "1"},
            "data": {"_example": "image: r.io/d:4", "text": "the image and/or its tag\nimage: ${NAME}:1"},
        });
        assert_eq!(images(object), ["r.io/a:1", "r.io/b:2", "r.io/e:5", "r.io/f:6"]);
    }
}
