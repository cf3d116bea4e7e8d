use std::path::PathBuf;
use std::time::Duration;

use crate::expr::{self, Bindings, Read, Reference};
use crate::provider::{Description, Facts, Failure, ResourceConfig};
use crate::schema::{self, TypeSpec};
use crate::yaml::Node;
use crate::{Address, Diagnostic, Span, Value};

use super::meta::Meta;

/// One resource of a primitive type, after expansion.
pub(crate) struct Resource {
    pub address: Address,
    pub spec: &'static TypeSpec,
    pub meta: Meta,
    /// Still holds references to outputs, secrets and servers.
    pub inputs: Value,
    pub until: Value,
    pub dir: PathBuf,
    pub implied: bool,
    /// The built-in module in whose file it stands.
    pub built_in: Option<&'static str>,
    /// The resource as written, which may be in a module's file.
    pub node: Node,
    /// Its key, or that of the built-in module that it came from.
    pub origin: Span,
    /// The user's `with:`, if it came from a built-in module.
    pub arguments: Option<Node>,
    /// The inputs as far as the config alone gives them.
    pub preview: Value,
    pub description: Description,
}

impl Resource {
    pub fn undescribed() -> Description {
        Description { identity: None, outputs: Value::invalid(), facts: Facts::default(), implied: Vec::new() }
    }

    pub fn timeout(&self) -> Duration {
        self.meta.timeout.unwrap_or(Duration::from_secs(600))
    }

    /// Stands in for an identity. What is unknown, secret or at a password's place is left out, and if that is a
    /// required input, too little is left.
    pub fn likeness(&self) -> Option<String> {
        self.likeness_from(crate::Position::default())
    }

    /// The likeness that a state holds if it was written before the rule for secret keys was widened.
    pub fn likeness_v1(&self) -> Option<String> {
        self.likeness_from(crate::Position::v1())
    }

    fn likeness_from(&self, root: crate::Position) -> Option<String> {
        let mut required = self.spec.fields.iter().filter(|field| field.required);
        let is_plain = required.all(|field| self.preview.get(field.name).is_known());
        (self.description.identity.is_none() && is_plain).then(|| crate::digest::plain_digest(&self.preview, root))
    }

    /// Whether it shares what another with its identity asks for, whatever that is.
    pub fn yields(&self) -> bool {
        let is_bare = || self.spec.fields.iter().all(|it| it.is_identity || self.preview.get(it.name).is_null());
        self.implied || (self.spec.bare_one_yields && is_bare())
    }

    pub fn draft(&self, inputs: Value) -> ResourceConfig {
        ResourceConfig { type_name: self.spec.name, inputs, dir: self.dir.clone() }
    }

    /// Everything that its inputs and conditions read.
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

    /// The inputs under `bindings`, in the shapes of the type's fields.
    pub fn evaluate(&self, bindings: &dyn Bindings) -> Result<Value, Diagnostic> {
        let inputs = expr::evaluate(&self.inputs, bindings).map_err(|error| self.explain(error.into()))?;
        let mut failures = Vec::new();
        let inputs = schema::conform(self.spec.fields, &inputs, &mut failures);
        failures.into_iter().next().map_or(Ok(inputs), |failure| Err(self.explain(failure)))
    }

    /// The inputs as the user gave them, to it or to its built-in module.
    pub fn written(&self) -> Option<&Node> {
        if self.node.span.is_built_in() { self.arguments.as_ref() } else { Some(&self.node) }
    }

    /// Names the resource, and points at the nearest line of the user's.
    pub fn explain(&self, failure: Failure) -> Diagnostic {
        let span = self.written().and_then(|node| node.locate(&failure.field)).unwrap_or(&self.origin);
        failure.diagnostic.or_at(span).within(&self.address)
    }
}
