//! Parses the config's `state` section, which selects the state backend.

use std::fmt;
use std::ops::RangeInclusive;
use std::time::Duration;

use indexmap::IndexMap;

use super::scope::Scope;
use super::settings::{LABEL_RULE, is_label};
use crate::schema::{Field, Shape, names, parse_duration};
use crate::yaml::Node;
use crate::{Cluster, Diagnostic, Value};

const DEFAULT_NAMESPACE: &str = "egs-state";
const DEFAULT_LOCK_TTL: Duration = Duration::from_secs(30);
const LOCK_TTLS: RangeInclusive<Duration> = Duration::from_secs(2)..=Duration::from_secs(3600);

const BACKEND: Field = Field::new("backend", Shape::OneOf(&["local", "kubernetes", "s3"]));
const CLUSTER: Field = Field::new("cluster", Shape::Text);
const LOCK_TTL: Field = Field::new("lock_ttl", Shape::Duration);

pub(super) const BACKENDS: [(&str, &[Field]); 3] = [
    ("local", &[BACKEND]),
    ("kubernetes", &[BACKEND, CLUSTER, Field::new("namespace", Shape::Text), LOCK_TTL]),
    (
        "s3",
        &[
            BACKEND,
            Field::new("url", Shape::Text).required(),
            Field::new("endpoint", Shape::Text),
            Field::new("region", Shape::Text),
            Field::new("instance_role", Shape::Bool),
            CLUSTER,
            LOCK_TTL,
        ],
    ),
];

/// The settings of the state backend.
#[derive(Clone, Debug)]
pub struct Storage {
    pub location: StateLocation,
    /// With a remote backend, one of these clusters stores the encryption key for the resources that have no cluster.
    /// With the Kubernetes backend, the list holds only the state's cluster.
    pub clusters: Vec<Cluster>,
    pub lock_ttl: Duration,
}

