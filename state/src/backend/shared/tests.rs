//! Tests the locking and write protocol of the shared backend. The in-memory store adds seeded delays and loses
//! responses, and the clock is simulated.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Mutex as Lock;

use futures::future::join_all;
use tokio::time::{Instant, sleep};

use super::*;
use crate::Entry;
use crate::tests::put;

const TERM: Duration = Duration::from_secs(30);

/// The in-memory storage service that all the simulated machines share.
#[derive(Default)]
struct Service {
    values: Lock<BTreeMap<String, (Vec<u8>, Version)>>,
    bytes_written: Lock<usize>,
}

/// One machine's unreliable connection to the service.
struct Connection {
    service: Arc<Service>,
    rng: Lock<fastrand::Rng>,
    /// One write in this many succeeds but reports a conflict, as when a client retries after a lost response. Zero
    /// means never.
    repeats_one_in: u32,
    /// On one call in this many, the machine pauses for several lease terms, before or after the call arrives. Zero
    /// means never.
    stalls_one_in: u32,
    /// When the current pause ends.
    wakes: Lock<Instant>,
}

impl Connection {
    fn happens(&self, one_in: u32) -> bool {
        one_in > 0 && self.rng.lock().unwrap().u32(..one_in) == 0
    }

    async fn network_delay(&self) {
        if self.happens(self.stalls_one_in) {
            *self.wakes.lock().unwrap() = Instant::now() + TERM * 3;
        }
        let asleep = self.wakes.lock().unwrap().duration_since(Instant::now());
        let on_the_way = Duration::from_millis(self.rng.lock().unwrap().u64(..20));
        sleep(asleep + on_the_way).await;
    }

    async fn call<T>(&self, work: impl FnOnce(&mut BTreeMap<String, (Vec<u8>, Version)>) -> T) -> Result<T, Error> {
        self.network_delay().await;
        let answer = work(&mut self.service.values.lock().unwrap());
        self.network_delay().await;
        Ok(answer)
    }
}

#[async_trait]
impl Store for Connection {
    fn location(&self) -> String {
        "memory".into()
    }

    async fn prepare(&self) -> Result<(), Error> {
        Ok(())
    }

    async fn get(&self, name: &str) -> Result<Option<(Vec<u8>, Version)>, Error> {
        self.call(|values| values.get(name).cloned()).await
    }

    async fn put(&self, name: &str, bytes: &[u8], over: Option<&Version>) -> Result<Option<Version>, Error> {
        self.call(|values| {
            let mut written = self.service.bytes_written.lock().unwrap();
            *written += bytes.len();
            let version = Version(written.to_string());
            (values.get(name).map(|(_, version)| version) == over)
                .then(|| values.insert(name.into(), (bytes.into(), version.clone())))
                .and_then(|_| (!self.happens(self.repeats_one_in)).then_some(version))
        })
        .await
    }

    async fn delete(&self, name: &str) -> Result<(), Error> {
        self.call(|values| _ = values.remove(name)).await
    }

    async fn list(&self) -> Result<Vec<String>, Error> {
        self.call(|values| values.keys().cloned().collect()).await
    }

    async fn get_lease(&self) -> Result<Option<(Lease, Version)>, Error> {
        Ok(self.get("lock").await?.map(|(bytes, version)| (serde_json::from_slice(&bytes).unwrap(), version)))
    }

    async fn put_lease(&self, lease: &Lease, over: Option<&Version>) -> Result<Option<Version>, Error> {
        self.put("lock", &serde_json::to_vec(lease).unwrap(), over).await
    }
}

fn flaky(service: &Arc<Service>, seed: u64, repeats_one_in: u32, stalls_one_in: u32) -> SharedBackend {
    let (rng, wakes) = (fastrand::Rng::with_seed(seed).into(), Instant::now().into());
    SharedBackend::new(
        Arc::new(Connection { service: service.clone(), rng, repeats_one_in, stalls_one_in, wakes }),
        TERM,
    )
}

fn machine(service: &Arc<Service>) -> SharedBackend {
    flaky(service, 0, 0, 0)
}

async fn begin(backend: &SharedBackend, holder: &str) -> Result<(Box<dyn Writer>, State), Error> {
    let mut writer = backend.lock(holder).await?;
    let mut state = backend.read().await?.unwrap_or_else(|| State::new("s".into(), "l".into()));
    writer.snapshot(&mut state).await?;
    Ok((writer, state))
}

/// Returns a journal entry that holds `size` random characters, which barely compress.
fn large_entry(address: &str, size: usize) -> Entry {
    let Entry::Put { address, mut resource } = put(address) else { unreachable!() };
    let mut rng = fastrand::Rng::with_seed(1);
    resource.provider_data.digest = std::iter::repeat_with(|| rng.alphanumeric()).take(size).collect();
    Entry::Put { address, resource }
}

