//! `command`: a program that runs once, and again when its inputs change.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use egs_engine::provider::{
    Applied, Description, Draft, Facts, Failure, Intent, Leaving, Operation, Progress, Proposal, Removal, Request, Step,
};
use egs_engine::schema::{Field, Shape, TypeSpec};
use egs_engine::{Diagnostic, Key, Reason, Value};
use egs_state::Memory;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::input::{all_clear, guarding_passwords, texts, wrong};
use super::portrait::{Ending, Portrait, Sitting};
use super::{
    Managed, ResourceType, create_or_update, details, forget, intent, preview, prior_memory, reasons, recorded_timeout,
};
use crate::host::Host;
use crate::place::Place;
use crate::{paths, process};

pub(super) const SPEC: TypeSpec = TypeSpec {
    needs_cluster: false,
    ..TypeSpec::new(
        "command",
        &[
            Field::new("run", Shape::List(&Shape::Text)).required(),
            Field::new("destroy", Shape::List(&Shape::Text)),
            Field::new("env", Shape::Map(&Shape::Text)).may_be_secret(),
            Field::new("triggers", Shape::Any).may_be_secret(),
            Field::new("secret", Shape::Bool),
        ],
    )
};

const NO_DESTROY: &str = "it has no `destroy`, so what it did stays";
const SKIPPED: &str = "skipped: the sandbox runs no commands";

pub(super) struct Command;

/// `env` and `stdout` are sealed.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Details {
    destroy: Vec<String>,
    env: Option<String>,
    stdout: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
struct Environment {
    plain: BTreeMap<String, String>,
    secret: BTreeMap<String, String>,
}

impl Environment {
    fn of(env: &Value) -> Environment {
        let env = guarding_passwords(env);
        let part = |secret| {
            env.entries()
                .filter(|(_, value)| value.has_secret() == secret)
                .filter_map(|(name, value)| Some((name.to_owned(), value.to_text()?)))
                .collect()
        };
        Environment { plain: part(false), secret: part(true) }
    }
}

fn outputs(inputs: &Value, stdout: Value) -> Value {
    Value::map([(
        "stdout",
        stdout.secret_if(inputs.get("env").has_secret() || inputs.get("secret").as_bool() == Some(true)),
    )])
}

impl ResourceType for Command {
    fn describe(&self, draft: &Draft) -> Result<Description, Vec<Failure>> {
        let inputs = &draft.inputs;
        let no_program = |field: &str| {
            let arguments = inputs.get(field);
            let is_empty =
                arguments.is_list() && arguments.items().first().is_none_or(|program| program.as_str() == Some(""));
            is_empty.then(|| {
                wrong(field, format!("`{field}` names no program"), "write it as in `[sh, -c, \"echo done\"]`")
            })
        };
        let odd_name = inputs
            .get("env")
            .entries()
            .find(|(name, _)| name.is_empty() || name.contains(['=', '\0']) || *name == "KUBECONFIG");
        let odd_name = odd_name.map(|(name, _)| {
            wrong(
                "env",
                format!("`{name}` cannot be set"),
                "a name has no `=`, and egs sets KUBECONFIG to the command's own cluster",
            )
        });
        all_clear([no_program("run"), no_program("destroy"), odd_name])?;
        Ok(Description {
            identity: None,
            outputs: outputs(inputs, Value::unknown()),
            facts: Facts::default(),
            implied: Vec::new(),
        })
    }
}

