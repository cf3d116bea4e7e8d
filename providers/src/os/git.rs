//! Reads a remote repository with the `git` program, so that the user's credential helpers and SSH keys apply.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use egs_engine::{Diagnostic, mask_urls};
use tokio::process::Command;

use super::process::{self, RunOptions};
use super::tree;

const TIMEOUT: Duration = Duration::from_secs(300);
/// These attributes override the repository's own. No filter then runs, and every machine gets the same bytes.
const ATTRIBUTES: &str = "* -filter -text -eol -ident -working-tree-encoding\n";

async fn git(dir: &Path, arguments: &[&str]) -> Result<String, Diagnostic> {
    let mut command = Command::new("git");
    command.current_dir(dir).args(["-c", "core.hooksPath=/dev/null", "-c", "core.symlinks=true"]).args(arguments);
    // Inside a git hook, these variables would point git at the user's own repository.
    for name in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR"] {
        command.env_remove(name);
    }
    // A child of egs cannot read the terminal, so a prompt must fail and not hang.
    command.env("GIT_TERMINAL_PROMPT", "0").env("SSH_ASKPASS_REQUIRE", "force");
    command.envs(std::env::var_os("SSH_ASKPASS").is_none().then_some(("SSH_ASKPASS", "false")));
    let output = process::run(command, RunOptions::within(TIMEOUT)).await?;
    tracing::debug!(command = arguments.first(), code = output.status.code(), "git");
    if output.status.success() {
        return Ok(output.stdout);
    }
    let error = Diagnostic::error(format!("git: {}", mask_urls(&process::tail(&output.stderr).replace("fatal: ", ""))));
    Err(error.help("check the URL, and that `git ls-remote` can read it without asking for a password"))
}

/// Returns the commit of each of the repository's refs, by the ref's full name.
pub(crate) async fn refs(url: &str) -> Result<BTreeMap<String, String>, Diagnostic> {
    let listing = git(Path::new("/"), &["ls-remote", "--", url]).await?;
    // An annotated tag is listed again with `^{}` and the commit that it points to.
    let lines = listing.lines().filter_map(|line| line.split_once('\t'));
    Ok(lines.map(|(commit, name)| (name.trim_end_matches("^{}").to_owned(), commit.to_owned())).collect())
}

/// Returns the commit that a tag or a branch names. Text that may be a commit's hash is returned as it is.
pub(crate) async fn resolve(url: &str, name: &str) -> Result<String, Diagnostic> {
    let refs = refs(url).await?;
    let found = ["", "refs/", "refs/tags/", "refs/heads/"].iter().find_map(|start| refs.get(&format!("{start}{name}")));
    let is_hash = name.len() >= 7 && name.chars().all(|character| character.is_ascii_hexdigit());
    found.cloned().or(is_hash.then(|| name.to_owned())).ok_or_else(|| {
        let short = refs.keys().filter_map(|it| it.strip_prefix("refs/tags/").or(it.strip_prefix("refs/heads/")));
        Diagnostic::unknown("git ref", name, short)
    })
}

/// Returns the full hash of a commit, and its files as [`tree::pack`] packs them.
pub(crate) async fn download(url: &str, commit: &str) -> Result<(String, Vec<u8>), Diagnostic> {
    let failed = |error: std::io::Error| Diagnostic::error(format!("cannot copy the repository: {error}"));
    let scratch = tempfile::TempDir::with_prefix("egs-git-").map_err(failed)?;
    let (repository, files) = (scratch.path().join("repository"), scratch.path().join("files"));
    [repository.join("info"), files.clone()].iter().try_for_each(std::fs::create_dir_all).map_err(failed)?;
    git(&repository, &["init", "--bare", "--quiet", "--template="]).await?;
    std::fs::write(repository.join("info/attributes"), ATTRIBUTES).map_err(failed)?;
    let in_repository = async |arguments: &[&str]| git(&repository, &[&["--git-dir=."], arguments].concat()).await;

    // Not every server sends a single commit, and none does for an abbreviated hash.
    if in_repository(&["fetch", "--quiet", "--no-tags", "--depth=1", "--", url, commit]).await.is_err() {
        in_repository(&["fetch", "--quiet", "--tags", "--", url, "+refs/heads/*:refs/heads/*"]).await?;
    }
    let hash = in_repository(&["rev-parse", "--verify", "--end-of-options", &format!("{commit}^{{commit}}")]).await;
    let unknown = |_| {
        Diagnostic::error(format!("the repository has no commit {commit}"))
            .help("correct the `ref`; if its history was rewritten, run `egs lock --upgrade`")
    };
    let hash = hash.map_err(unknown)?.trim().to_owned();
    in_repository(&["--work-tree=../files", "read-tree", "--reset", "-u", "--no-recurse-submodules", &hash]).await?;
    let packing = tokio::task::spawn_blocking(move || tree::pack(&files)).await;
    Ok((hash, packing.map_err(std::io::Error::other).flatten().map_err(failed)?))
}
