//! A project as a git repository.

use super::Project;

impl Project {
    /// Gives what it printed.
    #[track_caller]
    pub fn git(&self, arguments: &str) -> String {
        let mut git = self.program("git", &format!("-c init.defaultBranch=main {arguments}"));
        // Fixed, so that the same files give the same commit.
        for role in ["AUTHOR", "COMMITTER"] {
            for (key, value) in [("NAME", "test"), ("EMAIL", "test@example.com"), ("DATE", "2026-01-01T00:00:00Z")] {
                git = git.env(&format!("GIT_{role}_{key}"), value);
            }
        }
        git.run().assert_success().stdout.trim_end().to_owned()
    }

    /// Commits all that is there, and gives the commit.
    pub fn commit(&self) -> String {
        self.git("add --all");
        self.git("commit --quiet --allow-empty --message change");
        self.git("rev-parse HEAD")
    }

    /// Commits all that is there to a new repository's `main`, and goes on to the branch `change`.
    pub fn branch_off(&self) {
        self.git("init --quiet");
        self.commit();
        self.git("checkout --quiet -b change");
    }

    /// Changes a file's text, which must hold `old`.
    #[track_caller]
    pub fn replace(&self, file: &str, old: &str, new: &str) {
        let text = self.read(file);
        assert!(text.contains(old), "{file} lacks {old}");
        self.write(file, &text.replace(old, new));
    }
}
