//! Merges the files that a config lists under `include` into it.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use super::settings::section;
use crate::schema::Shape;
use crate::yaml::{self, Duplicates, Entry, Node};
use crate::{Diagnostic, Source, matching_paths};

/// The sections that an included file may add to.
const SECTIONS: [&str; 4] = ["vars", "secrets", "resources", "outputs"];

/// A config with its included files.
pub(super) struct Included {
    pub root: Node,
    /// The folder of the file that declares each included resource, by the resource's key.
    pub resource_dirs: HashMap<String, PathBuf>,
    /// The same for each included secret.
    pub secret_dirs: HashMap<String, PathBuf>,
}

struct Includer<'a> {
    home: Option<&'a Path>,
    /// The entries of each section so far, each with the folder of its file. The config's own have none.
    sections: HashMap<&'static str, IndexMap<String, (Entry, Option<PathBuf>)>>,
    /// The files that are being included, outermost first.
    open: Vec<PathBuf>,
    done: HashSet<PathBuf>,
    errors: &'a mut Vec<Diagnostic>,
}

/// Reads the files that `root` includes. `dir` is the folder of `root`.
pub(super) fn resolve(root: &Node, dir: &Path, home: Option<&Path>, errors: &mut Vec<Diagnostic>) -> Included {
    if root.get("include").is_none() {
        return Included { root: root.clone(), resource_dirs: HashMap::new(), secret_dirs: HashMap::new() };
    }
    let open = Vec::from_iter(Path::new(root.span.file()).canonicalize());
    let mut includer = Includer { home, sections: HashMap::new(), open, done: HashSet::new(), errors };
    includer.add(root, None);
    includer.follow(root, root.span.folder().unwrap_or(dir));
    let entries = |section: &str| includer.sections.get(section).into_iter().flat_map(IndexMap::values);
    let dirs = |section| entries(section).filter_map(|(entry, dir)| Some((entry.key.clone(), dir.clone()?))).collect();
    let merged = |root: Node, section| root.with_entries(section, entries(section).map(|(entry, _)| entry.clone()));
    Included {
        root: SECTIONS.into_iter().fold(root.clone(), merged),
        resource_dirs: dirs("resources"),
        secret_dirs: dirs("secrets"),
    }
}

impl Includer<'_> {
    fn add(&mut self, file: &Node, dir: Option<&Path>) {
        for name in SECTIONS {
            let known = self.sections.entry(name).or_default();
            for entry in section(file, name, self.errors) {
                let Some((first, _)) = known.get(&entry.key) else {
                    known.insert(entry.key.clone(), (entry.clone(), dir.map(Path::to_owned)));
                    continue;
                };
                let error = format!("`{}` is under `{name}` already, at {:?}", entry.key, first.key_span);
                self.errors.push(Diagnostic::error(error).at(&entry.key_span).help("remove or rename one"));
            }
        }
    }

    /// Includes the files that `file`, which is in `dir`, lists.
    fn follow(&mut self, file: &Node, dir: &Path) {
        let Some(list) = file.get("include") else { return };
        if let Err(error) = Shape::List(&Shape::Text).check("include", &list.to_value()) {
            return self.errors.push(error.at(&list.span));
        }
        for item in list.items() {
            let pattern = item.to_value().to_text().unwrap_or_default();
            self.include_all(&pattern, dir).unwrap_or_else(|error| self.errors.push(error.or_at(&item.span)));
        }
    }

    fn include_all(&mut self, pattern: &str, dir: &Path) -> Result<(), Diagnostic> {
        if pattern.contains("${{") {
            let error = Diagnostic::error("a path under `include` cannot hold an expression");
            return Err(error.help("include the file always, and give its resources a `when`"));
        }
        let (dir, pattern) = self.home.zip(pattern.strip_prefix("~/")).unwrap_or((dir, pattern));
        for path in matching_paths(dir, pattern)? {
            let real = path.canonicalize().unwrap_or_else(|_| path.clone());
            // A wildcard may match the file in which it is written.
            let is_itself = self.open.last() == Some(&real) && pattern.contains(['*', '?']);
            if let Some(start) = self.open.iter().position(|open| *open == real).filter(|_| !is_itself) {
                let names = self.open[start..].iter().chain([&real]).filter_map(|it| it.file_name()?.to_str());
                let error =
                    format!("these files include each other in a cycle: {}", Vec::from_iter(names).join(" -> "));
                return Err(Diagnostic::error(error).help("remove one of these includes"));
            }
            if !is_itself && self.done.insert(real.clone()) {
                self.include(&path, real)?;
            }
        }
        Ok(())
    }

    fn include(&mut self, path: &Path, real: PathBuf) -> Result<(), Diagnostic> {
        if path.is_dir() {
            let error = Diagnostic::error(format!("{} is a folder", path.display()));
            return Err(error.help("name its files, as in `resources/*.yaml`"));
        }
        let dir = path.parent().unwrap_or(Path::new(""));
        let absolute = std::path::absolute(dir.join(".")).map_err(|error| Diagnostic::error(error.to_string()))?;
        self.open.push(real);
        // A file with nothing but comments adds nothing.
        for file in yaml::documents(&Source::read(path)?, Duplicates::Refuse)? {
            self.errors.extend(file.check_keys("an included file", &[&SECTIONS[..], &["include"]].concat()));
            self.add(&file, Some(&absolute));
            self.follow(&file, dir);
        }
        self.open.pop();
        Ok(())
    }
}