#[tokio::test(start_paused = true)]
async fn a_living_holder_keeps_the_lock_and_a_dead_one_loses_it_after_one_term() {
    let service = Arc::default();
    let (mut writer, _) = begin(&machine(&service), "first").await.unwrap();
    sleep(TERM * 10).await;
    let refused = machine(&service).lock("second").await;
    assert!(matches!(refused, Err(Error::Locked { holder }) if holder.starts_with("first, since 20")));
    writer.append(&put("a")).await.unwrap();
    drop(writer);
    let died = Instant::now();
    let (_, state) = begin(&machine(&service), "second").await.unwrap();
    assert!((TERM..TERM * 2).contains(&died.elapsed()) && state.resources.contains_key("a"));
}

#[tokio::test(start_paused = true)]
async fn a_writer_whose_lock_was_broken_writes_nothing() {
    let service = Arc::default();
    let (mut writer, mut state) = begin(&machine(&service), "first").await.unwrap();
    let other = machine(&service);
    assert!(matches!(other.break_lock("someone else").await, Err(Error::Locked { .. })));
    other.break_lock(&other.holder().await.unwrap().unwrap()).await.unwrap();
    let before = other.read().await.unwrap();
    assert!(matches!(writer.append(&put("a")).await, Err(Error::LockLost { .. })));
    assert!(matches!(writer.snapshot(&mut state).await, Err(Error::LockLost { .. })));
    assert_eq!((other.read().await.unwrap(), other.holder().await.unwrap()), (before, None));
}

#[tokio::test(start_paused = true)]
async fn stalled_writers_lose_no_confirmed_write_and_cause_no_stale_read() {
    let mut takeovers = 0;
    for seed in 0..60 {
        fastrand::seed(seed);
        let (service, confirmed) = (Arc::default(), Lock::new(Vec::new()));
        let run = async |backend: &SharedBackend, name: String| {
            let (mut writer, mut state) = begin(backend, &name).await?;
            for step in 0..4 {
                let entry = large_entry(&format!("{name}-{step}"), if step == 1 { 17_000 } else { 10 });
                writer.append(&entry).await?;
                confirmed.lock().unwrap().push(format!("{name}-{step}"));
                entry.apply_to(&mut state);
            }
            writer.snapshot(&mut state).await
        };
        let writers = (0..4).map(async |number| {
            let backend = flaky(&service, seed * 10 + number, 8, 40);
            for attempt in 0.. {
                let outcome = run(&backend, format!("{number}.{attempt}")).await;
                backend.release().await.unwrap();
                match outcome {
                    Ok(()) => return 0,
                    Err(Error::Locked { .. }) => {}
                    Err(Error::LockLost { .. }) => return 1,
                    Err(other) => panic!("seed {seed}: {other}"),
                }
            }
            unreachable!()
        });
        let check = async || {
            let wanted = confirmed.lock().unwrap().clone();
            let found = flaky(&service, seed, 0, 0).read().await.unwrap().map(|state| state.resources);
            assert!(wanted.iter().all(|name| found.as_ref().unwrap().contains_key(name)), "seed {seed}");
        };
        let reading = async {
            loop {
                check().await;
                sleep(Duration::from_secs(20)).await;
            }
        };
        tokio::select! {
            lost = join_all(writers) => takeovers += lost.iter().sum::<u32>(),
            () = reading => {}
        }
        check().await;
    }
    assert!(takeovers > 10, "only {takeovers} locks were lost");
}

#[tokio::test(start_paused = true)]
async fn a_reader_that_is_overtaken_by_a_snapshot_reads_again() {
    let service = Arc::default();
    let (mut writer, mut state) = begin(&machine(&service), "me").await.unwrap();
    for seed in 0..20 {
        let entry = large_entry(&seed.to_string(), 17_000);
        writer.append(&entry).await.unwrap();
        entry.apply_to(&mut state);
        let reader = flaky(&service, seed, 0, 3);
        let (read, written) = tokio::join!(reader.read(), writer.snapshot(&mut state));
        written.unwrap();
        assert_eq!(read.unwrap().unwrap().resources, state.resources);
    }
}

#[tokio::test(start_paused = true)]
async fn an_append_has_constant_cost_and_a_snapshot_deletes_unused_parts() {
    let service = Arc::<Service>::default();
    let (mut writer, mut state) = begin(&machine(&service), "me").await.unwrap();
    let mut totals = Vec::new();
    for step in 0..600 {
        writer.append(&large_entry(&format!("{step:04}"), 1000)).await.unwrap();
        totals.push(*service.bytes_written.lock().unwrap());
    }
    assert!(totals[599] - totals[499] < (totals[100] - totals[0]) * 5 / 4);
    assert_eq!(machine(&service).read().await.unwrap().unwrap().resources.len(), 600);
    for _ in 0..25 {
        writer.snapshot(&mut state).await.unwrap();
    }
    assert_eq!(machine(&service).history().await.unwrap().len(), 20);
    assert_eq!(service.values.lock().unwrap().len(), 20 + ["head", "lock"].len());
}

