//! Keeps secrets out of a generated config. Its source cannot mark a value as secret, so they are found heuristically.

use egs_engine::yaml::{escape_expressions, quote};
use egs_engine::{Secrecy, Value, is_secret_key, map_by_secrecy, mask_text, mask_urls};

use super::{NewFile, unique};

/// The folder for the extracted secrets. Its `.gitignore` hides everything in it, so its name must not match a folder
/// of the user's.
const FOLDER: &str = ".egs-secrets";
/// A shorter secret is recognised only as a whole value, since it may be part of a longer text by chance.
pub(super) const SHORTEST_EMBEDDED: usize = 6;

/// Where the generated config reads a secret from.
#[derive(Clone, PartialEq)]
pub(super) enum Origin {
    File,
    Variable(String),
    Command(Vec<String>),
}

/// A text that is known to be secret, and where the config is to read it from.
#[derive(Clone)]
pub(super) struct Known {
    pub text: String,
    /// The name to give the secret.
    pub stem: String,
    pub origin: Origin,
    /// The keys that lead to the secret, if the origin gives a YAML document.
    pub keys: Vec<String>,
}

impl Known {
    /// Returns a secret that is to be moved into a file.
    pub fn for_file(text: String) -> Known {
        Known { text, stem: String::new(), origin: Origin::File, keys: Vec::new() }
    }
}

/// The secrets of a generated config.
pub(crate) struct Secrets {
    folder: String,
    declared: Vec<(String, Origin)>,
    files: Vec<SecretFile>,
    /// The environment that is being converted. Each has its own secret files.
    pub(super) environment: Option<String>,
    pub(super) known: Vec<Known>,
}

struct SecretFile {
    environment: Option<String>,
    name: String,
    content: String,
}

impl Secrets {
    pub fn new(stack: &str) -> Secrets {
        let (declared, files, environment, known) = Default::default();
        Secrets { folder: format!("{FOLDER}/{stack}"), declared, files, environment, known }
    }

    /// Moves `secret`, which is at `path` in the config, into a file. Returns the expression that reads it. Equal
    /// secrets share a file.
    pub fn in_file(&mut self, path: &[String], secret: &Value) -> String {
        // egs strips the final newline when it reads a secret file, and rejects an empty file. A value that would not
        // survive this is stored as JSON.
        let survives = |text: &&str| !text.is_empty() && !text.ends_with(['\r', '\n']) && !text.starts_with('\u{feff}');
        let (content, reading) = match secret.as_str().filter(survives) {
            Some(text) => (text.to_owned(), ""),
            None => (secret.reveal().to_string(), " | from_json"),
        };
        let own = || self.files.iter().filter(|file| file.environment == self.environment);
        if let Some(file) = own().find(|file| file.content == content) {
            return format!("${{{{ secrets.{}{reading} }}}}", file.name);
        }
        let is_no_file =
            |name: &str| self.declared.iter().any(|(taken, origin)| taken == name && *origin != Origin::File);
        let name = unique(&name_at(path), '_', |name| is_no_file(name) || own().any(|file| file.name == name));
        self.declared
            .extend(self.declared.iter().all(|(taken, _)| *taken != name).then(|| (name.clone(), Origin::File)));
        self.files.push(SecretFile { environment: self.environment.clone(), name: name.clone(), content });
        format!("${{{{ secrets.{name}{reading} }}}}")
    }

    /// Declares a secret that stays at `origin`. Returns the expression that reads it, or the part of it at `keys`.
    pub(super) fn reference(&mut self, stem: &str, origin: Origin, keys: &[String]) -> String {
        let name = match self.declared.iter().find(|(_, other)| *other == origin) {
            Some((name, _)) => name.clone(),
            None => {
                let name = unique(&identifier(stem), '_', |name| self.declared.iter().any(|(taken, _)| taken == name));
                self.declared.push((name.clone(), origin));
                name
            }
        };
        let step = |key: &String| match key.chars().all(|character| character.is_ascii_alphabetic()) {
            true => format!(".{key}"),
            false => format!("[{}]", serde_json::Value::from(key.as_str())),
        };
        match keys {
            [] => format!("${{{{ secrets.{name} }}}}"),
            _ => format!("${{{{ (secrets.{name} | from_yaml){} }}}}", String::from_iter(keys.iter().map(step))),
        }
    }

    /// Returns `value`, which goes to `path` in the config, as the config must write it: escaped, and with an
    /// expression for each secret.
    pub(super) fn written(&mut self, path: &[&str], value: &Value) -> Value {
        self.write(&Vec::from_iter(path.iter().map(|step| step.to_string())), &marked(value))
    }

