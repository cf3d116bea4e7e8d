//! Compares one resource between two checkouts of a Git repository, without a cluster. The old checkout is the base
//! revision, and the new one is the work tree.

mod objects;

use std::path::{Path, PathBuf};

use async_trait::async_trait;
use egs_engine::provider::{Failure, ResourceConfig, VersionChange};
use egs_engine::schema::DOCUMENTS;
use egs_engine::{OfflineDiff, Revisions, SecretSource, UncomparedReason, Value};

use super::RunContext;
use super::input::is_previewable;
use super::offline::{OfflineRender, RenderOptions, changed_paths};
use super::{Managed, managed};
use crate::object::PLACEHOLDER;
use crate::os::paths;
use crate::os::words::listed;

/// The inputs that name local files.
const PATHS: [&str; 6] = ["chart", "file", "files", "kustomize", "source", "values_files"];

/// One revision of a repository, checked out at `root`.
#[derive(Clone, Copy)]
pub struct Checkout<'a> {
    pub(crate) root: &'a Path,
    pub(crate) run: &'a RunContext,
}

/// The two revisions that an offline comparison reads.
#[derive(Clone, Copy)]
pub struct Checkouts<'a> {
    pub old: Checkout<'a>,
    pub new: Checkout<'a>,
    /// Whether to show the full bodies of a new resource's objects.
    pub detailed: bool,
}

#[async_trait]
impl Revisions for Checkouts<'_> {
    async fn diff(&self, old: Option<&ResourceConfig>, new: Option<&ResourceConfig>) -> Result<OfflineDiff, Failure> {
        let Some(either) = new.or(old) else { return Ok(OfflineDiff::default()) };
        let (kind, mut offline_diff) =
            (managed(either.type_name)?, OfflineDiff { differs: true, ..OfflineDiff::default() });
        let has_unread_file = old.zip(new).is_some_and(|(old, new)| self.has_unread_file(old) || has_unknown_path(new));
        offline_diff.uncompared = has_unread_file.then_some(UncomparedReason::File);
        let (mut paths, mut configs) = (Vec::new(), [old.map(|old| self.with_base_paths(old)), new.cloned()]);
        for (config, checkout) in configs.iter_mut().zip([self.old, self.new]) {
            if let Some(filled) = config.as_ref().and_then(with_text_placeholders)
                && kind.render_inputs(checkout.run, &filled).await.is_ok()
            {
                *config = Some(filled);
            }
        }
        let [old, new] = configs.each_ref().map(Option::as_ref);
        if let Some((old, new)) = old.zip(new) {
            let (before, after) =
                (self.old_render_inputs(kind, old).await, kind.render_inputs(self.new.run, new).await?);
            if before.as_ref() == Some(&after) {
                return Ok(OfflineDiff { differs: false, ..offline_diff });
            }
            before.iter().for_each(|before| changed_paths(before, &after, "", &mut paths));
        }
        let is_update = old.is_some() && new.is_some();
        let render_options = RenderOptions { is_update, is_shown: is_update || (self.detailed && new.is_some()) };
        // Render the new revision first. If its templates read the clock, that render waits for the next second, so the
        // old one sees a different time.
        let after = match new {
            Some(new) => Some(kind.render_offline(self.new.run, new, render_options).await?),
            None => None,
        };
        let before = match old {
            Some(old) => Some(kind.render_offline(self.old.run, old, render_options).await.unwrap_or_else(|failure| {
                let cause = self.with_work_tree_paths(failure.diagnostic.message());
                offline_diff
                    .warnings
                    .push(format!("its objects are not compared, since it fails at the base: {cause}"));
                OfflineRender::default()
            })),
            None => None,
        };
        offline_diff.input_warnings = after.iter().flat_map(|after| after.input_warnings.clone()).collect();
        let [from, to] = [&before, &after].map(|side| side.as_ref()?.version.as_deref());
        offline_diff.version = from.zip(to).and_then(|(from, to)| VersionChange::between(from, to));
        let titles = [&before, &after].map(|side| Some(self.with_work_tree_paths(side.as_ref()?.title.as_ref()?)));
        offline_diff.notes.extend(match titles {
            [Some(old), Some(new)] if old != new => Some(format!("{new}, and was {old}")),
            [_, new] => new,
        });
        offline_diff.notes.extend(listed("inputs that change", paths));
        offline_diff.notes.extend(old.zip(new).into_iter().flat_map(|(old, new)| self.notes_on_other_inputs(old, new)));
        objects::add_differences(&mut offline_diff, before, after, render_options, self.new.run.extensions);
        Ok(offline_diff)
    }

    fn secret_differs(&self, source: &SecretSource) -> bool {
        match source {
            SecretSource::Env(_) => false,
            SecretSource::File(path) => self.file_differs(path),
            SecretSource::Command(command) => {
                let words = command.arguments.iter().chain([&command.program]);
                words.flat_map(|word| word.split([' ', '='])).any(|word| self.file_differs(Path::new(word)))
            }
        }
    }
}

