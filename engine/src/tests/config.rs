//! Tests of the config language: errors, vars, modules, `for_each` and `when`.

use std::fs;

use serde_json::json;

use super::stack::{FLEET, ONE_CLUSTER, Stack, assert_one_contains, block_on};
use crate::yaml::{self, Duplicates};
use crate::{Source, outline};

/// Returns a stack in a temporary folder that holds `files`.
fn with_files(resources: &str, files: &[(&str, &str)]) -> (Stack, tempfile::TempDir) {
    let dir = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = dir.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    (Stack { dir: dir.path().to_owned(), ..Stack::new(ONE_CLUSTER, resources) }, dir)
}

#[test]
fn all_errors_of_a_file_come_in_one_run_each_at_its_line() {
    let stack = Stack::new(
        "version: 1\nname: test\nvars: {size: 1}\nclusters: {hub: {contxt: a}}\n",
        "
  a: {type: thing, valeu: 1}
  b: {type: thnig}
  c: {type: thing, replicas: many}
  d: {type: thing, needs: [aa]}
  e: {type: thing, value: '${{ vars.sise }}'}
  f: {type: thing, cluster: hbu}
  g: {type: thing, value: '${{ resources.a.serail }}'}
  h: {type: thing, timeout: 5}
  i: {type: thing, value: '${{ 1 + }}'}
  quiet: {type: thing, value: '${{ resources.b.name }}${{ resources.e.name }}'}
output: {}",
    );
    let expected = [
        "4: unknown key `contxt` (did you mean `context`?)",
        "6: unknown key `valeu` (did you mean `value`?)",
        "7: unknown type `thnig` (did you mean `thing`?)",
        "8: c: `replicas` must be a whole number, not `many`",
        "9: unknown resource `aa` (did you mean `a`?)",
        "10: unknown name `sise` (did you mean `size`?)",
        "11: unknown cluster `hbu` (did you mean `hub`?)",
        "12: unknown name `serail` (did you mean `serial`?)",
        "13: `timeout` must be a duration",
        "14: a value was expected",
        "16: unknown key `output` (did you mean `outputs`?)",
    ];
    let errors = stack.errors();
    assert_eq!(errors.len(), expected.len(), "{errors:#?}");
    for (error, expected) in errors.iter().zip(expected) {
        assert!(error.starts_with(&format!("egs.yaml:{expected}")), "{error}");
    }
}

#[test]
fn each_cycle_is_reported_once_with_its_path() {
    let stack = Stack::new(
        ONE_CLUSTER,
        "
  a: {type: thing, needs: [b]}
  b: {type: thing, value: '${{ resources.c.name }}'}
  c: {type: thing, needs: [a]}
  d: {type: thing, needs: [d, a]}",
    );
    let errors = stack.errors();
    assert_one_contains(&errors[..1], "egs.yaml:5: these resources form a cycle: a -> b -> c -> a");
    assert_one_contains(&errors[1..], "egs.yaml:8: these resources form a cycle: d -> d");
}

#[test]
fn a_mistake_under_for_each_is_reported_once() {
    let typo = Stack::new(ONE_CLUSTER, "\n  a: {type: thing, for_each: [x, y], name: '${{ each.kye }}'}");
    assert_one_contains(&typo.errors(), "did you mean `key`?");
    let wrong_type =
        Stack::new(ONE_CLUSTER, "\n  a: {type: thing, for_each: [x, y], name: '${{ each.key }}', replicas: many}");
    assert_one_contains(&wrong_type.errors(), "`replicas` must be a whole number");
}

#[test]
fn what_identifies_or_expands_a_resource_must_be_known_before_planning() {
    for (keys, words) in [
        ("name: 'x${{ resources.a.serial }}'", "`name` identifies the resource"),
        ("for_each: '${{ resources.a.value }}'", "`for_each` cannot take a value that is known only later"),
        ("skip: '${{ resources.a.found }}'", "`skip` must be known before planning"),
        ("when: '${{ resources.a.serial > 1 }}'", "`when` reads something that is known only after apply"),
        ("when: maybe", "`when` must be true or false"),
        ("for_each: [x, x]", "lists `x` twice"),
        ("rollout: {batch: 1}", "`rollout` needs `for_each`"),
    ] {
        let stack = Stack::new(ONE_CLUSTER, &format!("\n  a: {{type: thing}}\n  b: {{type: thing, {keys}}}"));
        assert_one_contains(&stack.errors(), words);
    }
}

