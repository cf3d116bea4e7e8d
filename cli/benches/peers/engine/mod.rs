//! Measures the engine alone. A separate process compiles and plans a large config, with a provider that does nothing.

mod noop;

use std::fmt::Write;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::{env, fs};

use egs_engine::yaml::{self, Duplicates};
use egs_engine::{ApplyOptions, Config, Diagnostic, LoadOptions, Plan, PlanOptions, Source};
use egs_state::{Backend, LocalBackend, MemoryBackend};
use tokio::runtime::Runtime;

use self::noop::NoopProvider;
use crate::results::{Results, Tool, Work};
use crate::{Result, meter};

/// If this variable is set, the benchmark binary only plans the config in that folder, and exits.
pub const FOLDER_VARIABLE: &str = "EGS_BENCH_PLAN";
pub const SIZES: [usize; 2] = [1000, 10_000];

/// Five resources for each worker cluster: one on the hub, and four from a module.
const FLEET: &str = r#"
  registration:
    type: thing
    for_each: ${{ clusters | labelled(role="worker") }}
    cluster: hub
    needs: [item-0]
    name: ${{ each.key }}
  worker:
    type: ./worker.yaml
    for_each: ${{ clusters | labelled(role="worker") }}
    cluster: ${{ each.key }}
    with: {id: "${{ resources.registration[each.key].id }}"}
"#;
const WORKER: &str = r#"
inputs: {id: string}
resources:
  monitoring: {type: thing, value: {cluster: "${{ cluster.name }}"}}
  login: {type: thing, value: "${{ inputs.id | b64encode }}"}
  release: {type: thing, needs: [monitoring], value: '${{ {"replicas": 2} | merge({"login": resources.login.id}) }}'}
  check: {type: thing, value: "${{ resources.release.id }}"}
"#;

pub fn measure(results: &mut Results) -> Result {
    for size in SIZES {
        let folder = tempfile::tempdir()?;
        fs::write(folder.path().join("egs.yaml"), config(size)?)?;
        fs::write(folder.path().join("worker.yaml"), WORKER)?;
        let plan_of = |expected: usize| {
            let (sample, changes) = meter::run(Command::new(env::current_exe()?).env(FOLDER_VARIABLE, folder.path()))?;
            let is_right = changes == expected.to_string();
            if is_right { Ok(sample) } else { Err(format!("the plan has {changes} changes, not {expected}").into()) }
        };
        results.repeat(Work::EngineFirst(size), Tool::Egs, || plan_of(size))?;
        Runtime::new()?.block_on(apply(folder.path()))?;
        results.repeat(Work::EngineNoChange(size), Tool::Egs, || plan_of(0))?;
    }
    Ok(())
}

/// Generates a config of `size` resources. Half come from [`FLEET`]. The other half are listed one by one, and each of
/// those refers to an earlier one.
fn config(size: usize) -> Result<String> {
    let mut text = "version: 1\nname: large\nclusters:\n  hub: {context: hub}\n".to_owned();
    for number in 0..size / 10 {
        writeln!(text, "  worker-{number}: {{context: worker-{number}, labels: {{role: worker}}}}")?;
    }
    text += "resources:\n  item-0: {type: thing, cluster: hub}\n";
    for number in 1..size / 2 {
        let value = format!("{{size: {number}, parent: \"${{{{ resources.item-{}.id }}}}\"}}", number / 2);
        writeln!(text, "  item-{number}: {{type: thing, cluster: hub, value: {value}}}")?;
    }
    Ok(text + FLEET)
}

/// Plans the config in `folder`, and prints the number of changes.
pub fn plan_in(folder: &Path) -> Result {
    let plan = Runtime::new()?.block_on(plan(folder))?;
    Ok(std::io::Write::write_all(&mut std::io::stdout(), plan.changes().len().to_string().as_bytes())?)
}

async fn plan(folder: &Path) -> Result<Plan> {
    let first = |errors: Vec<Diagnostic>| errors.first().map(ToString::to_string).unwrap_or_default();
    let root = yaml::single(&Source::read(&folder.join("egs.yaml"))?, Duplicates::Refuse)?;
    let config = Config::compile(&root, folder, &NoopProvider, &LoadOptions::default()).map_err(first)?;
    let state = LocalBackend::new(folder.join("state")).read().await?;
    Ok(egs_engine::plan(&config, state, &NoopProvider, &PlanOptions::default()).await.map_err(first)?)
}

async fn apply(folder: &Path) -> Result {
    let (backend, options) = (
        MemoryBackend::default(),
        ApplyOptions {
            parallelism: 10,
            stop: Arc::default(),
            allow_data_loss: false,
            allow_evictions: false,
            commit: None,
        },
    );
    let report =
        egs_engine::apply(plan(folder).await?, backend.lock("bench").await?, &options, Arc::new(NoopProvider)).await;
    let mut state = backend.read().await?.filter(|_| report.succeeded()).ok_or("the apply failed")?;
    Ok(LocalBackend::new(folder.join("state")).lock("bench").await?.snapshot(&mut state).await?)
}
