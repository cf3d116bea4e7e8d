//! Reads the git repository that holds the config: a commit's files for `plan --base`, and the commit that an apply
//! records. Copying uses only git's plumbing commands, so no filter or hook runs, and the repository is not modified.

use std::ffi::OsStr;
use std::fs;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Component, Path, PathBuf};
use std::process::{Command, Stdio};

use egs_engine::Diagnostic;

const FETCH_HISTORY_HINT: &str = "in CI, fetch the whole history, as with `fetch-depth: 0` or `GIT_DEPTH: 0`";

pub struct Repository {
    pub root: PathBuf,
}

/// Returns the commit that is checked out around `dir`, followed by `-dirty` if a file in `dir` differs from it.
pub fn current_commit(dir: &Path) -> Option<String> {
    let output = |arguments| run(dir, arguments).ok()?.ok();
    let commit = String::from_utf8(output(&["rev-parse", "--verify", "HEAD"])?).ok()?;
    let is_clean = output(&["status", "--porcelain", "--", "."])?.is_empty();
    Some(format!("{}{}", commit.trim(), if is_clean { "" } else { "-dirty" }))
}

impl Repository {
    pub fn around(dir: &Path) -> Result<Repository, Diagnostic> {
        let root = run(dir, &["rev-parse", "--show-toplevel"])?.map_err(|stderr_text| {
            Diagnostic::error(format!("--base needs the config to be in a git repository: {stderr_text}"))
                .help("commit it to one, or plan without --base")
        })?;
        let root = Path::new(OsStr::from_bytes(root.strip_suffix(b"\n").unwrap_or(&root)));
        Ok(Repository { root: root.canonicalize().map_err(crate::layout::io_error(root))? })
    }

