//! Reads the last lines of a container's log for an error report, and redacts the secrets that the container was given.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use egs_engine::{Value, mark_passwords, mask_lines};
use serde_json::Value as Json;

use crate::cluster::Api;
use crate::os::process;
use crate::{object, sync};

/// The prefix that marks a line of the report as log output.
const LOG_LINE: &str = "| ";

pub(super) async fn last_lines(api: &Api, pod: &Json, container: &Json) -> Vec<String> {
    let name = container["name"].as_str().unwrap_or_default();
    let Ok(path) = api.path_of(&object::named(pod)).await else { return Vec::new() };
    let previous = container["state"]["waiting"].is_object();
    let log = api.get_raw(&format!("{path}/log?container={name}&tailLines=10&previous={previous}")).await;
    let log = process::tail(&log.ok().flatten().unwrap_or_default());
    let title = (!log.is_empty()).then(|| format!("the log of {name} ends:"));
    title.into_iter().chain(mask_lines(log.lines()).into_iter().map(|line| format!("{LOG_LINE}{line}"))).collect()
}

/// Redacts from `lines` the values of every Secret that the pod reads. If one of those Secrets cannot be read, the log
/// lines are dropped.
pub(super) async fn without_secrets(api: &Api, pod: &Json, mut lines: Vec<String>) -> Vec<String> {
    let mut secrets = vec![mark_passwords(&Value::from(&pod["spec"]))];
    for (secret, is_optional) in sync::secrets_read_by(pod) {
        // A Helm hook's own Secret may have been deleted since the pod read it.
        let Some(live) = api.get(&secret).await.ok().filter(|live| live.is_some() || is_optional) else {
            let count = lines.len();
            lines.retain(|line| !line.starts_with(LOG_LINE));
            if lines.len() < count {
                lines.push(format!("(left out, since {secret} cannot be read to hide it there)"));
            }
            continue;
        };
        let data = live.iter().filter_map(|live| live["data"].as_object()).flat_map(|data| data.values());
        let texts = data.filter_map(|value| String::from_utf8(STANDARD.decode(value.as_str()?).ok()?).ok());
        secrets.extend(texts.map(|text| Value::from(text).into_secret()));
    }
    egs_engine::scrub_text(&lines.join("\n"), &Value::list(secrets)).lines().map(str::to_owned).collect()
}

/// Redacts from the log lines of a report each string in `values` that is long enough to be a secret.
pub(crate) fn hide_in_logs(report: Vec<String>, values: &Value) -> Vec<String> {
    const SHORTEST: usize = 8;
    let texts =
        values.map_leaves(&|leaf| leaf.clone().secret_if(leaf.as_str().is_some_and(|text| text.len() >= SHORTEST)));
    let hide = |line: String| match line.trim_start().starts_with(LOG_LINE) {
        true => egs_engine::scrub_text(&line, &texts),
        false => line,
    };
    report.into_iter().map(hide).collect()
}
