//! A resource of the compiled config, after modules and `for_each` are expanded.

use std::path::PathBuf;
use std::time::Duration;

use crate::expr::{self, Bindings, Read, Reference};
use crate::provider::{Description, Facts, Failure, ResourceConfig};
use crate::schema::{self, TypeSpec};
use crate::selection::Candidate;
use crate::yaml::Node;
use crate::{Address, Diagnostic, Span, Value};

use super::meta::Meta;

/// One instance of a type that the provider implements.
pub(crate) struct Resource {
    pub address: Address,
    pub spec: &'static TypeSpec,
    pub meta: Meta,
    /// The inputs, which still hold references to outputs, secrets and API server addresses.
    pub inputs: Value,
    pub until: Value,
    pub dir: PathBuf,
    /// Whether egs added the resource because another one needs it, as it adds namespaces.
    pub implied: bool,
    /// The built-in module whose file declares the resource.
    pub built_in: Option<&'static str>,
    /// The resource as written, which may be in a module's file.
    pub node: Node,
    /// The location of the resource's key, or of the call of the built-in module that it came from.
    pub origin: Span,
    /// The user's `with:`, if the resource came from a built-in module.
    pub arguments: Option<Node>,
    /// The inputs, as far as they are known from the config alone.
    pub preview: Value,
    pub description: Description,
}

impl Resource {
    pub fn empty_description() -> Description {
        Description { identity: None, outputs: Value::invalid(), facts: Facts::default(), implied: Vec::new() }
    }

    pub fn as_candidate(&self) -> Candidate<'_> {
        Candidate { address: &self.address, tags: &self.meta.tags, cluster: self.meta.cluster.as_deref() }
    }

    pub fn timeout(&self) -> Duration {
        self.meta.timeout.unwrap_or(Duration::from_secs(600))
    }

    /// Returns a digest of the inputs, by which a resource without an identity is recognised after a move. Unknown
    /// values, secrets and values under password-like keys are left out. There is no digest if a required input is
    /// unknown.
    pub fn config_digest(&self) -> Option<String> {
        self.config_digest_from(crate::Position::default())
    }

    /// Returns the config digest under the older, narrower rule for secret keys, which existing states may hold.
    pub fn config_digest_v1(&self) -> Option<String> {
        self.config_digest_from(crate::Position::v1())
    }

    fn config_digest_from(&self, root: crate::Position) -> Option<String> {
        let mut required = self.spec.fields.iter().filter(|field| field.required);
        let is_plain = required.all(|field| self.preview.get(field.name).is_known());
        (self.description.identity.is_none() && is_plain).then(|| crate::digest::plain_digest(&self.preview, root))
    }

    /// Whether the resource accepts the settings of another resource with the same identity, instead of conflicting
    /// with it.
    pub fn defers_to_duplicates(&self) -> bool {
        let is_bare = || self.spec.fields.iter().all(|it| it.is_identity || self.preview.get(it.name).is_null());
        self.implied || (self.spec.defers_if_bare && is_bare())
    }

    pub fn to_config(&self, inputs: Value) -> ResourceConfig {
        ResourceConfig { type_name: self.spec.name, inputs, dir: self.dir.clone() }
    }

    /// Returns everything that the resource's inputs and conditions read.
    pub fn reads(&self) -> Vec<Read> {
        let conditions = self.meta.when.iter().map(|(condition, _)| condition);
        [&self.inputs, &self.until].into_iter().chain(conditions).flat_map(expr::reads).collect()
    }

    pub fn references(&self) -> impl Iterator<Item = Address> {
        self.reads().into_iter().filter_map(|read| match read.reference {
            Reference::Outputs(address) => Some(address),
            _ => None,
        })
    }

    /// Evaluates the inputs with `bindings`, and converts them to the shapes of the type's fields.
    pub fn evaluate(&self, bindings: &dyn Bindings) -> Result<Value, Diagnostic> {
        let inputs = expr::evaluate(&self.inputs, bindings).map_err(|error| self.explain(error.into()))?;
        let mut failures = Vec::new();
        let inputs = schema::conform(self.spec.fields, &inputs, &mut failures);
        failures.into_iter().next().map_or(Ok(inputs), |failure| Err(self.explain(failure)))
    }

    /// Returns the inputs as the user wrote them, on the resource or on the call of its built-in module.
    pub fn written(&self) -> Option<&Node> {
        if self.node.span.is_built_in() { self.arguments.as_ref() } else { Some(&self.node) }
    }

    /// Like [`Resource::explain`], but points at the input's key, and returns `None` for an input that comes from a
    /// built-in module, or that only holds a YAML anchor.
    pub fn explain_if_written(&self, failure: Failure) -> Option<Diagnostic> {
        match self.written().and_then(|node| node.entry_at(&failure.field)) {
            _ if failure.diagnostic.span().is_some() => Some(self.explain(failure)),
            Some(entry) => (!entry.has_anchor()).then(|| failure.diagnostic.at(&entry.key_span).within(&self.address)),
            None => self.built_in.is_none().then(|| self.explain(failure)),
        }
    }

    /// Turns a failure into a diagnostic that names the resource and points at the nearest line that the user wrote.
    pub fn explain(&self, failure: Failure) -> Diagnostic {
        let span = self.written().and_then(|node| node.locate(&failure.field)).unwrap_or(&self.origin);
        failure.diagnostic.or_at(span).within(&self.address)
    }
}
