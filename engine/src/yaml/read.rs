//! Builds a YAML tree from the parser's events, handling anchors, merge keys, duplicate keys and size limits.

use std::collections::HashMap;
use std::sync::Arc;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use granit_parser::{Event, Marker, Parser, ScalarStyle, StrInput, Tag};
use indexmap::IndexMap;

use super::{Entry, Kind, Node, scalar, syntax};
use crate::{Diagnostic, Source, Span, Value};

/// The limits apply with aliases expanded, so that a small file cannot expand to a huge one.
const MAX_NODES: usize = 4_000_000;
const MAX_TEXT_BYTES: usize = 64 << 20;
const MAX_DEPTH: usize = 128;

/// How to treat a key that occurs twice in a map.
#[derive(Clone, Copy, PartialEq)]
pub enum Duplicates {
    Refuse,
    /// The last value wins. This is for third-party files, which also follow Helm and kubectl in other ways: an
    /// unquoted key is typed like a value, and `<<` wins over the keys above it.
    LastWins,
}

/// Parses all documents, and drops the empty ones.
pub fn documents(source: &Arc<Source>, duplicates: Duplicates) -> Result<Vec<Node>, Diagnostic> {
    // The parser would treat a NUL as the end of the file, and drop the rest.
    if let Some(at) = source.text().find('\0') {
        let error = Diagnostic::error("invalid YAML: there is a NUL character here").at(&Span::new(source, at..at + 1));
        return Err(error.help("save the file as UTF-8 text"));
    }
    let options = granit_parser::options! { block_scalar_eof_without_line_feed: true };
    let parser = Parser::new_from_str_with_options(source.text(), options);
    let mut reader = Reader {
        source,
        parser,
        duplicates,
        anchors: HashMap::new(),
        size: Size::default(),
        deepest: 0,
        valid_until: 0,
    };
    let mut documents = Vec::new();
    loop {
        match reader.next()? {
            (Event::StreamEnd { .. }, _) => return Ok(documents),
            (Event::StreamStart { .. } | Event::DocumentStart { .. } | Event::DocumentEnd { .. }, _) => {}
            (event, span) => documents.extend(Some(reader.node(event, span, 0)?).filter(|node| !node.is_null())),
        }
    }
}

/// Parses a file with at most one document. An empty file gives null.
pub fn single(source: &Arc<Source>, duplicates: Duplicates) -> Result<Node, Diagnostic> {
    let mut documents = documents(source, duplicates)?.into_iter();
    match (documents.next(), documents.next()) {
        (_, Some(second)) => Err(Diagnostic::error("the file holds more than one YAML document")
            .at(&second.span)
            .help("remove the `---` above this line")),
        (first, None) => Ok(first.unwrap_or_else(|| Node::literal(Value::NULL, &Span::new(source, 0..0)))),
    }
}

#[derive(Clone, Copy, Default)]
struct Size {
    nodes: usize,
    /// The length of all scalars, in bytes.
    text: usize,
}

struct Anchor {
    node: Node,
    size: Size,
    height: usize,
}

struct Reader<'a> {
    source: &'a Arc<Source>,
    parser: Parser<'a, StrInput<'a>>,
    duplicates: Duplicates,
    anchors: HashMap<usize, Anchor>,
    size: Size,
    deepest: usize,
    /// The offset up to which the text is known to be valid.
    valid_until: usize,
}

impl<'a> Reader<'a> {
    fn next(&mut self) -> Result<(Event<'a>, Span), Diagnostic> {
        match self.parser.next() {
            Some(Ok((event, span))) => {
                let span = Span::new(self.source, self.offset(&span.start)..self.offset(&span.end));
                // An unclosed quote is closed by the next one and fails only later, so a quoted scalar does not count
                // as valid yet.
                let is_quoted = matches!(event, Event::Scalar { .. }) && span.text().starts_with(['"', '\'']);
                self.valid_until = self.valid_until.max(if is_quoted { span.range.start } else { span.range.end });
                Ok((event, span))
            }
            Some(Err(error)) => {
                Err(syntax::explain(self.source, &error.info(), self.valid_until, self.offset(error.marker())))
            }
            None => Ok((Event::stream_end(), Span::new(self.source, 0..0))),
        }
    }

    fn offset(&self, marker: &Marker) -> usize {
        let text = self.source.text();
        marker.byte_offset().unwrap_or_else(|| text.char_indices().nth(marker.index()).map_or(text.len(), |(at, _)| at))
    }

    fn count(&mut self, size: Size, depth: usize, span: &Span) -> Result<(), Diagnostic> {
        self.size = Size { nodes: self.size.nodes + size.nodes, text: self.size.text + size.text };
        self.deepest = self.deepest.max(depth);
        let problem = match () {
            () if self.size.nodes > MAX_NODES => format!("expands to more than {MAX_NODES} values"),
            () if self.size.text > MAX_TEXT_BYTES => {
                format!("expands to more than {} MiB of text", MAX_TEXT_BYTES >> 20)
            }
            () if depth > MAX_DEPTH => format!("is nested more than {MAX_DEPTH} deep"),
            () => return Ok(()),
        };
        Err(Diagnostic::error(format!("the YAML {problem}")).at(span).help("simplify it, or split the file"))
    }

