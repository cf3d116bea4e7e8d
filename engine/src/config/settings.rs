//! Parses the top-level settings of a config: `version`, `name`, `state`, `mirror`, `secrets`, `vars` and `clusters`.

use std::path::PathBuf;
use std::time::Duration;

use indexmap::IndexMap;

use super::LoadOptions;
use super::scope::Scope;
use super::storage::Storage;
use crate::expr::Reference;
use crate::schema::{Field, Shape, names, parse_duration};
use crate::yaml::{self, Entry, Node};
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
    pub fn read(root: &Node, options: &LoadOptions, errors: &mut Vec<Diagnostic>) -> Settings {
        check_version(root, errors);
        let secrets = section(root, "secrets", errors);
        let references =
            secrets.iter().map(|entry| (&entry.key, Reference::Secret(entry.key.clone()).at(&entry.key_span)));
        let overrides = var_overrides(root, options, errors);
        let scope =
            Scope::default().with("secrets", Value::map(references)).with_vars(root.get("vars"), &overrides, errors);
        let secrets =
            secrets.iter().filter_map(|entry| Some((entry.key.clone(), secret(entry, &scope, errors)?))).collect();

        let (mut clusters, mut values) = (IndexMap::new(), Vec::new());
        for entry in section(root, "clusters", errors) {
            let (cluster, value) = cluster(entry, &scope, options, errors);
            values.extend((!cluster.gone).then_some((&entry.key, value)));
            clusters.insert(entry.key.clone(), cluster);
        }
        for (name, _) in options.contexts.iter().filter(|(name, _)| !clusters.contains_key(name)) {
            errors.push(Diagnostic::unknown("cluster", name, clusters.keys().map(String::as_str)).within("--context"));
        }
        let cluster_values = Value::map(values);
        Settings {
            name: name(root, &scope, errors),
            storage: Storage::read(root.get("state"), &scope, &clusters, errors),
            mirror: scope.fixed(root, "mirror", Shape::Registry, errors),
            clusters,
            secrets,
            scope: scope.with("clusters", cluster_values.clone()),
            cluster_values,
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

fn name(root: &Node, scope: &Scope, errors: &mut Vec<Diagnostic>) -> String {
    let Some(node) = root.get("name") else {
        errors.push(Diagnostic::error("`name` is missing").at(&root.span).help("name the stack, as in `name: prod`"));
        return String::new();
    };
    let Some(name) = scope.fixed(root, "name", Shape::Text, errors).to_text() else { return String::new() };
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

fn var_overrides(root: &Node, options: &LoadOptions, errors: &mut Vec<Diagnostic>) -> Value {
    let declared: Vec<&str> =
        root.get("vars").map_or(&[][..], Node::entries).iter().map(|entry| entry.key.as_str()).collect();
    let mut overrides = Vec::new();
    for file in &options.var_files {
        errors.extend(file.check_keys("a file of vars", &declared));
        overrides.extend(file.entries().iter().map(|entry| (&entry.key, entry.value.to_value())));
    }
    for (name, text) in &options.vars {
        if !declared.contains(&name.as_str()) {
            errors.push(Diagnostic::unknown("var", name, declared.iter().copied()).within("--var"));
        }
        let default = root.get("vars").and_then(|vars| vars.get(name));
        let value = if text.is_empty() || default.is_some_and(|default| default.span.text().starts_with(['"', '\''])) {
            // A quoted default makes the var a string, whatever the override looks like.
            text.as_str().into()
        } else if text.starts_with(['[', '{', '"', '\'']) {
            let node = yaml::single(&crate::Source::new(format!("--var {name}"), text), yaml::Duplicates::Refuse);
            node.map(|node| node.to_value()).unwrap_or_else(|error| {
                errors.push(error);
                Value::invalid()
            })
        } else {
            yaml::plain_scalar(text)
        };
        overrides.push((name, value));
    }
    Value::map(overrides)
}

fn secret(entry: &Entry, scope: &Scope, errors: &mut Vec<Diagnostic>) -> Option<(SecretSource, Span)> {
    let (node, before) = (&entry.value, errors.len());
    if node.is_map() {
        errors.extend(node.check_keys("a secret", &names(SECRET_KEYS)));
    }
    let mut text = |key| scope.fixed(node, key, Shape::Text, errors).to_text();
    let (variable, path) = (text("env"), text("file"));
    let source = match (variable, path, secret_command(node, scope, errors)) {
        (Some(variable), None, None) => SecretSource::Env(variable),
        (None, Some(path), None) => SecretSource::File(path.into()),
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
            span: Some(entry.key_span.clone()),
        },
        value,
    )
}
