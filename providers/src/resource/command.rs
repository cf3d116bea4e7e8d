//! The `command` resource type, which runs a program once, and again whenever its inputs change.
//!
//! The sandbox (a local simulated cluster) runs no programs. There, `stand_in` can name a simulation to trigger
//! instead.

use std::time::Duration;

use async_trait::async_trait;
use egs_engine::provider::{
    Applied, Description, Failure, Operation, PlanRequest, PlanResponse, PlannedChange, Progress, Removal,
    RemovalRequest, ResourceConfig, Step,
};
use egs_engine::schema::{Field, Shape, TypeSpec};
use egs_engine::{Diagnostic, Key, Reason, Value, mark_secrets, mark_secrets_v1, mask_arguments};
use egs_state::ProviderData;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::input::{Name, collect_failures, field_error, text, texts};
use super::offline::{OfflineRender, OnRemoval, RenderOptions};
use super::program::{self, Environment, Program};
use super::{
    Managed, ResourceType, create_or_update, description, details, forget, planned_change, preview,
    prior_provider_data, reasons, recorded_timeout, removal_running,
};
use crate::object;
use crate::os::paths;
use crate::os::process::ProcessOutput;
use crate::resource::ClusterContext;
use crate::resource::RunContext;

pub(super) const SPEC: TypeSpec = TypeSpec {
    needs_cluster: false,
    has_external_outputs: true,
    ..TypeSpec::new(
        "command",
        &[
            Field::new("run", Shape::List(&Shape::Text)).required(),
            Field::new("destroy", Shape::List(&Shape::Text)),
            Field::new("env", Shape::Map(&Shape::Text)).may_be_secret(),
            Field::new("triggers", Shape::Any).may_be_secret(),
            Field::new("files", Shape::List(&Shape::Text)),
            Field::new("secret", Shape::Bool),
            Field::new("stand_in", Shape::Text),
        ],
    )
};

const NO_DESTROY: &str = "it has no `destroy`, so what it did stays";
const SKIPPED: &str = "skipped: the sandbox runs no commands";

pub(super) struct Command;

/// What the state stores for a command. `env` and `stdout` are encrypted with the stack's key.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Details {
    destroy: Vec<String>,
    /// The encrypted `destroy` command, which is stored instead of the plain one if an argument looks like a password.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    sealed_destroy: Option<String>,
    env: Option<String>,
    stdout: Option<String>,
}

impl Details {
    fn with_destroy(self, destroy: Vec<String>, key: &Key) -> Result<Details, Diagnostic> {
        if mask_arguments(&destroy) == destroy {
            return Ok(Details { destroy, sealed_destroy: None, ..self });
        }
        Ok(Details { destroy: Vec::new(), sealed_destroy: Some(key.seal(&json!(destroy).to_string())?), ..self })
    }
}

fn outputs(inputs: &Value, stdout: Value) -> Value {
    Value::map([("stdout", stdout.secret_if(program::prints_secrets(inputs)))])
}

impl ResourceType for Command {
    fn describe(&self, config: &ResourceConfig) -> Result<Description, Vec<Failure>> {
        let inputs = &config.inputs;
        program::check(inputs)?;
        collect_failures([Name::Secret.check("stand_in", inputs.get("stand_in"))])?;
        Ok(description(None, outputs(inputs, Value::unknown())))
    }
}