#[test]
fn vars_build_on_each_other_and_flags_beat_files() {
    let header = format!("{ONE_CLUSTER}vars: {{a: 1, b: 1, tag: '1.0', sum: '${{{{ vars.a + vars.b }}}}'}}\n");
    let mut stack = Stack::new(&header, "\n  x: {type: thing, value: ['${{ vars.sum }}', '${{ vars.tag }}']}");
    stack.load.var_files = vec![yaml::single(&Source::new("vars.yaml", "{a: 10, b: 20}"), Duplicates::Refuse).unwrap()];
    stack.load.vars = vec![("b".into(), "5".into()), ("tag".into(), "1.10".into())];
    stack.converge();
    assert_eq!(stack.value("hub", "x"), json!([15, "1.10"]));
    stack.load.vars = vec![("tga".into(), "1".into())];
    assert_one_contains(&stack.errors(), "--var: unknown var `tga` (did you mean `tag`?)");
}

#[test]
fn for_each_is_keyed_by_value_and_never_by_position() {
    let mut stack = Stack::applied(
        ONE_CLUSTER,
        "
  a: {type: thing, for_each: [x, y1, z], name: '${{ each.key }}'}
  b: {type: thing, for_each: {z: 7}, value: ['${{ each.value }}', '${{ resources.a[each.key].name }}']}",
    );
    assert_eq!(stack.value("hub", "b"), json!([7, "z"]));
    stack.edit("[x, y1, z]", "[z, y1]");
    assert_eq!(stack.changes(), ["delete a[x]"]);
}

#[test]
fn labels_choose_clusters() {
    let stack = Stack::applied(
        FLEET,
        "
  agent:
    type: thing
    for_each: ${{ clusters | labelled(role='worker') }}
    cluster: ${{ each.key }}
    value: ${{ clusters.hub.endpoint }}",
    );
    assert_eq!(stack.objects(), ["east:agent", "west:agent"]);
    assert_eq!(stack.value("east", "agent"), json!("https://hub"));
    assert_eq!(stack.clusters_with_stack_record(), ["east", "west"]);
}

#[test]
fn a_label_that_nearly_matches_does_not_drop_its_cluster() {
    for slip in ["role: Worker", "role: 'worker '"] {
        let mut stack =
            Stack::new(FLEET, "\n  a:\n    type: thing\n    for_each: ${{ clusters | labelled(role='worker') }}");
        stack.edit("east: {labels: {role: worker", &format!("east: {{labels: {{{slip}"));
        assert_one_contains(&stack.errors(), "only in case or spaces");
    }
}

#[test]
fn an_input_that_names_an_object_is_checked_at_the_call() {
    let module = [("m.yaml", "inputs: {of: name}")];
    assert!(with_files(" {m: {type: ./m.yaml, with: {of: gpu-1.west}}}", &module).0.compile().is_ok());
    for name in ["West", "'a b'", "zoë", "''", "a-"] {
        let (stack, _dir) = with_files(&format!("\n  m:\n    type: ./m.yaml\n    with: {{of: {name}}}"), &module);
        assert_one_contains(&stack.errors(), "egs.yaml:7: this `of` cannot name a Kubernetes object");
    }
}

#[test]
fn when_false_removes_and_skip_leaves() {
    let mut stack = Stack::applied(
        ONE_CLUSTER,
        "
  a: {type: thing, when: true}
  b: {type: thing, skip: false, value: 1, namespace: ns}
  c: {type: thing, needs: [a], value: '${{ resources.b.serial }}'}",
    );
    stack.edit("when: true", "when: false");
    stack.edit("skip: false, value: 1", "skip: true, value: 2");
    assert_eq!(stack.changes(), ["delete a"]);
    stack.converge();
    assert_eq!(stack.value("hub", "ns/b"), json!(1));
}

