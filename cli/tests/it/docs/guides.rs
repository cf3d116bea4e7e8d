//! Each guide in `docs/guides/` is followed from top to bottom, in a sandbox of its own. EGS is Avesha's GPU platform.

use super::shell::{follow, parse};
use super::steps::commands;
use super::{code_blocks, read};
use crate::review::in_repository;
use crate::support::{Project, files};
use crate::types::server::Server;

fn guide(file: &str) -> String {
    read(&format!("docs/guides/{file}"))
}

/// Returns the guide with a chart repository on loopback in place of the example's URL.
fn with_chart_repository(guide: &str) -> String {
    let (project, server) = (Project::new(), Server::start(None));
    let helm = |arguments: &str| project.program("helm", arguments).run().assert_success();
    helm("create cache");
    for version in ["1.4.2", "1.5.0"] {
        helm(&format!("package cache --version {version} --destination repository"));
    }
    project.copy_fixture("gpu");
    helm("package gpu-operator --destination repository");
    helm("repo index repository");
    for file in files(&project.path("repository")) {
        server.put(&format!("/{}", file.file_name().unwrap().display()), std::fs::read(&file).unwrap());
    }
    guide.replace("https://charts.example.com", &format!("http://{}", server.address))
}

#[test]
fn a_first_stack() {
    follow(&guide("first-stack.md"));
}

#[test]
fn installing_egs() {
    follow(&guide("install-egs.md"));
}

#[test]
fn upgrading() {
    follow(&with_chart_repository(&guide("upgrade.md")));
}

#[test]
fn upgrading_a_gpu_driver() {
    let guide = guide("driver-upgrade.md");
    follow(&with_chart_repository(&guide));
    let is_plan = |block: &super::CodeBlock| block.text.starts_with("Evictions");
    let in_readme = code_blocks(&read("README.md")).into_iter().find(is_plan).unwrap();
    assert!(
        guide.contains(&in_readme.text.replace("running for 12s", "running for ...")),
        "the README's plan is not the guide's"
    );
}

#[test]
fn reviewing_in_a_pull_request() {
    follow(&guide("pull-requests.md"));
}

#[test]
fn recovering_from_a_failure() {
    follow(&guide("recover.md"));
}

#[test]
fn undoing_a_bad_release() {
    follow(&guide("undo-release.md"));
}

#[test]
fn taking_over() {
    follow(&guide("take-over.md"));
}

#[test]
fn installing_in_an_air_gap() {
    follow(&with_chart_repository(&guide("air-gap.md")));
}

#[test]
fn several_environments() {
    follow(&guide("environments.md"));
}

#[test]
fn patching_a_chart() {
    follow(&guide("patches.md"));
}

#[test]
fn coming_from_helmfile() {
    follow(&guide("from-helmfile.md"));
}

#[test]
fn removing_things() {
    follow(&guide("remove.md"));
}

/// This guide needs the vendor's checkout, so only the opt-in test in `upstream::toolbox` runs it.
#[test]
fn the_commands_for_coming_from_the_scripts_parse() {
    let (project, blocks) = (Project::new(), code_blocks(&guide("from-scripts.md")));
    let lines = blocks.iter().filter(|block| block.language == "sh").flat_map(|block| commands(&block.text));
    assert_ne!(lines.inspect(|command| parse(&project, command)).count(), 0);
}

#[test]
fn every_guide_has_a_test() {
    for file in files(&in_repository("docs/guides")) {
        let name = file.file_name().unwrap().display();
        assert!(include_str!("guides.rs").contains(&format!("guide(\"{name}\")")), "no test follows {name}");
    }
}