#[async_trait]
impl Managed for Command {
    async fn plan(&self, cluster: &ClusterContext, request: &PlanRequest) -> Result<PlanResponse, Failure> {
        let (inputs, prior, key) = (&request.config.inputs, request.prior.as_ref(), &request.key);
        let unknown = outputs(inputs, Value::unknown());
        let mut response = PlanResponse::new(unknown, Some(prior_provider_data(request)));
        let shown =
            inputs.get("run").items().iter().map(|word| word.to_text().unwrap_or_else(|| "(known after apply)".into()));
        let stand_in = text(inputs, "stand_in").filter(|_| cluster.is_in_sandbox() && cluster.api.is_some());
        let notes = notes(cluster, &shown.collect::<Vec<_>>(), stand_in);
        let inputs = &with_contents(&cluster.run, inputs)?;
        let effective_inputs = inputs.get("files").is_map().then(|| inputs.clone());
        if !inputs.is_known() {
            return Ok(PlanResponse {
                change: Some(PlannedChange { notes, effective_inputs, ..preview(request) }),
                ..response
            });
        }
        let fields =
            ["run", "destroy", "env", "triggers"].into_iter().chain(effective_inputs.as_ref().map(|_| "files"));
        let fields = Value::map(fields.map(|field| (field, inputs.get(field).clone())));
        let digest = key.digest(&mark_secrets(&fields));
        // An older egs treated fewer inputs as secret, which gave the same inputs a different digest. It missed those
        // that only the current rule matches, and those that a `lookup` read back. Such a digest still counts as
        // unchanged.
        let older = [fields.clone(), fields.reveal().into()].map(|fields| key.digest(&mark_secrets_v1(&fields)));
        let stored = prior.map(|prior| &prior.provider_data.digest).filter(|stored| older.contains(stored));
        let mut reasons = reasons(prior, Some(stored.unwrap_or(&digest)));
        // Output that no other resource reads stays encrypted, since it may hold anything.
        let is_read = !request.outputs_read.is_empty();
        if reasons.is_empty() {
            let mut details = details::<Details>(prior)?;
            if details.sealed_destroy.as_ref().is_none_or(|sealed| key.open(sealed).is_none()) {
                details = details.with_destroy(texts(inputs.get("destroy")), key)?;
            }
            response.provider_data =
                Some(ProviderData { digest: digest.clone(), objects: Vec::new(), details: json!(details) });
            match details.stdout.and_then(|sealed| key.open(&sealed)) {
                Some(stdout) if is_read => {
                    return Ok(PlanResponse { outputs: outputs(inputs, stdout.into()), ..response });
                }
                None if is_read => reasons.push(Reason::Drift),
                _ => return Ok(response),
            }
        }
        let (environment, destroy) = (Environment::of(inputs.get("env")), texts(inputs.get("destroy")));
        let is_needed = !destroy.is_empty() && inputs.get("env").entries().next().is_some();
        let env = is_needed.then(|| key.seal(&json!(environment).to_string())).transpose()?;
        let details = Details { env, ..Details::default() }.with_destroy(destroy, key)?;
        response.provider_data =
            Some(ProviderData { digest: digest.clone(), objects: Vec::new(), details: json!(details) });
        let program = Program {
            cluster: cluster.clone(),
            words: texts(inputs.get("run")),
            environment,
            timeout: request.timeout,
        };
        let stand_in = stand_in.map(str::to_owned);
        let run = Run { program, stand_in, inputs: inputs.clone(), key: key.clone(), digest, details, is_read };
        response.change = Some(PlannedChange {
            notes,
            effective_inputs,
            cost: Duration::from_secs(5),
            ..planned_change(create_or_update(prior), reasons, run)
        });
        Ok(response)
    }

    async fn render_inputs(&self, run: &RunContext, config: &ResourceConfig) -> Result<Value, Failure> {
        // An unreadable file is not an error here, since it may be kept out of the Git repository.
        Ok(with_contents(run, &config.inputs).unwrap_or_else(|_| config.inputs.clone()))
    }

    async fn render_offline(
        &self,
        _: &RunContext,
        config: &ResourceConfig,
        _: RenderOptions,
    ) -> Result<OfflineRender, Failure> {
        let title = |field| {
            let list = config.inputs.get(field);
            let words = if list.is_unknown() { std::slice::from_ref(list) } else { list.items() };
            let words = words.iter().map(|word| word.to_text().unwrap_or_else(|| "(known only live)".into()));
            (!list.is_null()).then(|| runs(&Vec::from_iter(words)))
        };
        let on_removal = title("destroy").map_or(OnRemoval::Leaves(NO_DESTROY.into()), OnRemoval::DeletesWithNote);
        Ok(OfflineRender {
            title: title("run"),
            rendered_objects: Some(Vec::new()),
            on_removal,
            ..OfflineRender::default()
        })
    }

    async fn plan_removal(
        &self,
        cluster: &ClusterContext,
        &RemovalRequest { record, key, .. }: &RemovalRequest<'_>,
    ) -> Result<Removal, Failure> {
        let Details { destroy, sealed_destroy, env, .. } = details(Some(record))?;
        let lost = |field: &str| {
            Diagnostic::error(format!("the key to its stored `{field}` is not here"))
                .help("apply it once more from this machine, and then remove it")
        };
        let opened = sealed_destroy.map_or(Some(destroy), |sealed| serde_json::from_str(&key.open(&sealed)?).ok());
        let destroy = opened.ok_or_else(|| lost("destroy"))?;
        if destroy.is_empty() {
            return Ok(forget(NO_DESTROY));
        }
        let opened = env.map_or(Some(Environment::default()), |sealed| serde_json::from_str(&key.open(&sealed)?).ok());
        let environment = opened.ok_or_else(|| lost("env"))?;
        let notes = notes(cluster, &destroy, None);
        let program =
            Program { cluster: cluster.clone(), words: destroy, environment, timeout: recorded_timeout(record) };
        Ok(removal_running(Vec::new(), notes, program))
    }
}

