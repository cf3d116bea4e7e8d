//! This module reads a guide's code blocks as the steps that a reader takes.
//!
//! | Language | The block is |
//! |---|---|
//! | `yaml` | A file to write. Its first line is `# PATH` |
//! | `diff` | An edit. Its first line is `# PATH`, and the text that it replaces must be in that file exactly once |
//! | `sh` | Commands, one on each line. Each must exit with 0, unless its line ends in `# exits with N` |
//! | `text` | Lines that the last `sh` block must have printed, in this order. `...` stands for any text |
//!
//! An `sh` block that starts with [`NOT_RUN`] is only parsed. Any other block is an error, so that none goes unchecked.

use super::{CodeBlock, code_blocks};

const NOT_RUN: &str = "# The test of this guide does not run this";

pub enum Step {
    Write { path: String, text: String },
    Edit { path: String, old: String, new: String },
    Run(Vec<Command>),
    Parse(Vec<Command>),
    Expect(String),
}

pub struct Command {
    pub line: String,
    pub exit_code: i32,
}

pub fn steps(guide: &str) -> Vec<Step> {
    code_blocks(guide).into_iter().map(step).collect()
}

fn step(CodeBlock { language, text }: CodeBlock) -> Step {
    let (first, rest) = text.split_once('\n').expect("a code block is empty");
    let path = || first.strip_prefix("# ").unwrap_or_else(|| panic!("this block names no file:\n{text}")).to_owned();
    match language.as_str() {
        "yaml" => Step::Write { path: path(), text },
        "diff" => Step::Edit { path: path(), old: side_of_diff(rest, '-'), new: side_of_diff(rest, '+') },
        "sh" if first.starts_with(NOT_RUN) => Step::Parse(commands(rest)),
        "sh" => Step::Run(commands(&text)),
        "text" => Step::Expect(text),
        _ => panic!("the test cannot check a block in the language {language:?}:\n{text}"),
    }
}

/// Returns the context lines and the lines that start with `mark`, without their first column.
fn side_of_diff(diff: &str, mark: char) -> String {
    assert!(diff.lines().all(|line| line.starts_with([' ', '-', '+'])), "a line of this diff has no mark:\n{diff}");
    diff.split_inclusive('\n').filter_map(|line| line.strip_prefix([' ', mark])).collect()
}

pub fn commands(block: &str) -> Vec<Command> {
    let command = |line: &str| Command {
        line: line.to_owned(),
        exit_code: line.split_once("# exits with ").map_or(0, |(_, code)| code.parse().unwrap()),
    };
    block.lines().map(command).collect()
}

/// Returns the first line of `quote` that `output` lacks. The output may have other lines between the quoted ones.
pub fn missing_line<'a>(quote: &'a str, output: &str) -> Option<&'a str> {
    let mut printed = output.lines().map(single_spaced);
    quote.lines().find(|line| !printed.any(|candidate| fits(&single_spaced(line), &candidate)))
}

/// The width of a column depends on the rows that a guide leaves out, so spacing is not compared.
fn single_spaced(line: &str) -> String {
    Vec::from_iter(line.split_whitespace()).join(" ")
}

fn fits(pattern: &str, line: &str) -> bool {
    let Some((start, rest)) = pattern.split_once("...") else { return pattern == line };
    let Some(line) = line.strip_prefix(start.trim_end()) else { return false };
    let rest = rest.trim_start();
    rest.is_empty() || line.char_indices().any(|(index, _)| fits(rest, &line[index..]))
}

#[test]
fn a_quote_must_match_whole_lines_in_order() {
    let output = "Changes\n  ~ update   web\nPlan: 11 to update.\nDone in 3s: 1 updated.\n";
    assert_eq!(missing_line("~ update web\nDone in ...: 1 updated.", output), None);
    assert_eq!(missing_line("... to update.\nDone ...", output), None);
    for wrong in ["1 to update.", "Plan: 11", "Done in ...: 2 updated.", "... to delete ..."] {
        assert_eq!(missing_line(wrong, output), Some(wrong));
    }
    assert_eq!(missing_line("~ update web\nChanges", output), Some("Changes"));
}
