//! A commit's files, copied out of git. Only plumbing is run, so no filter or hook is, and nothing is written there.

use std::ffi::OsStr;
use std::fs;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Component, Path, PathBuf};
use std::process::{Command, Stdio};

use egs_engine::Diagnostic;

const FETCH_ALL: &str = "in CI, fetch the whole history, as with `fetch-depth: 0` or `GIT_DEPTH: 0`";

pub struct Repository {
    pub root: PathBuf,
}

impl Repository {
    pub fn around(dir: &Path) -> Result<Repository, Diagnostic> {
        let root = run(dir, &["rev-parse", "--show-toplevel"])?.map_err(|said| {
            Diagnostic::error(format!("--base needs the config to be in a git repository: {said}"))
                .help("commit it to one, or plan without --base")
        })?;
        let root = Path::new(OsStr::from_bytes(root.strip_suffix(b"\n").unwrap_or(&root)));
        Ok(Repository { root: root.canonicalize().map_err(crate::layout::cannot_use(root))? })
    }

    /// The commit at which this branch left `reference`. What has been merged there since is no part of its change.
    pub fn merge_base(&self, reference: &str) -> Result<String, Diagnostic> {
        let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).trim().to_owned();
        let commit = format!("{reference}^{{commit}}");
        let commit =
            run(&self.root, &["rev-parse", "--verify", "--quiet", "--end-of-options", &commit])?.map_err(|_| {
                let help = format!("name a branch, tag or commit, such as origin/main; {FETCH_ALL}");
                Diagnostic::error(format!("git knows no commit `{reference}`")).help(help)
            })?;
        run(&self.root, &["merge-base", "--end-of-options", &text(commit), "HEAD"])?.map(text).map_err(|_| {
            Diagnostic::error(format!("this branch has no commit in common with `{reference}`")).help(FETCH_ALL)
        })
    }

    /// What git ignores, such as a chart's built dependencies, is in no commit. Both sides get the work tree's.
    pub fn export(&self, commit: &str, into: &Path) -> Result<(), Diagnostic> {
        let failed =
            |why: String| Diagnostic::error(format!("cannot copy the files of {commit}: {why}")).help(FETCH_ALL);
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
        // Last, and never through another link, so that nothing is written outside.
        for (target, path) in links {
            let is_taken = into.join(&path).symlink_metadata().is_ok();
            if !is_taken && !path.ancestors().any(|folder| into.join(folder).is_symlink()) {
                let link = into.join(&path);
                // A file may stand where the work tree has a folder.
                _ = fs::create_dir_all(link.parent().unwrap_or(into)).and_then(|()| symlink(target, &link));
            }
        }
        Ok(())
    }

    /// Where a checkout has turned LF into CRLF, the base would otherwise differ in every line.
    fn convert_line_ends(&self, into: &Path) -> Result<(), Diagnostic> {
        let listing = run(&self.root, &["ls-files", "-z", "--eol"])?.unwrap_or_default();
        for line in listing.split(|byte| *byte == 0).filter_map(|line| str::from_utf8(line).ok()) {
            if let Some((ends, path)) = line.split_once('\t')
                && ends.split_whitespace().take(2).eq(["i/lf", "w/crlf"])
                && let Ok(text) = fs::read_to_string(into.join(path))
            {
                let converted = text.replace("\r\n", "\n").replace('\n', "\r\n");
                fs::write(into.join(path), converted).map_err(crate::layout::cannot_use(into))?;
            }
        }
        Ok(())
    }

    /// Gives the links that are still to be made, each as its target and its path.
    fn write_files(&self, entries: &[&Entry<'_>], into: &Path) -> io::Result<Vec<(PathBuf, PathBuf)>> {
        let mut command = git(&self.root, &["cat-file", "--batch"]);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let (mut asking, answers) = child.stdin.take().zip(child.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
        let ids: String = entries.iter().map(|entry| format!("{}\n", entry.id)).collect();
        std::thread::spawn(move || asking.write_all(ids.as_bytes()));
        let (mut answers, mut links) = (BufReader::new(answers), Vec::new());
        for entry in entries {
            let mut header = String::new();
            answers.read_line(&mut header)?;
            let size = header.trim_end().rsplit(' ').next().and_then(|size| size.parse().ok());
            let size = size.ok_or_else(|| io::Error::other(format!("git lacks {}", entry.path.display())))?;
            let (mut content, path) = (answers.by_ref().take(size), into.join(entry.path));
            if entry.mode == "120000" {
                let mut target = Vec::new();
                content.read_to_end(&mut target)?;
                links.push((OsStr::from_bytes(&target).into(), entry.path.to_owned()));
            } else {
                fs::create_dir_all(path.parent().unwrap_or(into))?;
                io::copy(&mut content, &mut fs::File::create(path)?)?;
            }
            answers.read_exact(&mut [0])?;
        }
        child.wait().map(|_| links)
    }
}

struct Entry<'a> {
    mode: &'a str,
    id: &'a str,
    path: &'a Path,
}

impl<'a> Entry<'a> {
    /// `None` also for a path that leads out of the tree, which git itself would not check out.
    fn parse(line: &'a [u8]) -> Option<Entry<'a>> {
        let (facts, path) = line.split_at(line.iter().position(|byte| *byte == b'\t')?);
        let (mut facts, path) = (str::from_utf8(facts).ok()?.split(' '), Path::new(OsStr::from_bytes(&path[1..])));
        let entry = Entry { mode: facts.next()?, id: facts.nth(1)?, path };
        path.components().all(|part| matches!(part, Component::Normal(_))).then_some(entry)
    }
}

fn git(dir: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new("git");
    command.current_dir(dir).args(["-c", "core.fsmonitor=false"]).args(arguments).stdin(Stdio::null());
    // A hook sets the first three, relative to its own folder.
    command.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
    command.env("GIT_OPTIONAL_LOCKS", "0").env("GIT_TERMINAL_PROMPT", "0");
    command
}

/// Git's output, or else its complaint.
fn run(dir: &Path, arguments: &[&str]) -> Result<Result<Vec<u8>, String>, Diagnostic> {
    let output = git(dir, arguments).output();
    let output = output.map_err(|error| Diagnostic::error(format!("cannot run git: {error}")).help("install it"))?;
    let said = || String::from_utf8_lossy(&output.stderr).trim().trim_start_matches("fatal: ").to_owned();
    Ok(if output.status.success() { Ok(output.stdout) } else { Err(said()) })
}
