//! An error that a provider reports, with the input field that caused it.

use egs_state::ProviderData;

use crate::Diagnostic;

/// A diagnostic, and the input that it is about.
#[derive(Debug)]
pub struct Failure {
    pub diagnostic: Diagnostic,
    pub(crate) field: Vec<String>,
    pub(crate) restored: Option<Box<ProviderData>>,
}

impl Failure {
    pub fn field(self, path: impl IntoIterator<Item = impl ToString>) -> Failure {
        Failure { field: path.into_iter().map(|step| step.to_string()).collect(), ..self }
    }

    /// With a `memory`, the step has undone its change, and the earlier record holds again with that memory.
    pub fn restoring(self, memory: Option<ProviderData>) -> Failure {
        Failure { restored: memory.map(Box::new), ..self }
    }

    /// Both in one, with this one's place and way out.
    pub(crate) fn and(self, other: Failure) -> Failure {
        Failure { diagnostic: self.diagnostic.followed_by(other.diagnostic.message()), ..self }
    }
}

impl From<Diagnostic> for Failure {
    fn from(diagnostic: Diagnostic) -> Failure {
        Failure { diagnostic, field: Vec::new(), restored: None }
    }
}

impl From<Failure> for Vec<Failure> {
    fn from(failure: Failure) -> Vec<Failure> {
        vec![failure]
    }
}