    fn node(&mut self, event: Event<'a>, span: Span, depth: usize) -> Result<Node, Diagnostic> {
        let (before, deepest_before) = (self.size, std::mem::take(&mut self.deepest));
        let text = if let Event::Scalar { value, .. } = &event { value.len() } else { 0 };
        self.count(Size { nodes: 1, text }, depth, &span)?;
        let anchor = event.anchor_id();
        let node = match event {
            Event::Scalar { value, style, tag, .. } => {
                Node { kind: Kind::Scalar(typed(&value, style, tag.as_deref(), &span)?), span }
            }
            Event::SequenceStart { .. } => Node { kind: self.list(depth + 1)?, span },
            Event::MappingStart { .. } => Node { kind: self.map(depth + 1)?, span },
            Event::Alias { anchor_id, .. } => {
                let Some(anchor) = self.anchors.get(&anchor_id) else {
                    return Err(Diagnostic::error("this alias is inside its own anchor").at(&span).help("remove it"));
                };
                let node = anchor.node.clone();
                self.count(anchor.size, depth + anchor.height, &span)?;
                node
            }
            _ => return Err(Diagnostic::error("invalid YAML: a value was expected").at(&span)),
        };
        if let Some(id) = anchor {
            let size = Size { nodes: self.size.nodes - before.nodes, text: self.size.text - before.text };
            self.anchors.insert(id, Anchor { node: node.clone(), size, height: self.deepest - depth });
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
                let sources = merge_sources(&value)?.iter();
                match self.duplicates {
                    // If a map has two `<<` keys, the later one wins, as in Helm.
                    Duplicates::Refuse => inherited.push(Vec::from_iter(sources.flat_map(Node::entries).cloned())),
                    Duplicates::LastWins => {
                        entries.extend(sources.rev().flat_map(Node::entries).map(|it| (it.key.clone(), it.clone())))
                    }
                }
                continue;
            }
            let typed = (self.duplicates == Duplicates::LastWins).then(|| scalar::key(&key.to_value())).flatten();
            let name = typed
                .or_else(|| key.to_value().to_text())
                .or_else(|| key.is_null().then(|| key.span.text().to_owned()));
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
        for entry in inherited.into_iter().rev().flatten() {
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
    let Some(tag) = tag else {
        return Ok(if matches!(style, ScalarStyle::Plain { .. }) { scalar::plain(text) } else { text.into() });
    };
    let unfit =
        |what: &str, help| Diagnostic::error(format!("this is not {what}, as its tag says")).at(span).help(help);
    match (tag.core_suffix(), tag.suffix()) {
        (Some("str"), _) | (_, "value" | "timestamp") => Ok(text.into()),
        (Some(name @ ("int" | "float" | "bool" | "null")), _) => Some(scalar::plain(text))
            .filter(|value| value.as_str().is_none())
            .ok_or_else(|| unfit(&format!("`{name}`"), "correct it, or remove the tag")),
        (_, "binary") => {
            let bytes = STANDARD.decode(text.split_ascii_whitespace().collect::<String>()).ok();
            let help = "remove the tag to pass the base64 on; Helm would garble bytes that are not text";
            bytes
                .and_then(|bytes| String::from_utf8(bytes).ok())
                .map(Value::from)
                .ok_or_else(|| unfit("the base64 of text", help))
        }
        _ => Err(Diagnostic::error("egs does not read this YAML tag")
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
    fn of_two_merge_keys_the_later_wins() {
        let read = read("a: &a {x: 1, z: 1}\nb: &b {x: 2}\nc:\n  <<: *a\n  <<: *b").unwrap();
        assert_eq!(read["c"], json!({"x": 2, "z": 1}));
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
        assert!(read("a: 1\nb:\u{a0}2\nc: 3").unwrap_err().help_text().unwrap().contains("no-break space"));
    }

    #[test]
    fn what_is_too_large_or_too_deep_is_refused() {
        let levels: String = (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1)).collect();
        let wraps: String = (1..200).map(|n| format!("a{n}: &a{n} [*a{}]\n", n - 1)).collect();
        for (text, words) in [
            (format!("a0: &a0 [x]\n{levels}"), "more than 4000000 values"),
            (format!("a0: &a0 {}\n{levels}", "x".repeat(10_000)), "more than 64 MiB of text"),
            (format!("a0: &a0 x\n{wraps}"), "nested more than 128 deep"),
            (format!("{}x", "- ".repeat(200)), "nested more than 128 deep"),
            ("[".repeat(100_000), "limit exceeded"),
        ] {
            let error = read(&text).unwrap_err();
            assert!(error.message().contains(words), "{error}");
        }
    }

    #[test]
    fn what_would_be_misread_is_refused_at_its_line() {
        for (line, words) in [("\0b: 2", "NUL"), ("b: !!int x", "not `int`"), ("b: !!binary /w==", "base64 of text")] {
            let error = read(&format!("a: 1\n{line}")).unwrap_err();
            assert!(error.message().contains(words) && error.span().unwrap().line() == 2, "{error:?}");
        }
    }

    #[test]
    fn an_unquoted_expression_in_a_flow_map_gets_the_hint() {
        assert!(read("a: {b: ${{ vars.x }}}").unwrap_err().help_text().unwrap().contains("quotes around"));
    }
}
