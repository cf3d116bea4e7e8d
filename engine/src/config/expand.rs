//! Turns items into primitive resources: `for_each`, `when`, modules, and the keys that modules pass down.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use indexmap::IndexSet;

use super::body::{Body, Item, ItemKind, ModuleSource, sibling_key};
use super::fallback::{self, Use};
use super::files::Files;
use super::head::Head;
use super::input::{Binder, Spot};
use super::meta::{self, Meta};
use super::module::Module;
use super::protection::Protection;
use super::resource::Resource;
use super::scope::Scope;
use super::siblings::Siblings;
use super::values_files::Loader;
use crate::expr::{self, Reference};
use crate::limits::MAX_ERRORS;
use crate::provider::Draft;
use crate::schema::{Fallback, Shape, TypeSpec, parse_duration};
use crate::yaml::{Entry, Node};
use crate::{Address, Diagnostic, Provider, Source, Span, Value};

const MAX_MODULE_DEPTH: usize = 16;
const MAX_INSTANCES: usize = 200_000;

pub(super) struct Expansion {
    pub resources: Vec<Resource>,
    pub outputs: Vec<(String, Value)>,
    pub protections: Vec<Protection>,
}

pub(super) fn expand(
    head: &Head,
    body: &Body,
    dir: &Path,
    provider: &dyn Provider,
    state_only: bool,
    errors: &mut Vec<Diagnostic>,
) -> Expansion {
    let mut expander = Expander {
        head,
        root: body,
        files: &Files::default(),
        state_only,
        provider,
        errors,
        modules: HashMap::new(),
        open: Vec::new(),
        taken: IndexSet::new(),
        protections: Vec::new(),
        resources: Vec::new(),
        uses: Vec::new(),
    };
    let only_cluster = head.clusters.keys().next().filter(|_| head.clusters.len() == 1).cloned();
    let frame = Frame {
        address: None,
        dir: dir.to_owned(),
        meta: Meta { cluster: only_cluster, ..Meta::default() },
        call: None,
        built_in: None,
    };
    let outputs = expander.body(body, &frame, &head.scope);
    let resources = fallback::settle(expander.resources, &expander.uses, expander.errors);
    Expansion { resources, outputs, protections: expander.protections }
}

/// The file being expanded, and what it inherits.
struct Frame {
    address: Option<Address>,
    dir: PathBuf,
    meta: Meta,
    /// Inside a built-in module: the user's resource that led here.
    call: Option<Entry>,
    /// The name of the file, if it is a built-in module.
    built_in: Option<&'static str>,
}

struct Expander<'a> {
    head: &'a Head,
    root: &'a Body,
    files: &'a Files,
    state_only: bool,
    provider: &'a dyn Provider,
    errors: &'a mut Vec<Diagnostic>,
    /// Each module with the errors in its file, which are reported wherever it is used.
    modules: HashMap<PathBuf, (Rc<Module>, Vec<Diagnostic>)>,
    /// The modules being expanded, outermost first.
    open: Vec<PathBuf>,
    taken: IndexSet<Address>,
    resources: Vec<Resource>,
    uses: Vec<Use>,
    protections: Vec<Protection>,
}

/// The lengths of an expander's lists, so that what was expanded after this point can be undone.
struct Checkpoint {
    errors: usize,
    taken: usize,
    resources: usize,
    uses: usize,
}

impl<'a> Expander<'a> {
    fn checkpoint(&self) -> Checkpoint {
        let (errors, taken) = (self.errors.len(), self.taken.len());
        Checkpoint { errors, taken, resources: self.resources.len(), uses: self.uses.len() }
    }

    /// Returns the resources that it has dropped.
    fn roll_back(&mut self, to: Checkpoint) -> Vec<Resource> {
        self.errors.truncate(to.errors);
        self.taken.truncate(to.taken);
        self.uses.truncate(to.uses);
        self.resources.split_off(to.resources)
    }

