//! A fuzz target for the files that egs writes and reads back. The input's first byte selects the file: `S` for the
//! state, `J` for its journal, `H` for the head object of a shared state, and `L` for `egs.lock`.

use std::fs;

use async_trait::async_trait;
use egs_engine::{Diagnostic, Source};
use egs_state::{Backend, Error, Lease, LocalBackend, SharedBackend, Store, Version};
use futures::FutureExt;

use crate::lock::format;

const SNAPSHOT: &[u8] = include_bytes!("../../../fixtures/state/v1/state.json");
/// The snapshot and the journal of a sample shared state, which its head object refers to.
const PARTS: [(&str, &[u8]); 2] = [
    ("state-1-4bcd35fb-0", include_bytes!("../../../fixtures/state/v1-shared/state-1-4bcd35fb-0")),
    ("journal-1-4bcd35fb-0", include_bytes!("../../../fixtures/state/v1-shared/journal-1-4bcd35fb-0")),
];

pub(super) fn files(input: &[u8]) -> Result<(), Vec<Diagnostic>> {
    let failed = |error: std::io::Error| Diagnostic::error(error.to_string());
    let dir = tempfile::tempdir().map_err(failed)?;
    let write = |name, bytes| fs::write(dir.path().join(name), bytes).map_err(failed);
    let local = LocalBackend::new(dir.path().to_owned());
    Ok(match input {
        [b'S', state @ ..] => write("state.json", state).and_then(|()| read(&local)),
        [b'J', journal @ ..] => {
            write("state.json", SNAPSHOT).and(write("journal.jsonl", journal)).and_then(|()| read(&local))
        }
        [b'H', head @ ..] => {
            read(&SharedBackend::new(std::sync::Arc::new(ReadOnlyStore(head.into())), Default::default()))
        }
        [b'L', lock @ ..] => write("egs.lock", lock).and_then(|()| {
            let stacks = format::parse("egs.lock", &Source::read(&dir.path().join("egs.lock"))?)?;
            assert_eq!(format::parse("egs.lock", &Source::new("", format::render(&stacks))).ok(), Some(stacks));
            Ok(())
        }),
        _ => Err(Diagnostic::error("no kind of file begins so")),
    }?)
}

fn read(backend: &dyn Backend) -> Result<(), Diagnostic> {
    // These backends never wait for the network, so polling the future needs no runtime.
    let mut reading = backend.read();
    loop {
        if let Some(state) = (&mut reading).now_or_never() {
            return Ok(state.map(drop)?);
        }
    }
}

/// A shared state store that holds the fuzzed head object and the sample [`PARTS`]. It rejects every write.
struct ReadOnlyStore(Vec<u8>);

#[async_trait]
impl Store for ReadOnlyStore {
    fn location(&self) -> String {
        "memory".into()
    }

    async fn prepare(&self) -> Result<(), Error> {
        Ok(())
    }

    async fn get(&self, name: &str) -> Result<Option<(Vec<u8>, Version)>, Error> {
        let found = PARTS.into_iter().chain([("head", &self.0[..])]).find(|(known, _)| *known == name);
        Ok(found.map(|(_, bytes)| (bytes.to_vec(), Version("1".into()))))
    }

    async fn put(&self, _: &str, _: &[u8], _: Option<&Version>) -> Result<Option<Version>, Error> {
        Ok(None)
    }

    async fn delete(&self, _: &str) -> Result<(), Error> {
        Err(Error::LockLost { location: self.location() })
    }

    async fn list(&self) -> Result<Vec<String>, Error> {
        Ok(PARTS.map(|(name, _)| name.to_owned()).into())
    }

    async fn get_lease(&self) -> Result<Option<(Lease, Version)>, Error> {
        Ok(None)
    }

    async fn put_lease(&self, _: &Lease, _: Option<&Version>) -> Result<Option<Version>, Error> {
        Ok(None)
    }
}
