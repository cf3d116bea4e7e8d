//! Tests that the text, Markdown and HTML plans each show the same diff correctly.

use egs_engine::Action::Update;
use egs_engine::provider::{FieldChange, ListChange, VersionChange};
use serde_json::json;

use super::{html, markdown, plan_json, plan_text};
use crate::review::Review;
use crate::review::sample::{change, field, object, relabelled, review};

/// Returns the plan as text, as Markdown, and as HTML with one line of the diff on each line.
fn formats(review: &Review, verbose: bool) -> [String; 3] {
    let text = console::strip_ansi_codes(&plan_text::render(review, verbose)).into_owned();
    let mut page = html::render(review, verbose).replace("</span><span", "\n<span");
    for tag in ["<span>", "<span class=\"added\">", "<span class=\"removed\">", "<span class=\"edited\">"] {
        page = page.replace(tag, "");
    }
    [text, markdown::render(review, verbose, 65_536), page]
}

fn formats_of(diff: Vec<FieldChange>) -> [String; 3] {
    formats(&review([change(Update, "db", "hub", vec![object(Update, "Deployment", "db", diff)])]), false)
}

/// Builds a field from runs of lines, each given as its sign and its length. Lines are numbered across the field.
fn runs(runs: &[(char, usize)]) -> FieldChange {
    let signs = runs.iter().flat_map(|(sign, length)| std::iter::repeat_n(sign, *length));
    let lines = Vec::from_iter(signs.enumerate().map(|(number, sign)| format!("{sign}line{number}")));
    field("conf", &Vec::from_iter(lines.iter().map(String::as_str)))
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no `{part}` in\n{text}");
}

#[test]
fn a_version_bump_shows_its_versions_and_folds_the_relabelled_objects() {
    let edited = object(Update, "Deployment", "db", vec![field("image", &["-db:1", "+db:2"])]);
    let mut bump = change(Update, "db", "hub", (0..10).map(|n| relabelled(&format!("s{n}"))).chain([edited]).collect());
    bump.version = Some(VersionChange { from: "1.4.2".into(), to: "1.5.0".into() });
    let (plan, folded) = (review([bump]), "10 objects change only the label helm.sh/chart");

    let [text, markdown, page] = formats(&plan, false);
    assert_has(&text, "  ~ update  db  chart  hub  1.4.2 -> 1.5.0, config changed\n      ~ Deployment db\n");
    assert_has(&text, &format!("db:1 -> db:2\n      ~ {folded}\n\n"));
    assert_has(&markdown, "| 11 to update | `1.4.2 -> 1.5.0`, config changed |");
    assert_has(&markdown, &format!("+     db:2\n! {folded}\n```"));
    assert!(!text.contains("Service") && !markdown.contains("Service"));
    let (open, collapsed) = page.split_once(&format!("<details class=\"relabelled\"><summary>{folded}<")).unwrap();
    assert_has(open, "1.4.2 -&#62; 1.5.0, config changed");
    assert_eq!((open.matches("! Service").count(), collapsed.matches("! Service").count()), (0, 10));

    for shown in formats(&plan, true) {
        assert!(shown.contains("Service s9") && !shown.contains(folded), "{shown}");
    }
    let json = json!(plan_json::of(&plan, false))["changes"][0].take();
    assert_eq!(json["version"], json!({"from": "1.4.2", "to": "1.5.0"}));
    assert_eq!(json["objects"].as_array().unwrap().len(), 11);
}

#[test]
fn added_and_removed_blocks_have_their_own_signs() {
    let [text, others @ ..] = formats_of(vec![
        field("new", &["+a: 1", "+b: 2"]),
        field("old", &["-a: 1", "-b: 2"]),
        field("edited", &[" a: 1", "+b: 2"]),
    ]);
    ["  + new:\n", "  - old:\n", "  ~ edited:\n"].iter().for_each(|line| assert_has(&text, line));
    for shown in others {
        assert_has(&shown, "\n+   new:\n+     a: 1\n+     b: 2\n-   old:\n-     a: 1\n-     b: 2\n    edited:\n");
    }
}

#[test]
fn an_item_that_leaves_a_list_is_not_shown_as_the_whole_list() {
    let list = Some(ListChange { removed: 1, unchanged: 3, ..ListChange::default() });
    let [text, others @ ..] = formats_of(vec![FieldChange { list, ..field("args", &["---debug"]) }]);
    assert_has(&text, "  ~ args: 1 item removed, 3 unchanged\n              - --debug\n");
    for shown in others {
        assert_has(&shown, "\n    args: 1 item removed, 3 unchanged\n-     --debug");
    }
}

#[test]
fn a_long_replacement_shows_old_and_new_lines() {
    let [text, markdown, page] = formats_of(vec![runs(&[('-', 100), ('+', 100)])]);
    let (indent, gap) = (" ".repeat(14), "… 80 lines not shown; see --verbose");
    assert_has(&text, &format!("- line19\n{indent}{gap}\n{indent}+ line100\n"));
    assert_has(&text, &format!("+ line119\n{indent}{gap}\n"));
    assert_has(&markdown, "-     line19\n#     80 more lines not shown\n+     line100\n");
    assert_has(&markdown, "+     line119\n#     80 more lines not shown\n");
    assert_has(&page, "-     line99\n+     line100\n");
}

#[test]
fn both_sides_of_a_long_field_are_shown_wherever_the_cut_falls() {
    for (field, old, new) in [
        (runs(&[('-', 40), ('+', 1)]), 0, 40),
        (runs(&[('-', 60), (' ', 4), ('+', 60)]), 0, 64),
        (runs(&[('+', 60), (' ', 4), ('-', 60)]), 64, 0),
        (runs(&[('+', 37), (' ', 2), ('-', 50), ('+', 50)]), 39, 89),
    ] {
        let [text, markdown, _] = formats_of(vec![field]);
        [format!("- line{old}\n"), format!("+ line{new}\n")].iter().for_each(|line| assert_has(&text, line));
        [format!("-     line{old}\n"), format!("+     line{new}\n")]
            .iter()
            .for_each(|line| assert_has(&markdown, line));
        assert!(text.lines().count() < 52, "{text}");
    }
}
