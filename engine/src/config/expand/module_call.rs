//! Expands a module call: loads the module, checks its inputs and expands its resources.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::{Expander, Frame};
use crate::config::body::{Item, ModuleSource};
use crate::config::fallback::ModuleCall;
use crate::config::input::Binder;
use crate::config::meta::Meta;
use crate::config::module::Module;
use crate::config::values_files::Loader;
use crate::config::vars::Vars;
use crate::schema::Shape;
use crate::yaml::Entry;
use crate::{Address, Diagnostic, Source, Span, Value};

const MAX_MODULE_DEPTH: usize = 16;

impl Expander<'_> {
    pub(super) fn module(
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
        let kind = &self.fetched(kind, &address)?;
        let (id, module) = self.load(kind, &frame.dir)?;
        if self.open.contains(&id) || self.open.len() >= MAX_MODULE_DEPTH {
            let error = Diagnostic::error(format!(
                "this module uses itself, or modules are nested more than {MAX_MODULE_DEPTH} deep"
            ));
            return Err(error.help("remove this use of it"));
        }
        let cluster = meta
            .cluster
            .as_ref()
            .map(|name| self.settings.cluster_values.get(name))
            .filter(|cluster| !cluster.is_null());
        let key = meta.moved_from.as_ref().unwrap_or(&address).bare_key();
        let inner = scope
            .blank()
            .with("clusters", self.settings.cluster_values.clone())
            .with("module", Value::map([("key", Value::from(key)), ("stack", self.settings.name.as_str().into())]))
            .with("cluster", cluster.cloned().unwrap_or(Value::NULL));
        let clusters = &Vec::from_iter(self.settings.clusters.keys().map(String::as_str));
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
        let inner = inner.with("inputs", inputs).with_vars(&Vars::of(module.file.get("vars")), self.errors);
        let built_in = if let ModuleSource::BuiltIn { name, .. } = kind { Some(*name) } else { None };
        let inner_frame = Frame { address: Some(address), dir, meta, call, built_in };
        self.open.push(id.clone());
        let outputs = self.body(&module.body, &inner_frame, &inner);
        self.open.pop();
        self.module_calls.push(ModuleCall {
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
            // A fallback's resources may still be dropped in favour of another call, so nothing may read its outputs.
            () if is_fallback => Value::NULL,
            () => Value::map(outputs),
        })
    }

    /// Replaces a remote module's source with the path of its copy on this machine.
    fn fetched(&self, kind: &ModuleSource, call: &Address) -> Result<ModuleSource, Diagnostic> {
        match kind {
            ModuleSource::File { path, span } if path.contains("://") => {
                let copy = self.provider.remote_module(&self.settings.name, call, path).map_err(|it| it.at(span))?;
                Ok(ModuleSource::File { path: copy.display().to_string(), span: span.clone() })
            }
            local => Ok(local.clone()),
        }
    }

    /// Resolves the path of a module that is called from a file in `dir`.
    fn locate(&self, dir: &Path, path: &str) -> PathBuf {
        crate::config::locate(dir, self.provider.home().as_deref(), path)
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
        let module = Rc::new(Module::parse(&source, self.provider, &self.settings.scope.budget, &mut errors)?);
        self.errors.extend_from_slice(&errors);
        self.modules.insert(id.clone(), (module.clone(), errors));
        Ok((id, module))
    }
}

/// Moves an error from inside a built-in module to the user's call of that module.
fn relocated(error: Diagnostic, call: &Entry) -> Diagnostic {
    if error.span().is_some_and(Span::is_built_in) {
        error.at(&call.key_span).within(format!("in `{}`", call.key))
    } else {
        error
    }
}