const OUTER: &str = "
inputs: {count: integer, label: {type: string, default: '${{ module.key }}'}, file: path}
resources:
  base: {type: thing, name: '${{ inputs.label }}-base', value: '${{ inputs.file }}'}
  inner: {type: ./inner.yaml, with: {size: '${{ inputs.count * 2 }}', after: '${{ resources.base.serial }}'}}
outputs: {size: '${{ resources.inner.size }}'}";
const INNER: &str = "
inputs: {size: integer, after: any}
resources:
  leaf: {type: thing, replicas: '${{ inputs.size }}', value: '${{ inputs.after }}'}
outputs: {size: '${{ inputs.size }}'}";
const NESTED: [(&str, &str); 2] = [("lib/outer.yaml", OUTER), ("lib/inner.yaml", INNER)];

#[test]
fn modules_nest_convert_their_inputs_and_pass_down_needs() {
    let (stack, dir) = with_files(
        "
  app: {type: ./lib/outer.yaml, needs: [first], with: {count: '3', file: data.txt}}
  first: {type: thing}
outputs: {size: '${{ resources.app.size }}'}",
        &NESTED,
    );
    assert_eq!(stack.changes(), ["create app/base", "create app/inner/leaf?", "create first"]);
    assert_eq!(stack.converge().outputs["size"], egs_state::Output::Value(json!(6)));
    stack.assert_order(&["wrote first", "writing app-base", "wrote app-base", "writing leaf"]);
    assert_eq!(stack.value("hub", "app-base"), json!(dir.path().join("data.txt")));
}

#[test]
fn wrong_inputs_are_reported_at_the_call() {
    let (stack, _dir) =
        with_files("\n  app:\n    type: ./lib/outer.yaml\n    with:\n      count: x\n      lable: z", &NESTED);
    let errors = stack.errors();
    assert_one_contains(&errors[..1], "egs.yaml:5: `app` lacks the input `file`");
    assert_one_contains(&errors[1..2], "egs.yaml:8: `count` must be a whole number");
    assert_one_contains(&errors[2..], "egs.yaml:9: unknown input `lable` (did you mean `label`?)");
}

#[test]
fn an_error_inside_a_built_in_module_points_at_the_users_line() {
    let stack = Stack::new(
        ONE_CLUSTER,
        "\n  w:\n    type: worker\n    with:\n      registration: {token: t}\n      replicas: x",
    );
    assert_one_contains(&stack.errors(), "egs.yaml:9: w/release: `replicas` must be a whole number");
    let stack = Stack::new(ONE_CLUSTER, "\n  w:\n    type: worker\n    with: {registration: {tokne: t}}");
    assert_one_contains(&stack.errors(), "egs.yaml:5: in `w`: unknown name `token`");
}

#[test]
fn a_module_that_is_missing_or_uses_itself_is_an_error() {
    let (stack, _dir) =
        with_files("\n  a: {type: ./loop.yaml}", &[("loop.yaml", "resources: {a: {type: ./loop.yaml}}")]);
    assert_one_contains(&stack.errors(), "this module uses itself");
    let (stack, _dir) = with_files("\n  a: {type: ./none.yaml}", &[]);
    assert_one_contains(&stack.errors(), "egs.yaml:5: cannot read");
}

#[test]
fn the_outline_has_written_and_inferred_edges() {
    let stack = Stack::new(
        ONE_CLUSTER,
        "
  a: {type: thing, namespace: ns, parts: [crd]}
  b: {type: thing, requires: [crd]}
  c: {type: thing, needs: [b]}",
    );
    let outline = block_on(outline(&stack.compile().unwrap(), &stack.cloud)).unwrap();
    let address = |node: usize| outline.nodes[node].address.as_str();
    let edges: Vec<_> =
        outline.edges.iter().map(|edge| (address(edge.first), address(edge.then), edge.inferred.as_deref())).collect();
    assert_eq!(edges, [("space[hub/ns]", "a", Some("space")), ("a", "b", Some("crd")), ("b", "c", None)]);
}

