//! These tests keep the README and the manual true.

mod commands;
mod guides;
mod links;
mod readme;
mod shell;
mod steps;

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};

use crate::review::in_repository;

/// Reads a file by its path from the repository's root.
fn read(path: &str) -> String {
    std::fs::read_to_string(in_repository(path)).unwrap_or_else(|error| panic!("cannot read {path}: {error}"))
}

struct CodeBlock {
    /// The language is empty for an indented block, and for a fence that names none.
    language: String,
    text: String,
}

fn code_blocks(markdown: &str) -> Vec<CodeBlock> {
    let (mut events, mut blocks) = (Parser::new(markdown), Vec::new());
    while let Some(event) = events.next() {
        let language = match event {
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))) => language.into_string(),
            Event::Start(Tag::CodeBlock(CodeBlockKind::Indented)) => String::new(),
            _ => continue,
        };
        let parts = events.by_ref().map_while(|event| match event {
            Event::Text(text) => Some(text.into_string()),
            _ => None,
        });
        blocks.push(CodeBlock { language, text: parts.collect() });
    }
    blocks
}