#[derive(Clone, Debug, PartialEq)]
pub enum StateLocation {
    Local,
    Kubernetes { namespace: String },
    S3(Bucket),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Bucket {
    pub name: String,
    /// The key prefix, without a slash at either end. It may be empty.
    pub prefix: String,
    pub endpoint: Option<String>,
    pub region: Option<String>,
    /// Whether the machine's metadata service may be asked for credentials.
    pub instance_role: bool,
}

/// A key of the `state` section, and the error about it.
type KeyError = (&'static str, Diagnostic);

impl Storage {
    pub const LOCAL: Storage =
        Storage { location: StateLocation::Local, clusters: Vec::new(), lock_ttl: DEFAULT_LOCK_TTL };

    pub(super) fn read(
        node: Option<&Node>,
        scope: &Scope,
        clusters: &IndexMap<String, Cluster>,
        errors: &mut Vec<Diagnostic>,
    ) -> Storage {
        let (Some(node), before) = (node, errors.len()) else { return Storage::LOCAL };
        let backend = scope.fixed(node, BACKEND.name, BACKEND.shape, errors);
        if errors.len() > before {
            return Storage::LOCAL;
        }
        if backend.is_null() && !node.entries().is_empty() {
            let error = Diagnostic::error("`state` names no backend").at(&node.span);
            errors.push(error.help("add `backend:` with local, kubernetes or s3"));
            return Storage::LOCAL;
        }
        let named = BACKENDS.into_iter().find(|(name, _)| backend.as_str() == Some(name));
        let (backend, fields) = named.unwrap_or(BACKENDS[0]);
        errors.extend(node.check_keys(&format!("the `state` of the {backend} backend"), &names(fields)));
        let given =
            Value::map(fields.iter().map(|field| (field.name, scope.fixed(node, field.name, field.shape, errors))));
        if errors.len() > before || backend == "local" {
            return Storage::LOCAL;
        }
        Storage::shared(backend, &given, clusters).unwrap_or_else(|(key, error)| {
            errors.push(error.at(&node.get(key).unwrap_or(node).span));
            Storage::LOCAL
        })
    }

    fn shared(backend: &str, given: &Value, clusters: &IndexMap<String, Cluster>) -> Result<Storage, KeyError> {
        let lock_ttl = given.get("lock_ttl").as_str().and_then(parse_duration).unwrap_or(DEFAULT_LOCK_TTL);
        if !LOCK_TTLS.contains(&lock_ttl) {
            return Err(wrong("lock_ttl", "`lock_ttl` is out of range", "write a duration from 2s to 1h"));
        }
        let present = || clusters.values().filter(|cluster| !cluster.gone);
        let holders = match given.get("cluster").as_str() {
            None => Vec::from_iter(present().cloned()),
            Some(name) if clusters.get(name).is_some_and(|cluster| cluster.gone) => {
                let help = "name another location, and store a copy of the state there with `egs state push`";
                return Err(wrong("cluster", format!("`state` is on the cluster {name}, which is gone"), help));
            }
            Some(name) => {
                let unknown =
                    || ("cluster", Diagnostic::unknown("cluster", name, present().map(|it| it.name.as_str())));
                vec![clusters.get(name).ok_or_else(unknown)?.clone()]
            }
        };
        if backend == "s3" {
            return Ok(Storage { location: StateLocation::S3(Bucket::of(given)?), clusters: holders, lock_ttl });
        }
        if given.get("cluster").is_null() && (clusters.len() != 1 || holders.is_empty()) {
            return Err(wrong("cluster", "`state` names no cluster", "add `cluster:` with one of `clusters`"));
        }
        let home = holders.first().and_then(|cluster| cluster.home_namespace.as_deref());
        let namespace = given.get("namespace").as_str().or(home).unwrap_or(DEFAULT_NAMESPACE).to_owned();
        if !is_label(&namespace) {
            return Err(wrong("namespace", format!("`{namespace}` cannot name a namespace"), LABEL_RULE));
        }
        Ok(Storage { location: StateLocation::Kubernetes { namespace }, clusters: holders, lock_ttl })
    }
}

impl Bucket {
    fn of(given: &Value) -> Result<Bucket, KeyError> {
        let text = |key| given.get(key).as_str().filter(|text| !text.is_empty());
        let is_plain = |part: &str| {
            !matches!(part, "" | "." | "..") && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.=+".contains(c))
        };
        let path = text("url").and_then(|url| url.strip_prefix("s3://")).map(|path| path.trim_end_matches('/'));
        let Some(path) = path.filter(|path| path.split('/').all(is_plain)) else {
            let help = "write `url: s3://BUCKET/FOLDER`, in letters, digits and `-_.=+`";
            return Err(wrong("url", "the s3 backend needs the `url` of a bucket", help));
        };
        let is_server = |url: &str| {
            let rest = url.strip_prefix("https://").or(url.strip_prefix("http://")).unwrap_or_default();
            !rest.is_empty() && rest.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:/[]".contains(c))
        };
        if text("endpoint").is_some_and(|url| !is_server(url)) {
            let help = "write it as in `https://s3.example.com`; keys come from the environment";
            return Err(wrong("endpoint", "`endpoint` is not the URL of a server", help));
        }
        if text("region").is_some_and(|region| !is_plain(region)) {
            return Err(wrong("region", "`region` is not the name of a region", "write it as in `eu-west-1`"));
        }
        let (name, prefix) = path.split_once('/').unwrap_or((path, ""));
        Ok(Bucket {
            name: name.to_owned(),
            prefix: prefix.to_owned(),
            endpoint: text("endpoint").map(str::to_owned),
            region: text("region").map(str::to_owned),
            instance_role: given.get("instance_role").as_bool() == Some(true),
        })
    }
}

fn wrong(key: &'static str, message: impl Into<String>, help: &str) -> KeyError {
    (key, Diagnostic::error(message).help(help))
}

/// Formats the backend as the config would write it, with only the keys that locate the state. `{:#}` adds the region.
impl fmt::Display for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.location {
            StateLocation::Local => write!(f, "{{backend: local}}"),
            StateLocation::Kubernetes { namespace } => {
                let cluster = self.clusters.first().map_or("", |cluster| &cluster.name);
                write!(f, "{{backend: kubernetes, cluster: {cluster}, namespace: {namespace}}}")
            }
            StateLocation::S3(Bucket { name, prefix, endpoint, region, .. }) => {
                let endpoint = endpoint.as_ref().map(|url| format!(", endpoint: \"{url}\"")).unwrap_or_default();
                write!(f, "{{backend: s3, url: \"s3://{name}/{prefix}\"{endpoint}")?;
                if f.alternate() {
                    region.iter().try_for_each(|region| write!(f, ", region: {region}"))?;
                }
                write!(f, "}}")
            }
        }
    }
}