    fn write(&mut self, path: &[String], value: &Value) -> Value {
        let mut child = |step: String, child| self.write(&[path, &[step]].concat(), child);
        if value.is_map() {
            return Value::map(value.entries().map(|(key, it)| (key, child(key.to_owned(), it))));
        }
        if value.is_list() {
            return Value::list(value.items().iter().enumerate().map(|(at, it)| child(at.to_string(), it)));
        }
        let text = value.as_str().unwrap_or_default();
        if is_vals_reference(text) {
            let command = Origin::Command(["vals", "get", text].map(String::from).into());
            return self.reference(&name_at(path), command, &[]).into();
        }
        let is_known = |known: &&Known| value.as_bool().is_none() && value.to_text().is_some_and(|it| it == known.text);
        let is_embedded = |known: &Known| known.text.len() >= SHORTEST_EMBEDDED && text.contains(&known.text);
        match self.known.iter().find(is_known).cloned() {
            Some(Known { stem, origin, keys, .. }) if origin != Origin::File && !text.is_empty() => {
                self.reference(&stem, origin, &keys).into()
            }
            known if known.is_some() || self.known.iter().any(is_embedded) => self.in_file(path, value).into(),
            _ if value.has_secret() || may_hold_secret(path, value) => self.in_file(path, value).into(),
            _ => value.as_str().map_or_else(|| value.clone(), |text| escape_expressions(text).into()),
        }
    }

    /// Returns the lines under `secrets:`.
    pub fn section(&self) -> String {
        let source = |name: &str, origin: &Origin| match origin {
            Origin::File if self.environment.is_some() => format!("file: \"{}/${{{{ env }}}}/{name}\"", self.folder),
            Origin::File => format!("file: {}/{name}", self.folder),
            Origin::Variable(variable) => format!("env: {}", quote(variable)),
            Origin::Command(words) => {
                format!("command: [{}]", Vec::from_iter(words.iter().map(|it| quote(it))).join(", "))
            }
        };
        self.declared.iter().map(|(name, origin)| format!("  {name}: {{{}}}\n", source(name, origin))).collect()
    }

    /// Returns the secret files, after the `.gitignore` that hides them.
    pub fn into_files(self) -> Vec<NewFile> {
        let ignore = (!self.files.is_empty()).then(|| (format!("{FOLDER}/.gitignore"), "*\n".to_owned()));
        let files = self.files.into_iter().map(|SecretFile { environment, name, content }| {
            let path = Vec::from_iter([self.folder.clone()].into_iter().chain(environment).chain([name])).join("/");
            (path, if content.contains('\n') { content } else { content + "\n" })
        });
        let file = |(path, text): (String, String)| NewFile { path: path.into(), bytes: text.into(), is_private: true };
        ignore.into_iter().chain(files).map(file).collect()
    }
}

/// Whether Helmfile would have the `vals` program resolve the text, as for `ref+vault://secret/db#password`.
pub(super) fn is_vals_reference(text: &str) -> bool {
    let is_scheme = |(name, _): (&str, &str)| name.chars().all(|character| character.is_ascii_alphanumeric());
    text.split("ref+").skip(1).any(|rest| rest.split_once("://").is_some_and(is_scheme))
}

/// Returns `text` as a name that an expression can read.
pub(super) fn identifier(text: &str) -> String {
    let name = text.to_lowercase().replace(|character: char| !character.is_ascii_alphanumeric(), "_");
    let start = if name.starts_with(|first: char| first.is_ascii_digit()) { "_" } else { "" };
    start.chars().chain(name.chars().take(80)).collect()
}

/// Names a secret after its resource and its last key, as in `postgresql_password`.
fn name_at(path: &[String]) -> String {
    let resource = path.get(1).map_or("", |key| key.trim_end_matches(']').rsplit('[').next().unwrap_or(key));
    let is_registry = path.iter().any(|key| key == "pull_secret" || key == "imagePullSecrets");
    identifier(&format!(
        "{}_{}",
        if is_registry { "registry" } else { resource },
        path.last().map_or("", String::as_str)
    ))
}

/// Returns `values` with its secrets marked. The other fields stay plain, since lints read them and `egs convert`
/// writes them out.
pub(crate) fn marked(values: &Value) -> Value {
    map_by_secrecy(values, |keys, secrecy, leaf| {
        let is_filled = leaf.as_bool().is_none() && leaf.to_text().is_some_and(|text| !text.is_empty());
        leaf.clone().secret_if(match secrecy {
            Secrecy::SecretData => true,
            Secrecy::Named => is_filled,
            // The worker chart takes the agent's token as `agentSecret.key`.
            Secrecy::Nested if keys.last() == Some(&"key") => is_filled,
            Secrecy::Nested | Secrecy::Plain => leaf.as_str().is_some_and(has_credentials_in_url),
        })
    })
}

/// Whether a value that is about to be written to `egs.yaml` has a secret-looking key, or a secret somewhere in its
/// text.
pub(crate) fn may_hold_secret(path: &[String], value: &Value) -> bool {
    let Some(text) = value.to_text().filter(|text| !text.is_empty() && value.as_bool().is_none()) else { return false };
    let mut keys = path.iter().rev().filter(|key| *key != "value" && key.parse::<usize>().is_err());
    keys.next().is_some_and(|key| is_secret_key(key)) || mask_text(&text) != text
}

pub(crate) fn has_credentials_in_url(text: &str) -> bool {
    mask_urls(text) != text
}
