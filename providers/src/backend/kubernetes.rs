//! The state backend that stores a stack's state in a Kubernetes namespace. Each stored value is a Secret, and the
//! state lock is a Lease.

use std::sync::Arc;

use async_trait::async_trait;
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use egs_engine::{Cluster, Diagnostic};
use egs_state::{Error, Lease, Object, Store, Version};
use serde_json::{Value as Json, json};
use tokio::sync::OnceCell;

use super::{CALL_TIMEOUT, unavailable};
use crate::backend::stack_record::STACK_MARK;
use crate::cluster::{Access, Api, ApiError, ErrorKind, Query, Verb, Write};
use crate::object;
use crate::os::Settings;

/// The label that holds the stack's name on each object. It is also the type of the Secrets.
const LABEL: &str = "egs/state";
/// The annotation on the Lease that holds the token of the lock's holder.
const TOKEN: &str = "egs/token";

/// A [`Store`] in one namespace of a cluster. It connects on first use.
pub(super) struct Secrets {
    settings: Arc<Settings>,
    stack: String,
    cluster: Cluster,
    namespace: String,
    api: OnceCell<Api>,
}

impl Secrets {
    pub fn new(settings: &Arc<Settings>, stack: &str, cluster: &Cluster, namespace: &str) -> Secrets {
        let (stack, namespace) = (stack.to_owned(), namespace.to_owned());
        Secrets { settings: settings.clone(), stack, cluster: cluster.clone(), namespace, api: OnceCell::new() }
    }

    /// Returns the prefix of this stack's object names. A stack's name has no dot, so no other stack's names start with
    /// the prefix and a dot.
    fn name_prefix(&self) -> String {
        format!("egs-state.{}", self.stack)
    }

    fn secret(&self, name: &str) -> Object {
        object::core("Secret", Some(&self.namespace), &format!("{}.{name}", self.name_prefix()))
    }

    fn lease(&self) -> Object {
        Object {
            api_version: "coordination.k8s.io/v1".into(),
            ..object::core("Lease", Some(&self.namespace), &self.name_prefix())
        }
    }

    async fn api(&self) -> Result<&Api, Error> {
        let connect = async || Api::connect(Access::resolve(&self.cluster, &self.settings)?, &self.stack).await;
        self.api.get_or_try_init(connect).await.map_err(|cause| unavailable(self, cause))
    }

    async fn call<T>(&self, call: impl Future<Output = Result<T, ApiError>>) -> Result<T, Error> {
        let timed_out = |_| Err(ApiError::unreachable(format!("no answer in {CALL_TIMEOUT:?}")));
        let explain = |error: ApiError| match error.kind() {
            ErrorKind::KindNotServed => Diagnostic::from(error).help("check that the context leads to an API server"),
            _ => error.into(),
        };
        tokio::time::timeout(CALL_TIMEOUT, call)
            .await
            .unwrap_or_else(timed_out)
            .map_err(|it| unavailable(self, explain(it)))
    }

    /// Creates the object, or replaces it if it is still at the given version. Returns `None` if another writer came
    /// first.
    async fn write(
        &self,
        object: &Object,
        mut body: Json,
        expected: Option<&Version>,
    ) -> Result<Option<Version>, Error> {
        let api = self.api().await?;
        (body["apiVersion"], body["kind"]) = (json!(object.api_version), json!(object.kind));
        (body["metadata"]["name"], body["metadata"]["labels"]) = (json!(object.name), json!({LABEL: self.stack}));
        if let Some((uid, version)) = expected.and_then(|Version(expected)| expected.split_once(' ')) {
            // Without the UID, the server would recreate a Lease that has been deleted.
            (body["metadata"]["uid"], body["metadata"]["resourceVersion"]) = (json!(uid), json!(version));
        }
        let verb = if expected.is_some() { Verb::Replace } else { Verb::Create };
        let write = Write { verb, manager: "egs-state", body, is_strict: true };
        self.call(async {
            match api.write(object, &write).await {
                Err(error)
                    if matches!(
                        error.kind(),
                        ErrorKind::AlreadyExists | ErrorKind::Conflict | ErrorKind::UidMismatch
                    ) =>
                {
                    Ok(None)
                }
                Err(error) if error.kind().is_absence() && expected.is_some() => Ok(None),
                written => written.map(|live| Some(version(&live))),
            }
        })
        .await
    }
}

