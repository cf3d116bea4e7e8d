//! Runs the external program of a `command` or `probe` resource.

use std::collections::BTreeMap;
use std::io::Write;
use std::time::Duration;

use egs_engine::provider::Failure;
use egs_engine::{Diagnostic, Value, mark_secrets};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::input::{collect_failures, field_error};
use crate::os::paths;
use crate::os::process::{self, ProcessOutput};
use crate::resource::ClusterContext;

/// The program's environment variables, split by whether their values are secret.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Environment {
    pub plain: BTreeMap<String, String>,
    pub secret: BTreeMap<String, String>,
}

impl Environment {
    pub fn of(env: &Value) -> Environment {
        let env = mark_secrets(env);
        let part = |secret| {
            env.entries()
                .filter(|(_, value)| value.has_secret() == secret)
                .filter_map(|(name, value)| Some((name.to_owned(), value.to_text()?)))
                .collect()
        };
        Environment { plain: part(false), secret: part(true) }
    }
}

/// Whether the program's output must be treated as secret.
pub(super) fn prints_secrets(inputs: &Value) -> bool {
    inputs.get("env").has_secret() || inputs.get("secret").as_bool() == Some(true)
}

/// Validates the inputs `run`, `destroy` and `env`.
pub(super) fn check(inputs: &Value) -> Result<(), Vec<Failure>> {
    let no_program = |field: &str| {
        let arguments = inputs.get(field);
        let is_empty =
            arguments.is_list() && arguments.items().first().is_none_or(|program| program.as_str() == Some(""));
        is_empty.then(|| {
            field_error(field, format!("`{field}` names no program"), "write it as in `[sh, -c, \"echo done\"]`")
        })
    };
    let odd_name = inputs
        .get("env")
        .entries()
        .find(|(name, _)| name.is_empty() || name.contains(['=', '\0']) || *name == "KUBECONFIG");
    let odd_name = odd_name.map(|(name, _)| {
        field_error(
            "env",
            format!("`{name}` cannot be set"),
            "a name has no `=`, and egs sets KUBECONFIG to the command's own cluster",
        )
    });
    collect_failures([no_program("run"), no_program("destroy"), odd_name])
}

pub(super) struct Program {
    pub cluster: ClusterContext,
    /// The program, followed by its arguments.
    pub words: Vec<String>,
    pub environment: Environment,
    pub timeout: Duration,
}

impl Program {
    pub fn name(&self) -> &str {
        self.words.first().map_or("", String::as_str)
    }

    /// Runs the program. Only the last lines of standard error are kept, with secrets removed.
    pub async fn output(&self) -> Result<ProcessOutput, Diagnostic> {
        let (dir, kubeconfig, name) =
            (paths::resolve(&self.cluster.run.settings.dir, "."), self.kubeconfig()?, self.name());
        let mut command =
            tokio::process::Command::new(if name.contains('/') { paths::resolve(&dir, name) } else { name.into() });
        crate::helm::clear_cluster_overrides(&mut command);
        command
            .args(self.words.iter().skip(1))
            .current_dir(dir)
            .envs(&self.environment.plain)
            .envs(&self.environment.secret)
            .env("KUBECONFIG", kubeconfig.path());
        let options =
            process::RunOptions { temp_file: Some(kubeconfig.path()), ..process::RunOptions::within(self.timeout) };
        let ProcessOutput { status, stdout, stderr } = process::run(command, options).await?;
        let secrets = Value::from(json!(self.environment.secret)).into_secret();
        let stderr = egs_engine::scrub_text(&process::tail(&stderr), &secrets);
        Ok(ProcessOutput { status, stdout: stdout.trim_end_matches(['\r', '\n']).to_owned(), stderr })
    }

    /// Writes a private, temporary kubeconfig for the resource's cluster. Without a cluster the file is empty, which
    /// keeps the program from using the default kubeconfig.
    fn kubeconfig(&self) -> Result<tempfile::NamedTempFile, Diagnostic> {
        let text = self.cluster.api.as_ref().map(|api| api.access().standalone_kubeconfig()).unwrap_or_default();
        let file = tempfile::NamedTempFile::with_prefix("egs-")
            .and_then(|mut file| file.write_all(text.as_bytes()).map(|()| file));
        file.map_err(|error| Diagnostic::error(format!("cannot write its kubeconfig: {error}")).help("check TMPDIR"))
    }
}
