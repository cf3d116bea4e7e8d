//! Where the config is, and where egs keeps what belongs to it.

use std::ffi::OsStr;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{self, Path, PathBuf};
use std::{env, fs, io};

use egs_engine::Diagnostic;
use sha2::{Digest, Sha256};

pub const DEFAULT_FILES: [&str; 2] = ["egs.yaml", "egs-installer-config.yaml"];

pub struct Layout {
    /// The config, as the user named it. It need not exist.
    pub file: PathBuf,
    /// Whether the user named it.
    named: bool,
    /// The config's folder, absolute.
    pub dir: PathBuf,
    pub cache: PathBuf,
    /// As --kubeconfig named it.
    pub kubeconfig: Option<PathBuf>,
}

impl Layout {
    pub fn find(file: Option<PathBuf>) -> Result<Layout, Diagnostic> {
        let named = file.is_some();
        let default = || DEFAULT_FILES.into_iter().find(|name| Path::new(name).exists()).unwrap_or(DEFAULT_FILES[0]);
        let file = file.unwrap_or_else(|| default().into());
        let folder = file.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
        // A sandbox can still be stopped when its config's folder is gone.
        let dir = folder.canonicalize().or_else(|_| path::absolute(folder)).map_err(cannot_use(folder))?;
        Ok(Layout { file, named, dir, cache: cache()?, kubeconfig: None })
    }

    /// The same for another config.
    pub fn of(&self, file: Option<PathBuf>) -> Result<Layout, Diagnostic> {
        Ok(Layout { kubeconfig: self.kubeconfig.clone(), ..Layout::find(file)? })
    }

    /// For a config that is to be written: the one that the user named, or else the first default.
    pub fn or_default(&self) -> Result<Layout, Diagnostic> {
        let file = self.named_file().unwrap_or(Path::new(DEFAULT_FILES[0]));
        Ok(Layout { named: self.named, ..self.of(Some(file.to_owned()))? })
    }

    pub fn has_config(&self) -> bool {
        self.named || self.file.exists()
    }

    /// The config, if the user named it.
    pub fn named_file(&self) -> Option<&Path> {
        self.named.then_some(&self.file)
    }

    pub fn require_config(&self) -> Result<(), Diagnostic> {
        if self.file.is_dir() {
            let error = Diagnostic::error(format!("{} is a folder", self.file.display()));
            return Err(error.help(format!("name the config, as in -f {}", self.file.join("egs.yaml").display())));
        }
        if !self.has_config() {
            let error = Diagnostic::error(format!("there is no {} in this folder", DEFAULT_FILES.join(" or ")));
            return Err(error.help("name the config with -f FILE, or write one with `egs init`"));
        }
        Ok(())
    }

    /// Where there is no config: the one stack that has its state here.
    pub fn orphaned_stack(&self) -> Option<String> {
        let entries = fs::read_dir(self.state_root()).ok().filter(|_| !self.has_config())?;
        let mut stacks = entries.flatten().filter(|entry| entry.path().join("state.json").is_file());
        stacks.next().filter(|_| stacks.next().is_none())?.file_name().into_string().ok()
    }

    /// A command for the user to type, on this same config.
    pub fn command(&self, words: &str) -> String {
        match self.named {
            true => format!("egs {words} -f {}", shell_words::quote(&self.file.to_string_lossy())),
            false => format!("egs {words}"),
        }
    }

    pub fn state(&self, stack: &str) -> PathBuf {
        self.state_root().join(stack)
    }

    /// Holds a folder for each stack in this config's sandbox. A real stack named `sandbox` has only files beside it.
    pub fn sandbox_states(&self) -> PathBuf {
        self.state_root().join("sandbox").join(self.sandbox_id())
    }

    /// The sandbox's credentials, data and logs, which have no place in a checkout.
    pub fn sandbox(&self) -> PathBuf {
        self.cache.join("sandboxes").join(self.sandbox_id())
    }

    /// Creates `.egs/`, and keeps it out of git unless the user has said otherwise there.
    pub fn create_state_root(&self) -> Result<(), Diagnostic> {
        let root = self.state_root();
        let ignore = root.join(".gitignore");
        fs::create_dir_all(&root).map_err(cannot_use(&root))?;
        // An empty file is what a full disk leaves, and no choice of the user's.
        if ignore.metadata().is_ok_and(|file| file.len() > 0) {
            return Ok(());
        }
        write_whole(&ignore, "*\n", 0o666).map_err(cannot_use(&ignore))
    }

    fn state_root(&self) -> PathBuf {
        self.dir.join(".egs")
    }

    /// For a config that is the same stack as `other`, in the same folder.
    pub fn share_sandbox_of(&self, other: &Layout) -> Result<(), Diagnostic> {
        let alias = self.sandbox_alias();
        let made = alias.parent().map_or(Ok(()), fs::create_dir_all);
        made.and_then(|()| write_whole(&alias, &other.sandbox_id(), 0o666)).map_err(cannot_use(&alias))
    }

    fn sandbox_alias(&self) -> PathBuf {
        self.state_root().join("sandbox").join(format!("{}.alias", self.own_sandbox_id()))
    }

    fn sandbox_id(&self) -> String {
        let shared = fs::read_to_string(self.sandbox_alias()).ok();
        shared.filter(|id| hex::decode(id).is_ok_and(|bytes| bytes.len() == 8)).unwrap_or_else(|| self.own_sandbox_id())
    }

    /// The cache is part of it, since each cache has sandboxes of its own.
    fn own_sandbox_id(&self) -> String {
        let parts = [self.cache.as_os_str(), self.dir.as_os_str(), self.file.file_name().unwrap_or_default()];
        hex::encode(&Sha256::digest(parts.map(OsStr::as_encoded_bytes).join(&0))[..8])
    }
}

fn cache() -> Result<PathBuf, Diagnostic> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let user_cache = || variable("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
    let cache = variable("EGS_CACHE_DIR").or_else(|| Some(user_cache()?.join("egs")));
    let cache = cache.ok_or_else(|| Diagnostic::error("there is no home folder").help("set EGS_CACHE_DIR"))?;
    Ok(path::absolute(&cache).map_err(cannot_use(&cache))?.components().collect())
}

/// Leaves the file as it was or writes all of it, even if the disk fills up or the machine stops.
pub fn write_whole(path: &Path, text: &str, mode: u32) -> io::Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    let mut draft = tempfile::Builder::new().permissions(fs::Permissions::from_mode(mode)).tempfile_in(folder)?;
    draft.write_all(text.as_bytes())?;
    draft.as_file().sync_all()?;
    draft.persist(path).map(drop).map_err(io::Error::from)
}

pub fn cannot_use(path: &Path) -> impl FnOnce(io::Error) -> Diagnostic {
    move |error| Diagnostic::error(format!("cannot use {}: {error}", path.display()))
}
