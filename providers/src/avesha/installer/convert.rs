//! Writes a translated `egs-installer-config.yaml` as the text of an `egs.yaml`, and moves its secrets into separate
//! files. This implements `egs convert`.

use egs_engine::yaml::{self, Node};
use egs_engine::{Diagnostic, Value};

use super::secrets::may_hold_secret;

/// The resource inputs in which any value may be a secret.
const FREE_FORM: [&str; 4] = ["values", "objects", "overlays", "telemetry"];
/// The resource inputs that take a URL, which may contain a token.
const URLS: [&str; 3] = ["url", "repo", "chart"];

/// The files that a conversion produces.
pub struct Conversion {
    /// The text of the `egs.yaml`.
    pub config: String,
    /// The path of each secret file, relative to the config's folder, and its content.
    pub secrets: Vec<(String, String)>,
    /// Warnings about values that look like secrets but are in a field that cannot refer to a secret.
    pub warnings: Vec<Diagnostic>,
}

/// Converts `translation`, the YAML tree of an `egs.yaml`. The secret files go into `folder`, and equal secrets share a
/// file.
pub fn convert(translation: &Node, folder: &str) -> Conversion {
    let (mut secrets, mut warnings) = (Vec::<(String, String)>::new(), Vec::new());
    let text = yaml::write(translation, &mut |path, secret: &Value, span| {
        let is_suspect = may_hold_secret(path, secret);
        let is_movable = is_suspect && path.iter().skip(2).any(|key| FREE_FORM.iter().chain(&URLS).any(|it| it == key));
        if !secret.has_secret() && !secret.is_map() && !is_movable {
            let warning = Diagnostic::warning("this seems to hold a secret, and goes into egs.yaml as it is").at(span);
            warnings.extend(is_suspect.then(|| warning.help("take the secret out before you commit that file")));
            return None;
        }
        // egs strips the final newline when it reads a secret file, and rejects an empty file. A value that would not
        // survive this is stored as JSON.
        let survives = |text: &&str| !text.is_empty() && !text.ends_with(['\r', '\n']) && !text.starts_with('\u{feff}');
        let (content, reading) = match secret.as_str().filter(survives) {
            Some(text) => (text.to_owned(), ""),
            None => (secret.reveal().to_string(), " | from_json"),
        };
        let position = secrets.iter().position(|(_, other)| *other == content).unwrap_or_else(|| {
            let stem = name_at(path);
            let mut names = [stem.clone()].into_iter().chain((2..).map(|number| format!("{stem}_{number}")));
            secrets.push((names.find(|name| secrets.iter().all(|(taken, _)| taken != name)).unwrap_or(stem), content));
            secrets.len() - 1
        });
        Some(format!("${{{{ secrets.{}{reading} }}}}", secrets[position].0))
    });
    let sources = String::from_iter(secrets.iter().map(|(name, _)| format!("  {name}: {{file: {folder}/{name}}}\n")));
    let mut config = String::new();
    let mut is_in_resources = false;
    for line in text.split_inclusive('\n') {
        let indentation = line.len() - line.trim_start_matches(' ').len();
        if line.starts_with("clusters:") && !secrets.is_empty() {
            config += &format!("\nsecrets:\n{sources}");
        }
        let is_section = ["clusters:", "resources:", "outputs:"].iter().any(|key| line.starts_with(key));
        if is_section || (is_in_resources && indentation == 2 && !config.ends_with("\nresources:\n")) {
            config.push('\n');
        }
        is_in_resources = line.starts_with("resources:") || (is_in_resources && !is_section);
        config += line;
    }
    let file = |(name, content): (String, String)| {
        (format!("{folder}/{name}"), if content.contains('\n') { content } else { content + "\n" })
    };
    Conversion { config, secrets: secrets.into_iter().map(file).collect(), warnings }
}

/// Names a secret after its resource and its last key, as in `postgresql_password`.
fn name_at(path: &[String]) -> String {
    let resource = path.get(1).map_or("", |key| key.trim_end_matches(']').rsplit('[').next().unwrap_or(key));
    let is_registry = path.iter().any(|key| key == "pull_secret" || key == "imagePullSecrets");
    let name =
        format!("{}_{}", if is_registry { "registry" } else { resource }, path.last().map_or("", String::as_str));
    name.to_lowercase().replace(|character: char| !character.is_ascii_alphanumeric(), "_").chars().take(80).collect()
}
