//! The `probe` resource type, which runs a read-only program at every plan, and exposes its exit code and output.

use async_trait::async_trait;
use egs_engine::Value;
use egs_engine::provider::{Description, Failure, OutputCheck, PlanRequest, Progress, ReadResult, ResourceConfig};
use egs_engine::schema::{Field, Shape, TypeSpec};
use serde_json::json;

use super::input::texts;
use super::program::{self, Environment, Program};
use super::{Reader, ResourceType, description};
use crate::cluster::Waiter;
use crate::os::process::ProcessOutput;
use crate::resource::ClusterContext;

pub(super) const SPEC: TypeSpec = TypeSpec {
    reads_only: true,
    needs_cluster: false,
    ..TypeSpec::new(
        "probe",
        &[
            Field::new("run", Shape::List(&Shape::Text)).required(),
            Field::new("env", Shape::Map(&Shape::Text)).may_be_secret(),
            Field::new("secret", Shape::Bool),
        ],
    )
};

pub(super) struct Probe;

fn outputs(inputs: &Value, ran: bool, code: i32, stdout: &str, stderr: &str) -> Value {
    let printed = Value::from(json!({"stdout": stdout, "stderr": stderr})).secret_if(program::prints_secrets(inputs));
    Value::from(json!({"ran": ran, "code": code})).merged(&printed)
}

/// Describes how the program ended, for a message about an `until` that does not hold.
fn summary(ended: &ProcessOutput, is_secret: bool) -> String {
    let code = ended.status.code().map_or("was killed by a signal".into(), |code| format!("exited with code {code}"));
    match ended.stderr.trim() {
        stderr if is_secret || stderr.is_empty() => format!("it {code}"),
        stderr => format!("it {code}: {stderr}"),
    }
}

impl ResourceType for Probe {
    fn describe(&self, config: &ResourceConfig) -> Result<Description, Vec<Failure>> {
        program::check(&config.inputs)?;
        let unknown = |leaf: &Value| Value::unknown().secret_if(leaf.has_secret());
        Ok(description(None, outputs(&config.inputs, false, 0, "", "").map_leaves(&unknown)))
    }
}

#[async_trait]
impl Reader for Probe {
    async fn read(
        &self,
        cluster: &ClusterContext,
        request: &PlanRequest,
        accept: &OutputCheck<'_>,
        progress: Option<&dyn Progress>,
    ) -> Result<ReadResult, Failure> {
        let (inputs, timeout) = (&request.config.inputs, request.timeout);
        if cluster.is_in_sandbox() {
            return Ok(ReadResult::Found(outputs(inputs, false, 0, "", "")));
        }
        let (words, environment) = (texts(inputs.get("run")), Environment::of(inputs.get("env")));
        let program = Program { cluster: cluster.clone(), words, environment, timeout };
        let waiter = progress.map(|progress| Waiter::new(timeout, progress));
        loop {
            let ended = program.output().await?;
            let seen = outputs(inputs, true, ended.status.code().unwrap_or(-1), &ended.stdout, &ended.stderr);
            let Err(reason) = accept(&seen) else { return Ok(ReadResult::Found(seen)) };
            let reason = format!("{reason} ({})", summary(&ended, program::prints_secrets(inputs)));
            match waiter.as_ref().filter(|waiter| waiter.keep_waiting(&reason)) {
                Some(waiter) => waiter.pause().await,
                None => return Ok(ReadResult::NotYet(format!("{}: {reason}", program.name()))),
            }
        }
    }
}
