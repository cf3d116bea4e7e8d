//! Compiles a config: expands modules and `for_each`, resolves names, and reports every error that needs no cluster.

mod body;
mod catalogue;
mod check;
mod environment;
mod expand;
mod fallback;
mod files;
mod forget;
mod include;
mod input;
mod json_schema;
mod meta;
mod module;
mod protection;
mod resource;
mod scope;
mod settings;
mod siblings;
mod static_resource;
mod storage;
mod values_files;
mod vars;
mod view;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;

pub use catalogue::{InputInfo, ModuleInfo, built_in_modules};
pub use environment::environments;
pub use json_schema::json_schema;
pub(crate) use meta::Meta;
pub(crate) use resource::Resource;
pub use static_resource::StaticResource;
pub use storage::{Bucket, StateLocation, Storage};

use crate::yaml::Node;
use crate::{Cluster, Diagnostic, Provider, SecretSource, Span, Value};

#[derive(Clone, Default)]
pub struct LoadOptions {
    /// The environment to compile, which a config with `environments` requires.
    pub environment: Option<String>,
    /// Files of overrides for `vars`. Later files win.
    pub var_files: Vec<Node>,
    /// The name and value of each `--var`. The value is typed as in YAML, and wins over the files.
    pub vars: Vec<(String, String)>,
    /// Pairs of a cluster's name and the kubeconfig context to use for it.
    pub contexts: Vec<(String, String)>,
    /// Whether the command acts only on the state, so that the files that resources refer to need not exist.
    pub state_only: bool,
}

pub struct Config {
    name: String,
    dir: PathBuf,
    storage: Storage,
    pub(crate) clusters: IndexMap<String, Cluster>,
    pub(crate) secrets: IndexMap<String, (SecretSource, Span)>,
    /// The resources, each after all that it needs or reads.
    pub(crate) resources: Vec<Arc<Resource>>,
    pub(crate) outputs: Vec<(String, Value)>,
    protections: Vec<protection::Protection>,
    pub(crate) forget: forget::ForgetList,
}

const MOST_ERRORS_SHOWN: usize = 100;

const KEYS: [&str; 12] = [
    "version",
    "name",
    "include",
    "environments",
    "state",
    "mirror",
    "vars",
    "secrets",
    "clusters",
    "resources",
    "forget",
    "outputs",
];

/// Resolves a path that is written in a file in `dir`.
fn locate(dir: &Path, home: Option<&Path>, path: &str) -> PathBuf {
    let in_home = path.strip_prefix("~/").and_then(|rest| Some(home?.join(rest)));
    in_home.unwrap_or_else(|| dir.join(path.strip_prefix("./").unwrap_or(path)))
}

/// The names that a config declares, which the overrides on the command line may use.
pub struct Declared {
    pub vars: Vec<String>,
    pub clusters: Vec<String>,
}

impl Declared {
    /// Reads the names from `root`, whose folder is `dir`. Errors are left for [`Config::compile`] to report.
    pub fn in_config(root: &Node, dir: &Path, environment: Option<&str>) -> Declared {
        let root = &include::resolve(root, dir, None, &mut Vec::new()).root;
        let environment = environment::select(root, environment).ok().flatten().map(|entry| &entry.value);
        let sections = |key| [root].into_iter().chain(environment).filter_map(move |file| file.get(key));
        let keys = |section: &Node| Vec::from_iter(section.entries().iter().map(|entry| entry.key.clone()));
        Declared {
            vars: sections("vars").flat_map(keys).collect(),
            clusters: sections("clusters").next_back().map(keys).unwrap_or_default(),
        }
    }
}

impl Config {
    /// Compiles `root`. Its relative paths are resolved against `dir`.
    pub fn compile(
        root: &Node,
        dir: &Path,
        provider: &dyn Provider,
        options: &LoadOptions,
    ) -> Result<Config, Vec<Diagnostic>> {
        let mut errors = root.check_keys("the config", &KEYS);
        let included = include::resolve(root, dir, provider.home().as_deref(), &mut errors);
        let root = &included.root;
        environment::check(root, &mut errors);
        let environment = environment::select(root, options.environment.as_deref())
            .map_err(|error| [&errors[..], &[error]].concat())?;
        let scope = || scope::Scope::new(provider.home(), options.state_only);
        let mut settings = settings::Settings::read(&included, environment, scope(), options, &mut errors);
        environment.inspect(|own| settings.separate_environments(&included, own, scope));
        let body = body::Body::parse(root, provider, &settings.scope.budget, &mut errors);
        let expand::Expansion { mut resources, outputs, protections } =
            expand::expand(&settings, &body, (dir, &included.resource_dirs), provider, options.state_only, &mut errors);
        // Once a size limit is hit, the other errors may be caused by it, so only the limit is reported.
        let at_the_top = |error: Diagnostic| error.or_at(&root.span);
        settings.scope.budget.check().map_err(at_the_top)?;
        check::describe_all(&mut resources, &outputs, provider, options.state_only, &mut errors).map_err(at_the_top)?;
        errors.extend(check::deep_outputs(root, &outputs));
        let config = Config {
            forget: forget::ForgetList::read(root, &settings.scope, &resources, &mut errors),
            name: settings.name,
            dir: dir.to_owned(),
            storage: settings.storage,
            clusters: settings.clusters,
            secrets: settings.secrets,
            resources: resources.into_iter().map(Arc::new).collect(),
            outputs,
            protections,
        };
        if !options.state_only {
            errors.extend(check::conflicts(&config.resources));
        }
        Diagnostic::tidy(&mut errors);
        if errors.len() > MOST_ERRORS_SHOWN {
            errors.truncate(MOST_ERRORS_SHOWN);
            errors.push(Diagnostic::error("there are more errors").help("correct those above, and try again"));
        }
        if errors.is_empty() { Ok(config) } else { Err(errors) }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub fn storage(&self) -> &Storage {
        &self.storage
    }

    /// Parses `node` as an alternative `state` section, which may name this config's clusters.
    pub fn other_storage(&self, node: &Node) -> Result<Storage, Vec<Diagnostic>> {
        let mut errors = Vec::new();
        let storage = Storage::read(Some(node), &scope::Scope::default(), &self.clusters, &mut errors);
        if errors.is_empty() { Ok(storage) } else { Err(errors) }
    }

    /// Returns the clusters that are not marked `gone`.
    pub fn clusters(&self) -> impl Iterator<Item = &Cluster> {
        self.clusters.values().filter(|cluster| !cluster.gone)
    }

    pub fn secret_sources(&self) -> impl Iterator<Item = (&str, &SecretSource)> {
        self.secrets.iter().map(|(name, (source, _))| (name.as_str(), source))
    }

    pub fn resource_count(&self) -> usize {
        self.resources.len()
    }
}
