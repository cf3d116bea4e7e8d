//! The test harness: a config, a state and fake clusters, driven as the command line would drive them.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use egs_state::{Backend, Entry, MemoryBackend, State, Writer};

use super::fake::Cloud;
use crate::yaml::{self, Duplicates};
use crate::{ApplyOptions, Config, Diagnostic, Event, LoadOptions, Observer, Plan, PlanOptions, Report, Source, Value};

pub const ONE_CLUSTER: &str = "version: 1\nname: test\nclusters: {hub: {}}\n";
pub const FLEET: &str =
    "version: 1\nname: test\nclusters: {hub: {}, east: {labels: {role: worker}}, west: {labels: {role: worker}}}\n";

#[derive(Default)]
pub struct Stack {
    pub cloud: Cloud,
    pub backend: MemoryBackend,
    pub text: String,
    pub dir: PathBuf,
    pub load: LoadOptions,
    pub options: PlanOptions,
    pub refuses_data_loss: bool,
    pub parallelism: Option<usize>,
    /// The address after whose step the user presses Ctrl-C.
    pub stop_after: Option<&'static str>,
    /// The progress messages and warnings of the applies so far.
    pub messages: Arc<Mutex<Vec<String>>>,
}

pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(future)
}

impl Stack {
    /// Creates a stack. `resources` is the indented text under that key, and may continue with other top-level keys.
    pub fn new(header: &str, resources: &str) -> Stack {
        let mut stack = Stack::default();
        stack.write(header, resources);
        stack
    }

    pub fn applied(header: &str, resources: &str) -> Stack {
        let stack = Stack::new(header, resources);
        stack.converge();
        stack
    }

    pub fn write(&mut self, header: &str, resources: &str) {
        self.text = format!("{header}resources:{resources}\n");
    }

    pub fn edit(&mut self, old: &str, new: &str) {
        assert!(self.text.contains(old), "the config has no `{old}`");
        self.text = self.text.replace(old, new);
    }

    pub fn target(&mut self, addresses: &[&str]) {
        self.options.selection.targets = addresses.iter().map(|address| address.to_string()).collect();
    }

    /// Returns an independent copy of the stack, with its own clusters and state.
    pub fn fork(&self) -> Stack {
        let fork = Stack { text: self.text.clone(), options: self.options.clone(), ..Stack::default() };
        *fork.cloud.lock() = self.cloud.lock().clone();
        if let Some(mut state) = block_on(self.backend.read()).unwrap() {
            block_on(async { fork.backend.lock("fork").await?.snapshot(&mut state).await }).unwrap();
        }
        fork
    }

    pub fn compile(&self) -> Result<Config, Vec<Diagnostic>> {
        let root = yaml::single(&Source::new("egs.yaml", &self.text), Duplicates::Refuse)?;
        Config::compile(&root, &self.dir, &self.cloud, &self.load)
    }

    pub fn try_plan(&self) -> Result<Plan, Vec<Diagnostic>> {
        let config = self.compile()?;
        block_on(async { crate::plan(&config, self.backend.read().await.unwrap(), &self.cloud, &self.options).await })
    }

    #[track_caller]
    pub fn plan(&self) -> Plan {
        self.try_plan().unwrap_or_else(|errors| panic!("{errors:#?}\n{}", self.text))
    }

    /// Returns the errors of a plan that must fail, as `file:line: message (help)`.
    #[track_caller]
    pub fn errors(&self) -> Vec<String> {
        self.try_plan().err().expect("planning should fail").iter().map(|error| format!("{error:?}")).collect()
    }

    /// Returns the plan as sorted lines of action and address. A preview, which is planned again during the apply, ends
    /// in `?`.
    #[track_caller]
    pub fn changes(&self) -> Vec<String> {
        let line = |change: &crate::Change| {
            format!("{} {}{}", change.action.as_str(), change.address, if change.deferred { "?" } else { "" })
        };
        let mut lines: Vec<String> = self.plan().changes().iter().map(line).collect();
        lines.sort();
        lines
    }

    #[track_caller]
    pub fn apply(&self) -> Report {
        self.apply_plan(self.plan())
    }

