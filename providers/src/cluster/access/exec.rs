//! Runs a kubeconfig's credential plugin, by the `ExecCredential` protocol of client-go. The plugin's standard output is
//! never shown, because it holds the credential.

use std::io::{ErrorKind, IsTerminal};
use std::process::Stdio;
use std::time::{Duration, Instant};

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use egs_engine::yaml::{self, Duplicates};
use egs_engine::{Diagnostic, Source};
use serde_json::{Value as Json, json};
use tokio::process::Command;
use tokio::sync::Mutex;

use super::Access;
use super::credential::{Credential, bearer};
use super::kubeconfig::{Entry, text};
use super::tls::Identity;
use crate::object::each;
use crate::os::Notifier;

/// This timeout is long because a plugin may send the user to a browser.
const TIMEOUT: Duration = Duration::from_secs(180);
/// The name of the cluster extension that holds settings for the plugin.
const EXTENSION: &str = "client.authentication.k8s.io/exec";

/// Only one plugin at a time may prompt on the terminal.
static TERMINAL: Mutex<()> = Mutex::const_new(());

pub(super) struct Plugin {
    command: String,
    /// The user's `exec` section.
    exec: Entry,
    /// What the plugin is told about the cluster. It is null without `provideClusterInfo`.
    cluster: Json,
}

impl Plugin {
    pub fn of(access: &Access) -> Result<Option<Plugin>, Diagnostic> {
        let (exec, cluster) = (Entry(access.user.0["exec"].clone()), &access.cluster);
        if exec.0.is_null() {
            return Ok(None);
        }
        let command = exec.text("command").ok_or_else(|| Diagnostic::error("its `exec` has no `command`"))?;
        let mut info = Json::Null;
        if exec.is_true("provideClusterInfo") {
            let copied = ["tls-server-name", "insecure-skip-tls-verify", "proxy-url", "disable-compression"];
            info = Json::Object(copied.iter().map(|key| (key.to_string(), cluster.0[key].clone())).collect());
            info["server"] = access.server().into();
            info["certificate-authority-data"] =
                cluster.pem("certificate-authority")?.map(|it| STANDARD.encode(it)).into();
            let extension = each(&cluster.0["extensions"]).find(|it| it["name"] == EXTENSION);
            info["config"] = extension.map(|it| it["extension"].clone()).into();
            info.as_object_mut().into_iter().for_each(|info| info.retain(|_, value| !value.is_null()));
        }
        Ok(Some(Plugin { command, exec, cluster: info }))
    }

    /// Returns a text that is equal for two plugins only if they give the same credential.
    pub fn cache_key(&self) -> String {
        json!([self.exec.0, self.cluster]).to_string()
    }

    pub async fn run(&self, notifier: &dyn Notifier) -> Result<Credential, Diagnostic> {
        let failed = |why: &str| Diagnostic::error(format!("the credential plugin {} {why}", self.command));
        let mode = self.exec.text("interactiveMode");
        let is_interactive = mode.as_deref() != Some("Never") && std::io::stdin().is_terminal();
        if mode.as_deref() == Some("Always") && !is_interactive {
            return Err(failed("needs a terminal").help("in CI, use a context whose user does not prompt"));
        }
        let _terminal = if is_interactive { Some((TERMINAL.lock().await, notifier.suspend_output())) } else { None };
        let began = Instant::now();
        let child = self.command(is_interactive).spawn().map_err(|error| match error.kind() {
            ErrorKind::NotFound => failed("is not installed").help(
                self.exec.text("installHint").unwrap_or("install it, or correct `command` in the kubeconfig".into()),
            ),
            _ => failed(&format!("cannot be run: {error}")),
        })?;
        let output = tokio::time::timeout(TIMEOUT, child.wait_with_output()).await;
        let output =
            output.map_err(|_| failed(&format!("did not end within {TIMEOUT:?}")).help("log in, and try again"))?;
        let output = output.map_err(|error| failed(&format!("cannot be read: {error}")))?;
        tracing::debug!(command = ?self.command, code = output.status.code(), took = ?began.elapsed(), "credential plugin");
        if !output.status.success() {
            return Err(failed(&format!("failed ({})", output.status)).help("see its messages above, and log in again"));
        }
        parse(&String::from_utf8_lossy(&output.stdout)).ok_or_else(|| {
            failed("printed no ExecCredential with a token or a client certificate").help("run it yourself to see why")
        })
    }

    fn command(&self, is_interactive: bool) -> Command {
        let mut info = json!({"apiVersion": self.exec.0["apiVersion"], "kind": "ExecCredential"});
        info["spec"]["interactive"] = is_interactive.into();
        if !self.cluster.is_null() {
            info["spec"]["cluster"] = self.cluster.clone();
        }
        let variable = |it: &Json| Some((text(&it["name"])?, text(&it["value"]).unwrap_or_default()));
        let mut command = Command::new(&self.command);
        command
            .args(each(&self.exec.0["args"]).map(|argument| text(argument).unwrap_or_default()))
            .envs(each(&self.exec.0["env"]).filter_map(variable))
            .env("KUBERNETES_EXEC_INFO", info.to_string())
            .stdin(if is_interactive { Stdio::inherit() } else { Stdio::null() })
            .stdout(Stdio::piped())
            .kill_on_drop(true);
        command
    }
}

fn parse(output: &str) -> Option<Credential> {
    let document = yaml::single(&Source::new("", output), Duplicates::LastWins).ok()?.to_value().reveal();
    let status = Entry(document["status"].clone());
    let identity = status.text("clientCertificateData").zip(status.text("clientKeyData"));
    let credential = Credential {
        authorization: status.text("token").as_deref().map(bearer),
        identity: identity.map(|(certificate, key)| Identity { certificate: certificate.into(), key: key.into() }),
        expires: status.text("expirationTimestamp").map(|time| time.parse()).transpose().ok()?,
    };
    (credential.authorization.is_some() || credential.identity.is_some()).then_some(credential)
}
