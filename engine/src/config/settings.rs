//! Parses the top-level settings of a config: `version`, `name`, `state`, `mirror`, `secrets`, `vars` and `clusters`.

use std::path::PathBuf;
use std::time::Duration;

use indexmap::IndexMap;

use super::include::Included;
use super::scope::Scope;
use super::storage::Storage;
use super::vars::Vars;
use super::{LoadOptions, environment};
use crate::expr::Reference;
use crate::schema::{Field, Shape, names, parse_duration};
use crate::yaml::{Entry, Node};
use crate::{Cluster, Context, Diagnostic, SecretCommand, SecretSource, Span, Value};

/// The default timeout is long enough for the user to answer a prompt.
const SECRET_COMMAND_TIMEOUT: Duration = Duration::from_secs(120);

pub(super) const CLUSTER_KEYS: &[Field] = &[
    Field::new("context", Shape::Text),
    Field::new("current_context", Shape::Bool),
    Field::new("kubeconfig", Shape::Text),
    Field::new("home_namespace", Shape::Text),
    Field::new("labels", Shape::Map(&Shape::Text)),
    Field::new("endpoint", Shape::Text),
    Field::new("gone", Shape::Bool),
];

pub(super) const SECRET_KEYS: &[Field] = &[
    Field::new("env", Shape::Text),
    Field::new("file", Shape::Text),
    Field::new("command", Shape::List(&Shape::Text)),
    Field::new("timeout", Shape::Duration),
];

pub(super) struct Settings {
    pub name: String,
    pub storage: Storage,
    /// The registry mirror, or null if there is none.
    pub mirror: Value,
    pub clusters: IndexMap<String, Cluster>,
    pub secrets: IndexMap<String, (SecretSource, Span)>,
    /// The value of `clusters` in expressions.
    pub cluster_values: Value,
    pub scope: Scope<'static>,
}

impl Settings {
    /// Reads the settings of `environment`, or those of a config that has none. `scope` has no names yet.
    pub fn read(
        config: &Included,
        environment: Option<&Entry>,
        scope: Scope<'static>,
        options: &LoadOptions,
        errors: &mut Vec<Diagnostic>,
    ) -> Settings {
        let root = &config.root;
        check_version(root, errors);
        let files = || [root].into_iter().chain(environment.map(|entry| &entry.value));
        // An environment's `clusters`, `state` and `mirror` replace those of the config.
        let file_with = |key| files().rfind(|file| file.entry(key).is_some()).unwrap_or(root);

        let secrets = files().flat_map(|file| section(file, "secrets", errors));
        let secrets: IndexMap<&String, &Entry> = secrets.map(|entry| (&entry.key, entry)).collect();
        let references = secrets.values().map(|it| (&it.key, Reference::Secret(it.key.clone()).at(&it.key_span)));
        let scope = environment.into_iter().fold(scope, |scope, entry| scope.with("env", entry.key.as_str().into()));
        let vars = Vars::of(files().filter_map(|file| file.get("vars"))).overridden(options, errors);
        let scope = scope.with("secrets", Value::map(references)).with_vars(&vars, errors);
        let read = |entry: &Entry| {
            let is_overridden =
                environment.is_some_and(|it| it.value.entry_at(&["secrets".into(), entry.key.clone()]).is_some());
            let dir = config.secret_dirs.get(&entry.key).filter(|_| !is_overridden);
            Some((entry.key.clone(), secret(entry, dir, &scope, errors)?))
        };
        let secrets = secrets.into_values().filter_map(read).collect();

        let (mut clusters, mut values) = (IndexMap::new(), Vec::new());
        for entry in section(file_with("clusters"), "clusters", errors) {
            let (cluster, value) = cluster(entry, &scope, options, errors);
            values.extend((!cluster.gone).then_some((&entry.key, value)));
            clusters.insert(entry.key.clone(), cluster);
        }
        for (name, _) in options.contexts.iter().filter(|(name, _)| !clusters.contains_key(name)) {
            errors.push(Diagnostic::unknown("cluster", name, clusters.keys().map(String::as_str)).within("--context"));
        }
        let cluster_values = Value::map(values);
        Settings {
            name: name(root, environment, &scope, errors),
            storage: Storage::read(file_with("state").get("state"), &scope, &clusters, errors),
            mirror: scope.fixed(file_with("mirror"), "mirror", Shape::Registry, errors),
            clusters,
            secrets,
            scope: scope.with("clusters", cluster_values.clone()),
            cluster_values,
        }
    }

