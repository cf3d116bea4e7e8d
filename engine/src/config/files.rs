//! The YAML files that resources name. Each is read once, however many resources name it.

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
    /// Its size with all aliases expanded.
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

    pub fn mentions(&self) -> &[Mention] {
        self.mentions.get_or_init(|| {
            self.documents.iter().flat_map(Node::texts).flat_map(|(text, span)| expr::mentions(text, span)).collect()
        })
    }

    /// The list of its documents as a values file, with their expressions parsed and not yet bound.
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
