//! The resources as far as they are known from the config alone, for commands that need no cluster.

use std::collections::{HashMap, HashSet};

use super::{Config, Resource};
use crate::expr::{self, Reference};
use crate::provider::{Failure, ResourceConfig};
use crate::{Diagnostic, Provider, Selection, Span, Value, redact, schema};

#[derive(Clone)]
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

impl Config {
    /// Returns an error for each of `patterns`, which `flag` gave, that matches no address.
    pub fn unmatched(&self, flag: &str, patterns: &[String]) -> Vec<Diagnostic> {
        crate::selection::unmatched(flag, patterns, &Vec::from_iter(self.resources.iter().map(|it| it.as_candidate())))
    }

    /// Returns the resources that `selection` covers and that an apply may write. Of several that share one identity,
    /// only the first is returned. The errors are those of [`crate::Comparison::unmatched`].
    pub fn selected_resources(&self, selection: &Selection) -> (Vec<StaticResource<'_>>, Vec<Diagnostic>) {
        let errors = selection.check(&Vec::from_iter(self.resources.iter().map(|it| it.as_candidate())));
        let mut resources = Vec::from_iter(self.static_resources().filter(|StaticResource { resource, .. }| {
            !resource.meta.skip && !resource.spec.reads_only && selection.covers(resource.as_candidate())
        }));
        let identity = |it: &Resource| Some((it.meta.cluster.clone(), it.spec.name, it.description.identity.clone()?));
        let (mut seen, owners) = (HashSet::new(), resources.iter().filter(|it| !it.resource.defers_to_duplicates()));
        let owned = HashSet::<_>::from_iter(owners.filter_map(|it| identity(it.resource)));
        resources.retain(|StaticResource { resource, .. }| {
            identity(resource)
                .is_none_or(|it| !(resource.defers_to_duplicates() && owned.contains(&it)) && seen.insert(it))
        });
        (resources, errors)
    }
}

impl StaticResource<'_> {
    pub fn cluster(&self) -> Option<&str> {
        self.resource.meta.cluster.as_deref()
    }

    /// Whether the resource has a `when` that depends on live values.
    pub fn is_conditional(&self) -> bool {
        !self.resource.meta.when.is_empty()
    }

    /// Locates a warning about one input. Returns `None` unless the user wrote that input.
    pub fn explain_if_written(&self, failure: Failure) -> Option<Diagnostic> {
        self.resource.explain_if_written(failure)
    }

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
