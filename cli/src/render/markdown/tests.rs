//! Tests of the Markdown plan: grouping, escaping, and the size limit.

use egs_engine::Diagnostic;
use egs_engine::provider::FieldChange;
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use super::*;
use crate::args::MIN_MARKDOWN_SIZE;
use crate::review::Base;
use crate::review::sample::{change, effect, field, object, review};

/// GitHub's limit on the length of a comment.
const GITHUB_LIMIT: usize = 65_536;

fn upgrade(cluster: &str, lines: usize) -> Change {
    let lines = Vec::from_iter((0..lines).map(|number| format!("+line {number} of {}", "x".repeat(60))));
    let edited = object(
        Action::Update,
        "ConfigMap",
        "conf",
        vec![field("data.a", &Vec::from_iter(lines.iter().map(|it| &**it)))],
    );
    change(Action::Update, &format!("worker[{cluster}]/release"), cluster, vec![edited])
}

fn removal(name: &str) -> Change {
    let claim = ObjectChange { holds_data: true, ..object(Action::Delete, "PersistentVolumeClaim", name, vec![]) };
    change(Action::Delete, name, "hub", vec![claim])
}

/// Parses Markdown, and returns the text that a reader sees outside code and the text inside code.
fn read(markdown: &str) -> (String, String) {
    let (mut prose, mut code, mut is_code) = (String::new(), String::new(), false);
    for event in Parser::new_ext(markdown, Options::all()) {
        match event {
            Event::Start(Tag::CodeBlock(_)) => is_code = true,
            Event::End(TagEnd::CodeBlock) => is_code = false,
            Event::InlineHtml(tag) if matches!(&*tag, "<code>" | "</code>") => is_code = &*tag == "<code>",
            Event::Code(text) => code += &format!("{text}\n"),
            Event::Text(text) if is_code => code += &text,
            Event::Html(html) => html.split("<code>").for_each(|part| prose += part.rsplit("</code>").next().unwrap()),
            Event::Text(text) | Event::InlineHtml(text) => prose += &text,
            Event::Start(Tag::Link { .. } | Tag::Image { .. }) => panic!("a link in {markdown}"),
            _ => {}
        }
    }
    (prose, code)
}

#[test]
fn the_same_change_on_many_clusters_is_shown_once() {
    let text = render(&review([upgrade("east", 1), upgrade("west", 1), upgrade("odd", 2)]), false, GITHUB_LIMIT);
    assert!(text.starts_with("### Plan for `prod`: 3 to update\n"), "{text}");
    assert!(
        text.contains("| `east`, `west` | `worker[east]/release`, `worker[west]/release` | update | 1 to update |")
    );
    assert_eq!(text.matches("line 0 of").count(), 2, "{text}");
    assert!(text.contains("worker[#42;]/release<br>east, west"), "{text}");
}

#[test]
fn text_from_a_config_or_a_cluster_cannot_inject_markup() {
    let texts = [
        "```",
        "` a ``",
        "a\\|b|c",
        "</details><img src=x>",
        "</code></summary>",
        "\n# h\n\n---",
        "[l](http://x)",
        "\u{1b}[2J",
    ];
    for odd in texts.map(|text| format!("{text} @evil {text}")) {
        let diff = vec![FieldChange { changed_by: Some(odd.clone()), ..field(&odd, &[&format!("+{odd}")]) }];
        let edited =
            ObjectChange { note: Some(odd.clone()), drifted: true, ..object(Action::Replace, &odd, &odd, diff) };
        let mut change = change(Action::Update, &odd, &odd, vec![edited]);
        (change.notes, change.moved_from) = (vec![odd.clone()], Some(odd.as_str().into()));
        change.reasons.push(egs_engine::Reason::Moved);
        change.effects.push(effect(EffectKind::Image, &odd, &odd, &odd));
        let diagnostics = || vec![SavedDiagnostic::of(&Diagnostic::warning(&odd))];
        let base = Some(Base { reference: odd.clone(), commit: odd.clone() });
        let (warnings, unreachable, targets) = (diagnostics(), diagnostics(), vec![odd.clone()]);
        let text = render(
            &Review {
                warnings,
                unreachable,
                selection: egs_engine::Selection { targets, ..Default::default() },
                base,
                ..review([change])
            },
            false,
            GITHUB_LIMIT,
        );

        let (prose, code) = read(&text);
        assert!(!prose.contains("evil") && !prose.contains("<img") && prose.contains("Order"), "{text}");
        assert_eq!((prose.matches("<details>").count(), prose.matches("</details>").count()), (1, 1), "{text}");
        assert!(code.matches(&escape::line(&odd)).count() >= 12, "{text}");
        assert!(text.chars().all(|character| character == '\n' || !character.is_control()));
        let cells = Parser::new_ext(&text, Options::all()).filter(|event| *event == Event::End(TagEnd::TableCell));
        assert_eq!(cells.count(), 10, "{text}");
    }
}

