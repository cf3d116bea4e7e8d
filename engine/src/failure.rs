//! An error that a provider reports, with the input field that caused it.

use egs_state::ProviderData;

use crate::Diagnostic;

/// An error, with the path of the input that it is about.
#[derive(Clone, Debug)]
pub struct Failure {
    pub diagnostic: Diagnostic,
    pub(crate) field: Vec<String>,
    pub(crate) restored: Option<Box<ProviderData>>,
}

impl Failure {
    /// Sets the path of the input that the error is about.
    pub fn field(self, path: impl IntoIterator<Item = impl ToString>) -> Failure {
        Failure { field: path.into_iter().map(|step| step.to_string()).collect(), ..self }
    }

    /// With `Some`, says that the step rolled its change back, so the previous state record is restored with this data.
    pub fn rolled_back_to(self, provider_data: Option<ProviderData>) -> Failure {
        Failure { restored: provider_data.map(Box::new), ..self }
    }

    /// Joins two failures. The result keeps the location and the help of `self`.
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
