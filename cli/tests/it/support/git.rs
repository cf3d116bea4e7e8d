//! Git commands in a test project, for the tests that compare a branch with its base.

use super::Project;

impl Project {
    /// Runs git, which must succeed, and returns its standard output.
    #[track_caller]
    pub fn git(&self, arguments: &str) -> String {
        let mut git = self.program("git", &format!("-c init.defaultBranch=main {arguments}"));
        // The author and the date are fixed, so that the same files give the same commit hash.
        for role in ["AUTHOR", "COMMITTER"] {
            for (key, value) in [("NAME", "test"), ("EMAIL", "test@example.com"), ("DATE", "2026-01-01T00:00:00Z")] {
                git = git.env(&format!("GIT_{role}_{key}"), value);
            }
        }
        git.run().assert_success().stdout.trim_end().to_owned()
    }

    /// Commits all files, and returns the commit hash.
    pub fn commit(&self) -> String {
        self.git("add --all");
        self.git("commit --quiet --allow-empty --message change");
        self.git("rev-parse HEAD")
    }

    /// Creates a repository, commits all files to `main`, and switches to the new branch `change`.
    pub fn branch_off(&self) {
        self.git("init --quiet");
        self.commit();
        self.git("checkout --quiet -b change");
    }

    /// Replaces `old` with `new` in a file. Panics if the file does not contain `old`.
    #[track_caller]
    pub fn replace(&self, file: &str, old: &str, new: &str) {
        let text = self.read(file);
        assert!(text.contains(old), "{file} lacks {old}");
        self.write(file, &text.replace(old, new));
    }
}