#[test]
fn at_any_size_blocks_are_whole_and_every_deletion_is_named_or_counted() {
    let changes = (0..30).map(|number| upgrade(&format!("c{number}"), 20 + number));
    let mut review = review(changes.chain((0..40).map(|number| removal(&format!("db{number}")))));
    review.base = Some(Base { reference: "|".repeat(300), commit: "f".repeat(40) });
    (review.stack, review.selection.targets) = ("s".repeat(63), vec!["t".repeat(300); 9]);
    let whole = render(&review, false, usize::MAX);
    assert!(whole.len() > GITHUB_LIMIT && !whole.contains("Shortened"));
    for size in (MIN_MARKDOWN_SIZE..whole.len()).step_by(997).chain([whole.len()]) {
        let text = render(&review, false, size);
        assert!(text.len() < size, "{} of {size}", text.len());
        let (prose, _) = read(&text);
        assert!(prose.contains("Shortened") && prose.contains("40 to delete, with data loss"), "{text}");
        assert_eq!(prose.matches("<details>").count(), prose.matches("</details>").count());
        let named = text.matches("- **delete** `db").count();
        assert!(named == 40 || text.contains(&format!("lack of room: {} destructive", 40 - named)), "{text}");
        assert!(named == 40 || !text.contains("```diff"), "{text}");
    }
}

#[test]
fn the_graph_has_no_edge_that_others_imply() {
    let order = vec![(0, 1), (1, 2), (0, 2), (2, 3), (3, 0), (9, 0)];
    let changes = [removal("a"), removal("b"), upgrade("east", 1), upgrade("west", 1)];
    let text = render(&Review { order, ..review(changes) }, false, GITHUB_LIMIT);
    assert_eq!(Vec::from_iter(text.lines().filter(|line| line.contains("-->"))), ["  n0 --> n1", "  n1 --> n2"]);
}

fn many_objects(address: &str, number: usize) -> Change {
    let edited =
        |n| object(Action::Update, "ConfigMap", &format!("{address}-{n}"), vec![field("data.a", &["-1", "+2"])]);
    change(Action::Update, address, "hub", (0..number).map(edited).collect())
}

#[test]
fn diffs_that_do_not_fit_share_the_room_and_name_their_objects() {
    let text = render(&review([many_objects("first", 5000), many_objects("second", 5000)]), false, GITHUB_LIMIT);
    assert!((GITHUB_LIMIT - 600..GITHUB_LIMIT).contains(&text.len()), "{}", text.len());
    for address in ["first", "second"] {
        let named = text.matches(&format!("! ConfigMap {address}-")).count();
        let (last, rest) = (named - 1, 5000 - named);
        assert!(named > 1000, "{named}");
        assert!(
            text.contains(&format!("{address}-{last}\n# and {rest} more objects:\n! {rest} ConfigMap\n")),
            "{text}"
        );
    }
}

#[test]
fn room_that_is_left_after_naming_every_object_goes_to_their_fields() {
    let text = render(&review([many_objects("db", 2000)]), false, GITHUB_LIMIT);
    assert!((GITHUB_LIMIT - 600..GITHUB_LIMIT).contains(&text.len()), "{}", text.len());
    assert_eq!(text.matches("! ConfigMap db-").count(), 2000);
    assert!(text.contains("! ConfigMap db-0\n    data.a:\n-     1\n+     2\n") && text.contains("Cut short: 1 part"));
}
