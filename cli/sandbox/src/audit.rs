//! Configures an API server's audit log, which records the requests from clients outside the sandbox.

use std::ffi::OsString;
use std::fs;
use std::path::Path;

use serde_json::json;

use crate::{Error, folder};

/// The user for the sandbox's own controllers: the controller manager, and the simulated nodes and operators.
pub(crate) const OWN_USER: &str = "egs:sandbox";

/// Writes the audit policy into `home`, and returns the flags that make an API server log to a file in `logs`.
pub(crate) fn prepare(home: &Path, logs: &Path, label: &str) -> Result<[OsString; 4], Error> {
    let policy = home.join("audit-policy.json");
    // Any level above `Metadata` would log the data of Secrets.
    let rules = json!([{"level": "None", "users": [OWN_USER, "system:apiserver"]}, {"level": "Metadata"}]);
    folder::write_json(&policy, &json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": rules}))?;
    fs::create_dir_all(logs).map_err(Error::file(logs))?;
    let log = logs.join(format!("{label}.jsonl"));
    Ok(["--audit-policy-file".into(), policy.into(), "--audit-log-path".into(), log.into()])
}
