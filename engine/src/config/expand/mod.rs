//! Expands the entries under `resources` (the items) into a flat list of resources. It evaluates `when`, and passes
//! keys such as `cluster` and `needs` down from modules to their resources.

mod dependencies;
mod for_each;
mod module_call;
mod primitive;
mod rollout;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use indexmap::IndexSet;

use super::body::{Body, Item, ItemKind, ModuleSource};
use super::fallback::{self, ModuleCall};
use super::files::Files;
use super::meta::Meta;
use super::module::Module;
use super::protection::Protection;
use super::resource::Resource;
use super::scope::Scope;
use super::settings::Settings;
use super::siblings::Siblings;
use super::values_files::Loader;
use crate::limits::MAX_ERRORS;
use crate::schema::{Shape, parse_duration};
use crate::yaml::Entry;
use crate::{Address, Diagnostic, Provider, Value};

const MAX_INSTANCES: usize = 200_000;

pub(super) struct Expansion {
    pub resources: Vec<Resource>,
    pub outputs: Vec<(String, Value)>,
    pub protections: Vec<Protection>,
}

/// Expands `body`. `dir` is the config's folder, and `included_dirs` has that of each resource from an included file.
pub(super) fn expand(
    settings: &Settings,
    body: &Body,
    (dir, included_dirs): (&Path, &HashMap<String, PathBuf>),
    provider: &dyn Provider,
    state_only: bool,
    errors: &mut Vec<Diagnostic>,
) -> Expansion {
    let mut expander = Expander {
        settings,
        root: body,
        included_dirs,
        files: &Files::default(),
        state_only,
        provider,
        errors,
        modules: HashMap::new(),
        open: Vec::new(),
        taken: IndexSet::new(),
        protections: Vec::new(),
        resources: Vec::new(),
        module_calls: Vec::new(),
    };
    let only_cluster = settings.clusters.keys().next().filter(|_| settings.clusters.len() == 1).cloned();
    let frame = Frame {
        address: None,
        dir: dir.to_owned(),
        meta: Meta { cluster: only_cluster, ..Meta::default() },
        call: None,
        built_in: None,
    };
    let outputs = expander.body(body, &frame, &settings.scope);
    let resources = fallback::resolve(expander.resources, &expander.module_calls, expander.errors);
    Expansion { resources, outputs, protections: expander.protections }
}

/// The file that is being expanded, and what it inherits from its module call.
#[derive(Clone)]
struct Frame {
    address: Option<Address>,
    dir: PathBuf,
    meta: Meta,
    /// Inside a built-in module, the call in the user's file that led here.
    call: Option<Entry>,
    /// The module's name, if the file is a built-in module.
    built_in: Option<&'static str>,
}

struct Expander<'a> {
    settings: &'a Settings,
    root: &'a Body,
    included_dirs: &'a HashMap<String, PathBuf>,
    files: &'a Files,
    state_only: bool,
    provider: &'a dyn Provider,
    errors: &'a mut Vec<Diagnostic>,
    /// The loaded modules, each with the errors in its file, which are reported wherever the module is called.
    modules: HashMap<PathBuf, (Rc<Module>, Vec<Diagnostic>)>,
    /// The modules that are being expanded, outermost first.
    open: Vec<PathBuf>,
    /// The addresses that are in use.
    taken: IndexSet<Address>,
    resources: Vec<Resource>,
    module_calls: Vec<ModuleCall>,
    protections: Vec<Protection>,
}

/// The lengths of an expander's lists, so that whatever is expanded after this point can be undone.
struct Checkpoint {
    errors: usize,
    taken: usize,
    resources: usize,
    module_calls: usize,
}

impl<'a> Expander<'a> {
    fn checkpoint(&self) -> Checkpoint {
        let (errors, taken) = (self.errors.len(), self.taken.len());
        Checkpoint { errors, taken, resources: self.resources.len(), module_calls: self.module_calls.len() }
    }

    /// Undoes the expansion since the checkpoint, and returns the dropped resources.
    fn roll_back(&mut self, to: Checkpoint) -> Vec<Resource> {
        self.errors.truncate(to.errors);
        self.taken.truncate(to.taken);
        self.module_calls.truncate(to.module_calls);
        self.resources.split_off(to.resources)
    }

    fn body(&mut self, body: &Body, frame: &Frame, scope: &Scope) -> Vec<(String, Value)> {
        let mut siblings = Siblings::of(body);
        while let Some(item) = siblings.next_item(self.errors) {
            let dir = self.included_dirs.get(&item.entry.key).filter(|_| frame.address.is_none());
            let included = dir.map(|dir| Frame { dir: dir.clone(), ..frame.clone() });
            let frame = included.as_ref().unwrap_or(frame);
            let (checkpoint, first) = (self.checkpoint(), self.resources.len());
            let own = Value::map([("key", Value::from(item.entry.key.as_str()))]);
            let value = self.item(item, frame, &scope.among(&siblings.values).with("resource", own), &siblings);
            if self.must_stop(0, item, frame) {
                return Vec::new();
            }
            if siblings.postpone() {
                self.roll_back(checkpoint);
            } else {
                siblings.finish(item, value, first..self.resources.len());
            }
        }
        let scope = scope.among(&siblings.values);
        body.outputs.iter().map(|(name, parsed)| (name.clone(), scope.bind(parsed, self.errors))).collect()
    }

    fn fail(&mut self, error: Diagnostic) -> Value {
        self.errors.push(error);
        Value::invalid()
    }

