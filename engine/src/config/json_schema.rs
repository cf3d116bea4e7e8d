//! Generates the config's JSON Schema for editors, from the same tables and modules that the compiler reads.

use serde_json::{Value as Json, json};

use super::input::Input;
use super::module::Module;
use super::settings::{CLUSTER_KEYS, SECRET_KEYS};
use super::storage::BACKENDS;
use super::{KEYS, environment, meta};
use crate::schema::{Field, Shape, TypeSpec, VALUES_FILE};
use crate::{Diagnostic, Provider};

/// Returns the schema in draft 7, which editors support best.
pub fn json_schema(provider: &dyn Provider) -> Result<Json, Diagnostic> {
    let mut types: Vec<(&str, Json)> = provider.types().iter().map(|spec| (spec.name, primitive(spec))).collect();
    for (name, text) in provider.modules() {
        types.push((name, module(&Module::built_in(name, text, provider)?)));
    }
    let names = Vec::from_iter(types.iter().map(|(name, _)| *name));
    let path = json!({"type": "string", "pattern": "[/.]", "description": "The path of a module"});
    let mut cases = Vec::from_iter(types.iter().map(|(name, then)| case("type", json!({"const": name}), then)));
    cases.push(case("type", path.clone(), &use_of_a_module(shaped(Shape::Map(&Shape::Any)))));
    let resource = json!({
        "type": "object", "required": ["type"], "properties": {"type": {"anyOf": [{"enum": names}, path]}}, "allOf": cases,
    });
    let top: Json = KEYS.into_iter().map(|key| (key, top_key(key, &resource))).collect();
    Ok(json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "egs.yaml",
        "type": "object",
        "required": ["version", "name"],
        "properties": top,
        "additionalProperties": false,
        "definitions": {"expression": {"type": "string", "pattern": r"\$\{\{", "description": "An expression"}},
    }))
}

fn top_key(key: &str, resource: &Json) -> Json {
    let each = |entry: Json| json!({"type": ["object", "null"], "additionalProperties": entry});
    let (mut schema, description) = match key {
        "version" => (json!({"enum": [1, "1"]}), "The version of this format"),
        "name" => (shaped(Shape::Text), "The stack's identity. It marks what the stack owns"),
        "include" => (
            json!({"type": ["array", "null"], "items": {"type": "string"}}),
            "Files with more vars, secrets, resources and outputs",
        ),
        "environments" => {
            let keys = Json::from_iter(environment::KEYS.map(|key| (key, top_key(key, resource))));
            let environment = json!({"type": ["object", "null"], "properties": keys, "additionalProperties": false});
            (each(environment), "The stacks that share these resources, of which -e chooses one")
        }
        "forget" => (shaped(Shape::List(&Shape::Text)), "Resources to stop managing, without deleting anything"),
        "state" => (state(), "Where the state is kept"),
        "mirror" => (shaped(Shape::Registry), "A registry from which all images are pulled"),
        "vars" => (each(json!(true)), "Values that --var and --var-file can override"),
        "secrets" => (each(secret()), "Where each secret is read from"),
        "clusters" => (each(closed(CLUSTER_KEYS, [])), "The clusters, by the names that resources use"),
        "resources" => (each(resource.clone()), "What to install"),
        _ => (each(json!(true)), "Values to show after an apply"),
    };
    schema["description"] = description.into();
    schema
}

fn state() -> Json {
    let cases = BACKENDS.map(|(name, fields)| case("backend", json!({"const": name}), &closed(fields, [])));
    let backend = shaped(BACKENDS[0].1[0].shape);
    let named = json!([{"maxProperties": 0}, {"required": ["backend"]}]);
    json!({"type": ["object", "null"], "properties": {"backend": backend}, "anyOf": named, "allOf": cases})
}

fn secret() -> Json {
    let mut schema = closed(SECRET_KEYS, []);
    schema["oneOf"] = ["env", "file", "command"].iter().map(|source| json!({"required": [source]})).collect();
    schema
}

fn primitive(spec: &TypeSpec) -> Json {
    closed(&[spec.fields, meta::KEYS].concat(), spec.reads_only.then_some(("until", json!(true))))
}

