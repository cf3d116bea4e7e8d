//! Tests against frozen samples of each state format version. The samples are never edited, and a new format gets a new
//! folder.

use std::fs;
use std::path::{Path, PathBuf};

use futures::executor::block_on;
use serde_json::Value as Json;

use crate::{Backend, Entry, LocalBackend, State};

fn version_1() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../fixtures/state/v1")
}

fn sample(name: &str) -> String {
    fs::read_to_string(version_1().join(name)).unwrap()
}

#[test]
fn version_1_is_read_whole_with_its_journal() {
    let mut expected: Json = serde_json::from_str(&sample("state.json")).unwrap();
    let last: Json = serde_json::from_str(sample("journal.jsonl").lines().last().unwrap()).unwrap();
    expected["resources"].as_object_mut().unwrap().remove("notify").unwrap();
    expected["resources"]["agent"] = last["resource"].clone();

    let state = block_on(LocalBackend::new(version_1()).read()).unwrap().unwrap();
    assert_eq!(serde_json::to_value(state).unwrap(), expected);
}

#[test]
fn a_home_namespace_is_read() {
    let state = block_on(LocalBackend::new(version_1().with_file_name("v1-home-namespace")).read()).unwrap().unwrap();
    assert_eq!(state.clusters["shared"].home_namespace.as_deref(), Some("ml"));
}

#[test]
fn version_1_is_what_is_written() {
    let dir = tempfile::tempdir().unwrap();
    let mut writer = block_on(LocalBackend::new(dir.path().to_owned()).lock("test")).unwrap();
    let mut state: State = serde_json::from_str(&sample("state.json")).unwrap();
    state.serial -= 1;
    block_on(writer.snapshot(&mut state)).unwrap();
    for line in sample("journal.jsonl").lines().skip(1) {
        block_on(writer.append(&serde_json::from_str::<Entry>(line).unwrap())).unwrap();
    }
    for name in ["state.json", "journal.jsonl"] {
        assert_eq!(fs::read_to_string(dir.path().join(name)).unwrap(), sample(name), "{name}");
    }
}

pub(crate) fn put(address: &str) -> crate::Entry {
    let resource = crate::Resource {
        type_name: "thing".into(),
        cluster: None,
        identity: None,
        config_digest: None,
        status: crate::Status::Incomplete,
        protect: false,
        implied: false,
        timeout_seconds: 1,
        needs: vec![],
        remove_after: vec![],
        provides: vec![],
        requires: vec![],
        outputs: Default::default(),
        provider_data: crate::ProviderData::default(),
    };
    crate::Entry::Put { address: address.into(), resource: Box::new(resource) }
}