#[async_trait]
impl Managed for Command {
    async fn plan(&self, place: &Place, request: &Request) -> Result<Proposal, Failure> {
        let (inputs, prior, key) = (&request.draft.inputs, request.prior.as_ref(), &request.key);
        let unknown = outputs(inputs, Value::unknown());
        let mut proposal = Proposal {
            intent: None,
            outputs: unknown,
            facts: Facts::default(),
            memory: Some(prior_memory(request)),
            warnings: Vec::new(),
            objections: Vec::new(),
        };
        let shown =
            inputs.get("run").items().iter().map(|word| word.to_text().unwrap_or_else(|| "(known after apply)".into()));
        let notes = notes(place, &shown.collect::<Vec<_>>());
        if !inputs.is_known() {
            return Ok(Proposal { intent: Some(Intent { notes, ..preview(request) }), ..proposal });
        }
        let digest = key.digest(&guarding_passwords(&Value::map(
            ["run", "destroy", "env", "triggers"].map(|field| (field, inputs.get(field).clone())),
        )));
        let mut reasons = reasons(prior, Some(&digest));
        // Output that nothing reads stays sealed, since it may hold anything.
        let is_read = !request.outputs_read.is_empty();
        if reasons.is_empty() {
            match details::<Details>(prior)?.stdout.and_then(|sealed| key.open(&sealed)) {
                Some(stdout) if is_read => return Ok(Proposal { outputs: outputs(inputs, stdout.into()), ..proposal }),
                None if is_read => reasons.push(Reason::Drift),
                _ => return Ok(proposal),
            }
        }
        let (environment, destroy) = (Environment::of(inputs.get("env")), texts(inputs.get("destroy")));
        let is_needed = !destroy.is_empty() && inputs.get("env").entries().next().is_some();
        let env = is_needed.then(|| key.seal(&json!(environment).to_string())).transpose()?;
        let details = Details { destroy, env, stdout: None };
        proposal.memory = Some(Memory { digest: digest.clone(), objects: Vec::new(), details: json!(details) });
        let program =
            Program { place: place.clone(), words: texts(inputs.get("run")), environment, timeout: request.timeout };
        let run = Run { program, inputs: inputs.clone(), key: key.clone(), digest, details, is_read };
        proposal.intent =
            Some(Intent { notes, cost: Duration::from_secs(5), ..intent(create_or_update(prior), reasons, run) });
        Ok(proposal)
    }

    async fn portray(&self, _: &Host, draft: &Draft, _: Sitting) -> Result<Portrait, Failure> {
        let runs = |field| {
            let list = draft.inputs.get(field);
            let words = if list.is_unknown() { std::slice::from_ref(list) } else { list.items() };
            let words = words.iter().map(|word| word.to_text().unwrap_or_else(|| "(known only live)".into()));
            (!list.is_null()).then(|| format!("runs {}", shell_words::join(words)))
        };
        let ending = runs("destroy").map_or(Ending::Leaves(NO_DESTROY), Ending::DeletesSo);
        Ok(Portrait { title: runs("run"), figures: Some(Vec::new()), ending, ..Portrait::default() })
    }

    async fn plan_removal(
        &self,
        place: &Place,
        &Leaving { record, key, .. }: &Leaving<'_>,
    ) -> Result<Removal, Failure> {
        let Details { destroy, env, .. } = details(Some(record))?;
        if destroy.is_empty() {
            return Ok(forget(NO_DESTROY));
        }
        let opened = env.map_or(Some(Environment::default()), |sealed| serde_json::from_str(&key.open(&sealed)?).ok());
        let environment = opened.ok_or_else(|| {
            Diagnostic::error("the key to its stored `env` is not here")
                .help("apply it once more from this machine, and then remove it")
        })?;
        let notes = notes(place, &destroy);
        let program = Program { place: place.clone(), words: destroy, environment, timeout: recorded_timeout(record) };
        Ok(Removal {
            forget: false,
            stays: Vec::new(),
            notes,
            objects: Vec::new(),
            operation: Arc::new(program),
            effects: Vec::new(),
        })
    }
}

fn is_sandbox(place: &Place) -> bool {
    place.host.settings.sandbox_kubeconfig.is_some()
}

fn notes(place: &Place, words: &[String]) -> Vec<String> {
    [format!("runs {}", shell_words::join(words))]
        .into_iter()
        .chain(is_sandbox(place).then(|| SKIPPED.into()))
        .collect()
}

