//! Converts one release of a Helmfile to a resource, and notes the keys that have no counterpart.

use egs_engine::{Diagnostic, Value};

use super::Notes;
use super::state::{Release, State};
use crate::convert::draft::filled;
use crate::convert::secrets::Secrets;

/// The settings that become a flag in `helm_flags`.
const FLAGS: [(&str, &str); 13] = [
    ("waitForJobs", "--wait-for-jobs"),
    ("force", "--force"),
    ("cleanupOnFail", "--cleanup-on-fail"),
    ("disableOpenAPIValidation", "--disable-openapi-validation"),
    ("skipSchemaValidation", "--skip-schema-validation"),
    ("skipCRDs", "--skip-crds"),
    ("devel", "--devel"),
    ("verify", "--verify"),
    ("keyring", "--keyring"),
    ("enableDNS", "--enable-dns"),
    ("historyMax", "--history-max"),
    ("plainHttp", "--plain-http"),
    ("insecureSkipTLSVerify", "--insecure-skip-tls-verify"),
];

/// The other keys that are carried over.
const CARRIED: &str = "name namespace chart version kubeContext labels needs condition installed values secrets set \
    setString strategicMergePatches jsonPatches wait timeout atomic missingFileHandler releases repositories \
    environments helmDefaults helmfiles";

/// The keys that Helmfile has already applied, or that only steer its own run.
const NEEDLESS: &str = "filepath helmBinary kustomizeBinary renderedvalues templates bases commonLabels inherit \
    createNamespace skipDeps skipRefresh disableValidation disableValidationOnInstall diffArgs templateArgs \
    suppressDiff suppressOutputLineRegex deleteWait deleteTimeout apiVersions kubeVersion lockFilePath \
    installedTemplate waitTemplate verifyTemplate valuesTemplate setTemplate setStringTemplate directory chartPath";

/// The keys without which a release has other objects.
const ESSENTIAL: &str = "postRenderer transformers dependencies forceNamespace reuseValues";

fn is_among(key: &str, keys: &str) -> bool {
    keys.split_whitespace().any(|known| known == key)
}

/// Returns the keys of a release, of a state or of its defaults that are set, and that the config cannot express.
fn lost_keys(map: &Value) -> impl Iterator<Item = &str> {
    let is_known =
        |key: &str| is_among(key, CARRIED) || is_among(key, NEEDLESS) || FLAGS.iter().any(|(it, _)| *it == key);
    map.entries().filter(move |(key, value)| !is_known(key) && is_set(value)).map(|(key, _)| key)
}

/// Helmfile prints some keys with Go's zero value although they were not written.
pub(super) fn is_set(value: &Value) -> bool {
    let is_zero = value.to_text().is_some_and(|text| ["", "0", "false"].contains(&&*text));
    !is_zero && filled([("", value.clone())]).entries().next().is_some()
}

fn help_for(key: &str) -> &'static str {
    match key {
        "hooks" => "write each as a `command` resource, and order it with `needs`",
        "postRenderer" | "transformers" | "forceNamespace" => "write its effect as `patches`",
        "dependencies" => "add them to the chart's Chart.yaml, or as resources of their own",
        _ => "see whether `helm_flags` or another key of a chart covers it",
    }
}

/// Notes the state's own keys and defaults that are not carried over.
pub(super) fn note_other_keys(state: &State, notes: &mut Notes) {
    for release in
        state.content.get("releases").items().iter().filter(|it| it.get("installed").as_bool() == Some(false))
    {
        let message =
            format!("{} has `installed: false`, and is left out", release.get("name").to_text().unwrap_or_default());
        notes.add(message, "egs does not uninstall it; if it is still there, use Helm or Helmfile");
    }
    for key in lost_keys(&state.content).chain(lost_keys(state.content.get("helmDefaults"))) {
        notes.add(format!("{}: `{key}` is not carried over", state.in_config(&state.file)), help_for(key));
    }
}

pub(super) struct Converter<'a> {
    pub key: &'a str,
    pub release: &'a Release<'a>,
    pub secrets: &'a mut Secrets,
    notes: &'a mut Notes,
    /// The resource's `helm_flags`, as the config must write them.
    pub flags: Vec<Value>,
    /// Whether the resource would not give the release's objects.
    is_incomplete: bool,
}

