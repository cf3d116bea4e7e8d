//! The data that is shown of a plan. Every output format is rendered from one [`Review`], which a saved plan stores in
//! full.

pub mod change_order;
pub mod groups;
pub mod highlights;
#[cfg(test)]
pub mod sample;

use egs_engine::{Address, Change, Diagnostic, Selection, Uncompared};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A plan as a reviewer sees it: its changes, its warnings, and what it could not check.
#[derive(Default, Serialize, Deserialize)]
pub struct Review {
    /// The stack's name.
    pub stack: String,
    pub sandbox: bool,
    pub destroy: bool,
    #[serde(flatten)]
    pub selection: Selection,
    /// The environments that `--all-envs` compared. Each address then begins with one of them and a slash.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub environments: Vec<String>,
    pub changes: Vec<Change>,
    pub warnings: Vec<SavedDiagnostic>,
    /// One error for each cluster that could not be reached.
    pub unreachable: Vec<SavedDiagnostic>,
    /// The resources that may change in ways that `changes` does not show.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub uncompared: Vec<Uncompared>,
    /// The commit that `plan --base` compared with. A live plan has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base: Option<Base>,
    /// Pairs of indexes into `changes`. In each pair, the second change waits for the first.
    #[serde(default)]
    pub order: Vec<(usize, usize)>,
}

/// The git commit that an offline comparison (`plan --base`) was made against.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Base {
    /// The git ref that was given to --base.
    #[serde(rename = "ref")]
    pub reference: String,
    /// The commit at which the branch forked from that ref.
    pub commit: String,
}

impl Base {
    pub fn short_commit(&self) -> String {
        self.commit.chars().take(8).collect()
    }
}

/// How thoroughly a plan was checked against the clusters.
#[derive(Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Tier {
    /// Two git revisions were compared, and no cluster was contacted.
    Offline,
    /// The clusters were read, but some objects had no dry run because the user may not write them.
    Read,
    /// Every change that allows a dry run had one on its API server.
    DryRun,
}

/// A warning or error in a form that can be saved. It keeps the location, but not the source text.
#[derive(Serialize, Deserialize)]
pub struct SavedDiagnostic {
    /// The file and line, as in `egs.yaml:12`.
    place: Option<String>,
    pub message: String,
    help: Option<String>,
}

impl Review {
    pub fn tier(&self) -> Tier {
        match () {
            () if self.base.is_some() => Tier::Offline,
            () if self.changes.iter().any(|change| change.read_only) => Tier::Read,
            () => Tier::DryRun,
        }
    }

    pub fn title(&self) -> String {
        title(&self.stack, self.sandbox)
    }

    /// Splits an address into its environment, if the review has several, and the address within that.
    pub fn split<'a>(&self, address: &'a Address) -> (Option<&'a str>, &'a str) {
        let parts = address.as_str().split_once('/').filter(|_| !self.environments.is_empty());
        parts.map_or((None, address.as_str()), |(environment, rest)| (Some(environment), rest))
    }

    pub fn is_complete(&self) -> bool {
        self.unreachable.is_empty() && self.uncompared.is_empty()
    }

    /// Whether it is certain that nothing changes. An incomplete plan can never say so.
    pub fn has_no_changes(&self) -> bool {
        self.changes.is_empty() && self.is_complete()
    }
}

impl SavedDiagnostic {
    pub fn of(diagnostic: &Diagnostic) -> SavedDiagnostic {
        SavedDiagnostic {
            place: diagnostic.span().map(|span| format!("{}:{}", span.file(), span.line())),
            message: diagnostic.message().to_owned(),
            help: diagnostic.help_text().map(str::to_owned),
        }
    }

    pub fn as_warning(&self) -> Diagnostic {
        self.help.iter().fold(Diagnostic::warning(self.with_location()), Diagnostic::help)
    }

    /// Returns the message, after its file and line if it has them.
    pub fn with_location(&self) -> String {
        self.place.as_ref().map_or_else(|| self.message.clone(), |place| format!("{place}: {}", self.message))
    }
}

/// Returns the stack's name as headings and prompts show it.
pub fn title(name: &str, in_sandbox: bool) -> String {
    format!("{name}{}", if in_sandbox { " in the sandbox" } else { "" })
}
