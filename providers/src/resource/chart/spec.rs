//! Parses and validates the inputs of a `chart` resource: which chart to install, and with which values and flags.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use egs_engine::provider::{Failure, ResourceConfig};
use egs_engine::schema::DOCUMENTS;
use egs_engine::yaml::{self, Duplicates};
use egs_engine::{Diagnostic, Key, Source, Value};
use egs_state::Object;
use serde_json::json;

use super::dependencies;
use crate::helm::{Flags, Overlay, Package, Release, Remote, RenderRequest};
use crate::lock::{Digest, Kind, Pin};
use crate::object::{self, Desired, PLACEHOLDER, Patches, yaml_safe_json};
use crate::os::paths;
use crate::resource::RunContext;
use crate::resource::fetch::{RemoteSource, pinned_content};
use crate::resource::git::GitSource;
use crate::resource::input::{field_error, is_previewable, non_empty_text, text, texts, with_placeholders};

const LOGIN: &[&str] = &["username", "password"];

/// Where the chart comes from.
pub(super) enum Origin {
    Local(PathBuf),
    Git(GitSource),
    Remote(Remote),
}

/// The parsed inputs of a `chart` resource.
pub(super) struct ChartSpec {
    pub origin: Origin,
    /// The values, merged from `values_files`, `values` and `helm_flags`. Some leaves may be known only after apply.
    pub values: Value,
    pub patches: Patches,
    pub flags: Flags,
    pub wait: bool,
    pub creates_crds: bool,
    /// The names of the CRDs to skip. A leading `*` matches any prefix.
    pub skipped_crds: Vec<String>,
    pub rolls_back: bool,
    pub mirror: Option<String>,
}

pub(super) fn release(inputs: &Value) -> Release {
    Release {
        name: text(inputs, "release").unwrap_or_default().to_owned(),
        namespace: text(inputs, "namespace").unwrap_or("default").to_owned(),
    }
}

/// Parses `runtime_secrets`. Each entry is `NAME`, in the release's namespace, or `NAMESPACE/NAME`.
pub(super) fn runtime_secrets(inputs: &Value) -> Vec<Object> {
    let home = release(inputs).namespace;
    let secret = |written: &String| {
        let (namespace, name) = written.split_once('/').unwrap_or((&home, written));
        object::core("Secret", Some(namespace), name)
    };
    texts(inputs.get("runtime_secrets")).iter().map(secret).collect()
}

fn at(field: &str) -> impl Fn(Diagnostic) -> Failure {
    move |error| Failure::from(error).field([field])
}

fn all_known(inputs: &Value, fields: &[&str]) -> bool {
    fields.iter().all(|field| inputs.get(field).is_known())
}

/// Returns the remote chart that the resource downloads, as far as the known inputs identify it.
pub(super) fn remote_source(config: &ResourceConfig) -> Result<RemoteSource, Failure> {
    const WHICH: &[&str] = &["chart", "repo", "version", "helm_flags"];
    let inputs = &config.inputs;
    let origin = match folder_origin(config)? {
        Some(origin) => origin,
        None if !all_known(inputs, WHICH) => return Ok(RemoteSource::Unknown(Kind::Chart, WHICH)),
        None => origin(config, &Flags::parse(inputs.get("helm_flags")).map_err(at("helm_flags"))?)?,
    };
    Ok(match origin {
        Origin::Local(_) => RemoteSource::Nothing,
        Origin::Git(source) => RemoteSource::Git(vec![source], "chart"),
        Origin::Remote(remote) if all_known(inputs, LOGIN) => RemoteSource::Ready(Box::new(remote), "chart"),
        Origin::Remote(remote) => RemoteSource::Login(remote.subject(), LOGIN),
    })
}

/// Returns the chart's origin if it is known, and is on this machine or in git. No flag affects such an origin.
pub(super) fn folder_origin(config: &ResourceConfig) -> Result<Option<Origin>, Failure> {
    let found = all_known(&config.inputs, &["chart", "repo"]).then(|| origin(config, &Flags::default())).transpose()?;
    Ok(found.filter(|origin| !matches!(origin, Origin::Remote(_))))
}