impl<'a> Converter<'a> {
    pub fn new(
        key: &'a str,
        release: &'a Release<'a>,
        secrets: &'a mut Secrets,
        notes: &'a mut Notes,
    ) -> Converter<'a> {
        Converter { key, release, secrets, notes, flags: Vec::new(), is_incomplete: false }
    }

    pub fn note(&mut self, what: &str, help: &'static str) {
        self.notes.add(format!("{}: {what}", self.key), help);
    }

    /// Marks the resource with `skip`, so that no apply changes the release before the user has completed it.
    pub fn skip(&mut self, why: &str, help: &'static str) {
        self.is_incomplete = true;
        self.notes.add(format!("{} has `skip: true`, since {why}", self.key), help);
    }

    /// Returns the value of a field as the config must write it.
    pub fn written(&mut self, field: &str, value: &Value) -> Value {
        self.secrets.written(&["resources", self.key, field], value)
    }

    pub fn add_flag(&mut self, flag: &str, setting: &Value) {
        let text = setting.to_text().filter(|_| is_set(setting));
        let word =
            text.map(|text| if setting.as_bool().is_some() { flag.to_owned() } else { format!("{flag}={text}") });
        self.flags.extend(word.map(|word| egs_engine::yaml::escape_expressions(&word).into()));
    }

    pub fn resource(mut self, cluster: Option<&str>, needs: Vec<&str>) -> Result<Value, Diagnostic> {
        let release = self.release;
        FLAGS.iter().for_each(|(key, flag)| self.add_flag(flag, release.setting(key)));
        let (source, patches) = (self.source(), self.patches()?);
        for key in ESSENTIAL.split(' ').filter(|key| is_set(release.setting(key))) {
            self.skip(&format!("`{key}` is not carried over"), help_for(key));
        }
        for key in lost_keys(release.content).filter(|key| !is_among(key, ESSENTIAL)) {
            self.note(&format!("`{key}` is not carried over"), help_for(key));
        }
        if release.namespace().is_none() {
            self.note("it names no namespace, so it gets `default`", "if its context names another, write that");
        }
        let only_if = |holds: bool, value: Value| if holds { value } else { Value::NULL };
        let text = |text: Option<&str>| text.map_or(Value::NULL, Value::from);
        let is_chart = !source.get("chart").is_null();
        let mut fields = vec![
            ("type", text(Some(if is_chart { "chart" } else { "manifest" }))),
            ("cluster", text(cluster)),
            ("release", only_if(is_chart && release.name() != self.key, release.name().into())),
            ("namespace", text(release.namespace())),
        ];
        fields.extend(source.entries().map(|(name, value)| (name, value.clone())));
        let timeout = release.setting("timeout").as_u64().filter(|seconds| *seconds > 0);
        fields.extend([
            ("needs", Value::list(needs.into_iter().map(Value::from))),
            ("tags", self.tags()),
            ("timeout", text(timeout.map(|seconds| format!("{seconds}s")).as_deref())),
            ("wait", only_if(release.content.get("wait").as_bool() == Some(false), false.into())),
        ]);
        if is_chart {
            let (files, values) = self.values()?;
            fields.extend([
                ("on_failure", only_if(is_set(release.setting("atomic")), "rollback".into())),
                // Helm never upgrades the CRDs under `crds/`, so live ones may be older than the chart's.
                ("crds", "create".into()),
                ("values_files", files),
                ("values", values),
                ("helm_flags", Value::list(self.flags)),
            ]);
        } else if is_set(release.content.get("values")) {
            self.skip("a manifest takes no `values`", "write their effect as `patches`");
        }
        fields.insert(1, ("skip", only_if(self.is_incomplete, true.into())));
        Ok(filled(fields.into_iter().chain([("patches", patches)])))
    }

    /// Returns a tag for each label, as Helmfile's `--selector` writes it. Helmfile adds three labels of its own.
    fn tags(&self) -> Value {
        let labels =
            self.release.content.get("labels").entries().filter(|(key, _)| !is_among(key, "chart name namespace"));
        let tag = |(key, value): (&str, &Value)| format!("{key}={}", value.to_text().unwrap_or_default());
        Value::list(labels.map(|label| egs_engine::yaml::escape_expressions(&tag(label)).into()))
    }
}