    pub fn apply_plan(&self, plan: Plan) -> Report {
        let mut contents = self.cloud.lock();
        (contents.log, contents.ticks) = (Vec::new(), 0);
        drop(contents);
        let options = ApplyOptions {
            commit: None,
            parallelism: self.parallelism.unwrap_or(8),
            stop: Arc::default(),
            allow_evictions: false,
            allow_data_loss: !self.refuses_data_loss,
        };
        let observer =
            TestObserver { messages: self.messages.clone(), stop: options.stop.clone(), stop_after: self.stop_after };
        block_on(async {
            let writer = FaultyWriter(self.backend.lock("test").await.unwrap(), self.cloud.clone());
            crate::apply(plan, Box::new(writer), &options, Arc::new(observer)).await
        })
    }

    /// Applies, and checks that it worked and that the next plan is empty.
    #[track_caller]
    pub fn converge(&self) -> Report {
        let report = self.apply();
        assert!(
            report.succeeded(),
            "{:#?}\nnot started: {:?}\n{:?}\n{}",
            report.errors,
            report.not_started,
            self.log(),
            self.text
        );
        if !self.options.destroy || self.options.selection.targets.is_empty() {
            assert_eq!(self.changes(), [""; 0], "the plan after an apply\n{}", self.text);
        }
        report
    }

    #[track_caller]
    pub fn destroy(&mut self) {
        self.options.destroy = true;
        self.converge();
        self.options.destroy = false;
    }

    pub fn state(&self) -> State {
        block_on(self.backend.read()).unwrap().unwrap()
    }

    pub fn recorded(&self) -> Vec<String> {
        block_on(self.backend.read()).unwrap().into_iter().flat_map(|state| state.resources.into_keys()).collect()
    }

    /// Returns all live objects, as `cluster:name`.
    pub fn objects(&self) -> Vec<String> {
        let contents = self.cloud.lock();
        let clusters = contents.clusters.iter();
        clusters.flat_map(|(cluster, held)| held.objects.keys().map(move |name| format!("{cluster}:{name}"))).collect()
    }

    /// Returns the clusters that hold the stack record.
    pub fn clusters_with_stack_record(&self) -> Vec<String> {
        let contents = self.cloud.lock();
        contents.clusters.iter().filter(|(_, held)| held.stack_record.is_some()).map(|(name, _)| name.clone()).collect()
    }

    #[track_caller]
    pub fn value(&self, cluster: &str, name: &str) -> serde_json::Value {
        self.cloud.get(cluster, name).map(|live| Value::reveal(&live.value)).expect("it should exist")
    }

    /// Returns what the last apply did to the clusters.
    pub fn log(&self) -> Vec<String> {
        self.cloud.lock().log.clone()
    }

    #[track_caller]
    pub fn assert_order(&self, lines: &[&str]) {
        let log = self.log();
        let positions: Vec<_> = lines.iter().map(|line| log.iter().position(|logged| logged == line)).collect();
        assert!(positions.iter().all(Option::is_some) && positions.is_sorted(), "{lines:?} in {log:?}\n{}", self.text);
    }
}

#[track_caller]
pub fn assert_one_contains(errors: &[impl std::fmt::Debug], words: &str) {
    assert!(errors.len() == 1 && format!("{:?}", errors[0]).contains(words), "one `{words}` in {errors:#?}");
}

struct TestObserver {
    messages: Arc<Mutex<Vec<String>>>,
    stop: Arc<AtomicBool>,
    stop_after: Option<&'static str>,
}

impl Observer for TestObserver {
    fn event(&self, event: Event<'_>) {
        match event {
            Event::Status(_, text) | Event::Warned(_, text) => self.messages.lock().unwrap().push(text.to_owned()),
            Event::Done(task, _) if self.stop_after == Some(task.address.as_str()) => {
                self.stop.store(true, Ordering::Relaxed)
            }
            _ => {}
        }
    }
}

/// A state writer whose writes count towards the injected fault, and can fail by it.
struct FaultyWriter(Box<dyn Writer>, Cloud);

impl FaultyWriter {
    fn tick(&self) -> Result<(), egs_state::Error> {
        self.1
            .tick()
            .map_err(|error| egs_state::Error::Io { path: "state".into(), source: std::io::Error::other(error) })
    }
}

#[async_trait]
impl Writer for FaultyWriter {
    async fn snapshot(&mut self, state: &mut State) -> Result<(), egs_state::Error> {
        self.tick()?;
        self.0.snapshot(state).await
    }

    async fn append(&mut self, entry: &Entry) -> Result<(), egs_state::Error> {
        self.tick()?;
        self.0.append(entry).await
    }
}
