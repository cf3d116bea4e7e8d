//! A frozen state with a record of each type, which every later egs must read. The keys are a throwaway sandbox's.

use std::path::Path;

use base64::Engine as _;
use egs_engine::Key;
use egs_state::{Resource, State};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The record at `address`, and the key of its cluster.
pub(super) fn record(address: &str) -> (Resource, Key) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../fixtures/state/v1-all-types");
    let read = |name| std::fs::read(folder.join(name)).unwrap();
    let record = serde_json::from_slice::<State>(&read("state.json")).unwrap().resources.remove(address).unwrap();
    let keys: serde_json::Value = serde_json::from_slice(&read("keys.json")).unwrap();
    let key =
        base64::engine::general_purpose::STANDARD.decode(keys[record.cluster.as_ref().unwrap()].as_str().unwrap());
    (record, Key::from_bytes(&key.unwrap()).unwrap())
}

/// Checks that `T` keeps all of a record's details, in a frozen state that has stamps, masks and readers.
pub(super) fn assert_keeps_what_is_watched<T: Serialize + DeserializeOwned>(address: &str) {
    assert_keeps::<T>(include_str!("../../../fixtures/state/v1-watched/state.json"), address);
}

/// The same, in a frozen state of the types that need no cluster.
pub(super) fn assert_keeps_what_is_local<T: Serialize + DeserializeOwned>(address: &str) {
    assert_keeps::<T>(include_str!("../../../fixtures/state/v1-local/state.json"), address);
}

fn assert_keeps<T: Serialize + DeserializeOwned>(state: &str, address: &str) {
    let state: State = serde_json::from_str(state).unwrap();
    let stored = &state.resources[address].memory.details;
    assert_eq!(&serde_json::to_value(T::deserialize(stored).unwrap()).unwrap(), stored);
}