#[test]
fn the_parts_of_an_input_are_checked_at_their_lines_and_get_their_defaults() {
    let module = "
inputs:
  sites: {type: map, each: {fields: {cluster: cluster, size: {one_of: [small, big], default: small}}}}
resources:
  all: {type: thing, value: '${{ inputs.sites | map(resource.key ~ item.key ~ item.value.size) }}'}";
    let sites = "
  m:
    type: ./m.yaml
    with:
      sites:
        a: {cluster: hbu}
        b: {cluster: hub, size: huge}
        c: {clutser: hub}";
    let (mut stack, _dir) = with_files(sites, &[("m.yaml", module)]);
    let expected = [
        "egs.yaml:9: unknown cluster `hbu` (did you mean `hub`?)",
        "egs.yaml:10: `sites.b.size` cannot have this value (write one of: small, big)",
        "egs.yaml:11: `m` lacks the input `sites.c.cluster` (add `cluster:` under `sites.c:`)",
        "egs.yaml:11: unknown key `clutser` (did you mean `cluster`?)",
    ];
    assert_eq!(stack.errors(), expected);
    [("hbu", "hub"), ("huge", "big"), ("clutser", "cluster")].into_iter().for_each(|(old, new)| stack.edit(old, new));
    stack.converge();
    assert_eq!(stack.value("hub", "all"), json!(["allasmall", "allbbig", "allcsmall"]));
}

#[test]
fn a_fallback_gives_way_to_another_use_of_its_module_and_its_users_wait_for_that() {
    let base = "inputs: {name: string}\nresources: {it: {type: thing, name: '${{ inputs.name }}'}}";
    let user = "
resources:
  base: {type: ./base.yaml, fallback: true, with: {name: 'of-${{ module.key }}'}}
  it: {type: thing, needs: [base], name: '${{ module.key }}'}";
    let users = "\n  a: {type: ./user.yaml}\n  b: {type: ./user.yaml}";
    let (mut stack, _dir) = with_files(users, &[("base.yaml", base), ("user.yaml", user)]);
    assert_eq!(stack.changes(), ["create a/base/it", "create a/it", "create b/it"]);
    stack.text += "  own: {type: ./base.yaml, with: {name: own}}\n";
    stack.converge();
    assert_eq!(stack.objects(), ["hub:a", "hub:b", "hub:own"]);
    assert_eq!(["a/it", "b/it"].map(|address| stack.state().resources[address].needs.clone()), [["own/it"]; 2]);
}

#[test]
fn a_constraint_is_enforced_or_refused() {
    for (declared, given, words) in [
        ("{type: integer, one_of: [1, 2]}", "7", "write one of: 1, 2"),
        ("{type: list, one_of: [a]}", "[b]", "`one_of` does not apply to the type `list`"),
        ("{type: list, fields: {k: string}}", "[]", "`fields` does not apply to the type `list`"),
        ("{each: string}", "hello", "must be a list or a map"),
        ("{one_of: [a]}", "'${{ resources.t.value }}'", "cannot be a secret or come from a resource"),
    ] {
        let uses = format!("\n  t: {{type: thing}}\n  m: {{type: ./m.yaml, with: {{x: {given}}}}}");
        let (stack, _dir) = with_files(&uses, &[("m.yaml", &format!("inputs: {{x: {declared}}}"))]);
        assert!(stack.errors().concat().contains(words), "{declared}: {:?}", stack.errors());
    }
}

#[test]
fn the_replacement_of_a_fallback_cannot_depend_on_its_users() {
    let uses = "
  a: {type: ./m.yaml, fallback: true}
  user: {type: thing, needs: [a]}
  b: {type: ./m.yaml, needs: [user]}";
    let (stack, _dir) = with_files(uses, &[("m.yaml", "resources: {it: {type: thing}}")]);
    assert!(
        stack
            .errors()
            .concat()
            .contains("`b/it` replaces the fallback `a/it`, but depends on a resource that needs it")
    );
}