impl Origin {
    /// Returns the chart's folder or archive on this machine, and fetches it if needed.
    pub async fn path(&self, run: &RunContext) -> Result<PathBuf, Failure> {
        match self {
            Origin::Local(path) => Ok(path.clone()),
            Origin::Git(source) => source.locate(run).await,
            Origin::Remote(remote) => pinned_content(run, remote).await.map(|content| content.path),
        }
        .map_err(at("chart"))
    }
}

impl ChartSpec {
    /// Parses the inputs. Returns `None` while too many are unknown even for a preview.
    pub fn of(config: &ResourceConfig) -> Result<Option<ChartSpec>, Failure> {
        let inputs = &config.inputs;
        if inputs.entries().any(|(field, value)| !LOGIN.contains(&field) && !is_previewable(field, value)) {
            return Ok(None);
        }
        let flags = Flags::parse(inputs.get("helm_flags")).map_err(at("helm_flags"))?;
        let (origin, values) = (origin(config, &flags)?, values(config, &flags)?);
        let (wait, creates_crds) = (
            flags.waits(inputs.get("wait").as_bool() != Some(false)),
            !flags.skip_crds && text(inputs, "crds") != Some("skip"),
        );
        if flags.rolls_back() && text(inputs, "on_failure") == Some("keep") {
            return Err(field_error(
                "on_failure",
                "`on_failure` is `keep`, and `helm_flags` asks for a rollback",
                "remove one",
            ));
        }
        let rolls_back = flags.rolls_back() || text(inputs, "on_failure") == Some("rollback");
        let is_fetchable = all_known(inputs, LOGIN) || !matches!(origin, Origin::Remote(_));
        let (skipped_crds, mirror) =
            (texts(inputs.get("skip_crds")), non_empty_text(inputs, "mirror").map(str::to_owned));
        Ok(is_fetchable.then_some(ChartSpec {
            origin,
            values,
            patches: Patches::of(inputs)?,
            flags,
            wait,
            creates_crds,
            skipped_crds,
            rolls_back,
            mirror,
        }))
    }

    /// Whether the values and the patches have no part that is known only after apply.
    pub fn is_known(&self) -> bool {
        self.values.is_known() && self.patches.value().is_known()
    }

    /// Returns the values and the patches, with everything marked that may be secret.
    pub fn secrets(&self) -> Value {
        Value::list([egs_engine::mark_secrets(&self.values), self.patches.value().clone()])
    }

    /// Returns the request for a first render. `values` is [`ChartSpec::values_for_helm`].
    pub fn rendering<'a>(&'a self, release: &'a Release, package: &'a Package, values: &'a str) -> RenderRequest<'a> {
        RenderRequest::new(release, package, values, &self.patches, &self.flags)
    }

    pub fn skips(&self, crd: &Desired) -> bool {
        let name = &crd.object.name;
        self.skipped_crds
            .iter()
            .any(|skipped| skipped.strip_prefix('*').map_or(name == skipped, |end| name.ends_with(end)))
    }

    pub async fn package(&self, run: &RunContext) -> Result<Arc<Package>, Failure> {
        if let Origin::Remote(remote) = &self.origin {
            let open =
                async { Package::open(self.origin.path(run).await?, None).await.map(Arc::new).map_err(at("chart")) };
            return run.remote_charts.get(remote.subject(), open).await;
        }
        let path = self.origin.path(run).await?;
        let open = async { dependencies::open(run, &path).await.map(Arc::new) };
        run.local_charts.get(path.clone(), open).await.map_err(at("chart"))
    }

    /// Fails if a local chart has changed since it was planned. Any other chart is pinned.
    pub async fn check_chart_is_unchanged(&self, run: &RunContext, planned: &Package) -> Result<(), Diagnostic> {
        match &self.origin {
            Origin::Local(path) if dependencies::open(run, path).await?.digest != planned.digest => {
                let error = format!("the chart at {} has changed since the plan", path.display());
                Err(Diagnostic::error(error).help("the release was not touched; plan and apply again"))
            }
            _ => Ok(()),
        }
    }