    fn loader<'b>(&self, meta: &Meta, frame: &'b Frame, scope: &'b Scope, siblings: &'b Siblings) -> Loader<'b>
    where
        'a: 'b,
    {
        Loader {
            files: self.files,
            dir: &frame.dir,
            home: self.provider.home(),
            scope,
            siblings,
            root: (&self.settings.scope, self.root),
            is_in_built_in: frame.built_in.is_some(),
            ignores_errors: self.state_only || meta.skip,
        }
    }

    /// Whether a limit has been hit, or would be hit by `more` instances.
    fn must_stop(&self, more: usize, item: &Item, frame: &Frame) -> bool {
        let (budget, at) = (&self.settings.scope.budget, &frame.call.as_ref().unwrap_or(&item.entry).key_span);
        if self.taken.len() + more > MAX_INSTANCES {
            let error = Diagnostic::error(format!("the config expands to more than {MAX_INSTANCES} resources"));
            budget.refuse(error.at(at).help("split it into stacks"));
        }
        budget.stops_at(at) || self.errors.len() >= MAX_ERRORS
    }

    /// Records `address` if it has `protect: true`. A `protect` that cannot be evaluated here, such as one that reads
    /// `each` outside an instance, is ignored.
    fn note_protection(&mut self, item: &Item, address: &Address, meta: &Meta, frame: &Frame, scope: &Scope) {
        let own = scope.fixed(&item.entry.value, "protect", Shape::Bool, &mut Vec::new());
        if meta.protect || own.as_bool() == Some(true) {
            let origin = frame.call.as_ref().unwrap_or(&item.entry).key_span.clone();
            self.protections.push(Protection { address: address.clone(), moved_from: meta.moved_from.clone(), origin });
        }
    }

    /// Records what is protected in an instance whose `when` is false. A module's file may protect its own resources,
    /// so it is expanded and then rolled back. Its errors are dropped too, since a disabled module need not be valid.
    fn disable(&mut self, item: &Item, address: Address, meta: Meta, frame: &Frame, loader: &Loader) {
        self.note_protection(item, &address, &meta, frame, loader.scope);
        let Some(ItemKind::Module(kind @ ModuleSource::File { .. })) = &item.kind else { return };
        let checkpoint = self.checkpoint();
        let _ = self.module(item, kind, address, meta, frame, loader);
        for Resource { address, meta, origin, .. } in self.roll_back(checkpoint) {
            self.protections.extend(meta.protect.then_some(Protection {
                address,
                moved_from: meta.moved_from,
                origin,
            }));
        }
    }

    /// Expands one instance, and returns the value of a reference to it. That value is null if the instance is
    /// disabled.
    fn instance(
        &mut self,
        item: &Item,
        address: Address,
        mut meta: Meta,
        frame: &Frame,
        scope: &Scope,
        siblings: &Siblings,
    ) -> Value {
        let (node, at) = (&item.entry.value, &item.entry.key_span);
        if !self.taken.insert(address.clone()) {
            return self.fail(
                Diagnostic::error(format!("two resources have the address `{address}`")).at(at).help("rename one"),
            );
        }
        if let Some(when) = node.entry("when") {
            let condition = scope.bind(item.parsed.get("when"), self.errors);
            match Meta::holds(&condition, &when.value.span) {
                Ok(Some(false)) => {
                    let loader = self.loader(&meta, frame, scope, siblings);
                    self.disable(item, address, meta, frame, &loader);
                    return Value::NULL;
                }
                Ok(Some(true)) => {}
                Ok(None) => meta.when.push((condition, when.value.span.clone())),
                Err(error) => self.errors.push(error),
            }
        }
        if let Some(written) = node.get("cluster") {
            let name = scope.fixed(node, "cluster", Shape::Text, self.errors).to_text();
            if let Some(name) = name.as_ref().filter(|name| !self.settings.clusters.contains_key(*name)) {
                self.fail(
                    Diagnostic::unknown("cluster", name, self.settings.clusters.keys().map(String::as_str))
                        .at(&written.span),
                );
            }
            meta.cluster = Some(name.unwrap_or_default());
        }
        if meta.cluster.as_ref().and_then(|name| self.settings.clusters.get(name)).is_some_and(|cluster| cluster.gone) {
            return Value::NULL;
        }
        meta.skip |= scope.fixed(node, "skip", Shape::Bool, self.errors).as_bool() == Some(true);
        meta.protect |= scope.fixed(node, "protect", Shape::Bool, self.errors).as_bool() == Some(true);
        meta.take_ownership |= scope.fixed(node, "take_ownership", Shape::Bool, self.errors).as_bool() == Some(true);
        let tags = scope.fixed(node, "tags", Shape::List(&Shape::Text), self.errors);
        meta.tags.extend(tags.items().iter().filter_map(Value::to_text));
        let mut duration = |key| scope.fixed(node, key, Shape::Duration, self.errors).as_str().and_then(parse_duration);
        meta.timeout = duration("timeout").or(meta.timeout).or(duration("default_timeout"));
        meta.needs.extend(self.listed(item, "needs", frame, scope, siblings));
        meta.remove_after.extend(self.listed(item, "remove_after", frame, scope, siblings));
        let edges = meta.needs.len() + meta.remove_after.len() + meta.follows.len();
        scope.budget.spend(edges * size_of::<Address>() + address.as_str().len());
        let loader = &self.loader(&meta, frame, scope, siblings);
        match &item.kind {
            None => Value::invalid(),
            Some(ItemKind::Primitive(spec)) => self.primitive(item, spec, address, meta, frame, loader),
            Some(ItemKind::Module(kind)) => {
                self.note_protection(item, &address, &meta, frame, scope);
                self.module(item, kind, address, meta, frame, loader).unwrap_or_else(|error| self.fail(error.or_at(at)))
            }
        }
    }
}
