//! Formats diagnostics as GitHub Actions workflow commands, which annotate their lines in a pull request.

use std::path::{Path, PathBuf};
use std::{env, fs};

use egs_engine::Diagnostic;

use crate::render::escape;

/// The environment variable that names a file to append annotations to. A job that disables workflow commands while egs
/// runs sets it, and prints the file afterwards.
pub const FILE_VARIABLE: &str = "EGS_ANNOTATIONS_FILE";

/// Returns the workflow command for a diagnostic. Returns `None` outside GitHub Actions, and for a warning with no
/// line.
pub fn of(diagnostic: &Diagnostic) -> Option<String> {
    env::var_os("GITHUB_ACTIONS").filter(|value| value == "true")?;
    let workspace = env::var_os("GITHUB_WORKSPACE").map_or(".".into(), PathBuf::from);
    let location = diagnostic.span().and_then(|span| {
        let file = fs::canonicalize(span.file()).ok()?;
        let file = property(file.strip_prefix(Path::canonicalize(&workspace).ok()?).ok()?.to_str()?);
        Some(format!("file={file},line={},col={},", span.line(), span.column()))
    });
    let level = if diagnostic.is_error() { "error" } else { location.as_ref().map(|_| "warning")? };
    let text = [diagnostic.message()].into_iter().chain(diagnostic.help_text()).collect::<Vec<_>>().join("\n");
    Some(format!("::{level} {}title=egs::{}\n", location.unwrap_or_default(), data(&text)))
}

fn data(text: &str) -> String {
    escape::lines(text).replace('%', "%25").replace('\n', "%0A")
}

fn property(text: &str) -> String {
    data(text).replace(':', "%3A").replace(',', "%2C")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_break_out_of_a_property_or_a_command() {
        assert_eq!(data("50%\r\n::add-mask::x\r"), r"50%25%0A::add-mask::x\r");
        assert_eq!(property("a,b::c"), "a%2Cb%3A%3Ac");
    }
}
