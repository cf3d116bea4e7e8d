//! Tests of `egs graph`, which prints the dependency graph as DOT or Mermaid.

use crate::support::Project;

const CONFIG: &str = r#"resources:
  apps: {type: namespace, cluster: hub}
  pull: {type: pull_secret, cluster: hub, namespaces: [apps], registry: r.example.com, username: u, password: p}
  team: {type: namespace, cluster: west, needs: [pull], for_each: {'a"<b>': one}, name: "${{ each.value }}"}"#;

/// Returns the ID of the graph node that has this label.
fn node<'a>(graph: &'a str, label: &str) -> &'a str {
    let line = graph.lines().find(|line| line.contains(label)).unwrap_or_else(|| panic!("no {label} in {graph}"));
    line.trim().split([' ', '[']).next().unwrap()
}

#[test]
fn dot_groups_by_cluster_and_dashes_inferred_edges() {
    let project = Project::new();
    project.config(CONFIG);
    let outcome = project.egs("graph").run().assert_success().assert_stdout("digraph").assert_stdout("label=\"west\"");
    let labels = [r#""apps\nnamespace""#, r#""pull\npull_secret""#, r#""team[a\"<b>]\nnamespace""#];
    let [apps, pull, team] = labels.map(|label| node(&outcome.stdout, label).to_owned());
    outcome.assert_stdout(&format!("{apps} -> {pull} [style=dashed")).assert_stdout(&format!("{pull} -> {team};"));
    assert!(!project.path(".egs").exists());
}

#[test]
fn mermaid_keeps_markup_out_of_labels() {
    let project = Project::new();
    project.config(CONFIG);
    let outcome = project.egs("graph --format mermaid").run().assert_success().assert_stdout("flowchart");
    let labels = ["\"apps<br>", "\"pull<br>", "\"team[a#34;#60;b#62;]<br>"];
    let [apps, pull, team] = labels.map(|label| node(&outcome.stdout, label).to_owned());
    outcome.assert_stdout(&format!("{apps} -.-> {pull}\n")).assert_stdout(&format!("{pull} --> {team}\n"));
}