    /// Returns what `egs.lock` pins for a remote chart, which is available without opening the chart.
    pub fn pin(&self, run: &RunContext) -> Option<Pin> {
        let Origin::Remote(remote) = &self.origin else { return None };
        run.lock.pin(&remote.subject())
    }

    /// Returns the digest of the chart's contents. For a remote chart, this is its pin's digest.
    pub fn fingerprint(&self, package: &Package) -> String {
        match (&self.origin, Digest::from_file_name(package.path())) {
            (Origin::Remote(_), Some(digest)) => digest.to_string(),
            _ => package.digest.clone(),
        }
    }

    /// Returns a digest of everything that affects the release's contents. Timeouts and waits are left out.
    pub fn digest(&self, fingerprint: &str, key: &Key) -> String {
        let mut fixed = json!({"chart": fingerprint, "crds": self.creates_crds, "hooks": !self.flags.no_hooks, "flags": self.flags.render});
        if !self.skipped_crds.is_empty() {
            fixed["skip_crds"] = json!(self.skipped_crds);
        }
        if let Some(mirror) = &self.mirror {
            fixed["mirror"] = json!(mirror);
        }
        let mut all = Value::from(fixed).with("values", self.values.clone().into_secret());
        if !self.patches.is_empty() {
            all = all.with("patches", self.patches.value().clone().into_secret());
        }
        key.digest(&all)
    }

    /// Returns the inputs by which a saved plan detects changes, with the contents of the chart and the values files in
    /// place of their paths.
    pub fn effective_inputs(&self, inputs: &Value, package: &Package) -> Value {
        let kept = inputs.entries().filter(|(key, _)| !LOGIN.contains(key) && *key != "values_files");
        let kept = Value::map(kept.map(|(key, value)| (key, value.clone())));
        kept.with("chart", package.digest.as_str().into()).with("values", egs_engine::mark_secrets(&self.values))
    }

    pub fn values_for_helm(&self) -> String {
        yaml_safe_json(&with_placeholders(&self.values))
    }

    pub fn warnings(&self, inputs: &Value, package: &Package) -> Vec<String> {
        let (found, wanted) = (&package.version, non_empty_text(inputs, "version"));
        let warning = match &self.origin {
            Origin::Remote(_) => None,
            Origin::Local(_) | Origin::Git(_) => {
                wanted.filter(|wanted| wanted.trim_start_matches('v') != found.trim_start_matches('v')).map(|wanted| {
                    format!("`version` is {wanted}, but the local chart is {found}, and that is what is installed")
                })
            }
        };
        warning.into_iter().collect()
    }
}

fn origin(config: &ResourceConfig, flags: &Flags) -> Result<Origin, Failure> {
    let inputs = &config.inputs;
    let (chart, repo) = (text(inputs, "chart").unwrap_or_default(), non_empty_text(inputs, "repo"));
    if let Some(source) = GitSource::parse(chart).map_err(at("chart"))? {
        let unused = ["repo", "username", "password"].into_iter().find(|field| !inputs.get(field).is_null());
        let help = "give a login to git's credential helper, or use git+ssh:// with a key";
        return match unused {
            _ if inputs.get("chart").has_secret() => {
                Err(field_error("chart", "a git source cannot hold a secret", help))
            }
            Some(field) => Err(field_error(field, format!("a chart from git takes no `{field}`"), help)),
            None => Ok(Origin::Git(source)),
        };
    }
    let is_secret = Remote::check_urls(inputs)?;
    let (chart, repo) = match (chart.contains("://"), repo) {
        (false, None) => return local(&config.dir, chart),
        (true, Some(_)) => {
            return Err(field_error(
                "repo",
                "`chart` is a URL, so `repo` has no use",
                "remove it, or give the chart's name alone",
            ));
        }
        (false, Some(repo)) if repo.starts_with("oci://") => (format!("{}/{chart}", repo.trim_end_matches('/')), None),
        (false, Some(repo)) if !repo.contains("://") => {
            return Err(field_error(
                "repo",
                "`repo` must be a URL",
                "give the repository's address, not its local name",
            ));
        }
        (_, repo) => (chart.to_owned(), repo.map(str::to_owned)),
    };
    let login = match (non_empty_text(inputs, "username"), non_empty_text(inputs, "password")) {
        _ if !all_known(inputs, LOGIN) => None,
        (None, None) => None,
        (Some(_), Some(_)) if repo.is_none() && !chart.starts_with("oci://") => {
            return Err(field_error(
                "username",
                "a login needs a `repo` or an oci:// chart",
                "put the repository in `repo`, and the chart's name in `chart`",
            ));
        }
        (Some(username), Some(password)) => Some((username.to_owned(), password.to_owned())),
        _ => return Err(field_error("username", "`username` and `password` go together", "give both or neither")),
    };
    // Paths in flags are made absolute, since `helm pull` runs in a temporary folder.
    let anchored = |flag: &String| {
        flag.split_once('=').map_or_else(
            || flag.clone(),
            |(name, path)| format!("{name}={}", paths::resolve(&config.dir, path).display()),
        )
    };
    let version = flags.version.clone().or_else(|| non_empty_text(inputs, "version").map(str::to_owned));
    Ok(Origin::Remote(Remote {
        chart,
        repo,
        is_secret,
        version,
        login,
        flags: flags.fetch.iter().map(anchored).collect(),
    }))
}

