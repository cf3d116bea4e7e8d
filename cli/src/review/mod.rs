//! All that is shown of a plan. Every format is drawn from this one value, which a saved plan holds whole.

pub mod flow;
pub mod groups;
pub mod highlights;
#[cfg(test)]
pub mod sample;

use egs_engine::{Change, Diagnostic, Plan, PlanOptions, Uncompared};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::stack::{self, Stack};

#[derive(Default, Serialize, Deserialize)]
pub struct Review {
    pub stack: String,
    pub sandbox: bool,
    pub destroy: bool,
    pub targets: Vec<String>,
    pub changes: Vec<Change>,
    pub warnings: Vec<Remark>,
    /// One for each cluster that was out of reach.
    pub unreachable: Vec<Remark>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub uncompared: Vec<Uncompared>,
    /// Only for an offline comparison.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base: Option<Base>,
    /// Pairs of positions in the changes: the second waits for the first.
    #[serde(default)]
    pub order: Vec<(usize, usize)>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Base {
    /// As --base named it.
    #[serde(rename = "ref")]
    pub reference: String,
    /// Where the branch left it.
    pub commit: String,
}

impl Base {
    pub fn short_commit(&self) -> String {
        self.commit.chars().take(8).collect()
    }
}

/// How much of a plan was verified.
#[derive(Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Tier {
    /// Two revisions were compared, and no cluster was asked.
    Offline,
    /// The clusters were read, and some objects had no dry run for want of the right to write.
    Read,
    /// The API servers tried each change that they could.
    DryRun,
}

/// A diagnostic, without the file that it quotes.
#[derive(Serialize, Deserialize)]
pub struct Remark {
    /// As in `egs.yaml:12`.
    place: Option<String>,
    pub message: String,
    help: Option<String>,
}

impl Review {
    pub fn of(plan: &Plan, stack: &Stack<'_>, options: &PlanOptions) -> Review {
        Review {
            stack: stack.config.name().to_owned(),
            sandbox: stack.is_in_sandbox(),
            destroy: options.destroy,
            targets: options.targets.clone(),
            changes: plan.changes().to_vec(),
            warnings: stack.warnings.iter().chain(plan.warnings()).map(Remark::of).collect(),
            unreachable: plan.unreachable().iter().map(Remark::of).collect(),
            uncompared: plan.uncompared(),
            ..Review::default()
        }
    }

    pub fn tier(&self) -> Tier {
        match () {
            () if self.base.is_some() => Tier::Offline,
            () if self.changes.iter().any(|change| change.read_only) => Tier::Read,
            () => Tier::DryRun,
        }
    }

    pub fn title(&self) -> String {
        stack::title(&self.stack, self.sandbox)
    }

    pub fn is_complete(&self) -> bool {
        self.unreachable.is_empty() && self.uncompared.is_empty()
    }

    /// Only a plan that has looked at everything can say that there are no changes.
    pub fn has_no_changes(&self) -> bool {
        self.changes.is_empty() && self.is_complete()
    }
}

impl Remark {
    pub fn of(diagnostic: &Diagnostic) -> Remark {
        Remark {
            place: diagnostic.span().map(|span| format!("{}:{}", span.file(), span.line())),
            message: diagnostic.message().to_owned(),
            help: diagnostic.help_text().map(str::to_owned),
        }
    }

    pub fn as_warning(&self) -> Diagnostic {
        self.help.iter().fold(Diagnostic::warning(self.placed()), Diagnostic::help)
    }

    pub fn placed(&self) -> String {
        self.place.as_ref().map_or_else(|| self.message.clone(), |place| format!("{place}: {}", self.message))
    }
}
