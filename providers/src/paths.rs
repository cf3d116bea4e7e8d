use std::path::{Path, PathBuf};

/// The absolute form of a path that a file in `dir` wrote. `~` is the home folder.
pub(crate) fn resolve(dir: &Path, path: impl AsRef<Path>) -> PathBuf {
    let path = path.as_ref();
    let joined = match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => Path::new(".").join(dir).join(path),
    };
    std::path::absolute(&joined).unwrap_or(joined)
}
