//! Finds the config file, and the folders in which egs keeps its state, cache and sandbox.

use std::ffi::OsStr;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{self, Path, PathBuf};
use std::{env, fs, io};

use egs_engine::Diagnostic;
use egs_providers::convert::HELMFILES;
use sha2::{Digest, Sha256};

pub const DEFAULT_FILES: [&str; 2] = ["egs.yaml", "egs-installer-config.yaml"];

/// The paths that belong to one config file.
#[derive(Clone)]
pub struct Layout {
    /// The path of the config file, as the user typed it. The file need not exist.
    pub file: PathBuf,
    /// Whether the user named the file with `-f`.
    named: bool,
    /// The absolute path of the config's folder.
    pub dir: PathBuf,
    pub cache: PathBuf,
    /// The path given to `--kubeconfig`.
    pub kubeconfig: Option<PathBuf>,
    /// The path given to `bundle --load`.
    pub bundle: Option<PathBuf>,
    /// The environment to act on.
    pub environment: Option<String>,
}

impl Layout {
    pub fn find(file: Option<PathBuf>) -> Result<Layout, Diagnostic> {
        let named = file.is_some();
        let default = || DEFAULT_FILES.into_iter().find(|name| Path::new(name).exists()).unwrap_or(DEFAULT_FILES[0]);
        let file = file.unwrap_or_else(|| default().into());
        let folder = file.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
        // The folder need not exist, so that a sandbox can still be stopped after its config's folder is deleted.
        let dir = folder.canonicalize().or_else(|_| path::absolute(folder)).map_err(io_error(folder))?;
        Ok(Layout { file, named, dir, cache: cache()?, kubeconfig: None, bundle: None, environment: None })
    }

    /// Returns the layout of another config file, with the same `--kubeconfig` and environment.
    pub fn of(&self, file: Option<PathBuf>) -> Result<Layout, Diagnostic> {
        Ok(Layout { kubeconfig: self.kubeconfig.clone(), environment: self.environment.clone(), ..Layout::find(file)? })
    }

    /// Returns the layout for writing a new config: the file that the user named, or else `egs.yaml`.
    pub fn or_default(&self) -> Result<Layout, Diagnostic> {
        let file = self.named_file().unwrap_or(Path::new(DEFAULT_FILES[0]));
        Ok(Layout { named: self.named, ..self.of(Some(file.to_owned()))? })
    }

    pub fn has_config(&self) -> bool {
        self.named || self.file.exists()
    }

