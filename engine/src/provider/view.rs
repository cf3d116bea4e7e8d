//! A read-only summary of one resource, for checks and reports that look at a whole stack.

use crate::failure::Failure;
use crate::{Address, Diagnostic, Span, Value, redact};

/// Finds the lines of the config that declare a resource.
pub(crate) trait Declaration: Sync {
    /// Returns the place where the user wrote `text` among the resource's inputs.
    fn find(&self, text: &str) -> Option<&Span>;

    /// Adds the resource's address and the nearest line of the user's config to `failure`.
    fn locate(&self, failure: Failure) -> Diagnostic;
}

/// One resource, as far as the config or a plan knows it.
pub struct ResourceView<'a> {
    pub(crate) declaration: &'a dyn Declaration,
    /// The built-in module whose file declares the resource.
    pub(crate) built_in: Option<&'static str>,
    pub address: &'a Address,
    /// The name of the resource's cluster in the config.
    pub cluster: Option<&'a str>,
    /// Identifies the cluster. Two names for one cluster have the same value here, where egs can tell.
    pub cluster_id: String,
    pub identity: Option<&'a str>,
    pub config: super::ResourceConfig,
    pub outputs: Value,
    pub remove_after: &'a [Address],
    /// Whether the resource's type only reads, as `lookup` does.
    pub reads_only: bool,
    /// Whether the resource has a `when` that depends on live values.
    pub is_conditional: bool,
    /// Whether this run includes the resource.
    pub is_active: bool,
}

impl ResourceView<'_> {
    /// Whether the resource has this type and is declared by this built-in module.
    pub fn is(&self, module: &str, type_name: &str) -> bool {
        self.built_in == Some(module) && self.config.type_name == type_name
    }

    /// Returns the place where the user wrote `text` among the resource's inputs, under any key.
    pub fn span_of(&self, text: &str) -> Option<&Span> {
        self.declaration.find(text)
    }

    /// Returns `failure` with its line in the config, and with the resource's secrets hidden.
    pub fn explain(&self, failure: Failure) -> Diagnostic {
        self.declaration
            .locate(Failure { diagnostic: redact::scrub(failure.diagnostic, &self.config.inputs), ..failure })
    }
}
