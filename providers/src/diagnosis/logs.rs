//! A container's last words, without the secrets that it was given.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use egs_engine::{Diagnostic, Value};
use serde_json::Value as Json;

use crate::cluster::Api;
use crate::{diff, object, process, sync};

const LOG_LINE: &str = "| ";

pub(super) async fn last_lines(api: &Api, pod: &Json, container: &Json) -> Vec<String> {
    let name = container["name"].as_str().unwrap_or_default();
    let Ok(path) = api.path_of(&object::named(pod)).await else { return Vec::new() };
    let previous = container["state"]["waiting"].is_object();
    let log = api.get_raw(&format!("{path}/log?container={name}&tailLines=10&previous={previous}")).await;
    let log = process::tail(&log.ok().flatten().unwrap_or_default());
    let title = (!log.is_empty()).then(|| format!("the log of {name} ends:"));
    title.into_iter().chain(diff::guarded(log.lines()).into_iter().map(|line| format!("{LOG_LINE}{line}"))).collect()
}

/// A log is left out unless every Secret that the pod reads can be looked for in it.
pub(super) async fn without_secrets(api: &Api, pod: &Json, mut lines: Vec<String>) -> Vec<String> {
    let mut secrets = Vec::new();
    for secret in sync::secrets_read_by(pod) {
        let Ok(live) = api.get(&secret).await else {
            lines.retain(|line| !line.starts_with(LOG_LINE));
            lines.push(format!("its log is left out, since {secret} cannot be read to hide it there"));
            return lines;
        };
        let data = live.iter().filter_map(|live| live["data"].as_object()).flat_map(|data| data.values());
        let texts = data.filter_map(|value| String::from_utf8(STANDARD.decode(value.as_str()?).ok()?).ok());
        secrets.extend(texts.map(|text| Value::from(text).into_secret()));
    }
    let hidden = egs_engine::scrub(Diagnostic::error(lines.join("\n")), &Value::list(secrets));
    hidden.message().lines().map(str::to_owned).collect()
}
