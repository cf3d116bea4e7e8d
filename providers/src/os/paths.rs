//! Helpers that resolve and normalise file paths.

use std::io::Write;
use std::path::{Component, Path, PathBuf};

/// Makes `path` absolute, starting from `dir` if it is relative. A leading `~` is the home folder.
pub(crate) fn resolve(dir: &Path, path: impl AsRef<Path>) -> PathBuf {
    let path = path.as_ref();
    let joined = match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => Path::new(".").join(dir).join(path),
    };
    std::path::absolute(&joined).unwrap_or(joined)
}

/// Turns an absolute path into a relative one without `..`, which cannot escape the folder that it is joined to.
pub(crate) fn relative_to_root(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut relative, part| {
        match part {
            Component::Normal(name) => relative.push(name),
            Component::ParentDir => _ = relative.pop(),
            _ => {}
        }
        relative
    })
}

/// Returns the path as messages show it: from the working folder, if it is inside that.
pub(crate) fn shown(path: &Path) -> PathBuf {
    let path = if path.components().any(|part| part == Component::ParentDir) { real(path) } else { path.into() };
    std::env::current_dir().ok().and_then(|dir| path.strip_prefix(dir).ok()).unwrap_or(&path).into()
}

/// Reads a regular file. A pipe or a device is refused, because reading it might never end.
pub(crate) fn read_plain_file(path: &Path) -> std::io::Result<Vec<u8>> {
    if path.metadata()?.is_file() { std::fs::read(path) } else { Err(std::io::Error::other("it is not a plain file")) }
}

/// Resolves the symlinks in the part of an absolute path that exists, so that two paths to one file compare equal.
pub(crate) fn real(path: &Path) -> PathBuf {
    let through = |start: &Path| Some(start.canonicalize().ok()?.join(path.strip_prefix(start).ok()?));
    Path::new("/").join(relative_to_root(&path.ancestors().find_map(through).unwrap_or_else(|| path.to_owned())))
}

/// Writes a file that only its owner can read, and creates its folder. A crash leaves the old content or the new.
pub(crate) fn write_private(path: &Path, bytes: &[u8]) -> std::io::Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    std::fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    Ok(file.persist(path).map(drop)?)
}
