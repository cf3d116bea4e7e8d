//! What `state list` and `state show` print for a state record, which is a resource's entry in the state. Digests and
//! the provider's private data are left out.

use std::collections::BTreeMap;

use egs_providers::inspect::outdated::installed_version;
use egs_state::{Object, Resource, Status};
use serde::Serialize;

use super::{columns, escape};

#[derive(Serialize)]
pub struct Record<'a> {
    address: &'a str,
    #[serde(rename = "type")]
    type_name: &'a str,
    cluster: Option<&'a str>,
    /// The name that identifies the resource in its cluster. A change to it replaces the resource.
    identity: Option<&'a str>,
    status: &'static str,
    /// The version of the chart that the last apply installed.
    version: Option<String>,
    protect: bool,
    needs: &'a [String],
    outputs: &'a BTreeMap<String, serde_json::Value>,
    objects: &'a [Object],
}

impl<'a> Record<'a> {
    pub fn new(address: &'a str, resource: &'a Resource) -> Record<'a> {
        Record {
            address,
            type_name: &resource.type_name,
            cluster: resource.cluster.as_deref(),
            identity: resource.identity.as_deref(),
            status: match resource.status {
                Status::Applied => "applied",
                Status::Incomplete => "incomplete",
            },
            version: installed_version(resource),
            protect: resource.protect,
            needs: &resource.needs,
            outputs: &resource.outputs,
            objects: &resource.provider_data.objects,
        }
    }
}

pub fn table(records: &[Record]) -> String {
    let row = |record: &Record| {
        [
            record.address,
            record.type_name,
            record.cluster.unwrap_or("-"),
            record.status,
            record.version.as_deref().unwrap_or_default(),
        ]
        .map(escape::line)
    };
    columns(&records.iter().map(row).collect::<Vec<_>>()).into_iter().map(|line| line + "\n").collect()
}
