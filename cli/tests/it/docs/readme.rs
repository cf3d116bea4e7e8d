//! The README must show a real plan, and list every page.

use super::{code_blocks, read};
use crate::review::in_repository;
use crate::support::Project;

const DB: &str = "
apiVersion: v1
kind: Secret
metadata: {name: db-login}
stringData: {password: the-database-password}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: db}
spec:
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec: {containers: [{name: db, image: 'postgres:{{ .Values.tag }}'}]}
";

const AGENT: &str = "
apiVersion: v1
kind: Secret
metadata: {name: agent}
stringData: {password: '{{ .Values.password }}'}
";

#[test]
fn the_readme_shows_the_plan_of_its_config() {
    let blocks = code_blocks(&read("README.md"));
    let block = |language: &str| &blocks.iter().find(|block| block.language == language).unwrap().text;
    let project = Project::with_own_sandbox();
    for (chart, template) in [("db", DB), ("agent", AGENT)] {
        project.write(&format!("charts/{chart}/Chart.yaml"), &format!("apiVersion: v2\nname: {chart}\nversion: 1.0.0"));
        project.write(&format!("charts/{chart}/templates/all.yaml"), template);
    }
    project.write("egs.yaml", block("yaml"));
    project.replace("egs.yaml", "17.2", "17.1");
    project.apply();

    project.write("egs.yaml", block("yaml"));
    let plan = project.egs("plan --sandbox").run().assert_success().stdout;
    assert!(plan.trim() == block("text").trim(), "README.md should show:\n{plan}");
}

#[test]
fn the_readme_links_to_every_guide_and_reference_page() {
    let readme = read("README.md");
    for folder in ["docs/guides", "docs/reference"] {
        for entry in std::fs::read_dir(in_repository(folder)).unwrap() {
            let page = format!("{folder}/{}", entry.unwrap().file_name().display());
            assert!(!page.ends_with(".md") || readme.contains(&format!("]({page})")), "README.md lacks {page}");
        }
    }
}