#[tokio::test(start_paused = true)]
async fn damage_is_never_an_empty_state_and_a_snapshot_restores_it() {
    let corruptions: [fn(&str, &mut Vec<u8>) -> bool; 4] = [
        |name, _| name != "head",
        |name, _| !name.starts_with("state-"),
        |name, bytes| (bytes.truncate(if name == "head" { 9 } else { usize::MAX }), true).1,
        |name, bytes| (bytes[30] ^= u8::from(name.starts_with("state-")), true).1,
    ];
    for (position, corrupt) in corruptions.into_iter().enumerate() {
        let service = Arc::<Service>::default();
        let backend = machine(&service);
        let (_, mut state) = begin(&backend, "me").await.unwrap();
        backend.release().await.unwrap();
        service.values.lock().unwrap().retain(|name, (bytes, _)| corrupt(name, bytes));
        let mut writer = backend.lock("me").await.unwrap();
        assert!(matches!(backend.read().await, Err(Error::DamagedShared { .. })));
        let before = backend.read_revision(1).await.ok().flatten();
        assert_eq!(before.as_ref(), (position % 2 == 0).then_some(&state), "only the head is harmed");
        writer.snapshot(&mut state).await.unwrap();
        assert_eq!(backend.read_revision(1).await.ok().flatten(), before);
        assert_eq!(backend.read().await.unwrap(), Some(state));
    }
}

#[tokio::test(start_paused = true)]
async fn the_released_layout_is_read() {
    let (service, folder) =
        (Arc::<Service>::default(), Path::new(env!("CARGO_MANIFEST_DIR")).join("../fixtures/state"));
    for entry in std::fs::read_dir(folder.join("v1-shared")).unwrap().flatten() {
        let value = (std::fs::read(entry.path()).unwrap(), Version("0".into()));
        service.values.lock().unwrap().insert(entry.file_name().into_string().unwrap(), value);
    }
    let backend = machine(&service);
    let state = backend.read().await.unwrap().unwrap();
    let statuses = Vec::from_iter(state.resources.iter().map(|(address, record)| (address.as_str(), record.status)));
    assert_eq!(statuses, [("big", crate::Status::Applied), ("slow", crate::Status::Incomplete)]);
    assert!(backend.holder().await.unwrap().unwrap().starts_with("`egs apply`"));
    assert_eq!(backend.read_revision(backend.history().await.unwrap()[0].serial).await.unwrap().unwrap().serial, 1);
}

#[tokio::test(start_paused = true)]
async fn a_damaged_or_newer_state_is_left_alone_and_leads_to_its_last_good_version() {
    let rewrite = |old: &'static str, new: &'static str| {
        move |bytes: &mut Vec<u8>| *bytes = String::from_utf8_lossy(bytes).replace(old, new).into_bytes()
    };
    type Corruption<'a> = &'a dyn Fn(&mut Vec<u8>);
    let cases: [(&str, Corruption, &str, u64); 4] = [
        ("state-2", &|bytes| bytes.truncate(20), "the last good version is serial 1", 1),
        ("head", &|bytes| bytes.truncate(20), "the last good version is serial 2", 2),
        ("head", &rewrite("\"parts\":1", "\"parts\":99999999999"), "the last good version is serial 2", 2),
        ("head", &rewrite("\"format_version\":1", "\"format_version\":2"), "has format version 2", 2),
    ];
    for (corrupted, corrupt, message, serial) in cases {
        let service = Arc::<Service>::default();
        let backend = machine(&service);
        let (mut writer, mut state) = begin(&backend, "me").await.unwrap();
        writer.snapshot(&mut state).await.unwrap();
        backend.release().await.unwrap();
        let stored = || service.values.lock().unwrap();
        corrupt(&mut stored().iter_mut().find(|(name, _)| name.starts_with(corrupted)).unwrap().1.0);
        let corrupted_value = || stored().iter().find(|(name, _)| name.starts_with(corrupted)).unwrap().1.clone();
        let before = corrupted_value();

        let error = begin(&backend, "me").await.err().unwrap();
        backend.release().await.unwrap();
        assert!(error.to_string().contains(message), "{error}");
        assert_eq!(corrupted_value(), before);
        let mut good = backend.read_revision(serial).await.unwrap().unwrap();
        match backend.lock("me").await {
            Ok(mut writer) => {
                writer.snapshot(&mut good).await.unwrap();
                assert_eq!(backend.read().await.unwrap(), Some(good));
            }
            Err(refusal) => assert!(matches!((error, refusal), (Error::TooNew { .. }, Error::TooNew { .. }))),
        }
    }
}