impl Checkouts<'_> {
    async fn old_render_inputs(&self, kind: &dyn Managed, old: &ResourceConfig) -> Option<Value> {
        let moved =
            |leaf: &Value| leaf.as_str().map_or_else(|| leaf.clone(), |text| self.with_work_tree_paths(text).into());
        Some(kind.render_inputs(self.old.run, old).await.ok()?.map_leaves(&moved))
    }

    /// Maps an absolute path in the work tree to the same file in the base checkout. Returns `None` for any other path.
    fn path_in_base(&self, path: &Path) -> Option<PathBuf> {
        let inside = path.strip_prefix(self.new.root).ok().filter(|_| !path.starts_with(self.old.root))?;
        Some(self.old.root.join(inside))
    }

    fn with_base_paths(&self, config: &ResourceConfig) -> ResourceConfig {
        let moved = |leaf: &Value| {
            let path = leaf.as_str().and_then(|path| self.path_in_base(Path::new(path)));
            path.map_or_else(|| leaf.clone(), |path| path.display().to_string().into())
        };
        map_fields(config, &PATHS, &moved)
    }

    /// Whether a changed values file was read from the wrong checkout. The engine evaluates values files while it loads
    /// the config, so with an absolute path the base revision got the work tree's file.
    fn has_unread_file(&self, old: &ResourceConfig) -> bool {
        let evaluated = old.inputs.get("values_files").items().iter().filter(|entry| entry.get(DOCUMENTS).is_list());
        let mut paths = evaluated.filter_map(|entry| entry.get("path").as_str()).map(Path::new);
        paths.any(|path| self.path_in_base(path).is_some() && self.file_differs(path))
    }

    /// Whether a file differs between the checkouts. `path` is as written in the config. If both resolve to the same
    /// file, it is not opened.
    fn file_differs(&self, path: &Path) -> bool {
        let [old, new] = [self.old, self.new].map(|checkout| paths::resolve(&checkout.run.settings.dir, path));
        let old = self.path_in_base(&old).unwrap_or(old);
        paths::real(&old) != paths::real(&new) && paths::read_plain_file(&old).ok() != paths::read_plain_file(&new).ok()
    }

    /// Returns the old and new values of the changed inputs that appear in no object. These inputs are never secret.
    fn notes_on_other_inputs(&self, old: &ResourceConfig, new: &ResourceConfig) -> Vec<String> {
        let describe = |field: &&str| {
            let [old, new] =
                [old, new].map(|config| self.with_work_tree_paths(&format!("{:?}", config.inputs.get(field))));
            (old != new).then(|| format!("{field}: {old} -> {new}"))
        };
        ["selector", "limit", "unless", "destroy"].iter().filter_map(describe).collect()
    }

    fn with_work_tree_paths(&self, text: &str) -> String {
        text.replace(&*self.old.root.to_string_lossy(), &self.new.root.to_string_lossy())
    }
}

fn has_unknown_path(config: &ResourceConfig) -> bool {
    PATHS.iter().any(|field| !is_previewable(field, config.inputs.get(field)))
}

fn map_fields(config: &ResourceConfig, fields: &[&str], change: &impl Fn(&Value) -> Value) -> ResourceConfig {
    let inputs = config
        .inputs
        .entries()
        .map(|(key, value)| (key, if fields.contains(&key) { value.map_leaves(change) } else { value.clone() }));
    ResourceConfig { inputs: Value::map(inputs), ..config.clone() }
}

/// Replaces the unknown parts of `yaml` and `helm_flags` with placeholders. Secrets are unknown offline, so one secret
/// would otherwise make the whole text unknown. Returns `None` if nothing was replaced.
fn with_text_placeholders(config: &ResourceConfig) -> Option<ResourceConfig> {
    let filled = map_fields(config, &["yaml", "helm_flags"], &|leaf| {
        leaf.joined_with(PLACEHOLDER).unwrap_or_else(|| leaf.clone())
    });
    (filled.inputs != config.inputs).then_some(filled)
}
