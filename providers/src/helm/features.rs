//! Scans a chart's templates for the functions and built-in objects that they use. The result decides how, and how
//! often, egs must render the chart to predict its output.

use std::collections::BTreeSet;

/// The template functions whose results differ between renders. `keys` and `values` return their items in random order.
const RANDOM: [&str; 10] = [
    "uuidv4",
    "shuffle",
    "genCA",
    "genCAWithKey",
    "genPrivateKey",
    "bcrypt",
    "htpasswd",
    "encryptAES",
    "keys",
    "values",
];
const RANDOM_PREFIXES: [&str; 3] = ["rand", "genSelfSigned", "genSigned"];

/// The functions whose result changes with the time zone of a time that is piped to them.
const KEEP_LOCAL_TIME: [&str; 6] = ["date", "quote", "squote", "toString", "b64enc", "sha256sum"];
const HAS_API: &str = "APIVersions.Has";
/// The uses of `.Capabilities` that egs can answer with flags, without letting Helm query the cluster.
const SIMPLE_CAPABILITIES: [&str; 4] = [
    "Capabilities.APIVersions.Has \"",
    "Capabilities.KubeVersion.Version",
    "Capabilities.KubeVersion.GitVersion",
    "Capabilities.HelmVersion",
];

/// What a chart's templates use, apart from values, that can change their output.
#[derive(Clone, Default)]
pub(crate) struct TemplateFeatures {
    pub uses_random: bool,
    pub uses_clock: bool,
    /// Whether the clock is used in a way that the time zone may not affect, as in `now | unixEpoch`.
    pub uses_absolute_time: bool,
    /// Whether a random function is used on a line that may set an object's name.
    pub has_random_names: bool,
    /// The same for a clock function.
    pub has_timed_names: bool,
    pub looks_up: bool,
    pub looks_up_secrets: bool,
    pub uses_revision: bool,
    pub uses_kube_version: bool,
    /// The string literals that the templates pass to `.Capabilities.APIVersions.Has`.
    pub apis: BTreeSet<String>,
    /// Whether `.Capabilities` is used in a way that `SIMPLE_CAPABILITIES` does not list.
    pub uses_other_capabilities: bool,
    /// Whether `.Capabilities.APIVersions` is used other than to check for one of `apis`.
    pub uses_other_apis: bool,
}

impl TemplateFeatures {
    /// Adds the features that `text` uses. Callers scan values too, because a chart may pass them through `tpl`.
    pub fn scan(&mut self, text: &str) {
        // This check is much quicker than splitting, and most of a large chart is CRDs without templating.
        if !text.contains("{{") {
            return;
        }
        let mut pieces = text.split("{{");
        let mut before = pieces.next().unwrap_or_default();
        let mut may_be_in_raw_string = false;
        for piece in pieces {
            let action = piece.split("}}").next().unwrap_or_default().trim_start_matches(['-', ' ']);
            if !action.starts_with("/*") {
                let code = if may_be_in_raw_string { action } else { without_leading_raw_string(action) };
                self.scan_varying(code, before.rsplit('\n').next().unwrap_or_default());
                self.scan_cluster_use(action);
            }
            may_be_in_raw_string ^= piece.matches('`').count() % 2 == 1;
            before = if piece.contains('\n') { piece } else { before };
        }
    }

    fn scan_varying(&mut self, action: &str, line: &str) {
        let is_random = words(action)
            .any(|word| RANDOM.contains(&word) || RANDOM_PREFIXES.iter().any(|start| word.starts_with(start)));
        let is_clock = words(action).any(|word| word == "now" || word == "ago");
        self.uses_random |= is_random;
        self.uses_clock |= is_clock;
        self.uses_absolute_time |= is_clock && !prints_local_time(action);
        let may_name = || [line, action].iter().any(|text| text.to_lowercase().contains("name"));
        self.has_random_names |= is_random && may_name();
        self.has_timed_names |= is_clock && may_name();
    }

    fn scan_cluster_use(&mut self, action: &str) {
        if words(action).any(|word| word == "lookup") {
            self.looks_up = true;
            // A kind that is not a string literal may be Secret.
            let kinds = action.split("lookup").skip(1).filter(|rest| rest.starts_with(char::is_whitespace));
            let mut kinds = kinds.map(|arguments| arguments.split_whitespace().nth(1));
            let may_be_secret = |kind: Option<&str>| kind.is_none_or(|kind| !kind.starts_with('"'));
            self.looks_up_secrets |= action.contains("Secret") || kinds.any(may_be_secret);
        }
        let is_plain = |at: usize| SIMPLE_CAPABILITIES.iter().any(|question| action[at..].starts_with(question));
        self.uses_other_capabilities |= action.match_indices("Capabilities").any(|(at, _)| !is_plain(at));
        self.uses_other_apis |= action.matches("APIVersions").count() > action.matches("APIVersions.Has \"").count();
        self.uses_kube_version |= action.contains("KubeVersion");
        self.uses_revision |= action.contains("Release.Revision");
        let asked = action.split(HAS_API).skip(1).filter_map(|rest| rest.trim_start().strip_prefix('"'));
        self.apis.extend(asked.filter_map(|rest| Some(rest.split_once('"')?.0.to_owned())));
    }