    fn body(&mut self, body: &Body, frame: &Frame, scope: &Scope) -> Vec<(String, Value)> {
        let mut siblings = Siblings::of(body);
        while let Some(item) = siblings.next_item(self.errors) {
            let (checkpoint, first) = (self.checkpoint(), self.resources.len());
            let own = Value::map([("key", Value::from(item.entry.key.as_str()))]);
            let value = self.item(item, frame, &scope.among(&siblings.values).with("resource", own), &siblings);
            if self.must_stop(0, item, frame) {
                return Vec::new();
            }
            if siblings.put_off() {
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
            root: (&self.head.scope, self.root),
            is_in_built_in: frame.built_in.is_some(),
            ignores_errors: self.state_only || meta.skip,
        }
    }

    /// Whether a limit has been met, or would be by `more` instances.
    fn must_stop(&self, more: usize, item: &Item, frame: &Frame) -> bool {
        let (budget, at) = (&self.head.scope.budget, &frame.call.as_ref().unwrap_or(&item.entry).key_span);
        if self.taken.len() + more > MAX_INSTANCES {
            let error = Diagnostic::error(format!("the config expands to more than {MAX_INSTANCES} resources"));
            budget.refuse(error.at(at).help("split it into stacks"));
        }
        budget.stops_at(at) || self.errors.len() >= MAX_ERRORS
    }

    /// What `resources.KEY` gives for this item.
    fn item(&mut self, item: &Item, frame: &Frame, scope: &Scope, siblings: &Siblings) -> Value {
        let (node, key) = (&item.entry.value, &item.entry.key);
        let address = Address::child(frame.address.as_ref(), key);
        let mut meta = frame.meta.clone();
        meta.moved_from = match scope.fixed(node, "moved_from", Shape::Text, self.errors).as_str() {
            Some(old) => Some(Address::child(frame.address.as_ref(), old)),
            None => frame.meta.moved_from.as_ref().map(|module| Address::child(Some(module), key)),
        };
        let batch = self.batch(node, scope);
        let Some(for_each) = node.entry("for_each") else {
            return self.instance(item, address, meta, frame, scope, siblings);
        };
        self.note_protection(item, &address, &meta, frame, scope);
        let each = scope.bind(item.parsed.get("for_each"), self.errors);
        let instances = match instances(&each) {
            _ if each.has_invalid() => return Value::invalid(),
            Ok(instances) if self.must_stop(instances.len(), item, frame) => return Value::invalid(),
            Ok(instances) => instances,
            Err(error) => return self.fail(error.at(&for_each.value.span)),
        };
        let (mut values, mut previous_batch) = (Vec::new(), Vec::new());
        for batch in instances.chunks(batch) {
            let first = self.resources.len();
            for (key, value) in batch {
                if self.must_stop(1, item, frame) {
                    return Value::invalid();
                }
                let mut meta = meta.clone();
                meta.moved_from = meta.moved_from.map(|old| old.instance(key));
                meta.follows.extend_from_slice(&previous_batch);
                let scope =
                    scope.clone().with("each", Value::map([("key", key.as_str().into()), ("value", value.clone())]));
                let value = self.instance(item, address.instance(key), meta, frame, &scope, siblings);
                values.extend((!value.is_null()).then(|| (key.clone(), value)));
            }
            if first < self.resources.len() {
                previous_batch = self.resources[first..].iter().map(|resource| resource.address.clone()).collect();
            }
        }
        Value::map(values)
    }

    /// Remembers that `address` is protected, if it is. A `protect` that cannot be evaluated here, as one that reads
    /// `each` outside an instance, does not count.
    fn note_protection(&mut self, item: &Item, address: &Address, meta: &Meta, frame: &Frame, scope: &Scope) {
        let own = scope.fixed(&item.entry.value, "protect", Shape::Bool, &mut Vec::new());
        if meta.protect || own.as_bool() == Some(true) {
            let origin = frame.call.as_ref().unwrap_or(&item.entry).key_span.clone();
            self.protections.push(Protection { address: address.clone(), moved_from: meta.moved_from.clone(), origin });
        }
    }

    /// Finds what is protected in an instance that is switched off. A module's file may protect its own resources,
    /// so it is expanded and dropped again. Its errors are dropped too, since it need not be in working order.
    fn switch_off(&mut self, item: &Item, address: Address, meta: Meta, frame: &Frame, loader: &Loader) {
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

    fn batch(&mut self, node: &Node, scope: &Scope) -> usize {
        let Some(rollout) = node.get("rollout") else { return usize::MAX };
        self.errors.extend(rollout.check_keys("`rollout`", &["batch"]));
        let batch = scope.fixed(rollout, "batch", Shape::Count, self.errors).as_u64();
        if batch == Some(0) || rollout.get("batch").is_none() || node.entry("for_each").is_none() {
            self.fail(
                Diagnostic::error("`rollout` needs `for_each` and a `batch` of at least 1")
                    .at(&rollout.span)
                    .help("correct it, or remove it"),
            );
        }
        batch.and_then(|batch| usize::try_from(batch).ok()).filter(|batch| *batch > 0).unwrap_or(usize::MAX)
    }

    /// What a reference to this one instance gives; null if it is switched off.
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
                    self.switch_off(item, address, meta, frame, &loader);
                    return Value::NULL;
                }
                Ok(Some(true)) => {}
                Ok(None) => meta.when.push((condition, when.value.span.clone())),
                Err(error) => self.errors.push(error),
            }
        }
        if let Some(written) = node.get("cluster") {
            let name = scope.fixed(node, "cluster", Shape::Text, self.errors).to_text();
            if let Some(name) = name.as_ref().filter(|name| !self.head.clusters.contains_key(*name)) {
                self.fail(
                    Diagnostic::unknown("cluster", name, self.head.clusters.keys().map(String::as_str))
                        .at(&written.span),
                );
            }
            meta.cluster = Some(name.unwrap_or_default());
        }
        if meta.cluster.as_ref().and_then(|name| self.head.clusters.get(name)).is_some_and(|cluster| cluster.gone) {
            return Value::NULL;
        }
        meta.skip |= scope.fixed(node, "skip", Shape::Bool, self.errors).as_bool() == Some(true);
        meta.protect |= scope.fixed(node, "protect", Shape::Bool, self.errors).as_bool() == Some(true);
        meta.take_ownership |= scope.fixed(node, "take_ownership", Shape::Bool, self.errors).as_bool() == Some(true);
        meta.timeout = scope
            .fixed(node, "timeout", Shape::Duration, self.errors)
            .as_str()
            .and_then(parse_duration)
            .or(meta.timeout);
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

    /// The resources that `needs` or `remove_after` lists: by name, or as whatever an expression reads.
    fn listed(&mut self, item: &Item, key: &str, frame: &Frame, scope: &Scope, siblings: &Siblings) -> Vec<Address> {
        let Some(node) = item.entry.value.get(key) else { return Vec::new() };
        let values = scope.bind(item.parsed.get(key), self.errors);
        if !node.is_list() && meta::written_name(node).is_some() || node.is_map() {
            self.fail(Diagnostic::error(format!("`{key}` must be a list")).at(&node.span).help("write it as `[a, b]`"));
            return Vec::new();
        }
        let pairs: Vec<_> =
            if node.is_list() { node.items().iter().zip(values.items()).collect() } else { vec![(node, &values)] };
        let mut found = Vec::new();
        for (node, value) in pairs {
            let Some(name) = meta::written_name(node).and(value.to_text()) else {
                if value.to_text().is_some()
                    || (value.is_list() && value.items().iter().any(|item| item.as_str().is_some()))
                {
                    let error = Diagnostic::error(format!("the names under `{key}` cannot be computed")).at(&node.span);
                    self.fail(error.help(
                        "write the key, as in `db` or `worker[${{ each.key }}]`, or read it: `${{ resources.db }}`",
                    ));
                }
                found.extend(expr::reads(value).into_iter().filter_map(|read| match read.reference {
                    Reference::Outputs(address) => Some(address),
                    _ => None,
                }));
                continue;
            };
            let sibling = sibling_key(&name, |key| siblings.ranges.contains_key(key));
            let Some(range) = siblings.ranges.get(sibling) else { continue };
            let target = Address::child(frame.address.as_ref(), &name);
            let members = self.resources[range.clone()].iter().map(|resource| &resource.address);
            if !self.taken.contains(&target) && name != sibling && !range.is_empty() {
                self.errors.push(
                    Diagnostic::unknown("resource", target.as_str(), members.map(Address::as_str)).at(&node.span),
                );
            } else {
                found.extend(members.filter(|address| address.is_within(target.as_str())).cloned());
            }
        }
        found
    }

    fn primitive(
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
            let names: Vec<&str> = self.head.clusters.keys().map(String::as_str).collect();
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
            match field.fallback() {
                Fallback::Key if value.is_null() => (field.name, key.into()),
                Fallback::Mirror if value.is_null() => (field.name, self.head.mirror.clone()),
                _ if matches!(field.shape, Shape::ValuesFiles) => {
                    let resource = Spot { path: String::new(), node: Some(&item.entry.value), span: &origin };
                    let entries = loader.entries(&value, &resource.step(field.name), self.errors);
                    loader.count_entries(&entries);
                    (field.name, entries)
                }
                _ => (field.name, value),
            }
        }));
        let draft = Draft { type_name: spec.name, inputs: inputs.clone(), dir: frame.dir.clone() };
        self.provider.yaml_inputs(&draft).iter().for_each(|input| loader.count_input(input, self.errors));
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
            description: Resource::undescribed(),
        });
        outputs
    }

    fn module(
        &mut self,
        item: &Item,
        kind: &ModuleSource,
        address: Address,
        meta: Meta,
        frame: &Frame,
        loader: &Loader,
    ) -> Result<Value, Diagnostic> {
        let scope = loader.scope;
        let given = scope.bind(item.parsed.get("with"), self.errors);
        let (id, module) = self.load(kind, &frame.dir)?;
        if self.open.contains(&id) || self.open.len() >= MAX_MODULE_DEPTH {
            let error = Diagnostic::error(format!(
                "this module uses itself, or modules are nested more than {MAX_MODULE_DEPTH} deep"
            ));
            return Err(error.help("remove this use of it"));
        }
        let cluster =
            meta.cluster.as_ref().map(|name| self.head.cluster_values.get(name)).filter(|cluster| !cluster.is_null());
        let key = meta.moved_from.as_ref().unwrap_or(&address).bare_key();
        let inner = scope
            .blank()
            .with("clusters", self.head.cluster_values.clone())
            .with("module", Value::map([("key", Value::from(key)), ("stack", self.head.name.as_str().into())]))
            .with("cluster", cluster.cloned().unwrap_or(Value::NULL));
        let clusters = &Vec::from_iter(self.head.clusters.keys().map(String::as_str));
        let (caller, home) = (&item.entry.key, self.provider.home());
        let binder = Binder { caller, dir: &frame.dir, home, loader, scope: &inner, clusters, errors: self.errors };
        let inputs = module.bind(&item.entry, &given, binder);
        let is_fallback = scope.fixed(&item.entry.value, "fallback", Shape::Bool, self.errors).as_bool() == Some(true);
        let (first, cluster_name, is_certain) = (self.resources.len(), meta.cluster.clone(), meta.when.is_empty());
        let (dir, call) = match kind {
            ModuleSource::File { path, .. } => {
                (self.locate(&frame.dir, path).parent().map(Path::to_owned).unwrap_or_default(), None)
            }
            _ => (frame.dir.clone(), frame.call.clone().or_else(|| Some(item.entry.clone()))),
        };
        let errors_before = self.errors.len();
        let inner = inner.with("inputs", inputs).with_vars(module.file.get("vars"), &Value::NULL, self.errors);
        let built_in = if let ModuleSource::BuiltIn { name, .. } = kind { Some(*name) } else { None };
        let inner_frame = Frame { address: Some(address), dir, meta, call, built_in };
        self.open.push(id.clone());
        let outputs = self.body(&module.body, &inner_frame, &inner);
        self.open.pop();
        self.uses.push(Use {
            module: id,
            cluster: cluster_name,
            is_fallback,
            is_certain,
            range: first..self.resources.len(),
        });
        if let (Some(call), None) = (&inner_frame.call, &frame.call) {
            let relocate = |error: &mut Diagnostic| *error = relocated(error.clone(), call);
            self.errors[errors_before..].iter_mut().for_each(relocate);
        }
        Ok(match () {
            () if self.must_stop(0, item, frame) => Value::invalid(),
            // Its resources may yet be dropped, so nothing can read them.
            () if is_fallback => Value::NULL,
            () => Value::map(outputs),
        })
    }

    /// Where a module is that a file in `dir` names.
    fn locate(&self, dir: &Path, path: &str) -> PathBuf {
        super::locate(dir, self.provider.home().as_deref(), path)
    }

    fn load(&mut self, kind: &ModuleSource, dir: &Path) -> Result<(PathBuf, Rc<Module>), Diagnostic> {
        let id = match kind {
            ModuleSource::File { path, .. } => {
                let path = self.locate(dir, path);
                path.canonicalize().unwrap_or(path)
            }
            ModuleSource::BuiltIn { name, .. } => PathBuf::from(name),
        };
        if let Some((module, errors)) = self.modules.get(&id) {
            self.errors.extend_from_slice(errors);
            return Ok((id, module.clone()));
        }
        let source = match kind {
            ModuleSource::File { path, span } => {
                Source::read(&self.locate(dir, path)).map_err(|error| error.at(span))?
            }
            ModuleSource::BuiltIn { name, text } => Source::built_in(name, text),
        };
        let mut errors = Vec::new();
        let module = Rc::new(Module::parse(&source, self.provider, &self.head.scope.budget, &mut errors)?);
        self.errors.extend_from_slice(&errors);
        self.modules.insert(id.clone(), (module.clone(), errors));
        Ok((id, module))
    }
}

