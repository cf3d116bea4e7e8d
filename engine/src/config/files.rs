//! A cache of the YAML files that resources refer to, so that each is read only once.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use crate::expr::{self, Mention};
use crate::limits::Budget;
use crate::yaml::{self, Duplicates, Node};
use crate::{Diagnostic, Source, Value};

#[derive(Default)]
pub(super) struct Files(RefCell<HashMap<PathBuf, Result<Rc<File>, Diagnostic>>>);

pub(super) struct File {
    documents: Vec<Node>,
    /// The file's size with all aliases expanded.
    pub size: usize,
    mentions: OnceCell<Vec<Mention>>,
    parsed: OnceCell<(Value, Vec<Diagnostic>)>,
}

impl Files {
    pub fn read(&self, path: &Path) -> Result<Rc<File>, Diagnostic> {
        let read = || File::of(&Source::read(path)?).map(Rc::new);
        self.0.borrow_mut().entry(path.to_owned()).or_insert_with(read).clone()
    }
}

impl File {
    pub fn of(source: &Arc<Source>) -> Result<File, Diagnostic> {
        let documents = yaml::documents(source, Duplicates::LastWins)?;
        let size = documents.iter().map(|document| document.to_value().size()).fold(0, usize::saturating_add);
        Ok(File { documents, size, mentions: OnceCell::new(), parsed: OnceCell::new() })
    }

    /// Returns the vars, secrets and resources that any `${{ }}` in the file names.
    pub fn mentions(&self) -> &[Mention] {
        self.mentions.get_or_init(|| {
            self.documents.iter().flat_map(Node::texts).flat_map(|(text, span)| expr::mentions(text, span)).collect()
        })
    }

    /// Returns the list of the file's documents, with their expressions parsed and not yet evaluated.
    pub fn parsed(&self, budget: &Budget, errors: &mut Vec<Diagnostic>) -> &Value {
        let (parsed, found) = self.parsed.get_or_init(|| {
            let mut errors = Vec::from_iter(self.documents.iter().filter_map(|it| it.check_map("a values file")));
            let parsed = Value::list(self.documents.iter().map(|it| expr::parse_node(it, budget, &mut errors)));
            (parsed, errors)
        });
        errors.extend_from_slice(found);
        parsed
    }
}
