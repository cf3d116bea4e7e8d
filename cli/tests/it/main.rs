//! End-to-end tests of the `egs` binary, against real API servers and real Helm. All tests are in one binary, so that
//! there is only one link step.
#![cfg(test)]

mod apply;
mod audit;
mod connections;
mod convergence;
mod demo;
mod diagnostics;
mod docs;
mod gpus;
mod graph;
mod guards;
mod input;
mod installer;
mod interrupt;
mod layers;
mod leaks;
mod least_privilege;
mod logging;
mod managed_platforms;
mod messages;
mod node;
mod oracle;
mod plan;
mod platforms;
mod queries;
mod readiness;
mod releases;
mod review;
mod safety;
mod sandbox;
mod saved_plan;
mod schemas;
mod secret_command;
mod shared_state;
mod speed;
mod support;
mod survival;
mod targets;
mod teams;
mod toolbox;
mod truth;
mod types;
mod upstream;
mod usage;
mod writer;

#[test]
fn every_test_file_is_declared_as_a_module() {
    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it");
    for entry in std::fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        let module = path.file_stem().unwrap().to_str().unwrap();
        let is_declared = include_str!("main.rs").contains(&format!("mod {module};"));
        assert!(is_declared || module == "main", "main.rs lacks `mod {module};`");
    }
}
