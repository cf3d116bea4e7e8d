//! Parses and prints `egs.lock`, the YAML file that pins remote charts and manifests by digest.

use std::collections::BTreeMap;
use std::sync::Arc;

use egs_engine::yaml::{self, Duplicates, Node};
use egs_engine::{Diagnostic, Source};

use super::pin::{Digest, Kind, Pin, Subject};
use crate::object::yaml_safe_json;

const VERSION: u64 = 1;
const HEADING: &str = "# Written by egs. Commit this file; `egs lock --upgrade` moves its pins.";
const REPAIR_HELP: &str = "restore the file from version control, or delete it to pin everything again";

/// The pins of one stack. Each key is a chart or manifest as the config requests it.
pub(crate) type Entries = BTreeMap<Subject, Pin>;

/// The pins of each stack by its name, so that stacks that share a folder can be upgraded independently.
pub(crate) type Stacks = BTreeMap<String, Entries>;

pub(crate) fn render(stacks: &Stacks) -> String {
    let quoted = |text: &str| yaml_safe_json(&text.into());
    let mut text = format!("{HEADING}\nversion: {VERSION}\nstacks:");
    for (stack, entries) in stacks {
        text += &format!("\n  {}:", quoted(stack));
        for (subject, pin) in entries {
            text += &format!("\n    - {}: {}\n", subject.kind.name(), quoted(&subject.name));
            let fields = [
                ("repo", subject.repo.clone()),
                ("query", subject.query.as_ref().map(Digest::to_string)),
                ("version", subject.version.clone()),
                ("flags", subject.flags.clone()),
                ("resolved", pin.resolved.clone()),
                ("digest", Some(pin.digest.to_string())),
            ];
            text.extend(
                fields.into_iter().filter_map(|(key, value)| Some(format!("      {key}: {}\n", quoted(&value?)))),
            );
        }
    }
    text
}

/// Parses a lock file. `name` is the file's name for error messages.
pub(crate) fn parse(name: &str, source: &Arc<Source>) -> Result<Stacks, Diagnostic> {
    let is_marker = |line: &str| ["<<<<<<<", "=======", ">>>>>>>"].iter().any(|marker| line.starts_with(marker));
    if let Some(before) = source.text().lines().position(is_marker) {
        return Err(Diagnostic::error(format!("{name}:{}: the file holds a merge conflict", before + 1))
            .help("keep one side, or the entries of both, and run `egs lock`"));
    }
    let damaged = |error: Diagnostic| error.within(format!("{name} is damaged")).help(REPAIR_HELP);
    let root = yaml::single(source, Duplicates::Refuse).map_err(damaged)?;
    let version = root.get("version");
    match version.and_then(|node| Some((node.to_value().as_u64()?, &node.span))) {
        Some((VERSION, _)) => stacks(&root).map_err(damaged),
        Some((newer, span)) if newer > VERSION => {
            let error = Diagnostic::error(format!("{name} has version {newer}, and this egs reads only {VERSION}"));
            Err(error.at(span).help("upgrade egs"))
        }
        _ => Err(damaged(wrong(version.unwrap_or(&root), format!("it lacks `version: {VERSION}`")))),
    }
}

fn wrong(node: &Node, message: impl Into<String>) -> Diagnostic {
    Diagnostic::error(message).at(&node.span)
}

fn check_keys(node: &Node, what: &str, known: &[&str]) -> Result<(), Diagnostic> {
    node.check_keys(what, known).into_iter().next().map_or(Ok(()), Err)
}

fn stacks(root: &Node) -> Result<Stacks, Diagnostic> {
    check_keys(root, "the file", &["version", "stacks"])?;
    let all = root.entry("stacks").ok_or_else(|| wrong(root, "it lacks `stacks`"))?;
    all.value.check_map("`stacks`").map_or(Ok(()), Err)?;
    let mut stacks = Stacks::new();
    for stack in all.value.entries() {
        if !stack.value.is_list() && !stack.value.is_null() {
            return Err(wrong(&stack.value, "a stack's pins must be a list"));
        }
        for node in stack.value.items() {
            let (subject, pin) = entry(node)?;
            // A Git merge may duplicate an entry, which is harmless if both copies agree.
            if *stacks.entry(stack.key.clone()).or_default().entry(subject.clone()).or_insert(pin.clone()) != pin {
                return Err(wrong(node, format!("{subject} has two different pins")));
            }
        }
    }
    Ok(stacks)
}