    /// Returns the config's path if the user named it with `-f`.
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
            let has_helmfile = HELMFILES.iter().any(|name| self.dir.join(name).exists());
            let way_out =
                if has_helmfile { "convert the Helmfile with `egs convert`" } else { "write one with `egs init`" };
            return Err(error.help(format!("name the config with -f FILE, or {way_out}")));
        }
        Ok(())
    }

    /// If there is no config, and `.egs/` holds the state of exactly one stack, returns that stack's name.
    pub fn orphaned_stack(&self) -> Option<String> {
        let entries = fs::read_dir(self.state_root()).ok().filter(|_| !self.has_config())?;
        let end = self.environment.as_ref().map(|name| format!("-{name}")).unwrap_or_default();
        let has_state = |entry: &fs::DirEntry| entry.path().join("state.json").is_file();
        let mut stacks =
            entries.flatten().filter(has_state).filter(|it| it.file_name().to_string_lossy().ends_with(&end));
        stacks.next().filter(|_| stacks.next().is_none())?.file_name().into_string().ok()
    }

    /// Returns an egs command line for the user to type, with `-f` and `-e` if this config needs them.
    pub fn command(&self, words: &str) -> String {
        let words = self
            .environment
            .iter()
            .fold(words.to_owned(), |words, name| format!("{words} -e {}", shell_words::quote(name)));
        match self.named {
            true => format!("egs {words} -f {}", shell_words::quote(&self.file.to_string_lossy())),
            false => format!("egs {words}"),
        }
    }

    pub fn state(&self, stack: &str) -> PathBuf {
        self.state_root().join(stack)
    }

    /// Returns the folder that holds the state of each stack in this config's sandbox. A real stack named `sandbox`
    /// does not collide with it, because a stack's folder holds only files.
    pub fn sandbox_states(&self) -> PathBuf {
        self.state_root().join("sandbox").join(self.sandbox_id())
    }

    /// Returns the folder for the sandbox's credentials, data and logs. It is in the cache, to keep them out of the
    /// repository.
    pub fn sandbox(&self) -> PathBuf {
        self.cache.join("sandboxes").join(self.sandbox_id())
    }

    /// Creates `.egs/` with a `.gitignore` that ignores it, unless the user has written their own there.
    pub fn create_state_root(&self) -> Result<(), Diagnostic> {
        let root = self.state_root();
        let ignore = root.join(".gitignore");
        fs::create_dir_all(&root).map_err(io_error(&root))?;
        // An empty `.gitignore` is rewritten, because it comes from a full disk and not from the user.
        if ignore.metadata().is_ok_and(|file| file.len() > 0) {
            return Ok(());
        }
        write_atomically(&ignore, "*\n", 0o666).map_err(io_error(&ignore))
    }

    fn state_root(&self) -> PathBuf {
        self.dir.join(".egs")
    }

    /// Makes this config use the sandbox of `other`, which is a config for the same stack in the same folder.
    pub fn share_sandbox_of(&self, other: &Layout) -> Result<(), Diagnostic> {
        let alias = self.sandbox_alias();
        let made = alias.parent().map_or(Ok(()), fs::create_dir_all);
        made.and_then(|()| write_atomically(&alias, other.sandbox_id(), 0o666)).map_err(io_error(&alias))
    }

    fn sandbox_alias(&self) -> PathBuf {
        self.state_root().join("sandbox").join(format!("{}.alias", self.own_sandbox_id()))
    }

    fn sandbox_id(&self) -> String {
        let shared = fs::read_to_string(self.sandbox_alias()).ok();
        shared.filter(|id| hex::decode(id).is_ok_and(|bytes| bytes.len() == 8)).unwrap_or_else(|| self.own_sandbox_id())
    }

    /// Hashes the config's path and the environment into an id. The cache folder is hashed too, because each cache has
    /// its own sandboxes.
    fn own_sandbox_id(&self) -> String {
        let parts = [self.cache.as_os_str(), self.dir.as_os_str(), self.file.file_name().unwrap_or_default()];
        let parts = parts.into_iter().chain(self.environment.as_deref().map(OsStr::new));
        hex::encode(&Sha256::digest(Vec::from_iter(parts.map(OsStr::as_encoded_bytes)).join(&0))[..8])
    }
}

fn cache() -> Result<PathBuf, Diagnostic> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let user_cache = || variable("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
    let cache = variable("EGS_CACHE_DIR").or_else(|| Some(user_cache()?.join("egs")));
    let cache = cache.ok_or_else(|| Diagnostic::error("there is no home folder").help("set EGS_CACHE_DIR"))?;
    Ok(path::absolute(&cache).map_err(io_error(&cache))?.components().collect())
}

/// Replaces a file atomically, so it has either the old or the new text even if the disk fills up or the machine stops.
pub fn write_atomically(path: &Path, content: impl AsRef<[u8]>, mode: u32) -> io::Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    let mut temp_file = tempfile::Builder::new().permissions(fs::Permissions::from_mode(mode)).tempfile_in(folder)?;
    temp_file.write_all(content.as_ref())?;
    temp_file.as_file().sync_all()?;
    temp_file.persist(path).map(drop).map_err(io::Error::from)
}

pub fn io_error(path: &Path) -> impl FnOnce(io::Error) -> Diagnostic {
    move |error| Diagnostic::error(format!("cannot use {}: {error}", path.display()))
}
