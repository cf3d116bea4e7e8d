//! Reads the values of the config's `secrets:` from environment variables, files and commands.

mod command;

use std::env::VarError;

use egs_engine::{Diagnostic, SecretSource, Source};

use crate::os::Settings;
use crate::os::once::OnceMap;
use crate::os::paths;

/// Caches the output of each secret's command, keyed by program and arguments.
pub(crate) type CommandOutputs = OnceMap<(String, Vec<String>), Result<String, Diagnostic>>;

pub(crate) async fn read(
    source: &SecretSource,
    settings: &Settings,
    outputs: &CommandOutputs,
) -> Result<String, Diagnostic> {
    let (text, place) = match source {
        SecretSource::Env(name) => (variable(name)?, format!("the variable {name}")),
        SecretSource::File(path) => {
            let file = Source::read(&paths::resolve(&settings.dir, path))?;
            (without_final_newline(file.text()), path.display().to_string())
        }
        SecretSource::Command(source) => {
            let words = (source.program.clone(), source.arguments.clone());
            // A failure is cached too, so that the user is not prompted twice.
            let run = async { Ok::<_, Diagnostic>(command::run(source, settings).await) };
            let output = outputs.get(words, run).await??;
            (without_final_newline(&output), format!("the output of {}", source.program))
        }
    };
    // CI systems pass an empty variable to a job that must not see the secret.
    if text.is_empty() {
        return Err(Diagnostic::error(format!("{place} is empty")).help("put the secret there"));
    }
    Ok(text)
}

fn variable(name: &str) -> Result<String, Diagnostic> {
    std::env::var(name).map_err(|error| match error {
        VarError::NotPresent => {
            Diagnostic::error(format!("the variable {name} is not set")).help("export it before running egs")
        }
        VarError::NotUnicode(_) => {
            Diagnostic::error(format!("the variable {name} is not UTF-8")).help("put its base64 there instead")
        }
    })
}

/// Removes the newline that an editor adds to a one-line password. A multi-line value, such as a PEM key, keeps its
/// newline.
fn without_final_newline(text: &str) -> String {
    let line = text.trim_end_matches(['\r', '\n']);
    if line.contains('\n') { text } else { line }.to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_single_line_loses_its_newline() {
        assert_eq!(without_final_newline("pw \r\n"), "pw ");
        assert_eq!(without_final_newline("a\nb\n"), "a\nb\n");
    }
}