    /// Returns the commit at which this branch forked from `reference`. Later commits on `reference` are not part of
    /// the branch's change.
    pub fn merge_base(&self, reference: &str) -> Result<String, Diagnostic> {
        let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).trim().to_owned();
        let commit = format!("{reference}^{{commit}}");
        let commit =
            run(&self.root, &["rev-parse", "--verify", "--quiet", "--end-of-options", &commit])?.map_err(|_| {
                let help = format!("name a branch, tag or commit, such as origin/main; {FETCH_HISTORY_HINT}");
                Diagnostic::error(format!("git knows no commit `{reference}`")).help(help)
            })?;
        run(&self.root, &["merge-base", "--end-of-options", &text(commit), "HEAD"])?.map(text).map_err(|_| {
            Diagnostic::error(format!("this branch has no commit in common with `{reference}`"))
                .help(FETCH_HISTORY_HINT)
        })
    }

    /// Writes a commit's files into a folder, including those of submodules. Files that git ignores, such as a chart's
    /// built dependencies, are in no commit, so they are linked from the work tree.
    pub fn export(&self, commit: &str, into: &Path) -> Result<(), Diagnostic> {
        let failed = |why: String| {
            Diagnostic::error(format!("cannot copy the files of {commit}: {why}")).help(FETCH_HISTORY_HINT)
        };
        let listing = run(&self.root, &["ls-tree", "-r", "-z", "--full-tree", commit])?.map_err(failed)?;
        let entries = Vec::from_iter(listing.split(|byte| *byte == 0).filter_map(Entry::parse));
        let (modules, files): (Vec<_>, Vec<_>) = entries.iter().partition(|entry| entry.mode == "160000");
        let mut links = self.write_files(&files, into).map_err(|error| failed(error.to_string()))?;
        self.convert_line_ends(into)?;
        for module in modules.into_iter().filter(|module| self.root.join(module.path).join(".git").exists()) {
            Repository { root: self.root.join(module.path) }.export(module.id, &into.join(module.path))?;
        }
        let ignored =
            run(&self.root, &["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"])?;
        let ignored = ignored.map_err(failed)?;
        let ignored = ignored.split(|byte| *byte == 0).filter(|path| !path.is_empty());
        links.extend(
            ignored
                .map(|path| PathBuf::from_iter(Path::new(OsStr::from_bytes(path))))
                .map(|it| (self.root.join(&it), it)),
        );
        // Create symlinks last, and never through another symlink, so that nothing is written outside the folder.
        for (target, path) in links {
            let is_taken = into.join(&path).symlink_metadata().is_ok();
            if !is_taken && !path.ancestors().any(|folder| into.join(folder).is_symlink()) {
                let link = into.join(&path);
                // This may fail, because the commit may have a file where the work tree has a folder.
                _ = fs::create_dir_all(link.parent().unwrap_or(into)).and_then(|()| symlink(target, &link));
            }
        }
        Ok(())
    }

    /// Converts LF to CRLF in the files that the work tree has checked out that way. Otherwise every line would differ.
    fn convert_line_ends(&self, into: &Path) -> Result<(), Diagnostic> {
        let listing = run(&self.root, &["ls-files", "-z", "--eol"])?.unwrap_or_default();
        for line in listing.split(|byte| *byte == 0).filter_map(|line| str::from_utf8(line).ok()) {
            if let Some((ends, path)) = line.split_once('\t')
                && ends.split_whitespace().take(2).eq(["i/lf", "w/crlf"])
                && let Ok(text) = fs::read_to_string(into.join(path))
            {
                let converted = text.replace("\r\n", "\n").replace('\n', "\r\n");
                fs::write(into.join(path), converted).map_err(crate::layout::io_error(into))?;
            }
        }
        Ok(())
    }

    /// Writes the regular files. Returns the symlinks that remain to be created, each as its target and its path.
    fn write_files(&self, entries: &[&Entry<'_>], into: &Path) -> io::Result<Vec<(PathBuf, PathBuf)>> {
        let mut command = git(&self.root, &["cat-file", "--batch"]);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let (mut requests, responses) = child.stdin.take().zip(child.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
        let ids: String = entries.iter().map(|entry| format!("{}\n", entry.id)).collect();
        std::thread::spawn(move || requests.write_all(ids.as_bytes()));
        let (mut responses, mut links) = (BufReader::new(responses), Vec::new());
        for entry in entries {
            let mut header = String::new();
            responses.read_line(&mut header)?;
            let size = header.trim_end().rsplit(' ').next().and_then(|size| size.parse().ok());
            let size = size.ok_or_else(|| io::Error::other(format!("git lacks {}", entry.path.display())))?;
            let (mut content, path) = (responses.by_ref().take(size), into.join(entry.path));
            if entry.mode == "120000" {
                let mut target = Vec::new();
                content.read_to_end(&mut target)?;
                links.push((OsStr::from_bytes(&target).into(), entry.path.to_owned()));
            } else {
                fs::create_dir_all(path.parent().unwrap_or(into))?;
                io::copy(&mut content, &mut fs::File::create(path)?)?;
            }
            responses.read_exact(&mut [0])?;
        }
        child.wait().map(|_| links)
    }
}

/// One line of `git ls-tree`.
struct Entry<'a> {
    mode: &'a str,
    id: &'a str,
    path: &'a Path,
}

impl<'a> Entry<'a> {
    /// Returns `None` for a malformed line, and for a path that leads out of the tree, which git would not check out
    /// either.
    fn parse(line: &'a [u8]) -> Option<Entry<'a>> {
        let (fields, path) = line.split_at(line.iter().position(|byte| *byte == b'\t')?);
        let (mut fields, path) = (str::from_utf8(fields).ok()?.split(' '), Path::new(OsStr::from_bytes(&path[1..])));
        let entry = Entry { mode: fields.next()?, id: fields.nth(1)?, path };
        path.components().all(|part| matches!(part, Component::Normal(_))).then_some(entry)
    }
}

fn git(dir: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new("git");
    command.current_dir(dir).args(["-c", "core.fsmonitor=false"]).args(arguments).stdin(Stdio::null());
    // Inside a git hook these three variables are set, and are relative to the hook's working folder.
    command.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
    command.env("GIT_OPTIONAL_LOCKS", "0").env("GIT_TERMINAL_PROMPT", "0");
    command
}

/// Runs git. The inner result is its standard output, or its error message if it exits with a failure.
fn run(dir: &Path, arguments: &[&str]) -> Result<Result<Vec<u8>, String>, Diagnostic> {
    let output = git(dir, arguments).output();
    let output = output.map_err(|error| Diagnostic::error(format!("cannot run git: {error}")).help("install it"))?;
    let stderr_text = || String::from_utf8_lossy(&output.stderr).trim().trim_start_matches("fatal: ").to_owned();
    Ok(if output.status.success() { Ok(output.stdout) } else { Err(stderr_text()) })
}
