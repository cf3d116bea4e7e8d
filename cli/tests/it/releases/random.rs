//! Tells a chart's random values from real differences between two clusters.
//!
//! A word counts as random only where two runs of `helm template` disagree. Each cluster's word is then replaced by the
//! same placeholder everywhere. So an object must still match its release record, and a value that Helm keeps across an
//! upgrade must still be kept.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

const NAME_PREFIX: &str = "<random-";

/// The lines that vary between renders. Each is its template's path and its words, with `None` for a word that varies.
pub struct RandomLines(BTreeSet<(String, Vec<Option<String>>)>);

/// One cluster's random values, each with its placeholder.
#[derive(Default)]
pub struct Placeholders {
    replacements: Vec<(String, String)>,
    count: usize,
}

impl RandomLines {
    pub fn between(first: &str, second: &str) -> RandomLines {
        let blanked = |(source, first, second)| {
            let pairs = words(first).into_iter().zip(words(second));
            (String::from(source), pairs.map(|(first, second)| (first == second).then(|| first.to_owned())).collect())
        };
        RandomLines(differing_lines(first, second).into_iter().map(blanked).collect())
    }

    /// Assigns placeholders to the random words in which the two clusters' renders differ.
    pub fn name(&self, [ours, theirs]: [(&str, &mut Placeholders); 2]) {
        for (source, our_line, their_line) in differing_lines(ours.0, theirs.0) {
            if self.contains(source, our_line) && self.contains(source, their_line) {
                for (our_word, their_word) in words(our_line).into_iter().zip(words(their_line)) {
                    Placeholders::pair([(our_word, &mut *ours.1), (their_word, &mut *theirs.1)]);
                }
            }
        }
    }

    fn contains(&self, source: &str, line: &str) -> bool {
        let words = words(line);
        let fits = |(known, word): (&Option<String>, &&str)| known.as_ref().is_none_or(|known| known == word);
        let mut candidates = self.0.iter().filter(|(path, known)| path == source && known.len() == words.len());
        candidates.any(|(_, known)| known.iter().zip(&words).all(fits))
    }
}

impl Placeholders {
    /// Gives the two clusters' words the same placeholder, unless they are equal or either already has one.
    pub fn pair([ours, theirs]: [(&str, &mut Placeholders); 2]) {
        if ours.0 != theirs.0 && ours.1.is_new(ours.0) && theirs.1.is_new(theirs.0) {
            ours.1.add(ours.0);
            theirs.1.add(theirs.0);
        }
    }

    fn is_new(&self, word: &str) -> bool {
        self.replacements.iter().all(|(known, _)| known != word)
    }

    fn add(&mut self, word: &str) {
        self.count += 1;
        let plain = BASE64_STANDARD.decode(word).ok().and_then(|bytes| String::from_utf8(bytes).ok());
        // The placeholder keeps the first line of a PEM block, so that a key of another type still differs.
        let header = plain.iter().flat_map(|text| text.lines().next()).find(|line| line.starts_with("-----BEGIN"));
        let name = format!("{NAME_PREFIX}{}{}>", self.count, header.unwrap_or_default());
        self.replacements.extend([word.to_owned()].into_iter().chain(plain).map(|text| (text, name.clone())));
        self.replacements.sort_by_key(|(text, _)| std::cmp::Reverse(text.len()));
    }

    pub fn replace_in(&self, value: &mut Value) {
        match value {
            Value::String(text) => {
                for (random, name) in &self.replacements {
                    if text.contains(random) {
                        *text = text.replace(random, name);
                    }
                }
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.replace_in(item)),
            Value::Object(entries) => entries.values_mut().for_each(|entry| self.replace_in(entry)),
            _ => {}
        }
    }
}

fn words(line: &str) -> Vec<&str> {
    line.split([' ', '"', '\'']).filter(|word| !word.is_empty()).collect()
}

/// Returns each pair of differing lines, with the path of their template.
fn differing_lines<'a>(first: &'a str, second: &'a str) -> Vec<(&'a str, &'a str, &'a str)> {
    let (mut source, mut differing) = ("", Vec::new());
    for (first, second) in first.lines().zip(second.lines()) {
        source = first.strip_prefix("# Source: ").unwrap_or(source);
        differing.extend((first != second).then_some((source, first, second)));
    }
    differing
}

#[test]
fn only_words_that_vary_between_renders_get_placeholders() {
    let render = |password: &str, size: u8| format!("# Source: a.yaml\npassword: \"{password}\"\nsize: {size}\n");
    let lines = RandomLines::between(&render("first", 1), &render("second", 1));
    let (mut ours, mut theirs) = (Placeholders::default(), Placeholders::default());
    let mut named = |our_text: String, their_text: String| {
        lines.name([(&our_text, &mut ours), (&their_text, &mut theirs)]);
        let (mut our_text, mut their_text) = (Value::from(our_text), Value::from(their_text));
        ours.replace_in(&mut our_text);
        theirs.replace_in(&mut their_text);
        our_text == their_text
    };
    assert!(named(render("apple", 1), render("peach", 1)));
    assert!(!named(render("apple", 2), render("peach", 3)), "another value differs");
    assert!(!named(render("lemon", 1), render("peach", 1)), "only one cluster has kept its password");
}
