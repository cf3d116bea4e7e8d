//! Tests of parsing and evaluating `${{ }}` expressions.

use serde_json::json;

use super::*;
use crate::yaml::{self, Duplicates};
use crate::{Diagnostic, Source};
use crate::{Span, Value};

fn parse(text: &str) -> Result<Value, Diagnostic> {
    let node = yaml::single(&Source::new("f", format!("|-\n  {text}\n")), Duplicates::Refuse)?;
    let mut errors = Vec::new();
    let value = parse_node(&node, &Default::default(), &mut errors);
    errors.pop().map_or(Ok(value), Err)
}

fn eval(text: &str) -> Result<Value, Diagnostic> {
    let vars =
        Value::from(json!({"n": 2, "db-login": {"port": 5432}, "list": [{"t": "a", "v": 1}, {"t": "b", "v": 2}]}))
            .with("hidden", Value::from("pw").into_secret())
            .with("later", Value::unknown());
    evaluate(&parse(text)?, &|reference: &Reference, _: &Span| {
        Ok((*reference == Reference::Name("vars".into())).then(|| vars.clone()))
    })
}

#[test]
fn expressions_compute_and_keep_their_type() {
    let cases = [
        ("${{ vars.n }}", json!(2)),
        ("n=${{ vars.n }} {{ .Values }} ${HOME}", json!("n=2 {{ .Values }} ${HOME}")),
        ("${{ vars.db-login.port - 1 }}", json!(5431)),
        ("${{ 1 + 2 * 3 }}", json!(7)),
        ("${{ [4 / 2, 3 / 2, 7 // 2, 7 % 2, -vars.n] }}", json!([2, 1.5, 3, 1, -2])),
        ("${{ vars.list[-1].v }}", json!(2)),
        ("${{ not vars.n > 1 or 'a' not in ['b'] }}", json!(true)),
        ("${{ 'x' if vars.n == 3 else 'y' ~ true }}", json!("ytrue")),
        ("${{ vars.no.such | default(5) }}", json!(5)),
        ("${{ merge({'a': {'b': 1}}, {'a': {'c': null}}) }}", json!({"a": {"b": 1, "c": null}})),
        ("${{ 'hi' | b64encode }}/${{ 'aGk=' | b64decode }}", json!("aGk=/hi")),
        ("${{ vars.list | where(t='b') | pluck('v') }}", json!([2])),
        ("${{ vars.list | reject(t=['b', 'c']) | pluck('t') | join(',') }}", json!("a")),
        ("${{ '${{' }} x }}", json!("${{ x }}")),
        ("${{ [['a', 'b:c'], 'd'] | flatten | excluding(':') }}", json!(["a", "d"])),
        ("${{ {'a': {'b': null}, 'c': {'d': '', 'e': null}} | compact }}", json!({"c": {"d": ""}})),
        ("${{ vars.n | required('no n') }}", json!(2)),
        ("${{ {'a': null, 'b': {'c': null}, 'd': 0} | compact }}", json!({"d": 0})),
        ("${{ [['a:b'], 'c'] | flatten | excluding(':') }}", json!(["c"])),
        ("${{ vars.n | required('missing') }}", json!(2)),
        ("${{ ' a,B ' | trim | lower | replace('a', 'c') | split(',') }}", json!(["c", "b"])),
        ("${{ [vars.list[0] | keys, vars.list[0] | values, vars.list | length] }}", json!([["t", "v"], ["a", 1], 2])),
        ("${{ ([1] | to_json | from_json)[0] | string | upper | int }}", json!(1)),
        ("${{ false and vars.no.such }}", json!(false)),
    ];
    for (text, expected) in cases {
        assert_eq!(eval(text).unwrap().reveal(), expected, "{text}");
    }
}

#[test]
fn whatever_is_made_from_a_secret_is_secret() {
    for text in [
        "x${{ vars.hidden }}",
        "${{ vars.hidden | b64encode }}",
        "${{ 1 if vars.hidden == 'pw' else 2 }}",
        "${{ vars | to_json }}",
        "${{ vars.hidden | length }}",
    ] {
        assert!(eval(text).unwrap().has_secret(), "{text}");
    }
}

#[test]
fn marks_stay_on_single_fields_through_a_merge() {
    let merged = eval("${{ merge({'a': vars.hidden}, {'b': vars.later, 'c': 1}) }}").unwrap();
    assert_eq!(format!("{merged:?}"), r#"{"a":"(secret)","b":"(known after apply)","c":1}"#);
}

#[test]
fn whatever_is_made_from_an_unknown_is_unknown() {
    for text in [
        "x${{ vars.later }}",
        "${{ vars.later == 1 }}",
        "${{ 1 if vars.later else 2 }}",
        "${{ vars.later.a | default(1) }}",
        "${{ merge({'a': {}}, {'a': vars.later}) }}",
    ] {
        assert!(eval(text).unwrap().is_unknown(), "{text}");
    }
}

#[test]
fn an_error_points_at_the_word_and_suggests() {
    let error = eval("a ${{ vars.n }} b ${{ vars.lsit }}").unwrap_err();
    assert_eq!((error.span().unwrap().text(), error.help_text()), ("lsit", Some("did you mean `list`?")));
}

#[test]
fn bad_expressions_are_errors() {
    let deep = format!("${{{{ {}1 }}}}", "(".repeat(500));
    for text in [
        "${{",
        "${{ }}",
        "${{ 1 + }}",
        "${{ 'a }}",
        "${{ a && b }}",
        "${{ 1 | nope }}",
        "${{ 1 / 0 }}",
        "${{ resources[x] }}",
        "x${{ null }}",
        "${{ 1.2.3 }}",
        &deep,
    ] {
        assert!(eval(text).is_err(), "{text}");
    }
}

#[test]
fn reads_know_their_path_and_whether_they_can_do_without() {
    let value = parse("${{ resources.a.data['x.y'] ~ (resources.b.c | default(1)) }}").unwrap();
    let found: Vec<_> =
        reads(&value).into_iter().map(|read| (read.reference, read.path.join(" "), read.required)).collect();
    assert_eq!(
        found,
        [
            (Reference::Sibling("a".into()), "data x.y".into(), true),
            (Reference::Sibling("b".into()), "c".into(), false)
        ]
    );
}

#[test]
fn map_gives_a_list_and_each_item_belongs_to_the_nearest_map() {
    for (text, expected) in [
        ("${{ vars.list | map(item.t ~ item.v * vars.n) }}", json!(["a2", "b4"])),
        ("${{ vars.db-login | map([item.key, item.value]) }}", json!([["port", 5432]])),
        ("${{ vars.list | map({item.t: item.v}) | merge }}", json!({"a": 1, "b": 2})),
        ("${{ [[1, 2], [3]] | map(item | map(item + 1)) }}", json!([[2, 3], [4]])),
    ] {
        assert_eq!(eval(text).unwrap().reveal(), expected, "{text}");
    }
    assert!(eval("${{ vars.later | map(item.a) }}").unwrap().is_unknown());
    assert!(eval("${{ [vars.hidden] | map(item ~ 1) }}").unwrap().has_secret());
    assert!(eval("${{ 1 | map(item) }}").unwrap_err().message().contains("`map` cannot take a number"));
    let thousand = format!("('{}' | split(''))", "x".repeat(1000));
    let cube = format!("${{{{ {thousand} | map({thousand} | map({thousand})) }}}}");
    assert!(eval(&cube).unwrap_err().message().contains("more than 64 MiB"));
}
