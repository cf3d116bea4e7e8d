//! Parses a module's file.

use std::sync::Arc;

use super::body::Body;
use super::input::{Binder, Input, Location};
use crate::limits::Budget;
use crate::yaml::{self, Duplicates, Entry, Node};
use crate::{Diagnostic, Provider, Source, Value};

pub(super) struct Module {
    pub file: Node,
    pub body: Body,
    pub inputs: Vec<Input>,
}

impl Module {
    pub fn parse(
        source: &Arc<Source>,
        provider: &dyn Provider,
        budget: &Budget,
        errors: &mut Vec<Diagnostic>,
    ) -> Result<Module, Diagnostic> {
        let file = yaml::single(source, Duplicates::Refuse)?;
        errors
            .extend(file.check_keys("a module", &["version", "description", "inputs", "vars", "resources", "outputs"]));
        let inputs = Input::all(&file, "inputs", errors);
        Ok(Module { body: Body::parse(&file, provider, budget, errors), inputs, file })
    }

    pub fn built_in(name: &str, text: &str, provider: &dyn Provider) -> Result<Module, Diagnostic> {
        let mut errors = Vec::new();
        let module = Module::parse(&Source::built_in(name, text), provider, &Budget::default(), &mut errors)?;
        errors.into_iter().next().map_or(Ok(module), Err)
    }

    pub fn description(&self) -> Option<String> {
        self.file.get("description")?.to_value().to_text()
    }

    /// Returns the value of `inputs` inside the module. `call` is the resource that calls it, and `given` is its
    /// evaluated `with`.
    pub fn bind(&self, call: &Entry, given: &Value, mut binder: Binder<'_>) -> Value {
        let node = call.value.get("with");
        let span = node.filter(|with| !with.is_map()).map_or(&call.key_span, |with| &with.span);
        if !given.is_map() && !given.is_null() {
            binder.errors.extend((!given.has_invalid()).then(|| {
                let error = Diagnostic::error(format!("`with` must be a map, not {}", given.kind())).at(span);
                error.help("write the module's inputs as `key: value` lines")
            }));
            return Value::invalid();
        }
        binder.fields(&self.inputs, given, &Location { path: String::new(), node, span })
    }
}