    /// Tells each cluster which other environments must not be installed on it: all that the config does not put on
    /// the same context. Flags are ignored here, so that none can make two environments look as if they shared one.
    pub fn separate_environments(&mut self, config: &Included, own: &Entry, scope: impl Fn() -> Scope<'static>) {
        let as_written = |it| Settings::read(config, Some(it), scope(), &LoadOptions::default(), &mut Vec::new());
        let ours = as_written(own).clusters;
        for other in environment::all(&config.root).iter().filter(|other| other.key != own.key).map(as_written) {
            for (cluster, written) in self.clusters.values_mut().zip(ours.values()) {
                let is_shared = other.clusters.values().any(|theirs| theirs.has_same_context(written));
                cluster.foreign_stacks.extend((!is_shared).then(|| other.name.clone()));
            }
        }
    }
}

pub(super) fn section<'a>(file: &'a Node, key: &str, errors: &mut Vec<Diagnostic>) -> &'a [Entry] {
    let Some(node) = file.get(key) else { return &[] };
    errors.extend(node.check_map(&format!("`{key}`")));
    node.entries()
}

fn check_version(root: &Node, errors: &mut Vec<Diagnostic>) {
    match root.get("version") {
        None => errors
            .push(Diagnostic::error("`version` is missing").at(&root.span).help("begin the file with `version: 1`")),
        Some(version) if version.to_value().to_text().as_deref() == Some("1") => {}
        Some(version) => errors.push(
            Diagnostic::error("this egs reads only version 1 of the config")
                .at(&version.span)
                .help("write `version: 1`, or upgrade egs"),
        ),
    }
}

fn name(root: &Node, environment: Option<&Entry>, scope: &Scope, errors: &mut Vec<Diagnostic>) -> String {
    let Some(node) = root.get("name") else {
        errors.push(Diagnostic::error("`name` is missing").at(&root.span).help("name the stack, as in `name: prod`"));
        return String::new();
    };
    let Some(name) = scope.fixed(root, "name", Shape::Text, errors).to_text() else { return String::new() };
    let name = environment.map_or(name.clone(), |environment| format!("{name}-{}", environment.key));
    if !is_label(&name) {
        let error = Diagnostic::error(format!("`{name}` cannot name a stack")).at(&node.span);
        errors.push(error.help(LABEL_RULE));
    }
    name
}

pub(super) const LABEL_RULE: &str = "use up to 63 lower-case letters, digits and inner hyphens";

pub(super) fn is_label(name: &str) -> bool {
    let plain = |character: char| character.is_ascii_lowercase() || character.is_ascii_digit();
    name.len() <= 63 && name.starts_with(plain) && name.ends_with(plain) && name.chars().all(|c| plain(c) || c == '-')
}

/// Reads a secret's source. `dir` is the folder of its file, unless that is the config itself.
fn secret(
    entry: &Entry,
    dir: Option<&PathBuf>,
    scope: &Scope,
    errors: &mut Vec<Diagnostic>,
) -> Option<(SecretSource, Span)> {
    let (node, before) = (&entry.value, errors.len());
    if node.is_map() {
        errors.extend(node.check_keys("a secret", &names(SECRET_KEYS)));
    }
    let mut text = |key| scope.fixed(node, key, Shape::Text, errors).to_text();
    let (variable, path) = (text("env"), text("file"));
    let source = match (variable, path, secret_command(node, scope, errors)) {
        (Some(variable), None, None) => SecretSource::Env(variable),
        (None, Some(path), None) => SecretSource::File(
            dir.filter(|_| !path.starts_with('~')).map_or(path.clone().into(), |dir| dir.join(&path)),
        ),
        (None, None, Some(command)) => SecretSource::Command(command),
        _ => {
            let error = Diagnostic::error(format!("the secret `{}` needs one source", entry.key)).at(&entry.key_span);
            let help = "write `{env: VARIABLE}`, `{file: PATH}` or `{command: [PROGRAM, …]}`; \
                        a secret's value does not belong in the config";
            errors.extend((errors.len() == before).then(|| error.help(help)));
            return None;
        }
    };
    Some((source, entry.key_span.clone()))
}

