//! Builds the tree from the parser's events: anchors, merge keys, duplicates and limits.

use std::collections::HashMap;
use std::sync::Arc;

use granit_parser::{Event, Marker, Parser, ScalarStyle, ScanError, StrInput, Tag};
use indexmap::IndexMap;

use super::{Entry, Kind, Node, scalar};
use crate::{Diagnostic, Source, Span, Value};

/// Counted with aliases expanded, so that a small file cannot stand for a huge one.
const MAX_NODES: usize = 4_000_000;
const MAX_DEPTH: usize = 128;

/// What a key means when its map already has it.
#[derive(Clone, Copy, PartialEq)]
pub enum Duplicates {
    Refuse,
    /// As in Helm, for files that are not ours.
    LastWins,
}

/// Every document that is not empty.
pub fn documents(source: &Arc<Source>, duplicates: Duplicates) -> Result<Vec<Node>, Diagnostic> {
    let options = granit_parser::options! { block_scalar_eof_without_line_feed: true };
    let parser = Parser::new_from_str_with_options(source.text(), options);
    let mut reader = Reader { source, parser, duplicates, anchors: HashMap::new(), nodes: 0, deepest: 0 };
    let mut documents = Vec::new();
    loop {
        match reader.next()? {
            (Event::StreamEnd { .. }, _) => return Ok(documents),
            (Event::StreamStart { .. } | Event::DocumentStart { .. } | Event::DocumentEnd { .. }, _) => {}
            (event, span) => documents.extend(Some(reader.node(event, span, 0)?).filter(|node| !node.is_null())),
        }
    }
}

/// The only document; null for an empty file.
pub fn single(source: &Arc<Source>, duplicates: Duplicates) -> Result<Node, Diagnostic> {
    let mut documents = documents(source, duplicates)?.into_iter();
    match (documents.next(), documents.next()) {
        (_, Some(second)) => Err(Diagnostic::error("the file holds more than one YAML document")
            .at(&second.span)
            .help("remove the `---` above this line")),
        (first, None) => Ok(first.unwrap_or_else(|| Node::literal(Value::NULL, &Span::new(source, 0..0)))),
    }
}

struct Anchor {
    node: Node,
    nodes: usize,
    height: usize,
}

struct Reader<'a> {
    source: &'a Arc<Source>,
    parser: Parser<'a, StrInput<'a>>,
    duplicates: Duplicates,
    anchors: HashMap<usize, Anchor>,
    nodes: usize,
    deepest: usize,
}

impl<'a> Reader<'a> {
    fn next(&mut self) -> Result<(Event<'a>, Span), Diagnostic> {
        match self.parser.next() {
            Some(Ok((event, span))) => {
                Ok((event, Span::new(self.source, self.offset(&span.start)..self.offset(&span.end))))
            }
            Some(Err(error)) => Err(self.syntax_error(&error)),
            None => Ok((Event::stream_end(), Span::new(self.source, 0..0))),
        }
    }

    fn offset(&self, marker: &Marker) -> usize {
        let text = self.source.text();
        marker.byte_offset().unwrap_or_else(|| text.char_indices().nth(marker.index()).map_or(text.len(), |(at, _)| at))
    }

    fn syntax_error(&self, error: &ScanError) -> Diagnostic {
        let text = self.source.text();
        let at = Span::new(self.source, self.offset(error.marker())..text.len());
        let line_start = text[..at.range.start].rfind('\n').map_or(0, |newline| newline + 1);
        let line = Span::new(self.source, line_start..text.len()).first_line();
        let help = if line.text().contains("${{") {
            "put quotes around a `${{ }}` that stands inside `{…}` or `[…]`, or that holds `: `"
        } else if line.text().trim_start_matches(' ').starts_with('\t') {
            "indent with spaces; YAML does not allow tabs there"
        } else if text[..line.range.end].lines().rev().take(3).any(|line| line.contains('\u{a0}')) {
            "this line or one just above has a no-break space (U+00A0), as text from a web page often does; retype it"
        } else {
            "check the quotes and the indentation here and on the lines above"
        };
        Diagnostic::error(format!("invalid YAML: {}", error.info())).at(&at).help(help)
    }

    fn count(&mut self, nodes: usize, depth: usize, span: &Span) -> Result<(), Diagnostic> {
        self.nodes += nodes;
        self.deepest = self.deepest.max(depth);
        let problem = match () {
            () if self.nodes > MAX_NODES => format!("expands to more than {MAX_NODES} values"),
            () if depth > MAX_DEPTH => format!("is nested more than {MAX_DEPTH} deep"),
            () => return Ok(()),
        };
        Err(Diagnostic::error(format!("the YAML {problem}")).at(span).help("simplify it, or split the file"))
    }

