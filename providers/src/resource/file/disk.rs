//! Reads, writes and deletes the local files of a `file` resource.

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use egs_engine::Diagnostic;
use egs_engine::provider::{Applied, Failure, Operation, Step};
use rustix::fs::Access;

use super::spec::Content;
use crate::os::paths;
use crate::resource::ClusterContext;

/// The local file system, with relative paths resolved against the config's folder.
#[derive(Clone)]
pub(super) struct Disk {
    dir: PathBuf,
    /// The folder that takes the place of `/` when egs runs against the sandbox, so that no real file is touched.
    pub root: Option<PathBuf>,
}

fn cannot(verb: &str, path: &Path) -> impl Fn(io::Error) -> Diagnostic {
    move |error| {
        Diagnostic::error(format!("cannot {verb} {}: {error}", path.display())).help("choose a path that you can write")
    }
}

impl Disk {
    pub fn of(cluster: &ClusterContext) -> Disk {
        let settings = &cluster.run.settings;
        Disk {
            dir: settings.dir.clone(),
            root: settings.sandbox_kubeconfig.as_ref().map(|file| file.with_file_name("files")),
        }
    }

    pub fn locate(&self, path: &Path) -> PathBuf {
        let real = paths::resolve(&self.dir, path);
        self.root.as_ref().map_or_else(|| real.clone(), |root| root.join(paths::relative_to_root(&real)))
    }

    pub fn read(&self, path: &Path) -> Result<Option<Content>, Diagnostic> {
        match Content::read(&self.locate(path)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            other => other.map(Some).map_err(cannot("read", path)),
        }
    }

    /// Returns the folders that writing the file would create. Fails if the file could not be written.
    pub fn folders_for(&self, path: &Path) -> Result<Vec<PathBuf>, Diagnostic> {
        let real = self.locate(path);
        if let Some(nearest) = real.ancestors().skip(1).find(|folder| folder.exists()) {
            rustix::fs::access(nearest, Access::WRITE_OK).map_err(io::Error::from).map_err(cannot("write", path))?;
        }
        Ok(path.ancestors().skip(1).take_while(|folder| !self.locate(folder).exists()).map(Path::to_owned).collect())
    }

    fn write(&self, path: &Path, content: &Content) -> io::Result<()> {
        let path = self.locate(path);
        let folder = path.parent().unwrap_or(&path);
        fs::create_dir_all(folder)?;
        let mut temp_file = tempfile::NamedTempFile::with_prefix_in(".egs-", folder)?;
        temp_file.write_all(&content.bytes)?;
        temp_file.as_file().set_permissions(Permissions::from_mode(content.mode))?;
        temp_file.persist(&path).map(drop).map_err(|error| error.error)
    }
}

/// A planned write or deletion of one file.
pub(super) struct Change {
    pub path: PathBuf,
    /// The file's content at plan time.
    pub old: Option<Content>,
    /// The content to write, or `None` to delete the file.
    pub new: Option<Content>,
}

/// The operation that applies planned file changes.
pub(super) struct Changes {
    pub disk: Disk,
    pub files: Vec<Change>,
    /// The folders that egs created. Each is removed if it ends up empty.
    pub folders: BTreeSet<PathBuf>,
}

#[async_trait]
impl Operation for Changes {
    async fn run(&self, _: &Step<'_>) -> Result<Option<Applied>, Failure> {
        for Change { path, old, new } in &self.files {
            match (self.disk.read(path)?, new) {
                (now, _) if now == *new => {}
                (now @ Some(_), _) if now != *old => {
                    let error = Diagnostic::error(format!("{} has changed since the plan", path.display()));
                    return Err(error.help("it was not touched; plan again").into());
                }
                (_, Some(content)) => self.disk.write(path, content).map_err(cannot("write", path))?,
                (_, None) => fs::remove_file(self.disk.locate(path)).map_err(cannot("delete", path))?,
            }
        }
        for folder in self.folders.iter().rev() {
            // This fails for a folder that is not empty, which then stays.
            let _ = fs::remove_dir(self.disk.locate(folder));
        }
        Ok(None)
    }
}