fn module(module: &Module) -> Json {
    let mut schema = use_of_a_module(fields(&module.inputs));
    let takes_inputs = module.inputs.iter().any(|input| input.default.is_none());
    schema["required"] = if takes_inputs { json!(["type", "with"]) } else { json!(["type"]) };
    module.description().into_iter().for_each(|text| schema["description"] = text.into());
    schema
}

fn use_of_a_module(with: Json) -> Json {
    closed(meta::KEYS, [("with", with), ("fallback", shaped(Shape::Bool))])
}

fn or_expression(schema: Json) -> Json {
    json!({"if": {"type": "string"}, "then": expression(), "else": schema})
}

fn fields(inputs: &[Input]) -> Json {
    let required = Vec::from_iter(inputs.iter().filter(|input| input.default.is_none()).map(|input| &input.name));
    or_expression(json!({
        "type": ["object", "null"],
        "properties": Json::from_iter(inputs.iter().map(|it| (&it.name, input(it)))),
        "required": required,
        "additionalProperties": false,
    }))
}

fn input(declared: &Input) -> Json {
    let mut schema = match (&declared.each, declared.shape()) {
        (_, Shape::Any) => shaped(Shape::Any),
        _ if !declared.fields.is_empty() => fields(&declared.fields),
        (_, Shape::Text) if !declared.one_of.is_empty() => {
            json!({"anyOf": [{"enum": declared.one_of}, expression(), {"type": "null"}]})
        }
        (Some(each), Shape::List(_)) => or_expression(json!({"type": ["array", "null"], "items": input(each)})),
        (Some(each), Shape::Map(_)) => {
            or_expression(json!({"type": ["object", "null"], "additionalProperties": input(each)}))
        }
        (_, shape) => shaped(shape),
    };
    declared.description.iter().for_each(|text| schema["description"] = text.as_str().into());
    let default = declared.default.as_ref().map(|default| default.to_value().reveal());
    let is_plain = |default: &Json| !default.is_null() && !default.to_string().contains("${{");
    default.filter(is_plain).into_iter().for_each(|default| schema["default"] = default);
    schema
}

fn case(key: &str, condition: Json, then: &Json) -> Json {
    json!({"if": {"type": "object", "properties": {key: condition}, "required": [key]}, "then": then})
}

/// Returns the schema of a map with these keys and no others.
fn closed(fields: &[Field], more: impl IntoIterator<Item = (&'static str, Json)>) -> Json {
    let properties: Json = fields.iter().map(|field| (field.name, shaped(field.shape))).chain(more).collect();
    let required = Vec::from_iter(fields.iter().filter(|field| field.required).map(|field| field.name));
    json!({"type": ["object", "null"], "properties": properties, "required": required, "additionalProperties": false})
}

fn expression() -> Json {
    json!({"$ref": "#/definitions/expression"})
}

/// Returns the schema of a shape, allowing all that the compiler converts: a number for text, a quoted `true`, and an
/// expression for anything.
fn shaped(shape: Shape) -> Json {
    let matching = |pattern: &str| json!({"type": "string", "pattern": pattern});
    let mut forms = match shape {
        Shape::Any => return json!({}),
        Shape::Text | Shape::Registry => return json!({"type": ["string", "number", "boolean", "null"]}),
        Shape::Bool => {
            vec![json!({"type": "boolean"}), matching("^([Tt]rue|TRUE|[Ff]alse|FALSE|[Yy]es|[Nn]o|[Oo]n|[Oo]ff)$")]
        }
        Shape::Count => vec![json!({"type": "integer", "minimum": 0}), matching("^[0-9]+$")],
        Shape::Duration => vec![matching("^([0-9.]+(ms|s|m|h))+$")],
        Shape::OneOf(choices) => vec![json!({"enum": choices})],
        Shape::List(item) => vec![json!({"type": "array", "items": shaped(*item)})],
        Shape::ValuesFiles => {
            vec![json!({"type": "array", "items": {"anyOf": [shaped(Shape::Text), closed(VALUES_FILE, [])]}})]
        }
        Shape::Fields(fields) => vec![closed(fields, [])],
        Shape::Map(entry) => vec![json!({"type": "object", "additionalProperties": shaped(*entry)})],
    };
    forms.extend([expression(), json!({"type": "null"})]);
    json!({"anyOf": forms})
}