fn local(dir: &Path, chart: &str) -> Result<Origin, Failure> {
    let path = paths::resolve(dir, chart);
    if path.is_file() || path.join("Chart.yaml").is_file() {
        return Ok(Origin::Local(path));
    }
    Err(field_error(
        "chart",
        format!("there is no chart at {}", path.display()),
        "name a chart's folder or .tgz, or add `repo:` for a remote one",
    ))
}

fn values(config: &ResourceConfig, flags: &Flags) -> Result<Value, Failure> {
    let mut values = Value::map::<String>([]);
    for (position, entry) in config.inputs.get("values_files").items().iter().enumerate() {
        let layer = values_entry(&config.dir, entry)
            .map_err(|error| Failure::from(error).field(["values_files".to_owned(), position.to_string()]))?;
        values = values.merged(&layer);
    }
    if config.inputs.get("values").is_map() {
        values = values.merged(config.inputs.get("values"));
    }
    for overlay in &flags.overlays {
        values = match overlay {
            Overlay::File(file) => values_file(&config.dir, file).map(|layer| values.merged(&layer)),
            Overlay::Set(assignment) => assignment.applied_to(&values, &config.dir),
        }
        .map_err(at("helm_flags"))?;
    }
    Ok(values)
}

/// Returns the files that `-f` and `--values` name in `helm_flags`, as far as they are known.
pub(super) fn files_in_flags(inputs: &Value) -> Vec<String> {
    let known = |word: &Value| match word.is_unknown() {
        true => word.joined_with(PLACEHOLDER).unwrap_or_else(|| PLACEHOLDER.into()),
        false => word.clone(),
    };
    let overlays = Flags::parse(&inputs.get("helm_flags").map_leaves(&known)).unwrap_or_default().overlays;
    overlays
        .into_iter()
        .filter_map(|overlay| if let Overlay::File(path) = overlay { Some(path) } else { None })
        .collect()
}

/// Returns the values of one entry of `values_files`. If the file has expressions, the engine has already evaluated it
/// and put its documents into the entry.
fn values_entry(dir: &Path, entry: &Value) -> Result<Value, Diagnostic> {
    match (entry.to_text().filter(|_| !entry.has_secret()), entry.get(DOCUMENTS)) {
        (Some(path), _) => values_file(dir, &path),
        (None, documents) if documents.is_list() => {
            Ok(documents.items().iter().fold(Value::map::<String>([]), |values, document| values.merged(document)))
        }
        _ => Err(Diagnostic::error(
            "an entry of `values_files` that comes from a resource must be a path, and no secret",
        )
        .help("write the entry in the config")),
    }
}

fn values_file(dir: &Path, file: &str) -> Result<Value, Diagnostic> {
    let documents = yaml::documents(&Source::read(&paths::resolve(dir, file))?, Duplicates::LastWins)?;
    documents.iter().try_fold(Value::map::<String>([]), |values, document| {
        document.check_map("a values file").map_or_else(|| Ok(values.merged(&document.to_value())), Err)
    })
}
