use std::path::{Component, Path, PathBuf};

/// The absolute form of a path that a file in `dir` wrote. `~` is the home folder.
pub(crate) fn resolve(dir: &Path, path: impl AsRef<Path>) -> PathBuf {
    let path = path.as_ref();
    let joined = match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => Path::new(".").join(dir).join(path),
    };
    std::path::absolute(&joined).unwrap_or(joined)
}

/// An absolute path as a relative one that cannot lead upwards.
pub(crate) fn beneath_the_root(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut beneath, part| {
        match part {
            Component::Normal(name) => beneath.push(name),
            Component::ParentDir => _ = beneath.pop(),
            _ => {}
        }
        beneath
    })
}

/// Reading a pipe or a device might never end.
pub(crate) fn read_plain_file(path: &Path) -> std::io::Result<Vec<u8>> {
    if path.metadata()?.is_file() { std::fs::read(path) } else { Err(std::io::Error::other("it is not a plain file")) }
}

/// An absolute path with the links in its existing part followed, so that two spellings of it are equal.
pub(crate) fn real(path: &Path) -> PathBuf {
    let through = |start: &Path| Some(start.canonicalize().ok()?.join(path.strip_prefix(start).ok()?));
    Path::new("/").join(beneath_the_root(&path.ancestors().find_map(through).unwrap_or_else(|| path.to_owned())))
}