    pub fn has_varying_names(&self) -> bool {
        self.has_random_names || self.has_timed_names
    }

    /// Whether two renders with the same inputs may differ.
    pub fn varies(&self) -> bool {
        self.uses_random || self.uses_clock
    }
}

fn words(action: &str) -> impl Iterator<Item = &str> {
    action.split(|c: char| !c.is_alphanumeric() && !"._$".contains(c))
}

/// Whether the action is `now`, piped only through [`KEEP_LOCAL_TIME`].
fn prints_local_time(action: &str) -> bool {
    let mut commands = action.trim_end_matches(['-', ' ']).split('|').map(str::trim);
    let keeps_it = |command: &str| KEEP_LOCAL_TIME.contains(&command.split(' ').next().unwrap_or_default());
    commands.next() == Some("now") && commands.all(keeps_it)
}

/// Drops the raw string with which an action begins. Charts quote whole dashboards that way, whose text holds words
/// such as `now` and `values`.
fn without_leading_raw_string(action: &str) -> &str {
    action.strip_prefix('`').map_or(action, |rest| rest.split_once('`').map_or("", |(_, after)| after))
}

/// Rewrites a template so that `.Capabilities.APIVersions.Has` is false for each of `apis`, by asking for a name that
/// no cluster serves.
pub(super) fn without_apis(template: &str, apis: &[String]) -> String {
    let deny = |rest: &str| {
        let asked = rest.trim_start().strip_prefix('"').and_then(|rest| rest.split_once('"'));
        if asked.is_some_and(|(name, _)| apis.iter().any(|api| api == name)) {
            return rest.replacen('"', "\"no-", 1);
        }
        rest.to_owned()
    };
    let mut pieces = template.split(HAS_API);
    let first = pieces.next().map(str::to_owned);
    first.into_iter().chain(pieces.map(deny)).collect::<Vec<_>>().join(HAS_API)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn features(text: &str) -> TemplateFeatures {
        let mut features = TemplateFeatures::default();
        features.scan(text);
        features
    }

    #[test]
    fn only_calls_count() {
        assert!(!features("now: {{ .Values.now }} {{/* randAlpha */}} {{ $now }} lookup").varies());
        assert!(features("a: {{ now | quote }}").uses_clock);
        assert!(!features("name: a\nb: {{ randAlpha 5 }}").has_random_names);
        assert!(features("x\n  name: {{ .Release.Name }}-{{ randAlpha 5 | lower }}").has_random_names);
        assert!(!features(r#"{{`{"name": "a", "from": "now-1h", "values": []}`}}"#).varies());
        assert!(features("{{ `a` | cat (randAlpha 5) }}").varies() && features("{{ tpl `{{ now }}` . }}").varies());
        for local in ["now", "now | quote | sha256sum", r#"now | date "2006-01-02T15:04:05Z" | quote -"#] {
            let found = features(&format!("at: {{{{ {local} }}}}"));
            assert!(found.uses_clock && !found.uses_absolute_time, "{local}");
        }
        for absolute in ["now | unixEpoch", "$at := now", "(now).Unix", r#"dateInZone "05" (now) "UTC""#, "ago .at"] {
            assert!(features(&format!("at: {{{{ {absolute} }}}}")).uses_absolute_time, "{absolute}");
        }
        assert!(features("{{ replace `{{` (randAlpha 5) .x }}").varies());
        assert!(features("{{ print `{{a}}{{` (randAlpha 5) }}").varies());
        assert!(features(r#"{{ print `{{` (lookup "v1" "Secret" "n" "s").data.k `}}` }}"#).looks_up_secrets);
        assert!(features("name: job-{{ now | unixEpoch }}").has_timed_names);
        assert!(!features("name: {{ randAlpha 5 }}\nat: {{ now }}").has_timed_names);
        assert!(features(r#"{{ lookup "v1" $kind "" "" }}"#).looks_up_secrets);
        assert!(features("{{ lookup\n\"v1\" $kind $namespace $name }}").looks_up_secrets);
        assert!(!features(r#"{{ lookup "v1" "Node" "" "" }}"#).looks_up_secrets);
        let asking = features(r#"{{ if and (.Capabilities.APIVersions.Has "a/v1") (lookup "v1" "Secret" "" "") }}"#);
        assert!(asking.looks_up_secrets && asking.apis.contains("a/v1") && !asking.uses_other_capabilities);
        for question in ["APIVersions.Has $name", "APIVersions | toYaml", "KubeVersion.Minor"] {
            let features = features(&format!("{{{{ .Capabilities.{question} }}}}"));
            assert!(
                features.uses_other_capabilities && features.uses_other_apis == question.starts_with("API"),
                "{question}"
            );
        }
    }
}
