//! Packs and unpacks bundles for air-gapped machines. A bundle is an archive of a stack's pins from `egs.lock` and of
//! the charts and manifests that they pin.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use egs_engine::{Diagnostic, Source};

use super::file::Written;
use super::format::{self, Entries, Stacks};
use super::{Digest, Lock};
use crate::os::archive::Archive;

const PINS: &str = "egs.lock";
/// This limit is above the size of the largest download that egs accepts.
const MAX_FILE_BYTES: u64 = 2 * crate::os::tree::MAX_BYTES as u64;
const REBUILD_HELP: &str = "make it again with `egs bundle`";

/// The result of unpacking a bundle.
#[derive(Clone, Copy)]
pub struct Unpacked {
    /// The number of charts and manifests that were put in the cache.
    pub files: usize,
    /// The number of pins that were added to `egs.lock`.
    pub new_pins: usize,
}

impl Lock {
    fn stack_name(&self) -> &str {
        self.stack.get().map_or("", String::as_str)
    }

    /// Writes the bundle to `out`, and returns the number of charts and manifests in it.
    pub async fn pack(&self, out: &Path) -> Result<usize, Diagnostic> {
        let (mut archive, mut packed) = (Archive::create(out)?, BTreeSet::new());
        let mut entries = self.file.read()?.remove(self.stack_name()).unwrap_or_default();
        let mut contents = Vec::new();
        for (subject, pin) in entries.clone() {
            match self.cache.get(&pin.digest).await {
                Some(content) => contents.extend(packed.insert(pin.digest.clone()).then_some((pin.digest, content))),
                None => {
                    let warning = Diagnostic::warning(format!("{subject} is left out, since it is not in the cache"));
                    self.notifier.warn(warning.help("either its resource is skipped, or only `egs plan` can fetch it"));
                    entries.remove(&subject);
                }
            }
        }
        archive.add(PINS, format::render(&Stacks::from([(self.stack_name().to_owned(), entries)])).as_bytes())?;
        for (digest, content) in contents {
            archive.add(&format!("content/{}", digest.file_name()), &content.bytes)?;
        }
        archive.finish().map(|()| packed.len())
    }

    /// Loads the run's bundle, if it has one. Only the first call does the work.
    pub async fn load_bundle(&self) -> Result<Option<Unpacked>, Diagnostic> {
        let Some(bundle) = &self.bundle else { return Ok(None) };
        Ok(Some(*self.unpacked.get_or_try_init(|| self.unpack(bundle)).await?))
    }

    /// Puts a bundle's content in the cache and adds its pins to `egs.lock`. Fails rather than change an existing pin.
    async fn unpack(&self, bundle: &Path) -> Result<Unpacked, Diagnostic> {
        let (pins, files) = self.extract(bundle)?;
        let ours = self.entries().clone();
        if let Some((subject, _)) = pins.iter().find(|(it, pin)| ours.get(it).is_some_and(|ours| ours != *pin)) {
            return Err(Diagnostic::error(format!("egs.lock pins {subject} to other content than the bundle has"))
                .help("bring the egs.lock that the bundle was made with, or make the bundle again"));
        }
        let new_pins = pins.keys().filter(|subject| !ours.contains_key(subject)).count();
        let add = |entries: &mut Entries| {
            entries.extend(pins);
            Ok(())
        };
        if new_pins > 0
            && let Written::No(why) = self.file.update(self.stack_name(), add).await?
        {
            return Err(Diagnostic::error(why).help("run it where the folder can be written"));
        }
        Ok(Unpacked { files, new_pins })
    }

    /// Puts the bundle's files in the cache, and returns its pins and the number of files. Each file is stored under
    /// the digest of its bytes, so a path in the archive cannot escape the cache.
    fn extract(&self, bundle: &Path) -> Result<(Entries, usize), Diagnostic> {
        let invalid = |why: &dyn std::fmt::Display| {
            Diagnostic::error(format!("cannot use the bundle {}: {why}", bundle.display())).help(REBUILD_HELP)
        };
        let damaged = |error: io::Error| invalid(&error);
        let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(File::open(bundle).map_err(damaged)?));
        let mut files = archive.entries().map_err(damaged)?.map(|entry| {
            let (entry, mut bytes) = (entry?, Vec::new());
            let is_pins = entry.path()? == Path::new(PINS);
            entry.take(MAX_FILE_BYTES).read_to_end(&mut bytes).map(|_| (is_pins, bytes))
        });
        let first = files.next().transpose().map_err(damaged)?.filter(|(is_pins, _)| *is_pins);
        let (_, text) = first.ok_or_else(|| invalid(&"it is not an egs bundle"))?;
        let name = format!("{PINS} in {}", bundle.display());
        let mut stacks = format::parse(&name, &Source::new(&name, String::from_utf8_lossy(&text)))?;
        let names = Vec::from_iter(stacks.keys().cloned()).join(", ");
        // A lock file leaves out a stack that has no pins, so a bundle without stacks is valid.
        let pins = stacks.remove(self.stack_name()).or(names.is_empty().then(Entries::default));
        let pins = pins.ok_or_else(|| invalid(&format!("it is for the stack {names}, not {}", self.stack_name())))?;
        let mut missing = BTreeSet::from_iter(pins.values().map(|pin| pin.digest.clone()));
        let count = missing.len();
        for file in files {
            let (_, bytes) = file.map_err(damaged)?;
            let digest = Digest::of(&bytes);
            if missing.remove(&digest) {
                self.cache.put(&digest, bytes)?;
            }
        }
        match pins.iter().find(|(_, pin)| missing.contains(&pin.digest)) {
            Some((subject, _)) => Err(invalid(&format!("{subject} is missing from it, or damaged"))),
            None => Ok((pins, count)),
        }
    }
}
