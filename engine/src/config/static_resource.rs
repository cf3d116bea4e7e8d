//! The resources as far as they are known from the config alone, for commands that need no cluster.

use std::collections::HashMap;

use super::{Config, Resource};
use crate::expr::{self, Reference};
use crate::provider::{Failure, ResourceConfig};
use crate::{Diagnostic, Provider, Span, Value, redact, schema};

pub struct StaticResource<'a> {
    stack: &'a Config,
    resource: &'a Resource,
    /// The resource's config, in which secrets and live values are unknown.
    pub config: ResourceConfig,
}

impl Config {
    /// Returns all resources, including skipped ones and those that a `when` may still disable at plan time.
    pub fn static_resources(&self) -> impl Iterator<Item = StaticResource<'_>> {
        let resources = self.resources.iter();
        resources.map(|resource| StaticResource {
            stack: self,
            resource,
            config: resource.to_config(resource.preview.clone()),
        })
    }
}

impl StaticResource<'_> {
    pub fn address(&self) -> &crate::Address {
        &self.resource.address
    }

    pub fn is_skipped(&self) -> bool {
        self.resource.meta.skip
    }

    /// Reads only the secrets that `fields` use, and fills them into the resource's inputs.
    pub async fn read_secrets(&mut self, fields: &[&str], provider: &dyn Provider) -> Result<(), Diagnostic> {
        let StaticResource { stack, resource, .. } = *self;
        let wanted = Value::map(fields.iter().map(|field| (*field, resource.inputs.get(field).clone())));
        let mut secrets = HashMap::new();
        for read in expr::reads(&wanted) {
            if let Reference::Secret(name) = read.reference
                && let Some((source, span)) = stack.secrets.get(&name)
            {
                let text = provider.secret(source).await;
                let text = text.map_err(|error| error.at(span).within(format!("secret {name}")))?;
                secrets.insert(name, Value::from(text).into_secret());
            }
        }
        let bindings = |reference: &Reference, _: &Span| {
            let value = match reference {
                Reference::Secret(name) => secrets.get(name),
                Reference::Outputs(address) => {
                    let source = stack.resources.iter().find(|source| source.address == *address);
                    source.map(|source| &source.description.outputs)
                }
                _ => None,
            };
            Ok(Some(value.cloned().unwrap_or_else(Value::unknown)))
        };
        let found = expr::evaluate(&wanted, &bindings).map_err(|error| self.explain(error.into()))?;
        let inputs = found.entries().fold(self.config.inputs.clone(), |all, (key, value)| all.with(key, value.clone()));
        let mut failures = Vec::new();
        self.config.inputs = schema::conform(resource.spec.fields, &inputs, &mut failures);
        failures.into_iter().next().map_or(Ok(()), |failure| Err(self.explain(failure)))
    }

    /// Turns a failure into a diagnostic that points into the config and hides the secrets that were read.
    pub fn explain(&self, failure: Failure) -> Diagnostic {
        self.resource.explain(Failure { diagnostic: redact::scrub(failure.diagnostic, &self.config.inputs), ..failure })
    }
}
