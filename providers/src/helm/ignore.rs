//! Applies a chart's `.helmignore` by Helm's own rules, which differ from those of `.gitignore`.

use glob::{MatchOptions, Pattern};

/// Helm always leaves out the hidden files of `templates/`.
const DEFAULT_RULE: &str = "templates/.?*";
const OPTIONS: MatchOptions =
    MatchOptions { case_sensitive: true, require_literal_separator: true, require_literal_leading_dot: false };

#[derive(Default)]
pub(super) struct IgnoreRules(Vec<Rule>);

struct Rule {
    pattern: Pattern,
    /// Whether the rule starts with `!`. For Helm, such a rule ignores everything that it does not match.
    is_negated: bool,
    is_for_folders: bool,
    /// Whether the pattern is matched against the whole path, and not only its last part.
    is_path: bool,
}

impl IgnoreRules {
    /// Parses the text of `.helmignore`. A rule that only Helm understands is skipped, so that too few files are ignored
    /// and never too many.
    pub fn parse(text: &str) -> IgnoreRules {
        let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim).chain([DEFAULT_RULE]);
        let rule = |line: &str| {
            let (is_negated, line) = line.strip_prefix('!').map_or((false, line), |rest| (true, rest));
            let (is_for_folders, line) = line.strip_suffix('/').map_or((false, line), |rest| (true, rest));
            let pattern = Pattern::new(&line.strip_prefix('/').unwrap_or(line).replace("[^", "[!")).ok()?;
            Some(Rule { pattern, is_negated, is_for_folders, is_path: line.contains('/') })
        };
        let is_understood = |line: &&str| ["\\", "**", "[!"].iter().all(|syntax| !line.contains(syntax));
        IgnoreRules(
            lines.filter(|it| !it.is_empty() && !it.starts_with('#')).filter(is_understood).filter_map(rule).collect(),
        )
    }

    /// `path` is relative to the chart's folder.
    pub fn ignores(&self, path: &str, is_folder: bool) -> bool {
        self.0.iter().any(|rule| {
            let subject = if rule.is_path { path } else { path.rsplit('/').next().unwrap_or(path) };
            let matches = (is_folder || !rule.is_for_folders) && rule.pattern.matches_with(subject, OPTIONS);
            matches != rule.is_negated
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rules_are_read_as_helm_reads_them() {
        for (rule, path, is_folder, is_ignored) in [
            ("*.bak", "files/notes.bak", false, true),
            ("\u{feff}*.bak \r\n", "notes.bak", false, true),
            ("# *.bak", "notes.bak", false, false),
            ("/*.bak", "files/notes.bak", false, false),
            ("ci/", "charts/db/ci", true, true),
            ("ci/", "ci", false, false),
            ("docs/*", "docs/a.md", false, true),
            ("docs/*", "charts/db/docs/a.md", false, false),
            ("[^a]x", "bx", false, true),
            ("!*.yaml", "README.md", false, true),
            ("!*.yaml", "values.yaml", false, false),
            ("", "templates/.swp", false, true),
            ("", ".helmignore", false, false),
        ] {
            assert_eq!(IgnoreRules::parse(rule).ignores(path, is_folder), is_ignored, "{rule} for {path}");
        }
    }
}
