//! Resources that all tests of one run share: pinned programs, temporary folders, and a limit on running sandboxes. A
//! sandbox is a set of local API servers that `egs sandbox up` starts.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Condvar, LazyLock, Mutex};

use egs_providers::tools::{self, DownloadProgress, HelmMajor, Tool, Tools};
use tempfile::TempDir;
use tokio::runtime::Runtime;

/// How many private sandboxes may run beside the shared one. The limit is two, so that a test can compare a pair.
const MAX_PRIVATE_SANDBOXES: usize = 2;

pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
        tools::install_crypto_provider();
        Runtime::new().unwrap()
    });
    RUNTIME.block_on(work)
}

/// Returns the download cache, which is kept between test runs until `cargo clean`.
fn cache() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("egs-cache")
}

/// Returns the pinned build of `tool`, and downloads it if necessary. On a platform without pins, returns the program
/// on `PATH`.
pub fn program(tool: Tool) -> PathBuf {
    let locate = |search_path| block_on(Tools::new(search_path, cache(), Arc::new(Silent)).locate(tool));
    match locate(None) {
        Err(tools::ToolError::NoPin { .. }) => locate(std::env::var_os("PATH")),
        pinned => pinned,
    }
    .unwrap_or_else(|error| panic!("{error}"))
}

pub fn helm(major: HelmMajor) -> PathBuf {
    let tools = Tools::new(None, cache(), Arc::new(Silent));
    block_on(tools.pinned_helm(major)).unwrap_or_else(|error| panic!("{error}"))
}

/// A program that the tests need and egs itself does not.
#[derive(Clone, Copy)]
pub enum TestTool {
    Actionlint,
    Gh,
    Kubectl,
    /// The oldest minor version of Helm that egs supports.
    OldestHelm,
    SeaweedFs,
    Shellcheck,
}

impl TestTool {
    /// Returns the path of the pinned build, and downloads it if necessary.
    pub fn path(self) -> PathBuf {
        let (stem, sha256, programs): (_, _, &[&str]) = match self {
            TestTool::Actionlint => (
                "actionlint-1.7.12-h8bc977c_0",
                "1fff5ee0d83045ef90104ca83f52b4c44feb4ab2036fc7903fe9733f50721209",
                &["actionlint"],
            ),
            TestTool::Gh => {
                ("gh-2.102.0-hfc2019e_0", "7c7d9b68063b4a3588190fd82efba2c81a13d361250f4e09e57888ae2ea2cb6f", &["gh"])
            }
            TestTool::Kubectl => (
                "kubernetes-client-1.34.3-h6950dcc_0",
                "1d64241b9bc5bd6513094543b98e19ce80918b9df392cee6e001aebaafadcc8e",
                &["kubectl"],
            ),
            TestTool::OldestHelm => (
                "kubernetes-helm-3.15.4-h519d9b9_0",
                "527a1f1ece5434876c2f21f98f6fd2ca80473a78f604faede4c8dabc29fca4ce",
                &["helm"],
            ),
            TestTool::SeaweedFs => (
                "seaweedfs-4.18-hfc2019e_0",
                "9267bfd6eaa3b3c0fd8278f28cca98b8f63c8593b1ab02b309aad26043445288",
                &["weed"],
            ),
            TestTool::Shellcheck => (
                "shellcheck-0.11.0-ha770c72_1",
                "09335c4ce927c3c47ffbe4f13c18b21cc0bf7b661dba8f7caba699f9e9f26bf3",
                &["shellcheck"],
            ),
        };
        package(stem, sha256, programs).join(programs[0])
    }
}

/// Returns the folder that holds `programs` from a pinned conda package. The cache is separate from egs's own, because
/// egs may extract other programs from the same package.
pub fn package(stem: &'static str, sha256: &'static str, programs: &'static [&'static str]) -> PathBuf {
    let tools = Tools::new(None, cache().join("tests"), Arc::new(Silent));
    block_on(tools.package(stem, sha256, programs)).unwrap_or_else(|error| panic!("{error}"))
}

/// A download observer that reports no progress.
struct Silent;

impl DownloadProgress for Silent {
    fn started(&self, _: &str, _: Option<u64>) {}
    fn advanced(&self, _: &str, _: u64) {}
    fn finished(&self, _: &str) {}
}

/// Creates a folder that is removed when this process ends, even by a kill. A sandbox stops when its folder is removed.
pub fn scratch() -> TempDir {
    static ROOT: LazyLock<(PathBuf, Child)> = LazyLock::new(|| {
        let root = tempfile::Builder::new().prefix("egs-test-").tempdir().unwrap().keep();
        // The shell blocks on a pipe that only this process holds open. When the pipe closes, the shell removes the
        // folder, and removes it again after the sandboxes have stopped.
        let mut cleaner = Command::new("/bin/sh");
        cleaner.args(["-c", r#"read -r _; rm -rf "$0"; sleep 2; rm -rf "$0""#]).arg(&root).process_group(0);
        (root, cleaner.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
    });
    tempfile::tempdir_in(&ROOT.0).unwrap()
}

/// A permit to run one private sandbox. Dropping the permit releases it.
pub struct SandboxPermit(());

static PERMITS_TAKEN: Mutex<usize> = Mutex::new(0);
static PERMIT_RELEASED: Condvar = Condvar::new();

impl SandboxPermit {
    pub fn take() -> SandboxPermit {
        *PERMIT_RELEASED.wait_while(PERMITS_TAKEN.lock().unwrap(), |taken| *taken == MAX_PRIVATE_SANDBOXES).unwrap() +=
            1;
        SandboxPermit(())
    }
}

impl Drop for SandboxPermit {
    fn drop(&mut self) {
        *PERMITS_TAKEN.lock().unwrap() -= 1;
        PERMIT_RELEASED.notify_one();
    }
}