/// Returns the inputs with `files` as a map from each path to the digest of its contents. The digests are marked as
/// secret, since a file may hold passwords.
fn with_contents(run: &RunContext, inputs: &Value) -> Result<Value, Failure> {
    let entry = |path: String| {
        let bytes = paths::read_plain_file(&paths::resolve(&run.settings.dir, &path));
        let bytes =
            bytes.map_err(|error| field_error("files", format!("cannot read {path}: {error}"), "check the path"))?;
        Ok((path, Value::from(hex::encode(Sha256::digest(bytes))).into_secret()))
    };
    let entries = texts(inputs.get("files")).into_iter().map(entry).collect::<Result<Vec<_>, Failure>>()?;
    let is_whole = !entries.is_empty() && inputs.get("files").is_known();
    Ok(if is_whole { inputs.with("files", Value::map(entries)) } else { inputs.clone() })
}

fn runs(words: &[String]) -> String {
    format!("runs {}", shell_words::join(mask_arguments(words)))
}

fn notes(cluster: &ClusterContext, words: &[String], stand_in: Option<&str>) -> Vec<String> {
    let instead = stand_in.map_or(SKIPPED.into(), |name| format!("in the sandbox, the stand-in {name} simulates it"));
    [runs(words)].into_iter().chain(cluster.is_in_sandbox().then_some(instead)).collect()
}

async fn stdout(program: &Program, progress: &dyn Progress) -> Result<String, Diagnostic> {
    if program.cluster.is_in_sandbox() {
        progress.warn(SKIPPED);
        return Ok(String::new());
    }
    let ProcessOutput { status, stdout, stderr } = program.output().await?;
    let error = || Diagnostic::error(format!("{} failed ({status})\n{stderr}", program.name()).trim_end());
    if status.success() { Ok(stdout) } else { Err(error()) }
}

/// Triggers the sandbox's simulation of the command, by writing the ConfigMap that the simulation watches for.
async fn trigger_stand_in(cluster: &ClusterContext, name: &str) -> Result<String, Diagnostic> {
    let config_map = object::core("ConfigMap", Some("kube-system"), &format!("stand-in-{name}"));
    let body = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": config_map.name}});
    cluster
        .api()?
        .apply(&config_map, &body)
        .await
        .map(|_| String::new())
        .map_err(|error| error.on("write", &config_map))
}

#[async_trait]
impl Operation for Program {
    async fn run(&self, step: &Step<'_>) -> Result<Option<Applied>, Failure> {
        stdout(self, step.progress).await?;
        Ok(None)
    }
}

/// The operation that runs the command and stores its output.
struct Run {
    program: Program,
    stand_in: Option<String>,
    inputs: Value,
    key: Key,
    digest: String,
    details: Details,
    /// Whether another resource reads the command's output.
    is_read: bool,
}

#[async_trait]
impl Operation for Run {
    async fn run(&self, step: &Step<'_>) -> Result<Option<Applied>, Failure> {
        /// Longer output that no resource reads is probably a log, and would only bloat the state.
        const MAX_UNREAD_BYTES: usize = 16 << 10;
        let stdout = match &self.stand_in {
            Some(name) => trigger_stand_in(&self.program.cluster, name).await?,
            None => stdout(&self.program, step.progress).await?,
        };
        let sealed = (self.is_read || stdout.len() <= MAX_UNREAD_BYTES).then(|| self.key.seal(&stdout)).transpose()?;
        let provider_data = ProviderData {
            digest: self.digest.clone(),
            objects: Vec::new(),
            details: json!(Details { stdout: sealed, ..self.details.clone() }),
        };
        Ok(Some(Applied {
            outputs: outputs(&self.inputs, if self.is_read { stdout.into() } else { Value::unknown() }),
            provider_data,
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::resource::sample;

    #[test]
    fn a_state_record_from_a_released_version_is_read() {
        let (record, key) = sample::record("note");
        let Details { destroy, env, stdout, .. } = details(Some(&record)).unwrap();
        let Environment { plain, secret } = serde_json::from_str(&key.open(&env.unwrap()).unwrap()).unwrap();
        assert_eq!((destroy.join(" "), key.open(&stdout.unwrap())), ("echo undone".into(), Some("done".into())));
        assert_eq!([&plain["MODE"], &secret["TOKEN"]], ["plain", "sample"]);
    }
}
