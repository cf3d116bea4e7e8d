//! Writes a YAML tree as the text of a config that parses back to the same data.

use super::{Kind, Node, has_template_key, scalar};
use crate::{Span, Value};

/// A callback that gets each literal leaf with its path, and may return text with expressions to write instead. It must
/// do so for a secret, and for a map, which is passed only if it has a key that a config cannot write.
type Hide<'a> = dyn FnMut(&[String], &Value, &Span) -> Option<String> + 'a;

/// Returns `root`, which must be a map, as YAML.
pub fn write(root: &Node, hide: &mut Hide<'_>) -> String {
    let mut text = String::new();
    for (key, value) in escaped(root, &mut Vec::new(), hide).entries() {
        entry(&mut text, 0, key, value);
    }
    text
}

/// Quotes `text` as one value of a config. The result is also valid inside `{…}` or `[…]`.
pub fn quote(text: &str) -> String {
    let is_word = text.chars().all(|character| character.is_ascii_alphanumeric() || "-_./".contains(character));
    if is_word && is_plain(text) { text.to_owned() } else { quoted(&escape_expressions(text)) }
}

/// Returns the value as a YAML document, in which `${{` is plain text.
pub fn to_string(value: &Value) -> String {
    let mut text = String::new();
    if value.children().next().is_none() {
        return leaf(value, 2) + "\n";
    }
    write_value(&mut text, 0, value);
    text.split_off(1)
}

/// Returns `text` as a config must write it, so that it holds no expression.
pub fn escape_expressions(text: &str) -> String {
    text.replace("${{", "${{ '${{' }}")
}

/// Returns the node's data with each text as a config must write it: escaped, or replaced by `hide`.
fn escaped(node: &Node, path: &mut Vec<String>, hide: &mut Hide<'_>) -> Value {
    let mut child = |step: String, child: &Node| {
        path.push(step);
        let value = escaped(child, path, hide);
        path.pop();
        value
    };
    let literal = |value: &Value| Node::literal(value.clone(), &node.span);
    match &node.kind {
        Kind::List(items) => Value::list(items.iter().enumerate().map(|(at, item)| child(at.to_string(), item))),
        Kind::Map(entries) => Value::map(entries.iter().map(|it| (&it.key, child(it.key.clone(), &it.value)))),
        Kind::Literal(list) if list.is_list() => {
            Value::list(list.items().iter().enumerate().map(|(at, item)| child(at.to_string(), &literal(item))))
        }
        Kind::Literal(map) if map.is_map() && !has_template_key(map) => {
            Value::map(map.entries().map(|(key, value)| (key, child(key.to_owned(), &literal(value)))))
        }
        Kind::Literal(value) => hide(path, value, &node.span)
            .or_else(|| value.as_str().map(escape_expressions))
            .map_or_else(|| value.clone(), Into::into),
        Kind::Scalar(value) => value.clone(),
    }
}

fn entry(text: &mut String, depth: usize, key: &str, value: &Value) {
    // YAML limits the length of an unquoted key.
    let is_bare = is_plain(key) && key.len() < 128;
    *text += &format!("{:depth$}{}:", "", if is_bare { key.to_owned() } else { quoted(key) });
    write_value(text, depth + 2, value);
}

/// Writes the value that follows a `key:` or a `-`. Further lines are indented by `depth`.
fn write_value(text: &mut String, depth: usize, value: &Value) {
    if value.children().next().is_none() {
        *text += &format!(" {}\n", leaf(value, depth));
        return;
    }
    text.push('\n');
    value.entries().for_each(|(key, value)| entry(text, depth, key, value));
    for item in value.items() {
        let mut lines = String::new();
        write_value(&mut lines, depth + 2, item);
        *text += &format!("{:depth$}- {}", "", lines.trim_start());
    }
}

fn leaf(value: &Value, depth: usize) -> String {
    match value.as_str() {
        Some(text) if is_plain(text) => text.to_owned(),
        Some(text) if fits_a_block(text) => {
            let lines =
                text.lines().map(|line| if line.is_empty() { "\n".into() } else { format!("\n{:depth$}{line}", "") });
            format!("|{}{}", if text.ends_with('\n') { "" } else { "-" }, String::from_iter(lines))
        }
        Some(text) => quoted(text),
        None => value.to_text().unwrap_or_else(|| value.reveal().to_string()),
    }
}