fn version(live: &Json) -> Version {
    Version(["uid", "resourceVersion"].map(|key| live["metadata"][key].as_str().unwrap_or_default()).join(" "))
}

#[async_trait]
impl Store for Secrets {
    fn location(&self) -> String {
        format!("the namespace {} of {}", self.namespace, self.cluster.name)
    }

    async fn prepare(&self) -> Result<(), Error> {
        let (api, namespace) = (self.api().await?, object::core("Namespace", None, &self.namespace));
        let body = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.namespace}});
        let found = self.call(async {
            match api.metadata(&namespace).await {
                Ok(None) => api.create(&namespace, &body).await.map(|_| None),
                // Permissions within the namespace are enough if someone else has created it.
                Err(error) if error.kind() == ErrorKind::Forbidden => Ok(None),
                found => found,
            }
        });
        let Some(owner) =
            found.await?.and_then(|live| Some(live["metadata"]["annotations"][STACK_MARK].as_str()?.to_owned()))
        else {
            return Ok(());
        };
        let error = Diagnostic::error(format!("the stack `{owner}` created that namespace, and would delete it"));
        Err(unavailable(self, error.help("give the state a namespace of its own")))
    }

    async fn get(&self, name: &str) -> Result<Option<(Vec<u8>, Version)>, Error> {
        let live = self.call(self.api().await?.get(&self.secret(name))).await?;
        // Missing or invalid data becomes an empty value, which the caller reports as damaged.
        let bytes =
            |live: &Json| STANDARD.decode(live["data"]["value"].as_str().unwrap_or_default()).unwrap_or_default();
        Ok(live.map(|live| (bytes(&live), version(&live))))
    }

    async fn put(&self, name: &str, bytes: &[u8], expected: Option<&Version>) -> Result<Option<Version>, Error> {
        self.write(&self.secret(name), json!({"type": LABEL, "data": {"value": STANDARD.encode(bytes)}}), expected)
            .await
    }

    async fn delete(&self, name: &str) -> Result<(), Error> {
        self.call(self.api().await?.delete(&self.secret(name))).await
    }

    async fn list(&self) -> Result<Vec<String>, Error> {
        let query =
            Query { name: None, labels: Some(format!("{LABEL}={}", self.stack)), ..Query::from(&self.secret("")) };
        let (found, start) = (self.call(self.api().await?.list_metadata(&query)).await?, self.secret("").name);
        let names = found.iter().filter_map(|live| live["metadata"]["name"].as_str()?.strip_prefix(&start));
        Ok(names.map(str::to_owned).collect())
    }

    async fn get_lease(&self) -> Result<Option<(Lease, Version)>, Error> {
        let read = |live: Json| {
            let (spec, time) = (&live["spec"], |key| live["spec"][key].as_str().and_then(|it| it.parse().ok()));
            let lease = Lease {
                holder: spec["holderIdentity"].as_str().filter(|holder| !holder.is_empty()).map(str::to_owned),
                token: live["metadata"]["annotations"][TOKEN].as_str().unwrap_or_default().to_owned(),
                acquired: time("acquireTime").unwrap_or_default(),
                renewed: time("renewTime").unwrap_or_default(),
                seconds: spec["leaseDurationSeconds"].as_u64().unwrap_or_default(),
            };
            (lease, version(&live))
        };
        Ok(self.call(self.api().await?.get(&self.lease())).await?.map(read))
    }

    async fn put_lease(&self, lease: &Lease, expected: Option<&Version>) -> Result<Option<Version>, Error> {
        // The server requires exactly six decimal places in these times.
        let spec = json!({
            "holderIdentity": lease.holder, "leaseDurationSeconds": lease.seconds,
            "acquireTime": format!("{:.6}", lease.acquired), "renewTime": format!("{:.6}", lease.renewed),
        });
        self.write(&self.lease(), json!({"metadata": {"annotations": {TOKEN: lease.token}}, "spec": spec}), expected)
            .await
    }
}
