//! Evaluates the inputs of one instance of a primitive type (one that the provider implements, unlike a module), and
//! adds it as a resource.

use super::{Expander, Frame};
use crate::config::body::Item;
use crate::config::input::Location;
use crate::config::meta::Meta;
use crate::config::resource::Resource;
use crate::config::values_files::Loader;
use crate::expr::Reference;
use crate::provider::ResourceConfig;
use crate::schema::{FieldDefault, Shape, TypeSpec};
use crate::{Address, Diagnostic, Value};

impl Expander<'_> {
    pub(super) fn primitive(
        &mut self,
        item: &Item,
        spec: &'static TypeSpec,
        address: Address,
        mut meta: Meta,
        frame: &Frame,
        loader: &Loader,
    ) -> Value {
        let scope = loader.scope;
        meta.cluster.take_if(|_| spec.is_local);
        let origin = frame.call.as_ref().unwrap_or(&item.entry).key_span.clone();
        if spec.needs_cluster && meta.cluster.is_none() {
            let names: Vec<&str> = self.settings.clusters.keys().map(String::as_str).collect();
            let help = if names.is_empty() {
                "add one under `clusters:`".into()
            } else {
                format!("add `cluster:` with one of: {}", names.join(", "))
            };
            self.fail(Diagnostic::error("this resource needs a cluster").at(&origin).help(help));
        }
        let key = meta.moved_from.as_ref().unwrap_or(&address).bare_key();
        let inputs = Value::map(spec.fields.iter().map(|field| {
            let value = scope.bind(item.parsed.get(field.name), self.errors);
            match field.default_value() {
                FieldDefault::Key if value.is_null() => (field.name, key.into()),
                FieldDefault::Mirror if value.is_null() => (field.name, self.settings.mirror.clone()),
                _ if matches!(field.shape, Shape::ValuesFiles) => {
                    let resource = Location { path: String::new(), node: Some(&item.entry.value), span: &origin };
                    let entries = loader.entries(&value, &resource.step(field.name), self.errors);
                    loader.count_entries(&entries);
                    (field.name, entries)
                }
                _ => (field.name, value),
            }
        }));
        let config = ResourceConfig { type_name: spec.name, inputs: inputs.clone(), dir: frame.dir.clone() };
        self.provider.yaml_inputs(&config).iter().for_each(|input| loader.count_input(input, self.errors));
        let until = scope.clone().with("self", Reference::Own.at(&origin)).bind(item.parsed.get("until"), self.errors);
        let outputs = Reference::Outputs(address.clone()).at(&origin);
        self.resources.push(Resource {
            address,
            spec,
            meta,
            inputs,
            until,
            dir: frame.dir.clone(),
            implied: false,
            built_in: frame.built_in,
            node: item.entry.value.clone(),
            origin,
            arguments: frame.call.as_ref().and_then(|call| call.value.get("with").cloned()),
            preview: Value::invalid(),
            description: Resource::empty_description(),
        });
        outputs
    }
}
