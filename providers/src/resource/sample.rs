//! Test helpers that load state files written by released versions of egs, which every later version must be able to
//! read. The encryption keys in the fixtures come from a throwaway sandbox.

use std::path::Path;

use base64::Engine as _;
use egs_engine::Key;
use egs_state::{Resource, State};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Returns the state record at `address`, and the encryption key of its cluster.
pub(super) fn record(address: &str) -> (Resource, Key) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../fixtures/state/v1-all-types");
    let read = |name| std::fs::read(folder.join(name)).unwrap();
    let record = serde_json::from_slice::<State>(&read("state.json")).unwrap().resources.remove(address).unwrap();
    let keys: serde_json::Value = serde_json::from_slice(&read("keys.json")).unwrap();
    let key =
        base64::engine::general_purpose::STANDARD.decode(keys[record.cluster.as_ref().unwrap()].as_str().unwrap());
    (record, Key::from_bytes(&key.unwrap()).unwrap())
}

/// Asserts that a record's details survive a round trip through `T`, using the fixture that has drift-detection data.
pub(super) fn assert_drift_fixture_round_trips<T: Serialize + DeserializeOwned>(address: &str) {
    assert_round_trips::<T>(include_str!("../../../fixtures/state/v1-watched/state.json"), address);
}

/// Asserts that a record's details survive a round trip through `T`, using the fixture for the types that need no
/// cluster.
pub(super) fn assert_local_fixture_round_trips<T: Serialize + DeserializeOwned>(address: &str) {
    assert_round_trips::<T>(include_str!("../../../fixtures/state/v1-local/state.json"), address);
}

fn assert_round_trips<T: Serialize + DeserializeOwned>(state: &str, address: &str) {
    let state: State = serde_json::from_str(state).unwrap();
    let stored = &state.resources[address].provider_data.details;
    assert_eq!(&serde_json::to_value(T::deserialize(stored).unwrap()).unwrap(), stored);
}
