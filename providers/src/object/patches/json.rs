//! JSON Patch (RFC 6902) on a config's values. A library would lose the marks of secret and unknown leaves.

use egs_engine::schema::Shape;
use egs_engine::{Diagnostic, Value, suggestion};

const OPS: &[&str] = &["add", "remove", "replace", "move", "copy", "test"];

/// One operation. A pointer is the list of its steps.
pub(super) struct Operation<'a> {
    pointer: Vec<String>,
    change: Change<'a>,
}

enum Change<'a> {
    Add(&'a Value),
    Remove,
    Replace(&'a Value),
    Move(Vec<String>),
    Copy(Vec<String>),
    Test(&'a Value),
}

impl<'a> Operation<'a> {
    pub fn parse(written: &'a Value) -> Result<Operation<'a>, Diagnostic> {
        let lacks = |key: &str| {
            Diagnostic::error(format!("this operation needs `{key}`"))
                .help("write it as in `{op: add, path: /spec/replicas, value: 2}`")
        };
        let value =
            || written.entries().find(|(key, _)| *key == "value").map(|(_, it)| it).ok_or_else(|| lacks("value"));
        let pointer = |key: &str| {
            let steps = written.get(key).as_str().ok_or_else(|| lacks(key))?.strip_prefix('/');
            let help = "write it as in /spec/replicas, with ~1 for a / in a key";
            let steps = steps.ok_or_else(|| Diagnostic::error(format!("`{key}` must begin with /")).help(help))?;
            Ok::<_, Diagnostic>(steps.split('/').map(|step| step.replace("~1", "/").replace("~0", "~")).collect())
        };
        let change = match Shape::OneOf(OPS).check("op", written.get("op"))?.as_str() {
            Some("add") => Change::Add(value()?),
            Some("remove") => Change::Remove,
            Some("replace") => Change::Replace(value()?),
            Some("move") => Change::Move(pointer("from")?),
            Some("copy") => Change::Copy(pointer("from")?),
            Some(_) => Change::Test(value()?),
            None => return Err(lacks("op")),
        };
        Ok(Operation { pointer: pointer("path")?, change })
    }

    pub fn apply(&self, object: &Value) -> Result<Value, Diagnostic> {
        let pointer = &self.pointer[..];
        match &self.change {
            Change::Add(value) => edit(object, pointer, Edit::Insert(value)),
            Change::Remove => edit(object, pointer, Edit::Remove),
            Change::Replace(value) => edit(object, pointer, Edit::Replace(value)),
            Change::Move(from) => edit(&edit(object, from, Edit::Remove)?, pointer, Edit::Insert(get(object, from)?)),
            Change::Copy(from) => edit(object, pointer, Edit::Insert(get(object, from)?)),
            Change::Test(value) if !value.is_known() || get(object, pointer)? == *value => Ok(object.clone()),
            Change::Test(_) => Err(Diagnostic::error(format!("the `test` of /{} fails", pointer.join("/")))
                .help("`egs render` shows the object without this patch")),
        }
    }
}

#[derive(Clone, Copy)]
enum Edit<'a> {
    Insert(&'a Value),
    Replace(&'a Value),
    Remove,
}

fn get<'a>(object: &'a Value, pointer: &[String]) -> Result<&'a Value, Diagnostic> {
    let mut value = object;
    for (depth, step) in pointer.iter().enumerate() {
        let entry = value.entries().find(|(key, _)| key == step).map(|(_, child)| child);
        value = entry.or_else(|| value.items().get(step.parse::<usize>().ok()?)).ok_or_else(|| {
            let help = match value.is_list() {
                true => format!("the list has {} items, which are counted from 0", value.items().len()),
                false => suggestion(step, value.entries().map(|(key, _)| key)),
            };
            Diagnostic::error(format!("it has no /{}", pointer[..=depth].join("/"))).help(help)
        })?;
    }
    Ok(value)
}

fn edit(object: &Value, pointer: &[String], change: Edit<'_>) -> Result<Value, Diagnostic> {
    let Some((step, above)) = pointer.split_last() else { return Ok(object.clone()) };
    let parent = get(object, above)?;
    let end = parent.items().len();
    let index = if step == "-" { end } else { step.parse().unwrap_or(usize::MAX) };
    if !matches!(change, Edit::Insert(_)) || !(parent.is_map() || (parent.is_list() && index <= end)) {
        get(object, pointer)?;
    }
    let edited = match change {
        _ if parent.is_list() => {
            let (new, dropped) = match change {
                Edit::Insert(value) => (Some(value), 0),
                Edit::Replace(value) => (Some(value), 1),
                Edit::Remove => (None, 1),
            };
            Value::list(parent.items()[..index].iter().chain(new).chain(&parent.items()[index + dropped..]).cloned())
        }
        Edit::Insert(value) | Edit::Replace(value) => parent.with(step, value.clone()),
        Edit::Remove => Value::map(parent.entries().filter(|(key, _)| key != step).map(|(key, it)| (key, it.clone()))),
    };
    if above.is_empty() { Ok(edited) } else { edit(object, above, Edit::Replace(&edited)) }
}