    fn node(&mut self, event: Event<'a>, span: Span, depth: usize) -> Result<Node, Diagnostic> {
        let (nodes_before, deepest_before) = (self.nodes, std::mem::take(&mut self.deepest));
        self.count(1, depth, &span)?;
        let anchor = event.anchor_id();
        let node = match event {
            Event::Scalar { value, style, tag, .. } => {
                Node { kind: Kind::Scalar(typed(&value, style, tag.as_deref(), &span)?), span }
            }
            Event::SequenceStart { .. } => Node { kind: self.list(depth + 1)?, span },
            Event::MappingStart { .. } => Node { kind: self.map(depth + 1)?, span },
            Event::Alias { anchor_id, .. } => {
                let Some(anchor) = self.anchors.get(&anchor_id) else {
                    return Err(Diagnostic::error("this alias stands inside its own anchor")
                        .at(&span)
                        .help("remove it"));
                };
                let node = anchor.node.clone();
                self.count(anchor.nodes, depth + anchor.height, &span)?;
                node
            }
            _ => return Err(Diagnostic::error("invalid YAML: a value was expected").at(&span)),
        };
        if let Some(id) = anchor {
            let (nodes, height) = (self.nodes - nodes_before, self.deepest - depth);
            self.anchors.insert(id, Anchor { node: node.clone(), nodes, height });
        }
        self.deepest = self.deepest.max(deepest_before);
        Ok(node)
    }

    fn list(&mut self, depth: usize) -> Result<Kind, Diagnostic> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd { .. }, _) => return Ok(Kind::List(items.into())),
                (event, span) => items.push(self.node(event, span, depth)?),
            }
        }
    }

    fn map(&mut self, depth: usize) -> Result<Kind, Diagnostic> {
        let mut entries: IndexMap<String, Entry> = IndexMap::new();
        let mut inherited = Vec::new();
        loop {
            let key = match self.next()? {
                (Event::MappingEnd { .. }, _) => break,
                (event, span) => self.node(event, span, depth)?,
            };
            let (event, span) = self.next()?;
            let mut value = self.node(event, span, depth)?;
            if value.span.range.is_empty() && value.is_null() {
                value.span = key.span.clone();
            }
            if key.span.text() == "<<" {
                inherited.extend(merge_sources(&value)?.iter().flat_map(Node::entries).cloned());
                continue;
            }
            let name = key.to_value().to_text().or_else(|| key.is_null().then(|| key.span.text().to_owned()));
            let name = name.ok_or_else(|| {
                Diagnostic::error("a key must be text")
                    .at(&key.span)
                    .help("put quotes around text that starts with `{{`")
            })?;
            let entry = Entry { key: name.clone(), key_span: key.span.clone(), value };
            if let Some(first) = entries.insert(name, entry).filter(|_| self.duplicates == Duplicates::Refuse) {
                return Err(Diagnostic::error(format!("the key `{}` is written twice", first.key))
                    .at(&key.span)
                    .also(&first.key_span, "first here")
                    .help("keep one of the two"));
            }
        }
        for entry in inherited {
            entries.entry(entry.key.clone()).or_insert(entry);
        }
        Ok(Kind::Map(entries.into_values().collect()))
    }
}

fn merge_sources(value: &Node) -> Result<&[Node], Diagnostic> {
    let sources = if value.is_list() { value.items() } else { std::slice::from_ref(value) };
    match sources.iter().find(|source| !source.is_map()) {
        None => Ok(sources),
        Some(wrong) => {
            Err(Diagnostic::error("`<<` takes a map or a list of maps").at(&wrong.span).help("write `<<: *anchor`"))
        }
    }
}

fn typed(text: &str, style: ScalarStyle, tag: Option<&Tag>, span: &Span) -> Result<Value, Diagnostic> {
    match tag.map(|tag| (tag, tag.core_suffix())) {
        None if matches!(style, ScalarStyle::Plain { .. }) => Ok(scalar::plain(text)),
        None | Some((_, Some("str"))) => Ok(text.into()),
        Some((_, Some("int" | "float" | "bool" | "null"))) => Ok(scalar::plain(text)),
        Some((tag, _)) if tag.suffix() == "value" || tag.suffix() == "timestamp" => Ok(text.into()),
        Some(_) => Err(Diagnostic::error("egs does not read this YAML tag")
            .at(span)
            .help("remove the tag, or put quotes around text that starts with `!`")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(text: &str) -> Result<serde_json::Value, Diagnostic> {
        single(&Source::new("f", text), Duplicates::Refuse).map(|node| node.to_value().reveal())
    }

    #[test]
    fn own_keys_beat_merged_ones_and_earlier_merges_beat_later() {
        let read = read("a: &a {x: 1, z: 1}\nb: &b {x: 2, w: 2}\nc: {z: 3, <<: [*a, *b]}").unwrap();
        assert_eq!(read["c"], json!({"x": 1, "z": 3, "w": 2}));
    }

    #[test]
    fn quotes_keep_text_and_dashes_in_a_value_split_nothing() {
        assert_eq!(
            read("---\na: \"no\"\nb: no\nc: |\n  ---\n---\n").unwrap(),
            json!({"a": "no", "b": false, "c": "---\n"})
        );
    }

    #[test]
    fn a_duplicate_key_is_refused_at_its_line() {
        assert_eq!(read("é: 1\nb: 2\né: 3").unwrap_err().span().unwrap().line(), 3);
    }

    #[test]
    fn a_no_break_space_is_named() {
        assert!(read("a: 1\nb:\u{a0}2\nc: 3").unwrap_err().way_out().unwrap().contains("no-break space"));
    }

    #[test]
    fn an_alias_bomb_is_refused() {
        let levels = (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1));
        let error = read(&format!("a0: &a0 [x]\n{}", levels.collect::<String>())).unwrap_err();
        assert!(error.message().contains("expands to more than"), "{error}");
    }

    #[test]
    fn an_unquoted_expression_in_a_flow_map_gets_the_hint() {
        assert!(read("a: {b: ${{ vars.x }}}").unwrap_err().way_out().unwrap().contains("quotes around"));
    }
}