fn secret_command(node: &Node, scope: &Scope, errors: &mut Vec<Diagnostic>) -> Option<SecretCommand> {
    let Some(written) = node.get("command") else {
        let stray = Diagnostic::error("only a `command` takes a `timeout`").help("remove it");
        errors.extend(node.get("timeout").map(|timeout| stray.at(&timeout.span)));
        return None;
    };
    let timeout = scope.fixed(node, "timeout", Shape::Duration, errors).as_str().and_then(parse_duration);
    let before = errors.len();
    let words = scope.fixed(node, "command", Shape::List(&Shape::Text), errors);
    let mut words = words.items().iter().filter_map(Value::to_text);
    let Some(program) = words.next().filter(|program| !program.is_empty()) else {
        let error = Diagnostic::error("`command` names no program").at(&written.span);
        errors.extend((errors.len() == before).then(|| error.help("write it as `[PROGRAM, ARGUMENT, …]`")));
        return None;
    };
    Some(SecretCommand { program, arguments: words.collect(), timeout: timeout.unwrap_or(SECRET_COMMAND_TIMEOUT) })
}

fn cluster(entry: &Entry, scope: &Scope, options: &LoadOptions, errors: &mut Vec<Diagnostic>) -> (Cluster, Value) {
    let node = &entry.value;
    errors.extend(node.check_keys("a cluster", &names(CLUSTER_KEYS)));
    let mut field = |key, shape| scope.fixed(node, key, shape, errors);
    let (named, current) = (field("context", Shape::Text).to_text(), field("current_context", Shape::Bool).as_bool());
    let (labels, endpoint) = (field("labels", Shape::Map(&Shape::Text)), field("endpoint", Shape::Text));
    let kubeconfig = field("kubeconfig", Shape::Text).to_text().map(PathBuf::from);
    let gone = field("gone", Shape::Bool).as_bool() == Some(true);
    let home_namespace = field("home_namespace", Shape::Text).to_text();
    if let Some(name) = home_namespace.as_ref().filter(|name| !is_label(name)) {
        let error = Diagnostic::error(format!("`{name}` cannot name a namespace")).help(LABEL_RULE);
        errors.push(error.at(&node.get("home_namespace").unwrap_or(node).span));
    }
    if named.is_some() && current == Some(true) {
        errors.push(
            Diagnostic::error("`context` and `current_context` exclude each other")
                .at(&entry.key_span)
                .help("remove one"),
        );
    }
    let overridden = options.contexts.iter().rfind(|(name, _)| *name == entry.key).map(|(_, context)| context.clone());
    let named = overridden.or(named);
    let server = Reference::Server(entry.key.clone()).at(&entry.key_span);
    let value = Value::map([
        ("name", entry.key.as_str().into()),
        ("context", named.clone().map_or(Value::NULL, Value::from)),
        ("labels", if labels.is_null() { Value::map::<String>([]) } else { labels }),
        ("endpoint", if endpoint.is_null() { server.clone() } else { endpoint }),
        ("server", server),
    ]);
    let context =
        named.map_or(if current == Some(true) { Context::Current } else { Context::Unstated }, Context::Named);
    (
        Cluster {
            name: entry.key.clone(),
            context,
            kubeconfig,
            home_namespace,
            gone,
            foreign_stacks: Vec::new(),
            span: Some(entry.key_span.clone()),
        },
        value,
    )
}
