//! Writes an `egs.yaml` for releases that another tool manages: `egs convert` and `egs init --from-cluster`.

mod draft;
pub(crate) mod helmfile;
pub(crate) mod releases;
pub(crate) mod secrets;

use std::path::PathBuf;

use egs_engine::Diagnostic;

pub use self::helmfile::{HELMFILES, is_helmfile};

/// The result of a conversion.
pub struct Conversion {
    /// The text of the `egs.yaml`.
    pub config: String,
    /// The other files that the config needs.
    pub files: Vec<NewFile>,
    /// What was not carried over, or needs a look.
    pub warnings: Vec<Diagnostic>,
}

pub struct NewFile {
    /// The path, relative to the config's folder.
    pub path: PathBuf,
    pub bytes: Vec<u8>,
    /// Whether only the file's owner may read it.
    pub is_private: bool,
}

/// Returns `text` as a name that is valid for a stack, an environment, a cluster or a resource.
pub fn label(text: &str) -> String {
    let words = text.split(|character: char| !character.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let name = String::from_iter(Vec::from_iter(words).join("-").to_lowercase().chars().take(53));
    if name.is_empty() { "main".into() } else { name.trim_end_matches('-').into() }
}

/// Returns `stem`, with a number after it if it is taken.
fn unique(stem: &str, separator: char, is_taken: impl Fn(&str) -> bool) -> String {
    let numbered = (2..).map(|number| format!("{stem}{separator}{number}"));
    [stem.to_owned()].into_iter().chain(numbered).find(|name| !is_taken(name)).unwrap_or_default()
}

/// Inserts the `secrets` section into a config's text, and a blank line before each section and each resource.
pub(crate) fn laid_out(text: &str, secrets: &str) -> String {
    let (mut config, mut is_in_resources, mut secrets) = (String::new(), false, Some(secrets));
    for line in text.split_inclusive('\n') {
        let indentation = line.len() - line.trim_start_matches(' ').len();
        let starts = |keys: &[&str]| keys.iter().any(|key| line.starts_with(key));
        if starts(&["environments:", "clusters:", "resources:"]) {
            config.extend(secrets.take().filter(|it| !it.is_empty()).map(|it| format!("\nsecrets:\n{it}")));
        }
        let is_section = starts(&["vars:", "environments:", "clusters:", "resources:", "outputs:"]);
        if is_section || (is_in_resources && indentation == 2 && !config.ends_with("\nresources:\n")) {
            config.push('\n');
        }
        is_in_resources = line.starts_with("resources:") || (is_in_resources && !is_section);
        config += line;
    }
    config
}