/// An error from inside a built-in module, at the user's call of it.
fn relocated(error: Diagnostic, call: &Entry) -> Diagnostic {
    if error.span().is_some_and(Span::is_built_in) {
        error.at(&call.key_span).within(format!("in `{}`", call.key))
    } else {
        error
    }
}

/// The keys and values of a `for_each`.
fn instances(each: &Value) -> Result<Vec<(String, Value)>, Diagnostic> {
    if each.is_map() {
        return Ok(each.entries().map(|(key, value)| (key.to_owned(), value.clone())).collect());
    }
    let help = "give it a map, or a list of names, made from vars and clusters";
    if !each.is_list() {
        return Err(Diagnostic::error(format!("`for_each` cannot take {}", each.kind())).help(help));
    }
    let mut seen = HashSet::new();
    let instance = |item: &Value| match item.to_text().filter(|_| !item.has_secret()) {
        Some(key) if seen.insert(key.clone()) => Ok((key, item.clone())),
        Some(key) => Err(Diagnostic::error(format!("`for_each` lists `{key}` twice")).help("remove one")),
        None => Err(Diagnostic::error(
            "a list under `for_each` is keyed by its items, so each must be plain text or a number",
        )
        .help(help)),
    };
    each.items().iter().map(instance).collect()
}