fn is_printable(character: char) -> bool {
    (' '..='~').contains(&character)
}

fn is_plain(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphanumeric() || "./$_".contains(first))
        && text.chars().all(is_printable)
        && !text.ends_with([' ', ':'])
        && !text.starts_with("...")
        && !is_typed_by_other_parsers(text)
        && ![": ", " #"].iter().any(|mark| text.contains(mark))
        && scalar::plain(text).as_str().is_some()
}

/// Whether a YAML 1.1 parser may read the text as a date, a time or a special number, although Helm does not.
fn is_typed_by_other_parsers(text: &str) -> bool {
    let is_year = |start: &str| start.len() == 4 && start.parse::<u16>().is_ok();
    text.split_once('-').is_some_and(|(start, _)| is_year(start))
        || (text.contains(':') && text.chars().all(|character| character.is_ascii_digit() || ":._".contains(character)))
        || [".inf", ".nan"].iter().any(|special| text.eq_ignore_ascii_case(special))
}

fn fits_a_block(text: &str) -> bool {
    text.trim_end().contains('\n')
        && !text.starts_with([' ', '\n'])
        && !text.ends_with("\n\n")
        && text.split('\n').all(|line| line.chars().all(is_printable) && !line.ends_with(' '))
}

fn quoted(text: &str) -> String {
    let spell = |character: char| match character {
        '"' | '\\' => format!("\\{character}"),
        '\n' => "\\n".to_owned(),
        _ if is_printable(character) || character.is_alphanumeric() => character.to_string(),
        _ => format!("\\U{:08x}", u32::from(character)),
    };
    format!("\"{}\"", String::from_iter(text.chars().map(spell)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::limits::Budget;
    use crate::yaml::{Duplicates, single};
    use crate::{Source, expr};

    const AWKWARD: [&str; 24] = [
        "",
        " a",
        "a ",
        "no",
        "1.10",
        "0755",
        "null",
        "~",
        "a: b",
        "a #b",
        "a:",
        "- a",
        "*a",
        "<<",
        "...",
        "a\nb",
        "a\nb\n",
        "a\n\n",
        " a\nb",
        "a\r\nb",
        "a\n\n  b\n",
        "\u{85}\u{2028}\u{feff}\t\0é😀",
        "\"'\\",
        "{a, [b]}",
    ];

    fn read(text: &str) -> Value {
        let (node, mut errors) = (single(&Source::new("f", text), Duplicates::Refuse).unwrap(), Vec::new());
        let parsed = expr::parse_node(&node.with_typed_keys(), &Budget::default(), &mut errors);
        assert!(errors.is_empty(), "{errors:?}");
        expr::evaluate(&parsed, &|_: &expr::Reference, _: &crate::Span| Ok(None)).unwrap()
    }

    fn written(value: Value) -> String {
        let span = single(&Source::new("f", ""), Duplicates::Refuse).unwrap().span;
        write(&Node::literal(value, &span), &mut |path, value, _| value.has_secret().then(|| path.join(".")))
    }

    #[test]
    fn any_text_reads_back_the_same_in_any_place() {
        for text in AWKWARD {
            let data =
                json!({"top": text, "list": [text, [text, text], {"a": text, text: [text]}], "none": [[], {}, null]});
            assert_eq!(read(&written((&data).into())).reveal(), data, "{text:?}");
        }
        for text in AWKWARD.into_iter().chain(["${{ vars.a }}", "a${{b${{"]) {
            assert_eq!(read(&format!("[{}]", quote(text))).reveal(), json!([text]));
            assert_eq!(read(&written(json!({"a": text}).into())).reveal(), json!({"a": text}));
        }
    }

    #[test]
    fn a_number_keeps_its_spelling_and_a_secret_is_left_to_the_caller() {
        let value = read("{a: 1.10, b: [yes]}").with("c", Value::list([Value::from("hunter2").into_secret()]));
        assert_eq!(written(value), "a: 1.10\nb:\n  - yes\nc:\n  - c.0\n");
    }
}