fn entry(node: &Node) -> Result<(Subject, Pin), Diagnostic> {
    let kind = [Kind::Manifest, Kind::Git].into_iter().find(|kind| node.get(kind.name()).is_some());
    let (kind, keys): (_, &[&str]) = match kind {
        Some(Kind::Manifest) => (Kind::Manifest, &["manifest", "query", "digest"]),
        Some(Kind::Git) => (Kind::Git, &["git", "version", "resolved", "digest"]),
        _ => (Kind::Chart, &["chart", "repo", "query", "version", "flags", "resolved", "digest"]),
    };
    check_keys(node, "an entry", keys)?;
    let lacks = |key: &str| wrong(node, format!("this entry lacks `{key}`"));
    let text = |key: &str| {
        let read =
            |value: &Node| value.to_value().to_text().ok_or_else(|| wrong(value, format!("`{key}` must be text")));
        node.get(key).map(read).transpose()
    };
    let digest = |key: &str| {
        let read = |value: &Node| {
            let invalid = || wrong(value, format!("`{key}` must be `sha256:` and 64 hex digits"));
            value.to_value().as_str().and_then(Digest::parse).ok_or_else(invalid)
        };
        node.get(key).map(read).transpose()
    };
    let subject = Subject {
        kind,
        name: text(kind.name())?.ok_or_else(|| lacks(kind.name()))?,
        repo: text("repo")?,
        query: digest("query")?,
        version: text("version")?,
        flags: text("flags")?,
    };
    let resolved = match kind {
        Kind::Chart | Kind::Git => Some(text("resolved")?.ok_or_else(|| lacks("resolved"))?),
        Kind::Manifest => None,
    };
    Ok((subject, Pin { resolved, digest: digest("digest")?.ok_or_else(|| lacks("digest"))? }))
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &str = include_str!("../../../fixtures/lock/v1/egs.lock");

    fn read(text: &str) -> Result<Stacks, Diagnostic> {
        parse("egs.lock", &Source::new("egs.lock", text))
    }

    #[test]
    fn a_released_lock_is_read_and_written_back_as_it_was() {
        let stacks = read(SAMPLE).unwrap();
        let range = Subject::chart("db", Some("https://charts.example.com/"), Some("^1.2"), &[]);
        assert_eq!(stacks["prod"][&range].resolved.as_deref(), Some("1.4.0"));
        assert_eq!(stacks["staging"][&range].resolved.as_deref(), Some("1.5.0"));
        assert!(stacks["prod"].contains_key(&Subject::manifest("https://example.com/agent.yaml?ref=v1")));
        assert_eq!(render(&stacks), SAMPLE);
        assert_eq!(read(&SAMPLE.replace('\n', "\r\n")).unwrap(), stacks);
    }

    #[test]
    fn any_text_survives_the_file() {
        let subject = Subject::chart("a\"\\\n=======\u{85}é", Some("https://example.com"), Some("1.10"), &[]);
        let pin = Pin { resolved: Some("no".into()), digest: Digest::of(b"") };
        let stacks = Stacks::from([("0755".into(), Entries::from([(subject, pin)]))]);
        assert_eq!(read(&render(&stacks)).unwrap(), stacks);
    }

    #[test]
    fn damage_is_reported_at_its_line() {
        let header = "version: 1\nstacks:\n  prod:\n";
        let entry = |content: &[u8]| format!("    - {{manifest: u, digest: '{}'}}\n", Digest::of(content));
        for (text, line, error_text) in [
            ("version: 2\nother: shape\n".to_owned(), 1, "has version 2"),
            ("version: one\n".to_owned(), 1, "lacks `version: 1`"),
            (String::new(), 1, "lacks `version: 1`"),
            ("version: 1\n".to_owned(), 1, "lacks `stacks`"),
            (format!("{header}    - manifest: u\n"), 4, "lacks `digest`"),
            (format!("{header}    - chart: c\n"), 4, "lacks `resolved`"),
            (format!("{header}    - manifest: u\n      digest: sha256:12\n"), 5, "64 hex digits"),
            (format!("{header}    - manifest: u\n      resolved: 1\n"), 5, "unknown key"),
            (format!("{header}    manifest: u\n"), 4, "must be a list"),
            (format!("{header}{}{}{}", entry(b"a"), entry(b"a"), entry(b"b")), 6, "two different pins"),
        ] {
            let error = read(&text).unwrap_err();
            assert!(error.message().contains(error_text), "{error:?}");
            assert_eq!(error.span().map(|span| span.line()), Some(line), "{error:?}");
        }
    }
}