struct Program {
    place: Place,
    words: Vec<String>,
    environment: Environment,
    timeout: Duration,
}

impl Program {
    async fn stdout(&self, progress: &dyn Progress) -> Result<String, Diagnostic> {
        let Some((program, arguments)) = self.words.split_first().filter(|_| !is_sandbox(&self.place)) else {
            progress.warn(SKIPPED);
            return Ok(String::new());
        };
        let (dir, kubeconfig) = (paths::resolve(&self.place.host.settings.dir, "."), self.kubeconfig()?);
        let mut command = tokio::process::Command::new(if program.contains('/') {
            paths::resolve(&dir, program)
        } else {
            program.into()
        });
        crate::helm::clear_cluster_overrides(&mut command);
        command
            .args(arguments)
            .current_dir(dir)
            .envs(&self.environment.plain)
            .envs(&self.environment.secret)
            .env("KUBECONFIG", kubeconfig.path());
        let terms = process::Terms { litter: Some(kubeconfig.path()), ..process::Terms::within(self.timeout) };
        let ended = process::run(command, terms).await?;
        if ended.status.success() {
            return Ok(ended.stdout.trim_end_matches(['\r', '\n']).to_owned());
        }
        let secrets = Value::from(json!(self.environment.secret)).into_secret();
        let error = Diagnostic::error(
            format!("{program} failed ({})\n{}", ended.status, process::tail(&ended.stderr)).trim_end(),
        );
        Err(egs_engine::scrub(error, &secrets))
    }

    /// A private file that lasts as long as the command. Without a cluster it is empty, which hides the default one.
    fn kubeconfig(&self) -> Result<tempfile::NamedTempFile, Diagnostic> {
        let text = self.place.cluster.as_ref().map(|api| api.access().standalone()).transpose()?.unwrap_or_default();
        let file = tempfile::NamedTempFile::with_prefix("egs-")
            .and_then(|mut file| file.write_all(text.as_bytes()).map(|()| file));
        file.map_err(|error| Diagnostic::error(format!("cannot write its kubeconfig: {error}")).help("check TMPDIR"))
    }
}

#[async_trait]
impl Operation for Program {
    async fn run(&self, step: &Step<'_>) -> Result<Option<Applied>, Failure> {
        self.stdout(step.progress).await?;
        Ok(None)
    }
}

struct Run {
    program: Program,
    inputs: Value,
    key: Key,
    digest: String,
    details: Details,
    is_read: bool,
}

#[async_trait]
impl Operation for Run {
    async fn run(&self, step: &Step<'_>) -> Result<Option<Applied>, Failure> {
        /// Longer output that nothing reads is a log, and would only swell the state.
        const MOST_KEPT_UNREAD: usize = 16 << 10;
        let stdout = self.program.stdout(step.progress).await?;
        let sealed = (self.is_read || stdout.len() <= MOST_KEPT_UNREAD).then(|| self.key.seal(&stdout)).transpose()?;
        let memory = Memory {
            digest: self.digest.clone(),
            objects: Vec::new(),
            details: json!(Details { stdout: sealed, ..self.details.clone() }),
        };
        Ok(Some(Applied {
            outputs: outputs(&self.inputs, if self.is_read { stdout.into() } else { Value::unknown() }),
            memory,
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::sample;

    #[test]
    fn a_released_record_is_read() {
        let (record, key) = sample::record("note");
        let Details { destroy, env, stdout } = details(Some(&record)).unwrap();
        let Environment { plain, secret } = serde_json::from_str(&key.open(&env.unwrap()).unwrap()).unwrap();
        assert_eq!((destroy.join(" "), key.open(&stdout.unwrap())), ("echo undone".into(), Some("done".into())));
        assert_eq!([&plain["MODE"], &secret["TOKEN"]], ["plain", "sample"]);
    }
}
