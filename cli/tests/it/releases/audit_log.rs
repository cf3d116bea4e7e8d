//! Reads the writes that a cluster has accepted from its API server's audit log.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::Path;

use serde_json::Value;

use crate::support::{eventually, files};

pub struct AuditLog {
    reader: BufReader<File>,
    /// The part of a line read so far, since the server may be in the middle of writing it.
    line: String,
}

/// A write request that the API server accepted.
pub struct Write {
    /// `create`, `update` or `delete`. A server-side apply counts as a create or an update, depending on its result.
    pub verb: &'static str,
    /// The plural of the kind, as in a URL.
    pub resource: String,
    pub name: String,
    /// The object's path on the API server.
    pub path: String,
}

impl AuditLog {
    /// Opens the cluster's log in `folder`, and skips the existing entries.
    pub fn follow(folder: &Path, cluster: &str) -> AuditLog {
        let is_its_log = |file: &Path| file.file_name().unwrap().to_str().unwrap().starts_with(cluster);
        let mut file = File::open(files(folder).iter().find(|file| is_its_log(file)).unwrap()).unwrap();
        file.seek(SeekFrom::End(0)).unwrap();
        AuditLog { reader: BufReader::new(file), line: String::new() }
    }

    /// Returns the writes since the last call, in the order in which the server received them.
    pub fn writes(&mut self) -> Vec<Write> {
        let (mut unanswered, mut answered) = (BTreeSet::new(), Vec::new());
        // A response is logged only after it is sent, so the log can lag behind a client that has exited.
        eventually("the audit log has each response", || {
            while self.reader.read_line(&mut self.line).unwrap() > 0 && self.line.ends_with('\n') {
                let Some(event) = writing_event(&std::mem::take(&mut self.line)) else { continue };
                let id = event["auditID"].to_string();
                if event["stage"] == "RequestReceived" {
                    unanswered.insert(id);
                } else if unanswered.remove(&id) {
                    answered.push(event);
                }
            }
            unanswered.is_empty()
        });
        answered.sort_by_key(|event| event["requestReceivedTimestamp"].to_string());
        answered.iter().filter_map(accepted).collect()
    }
}

fn writing_event(line: &str) -> Option<Value> {
    let is_write =
        ["create", "update", "patch", "delete"].iter().any(|verb| line.contains(&format!(r#""verb":"{verb}"#)));
    // The first line may be incomplete, because reading starts at the end of the file.
    (is_write && !line.contains("dryRun=All")).then(|| serde_json::from_str(line).ok())?
}

fn accepted(event: &Value) -> Option<Write> {
    let verb = match (event["responseStatus"]["code"].as_u64()?, event["verb"].as_str()?) {
        (300.., _) => return None,
        (201, _) => "create",
        (_, "delete" | "deletecollection") => "delete",
        _ => "update",
    };
    let part = |key: &str| event["objectRef"][key].as_str().unwrap_or_default();
    let (group, resource, name) = (part("apiGroup"), part("resource"), part("name"));
    // An access review is sent as a create, but stores nothing.
    if group == "authorization.k8s.io" {
        return None;
    }
    let api = if group.is_empty() { "/api".to_owned() } else { format!("/apis/{group}") };
    let is_namespaced = !part("namespace").is_empty() && resource != "namespaces";
    let namespace = if is_namespaced { format!("/namespaces/{}", part("namespace")) } else { String::new() };
    let path = format!("{api}/{}{namespace}/{resource}/{name}", part("apiVersion"));
    Some(Write { verb, resource: resource.to_owned(), name: name.to_owned(), path })
}
