//! Gets the credential of a kubeconfig's user. One that takes a plugin or a login is shared by all the connections of a
//! run, until it expires or a server rejects it.

use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use egs_engine::Diagnostic;
use k8s_openapi::jiff::Timestamp;
use tokio::sync::Mutex;

use super::Access;
use super::exec::Plugin;
use super::oidc::Oidc;
use super::tls::Identity;
use crate::os::once::OnceMap;

/// A failed login is not repeated for this long, so that many clusters with one user fail together.
const FAILURE_LIFETIME: Duration = Duration::from_secs(5);

/// The result of a user's latest login, and when it ended.
type LatestLogin = Arc<Mutex<Option<(Result<Arc<Credential>, Diagnostic>, Instant)>>>;

/// The logins of this process, keyed by all the settings that determine them.
static LOGINS: LazyLock<OnceMap<String, LatestLogin>> = LazyLock::new(OnceMap::default);

#[derive(Default)]
pub(super) struct Credential {
    /// The value of the `Authorization` header.
    pub authorization: Option<String>,
    pub identity: Option<Identity>,
    pub expires: Option<Timestamp>,
}

pub(super) fn bearer(token: &str) -> String {
    format!("Bearer {}", token.trim())
}

impl Credential {
    /// Returns the user's credential. `rejected` is one that must not be reused.
    pub async fn of(access: &Access, rejected: Option<&Arc<Credential>>) -> Result<Arc<Credential>, Diagnostic> {
        let (user, written) = (&access.user, Credential::as_written(access)?);
        // As in kubectl, a plugin runs only for a user that has no other credential.
        if written.authorization.is_some() || written.identity.is_some() {
            return Ok(Arc::new(written));
        }
        if let Some(oidc) = Oidc::of(user, &access.cache) {
            return shared(user.0["auth-provider"].to_string(), rejected, oidc.credential(&*access.notifier)).await;
        }
        match (Plugin::of(access)?, user.0["auth-provider"]["name"].as_str()) {
            (Some(plugin), _) => shared(plugin.cache_key(), rejected, plugin.run(&*access.notifier)).await,
            (None, Some(name)) => {
                Err(Diagnostic::error(format!("kubectl and egs no longer have the auth provider `{name}`"))
                    .help("use its credential plugin: gke-gcloud-auth-plugin for GKE, or kubelogin for AKS"))
            }
            (None, None) => Ok(Arc::new(written)),
        }
    }

    /// Returns the token, password or client certificate that the kubeconfig itself holds or names.
    fn as_written(Access { user, .. }: &Access) -> Result<Credential, Diagnostic> {
        let token =
            match (user.text("tokenFile").map(|path| (std::fs::read_to_string(&path), path)), user.text("token")) {
                (Some((Ok(token), _)), _) => Some(token),
                (Some((Err(error), path)), None) => {
                    return Err(Diagnostic::error(format!("cannot read its `tokenFile` {path}: {error}")));
                }
                (_, token) => token,
            };
        let basic = |name| {
            format!("Basic {}", STANDARD.encode(format!("{name}:{}", user.text("password").unwrap_or_default())))
        };
        let identity = match user.pem("client-certificate")? {
            Some(certificate) => {
                let key =
                    user.pem("client-key")?.ok_or_else(|| Diagnostic::error("its client certificate has no key"))?;
                Some(Identity { certificate, key })
            }
            None => None,
        };
        let authorization = token.as_deref().map(bearer).or_else(|| user.text("username").map(basic));
        Ok(Credential { authorization, identity, expires: None })
    }

    pub fn has_expired(&self) -> bool {
        self.expires.is_some_and(|expires| expires <= Timestamp::now())
    }
}

/// Returns the latest credential under `key` if it is still usable, and otherwise runs `login`.
async fn shared(
    key: String,
    rejected: Option<&Arc<Credential>>,
    login: impl Future<Output = Result<Credential, Diagnostic>>,
) -> Result<Arc<Credential>, Diagnostic> {
    let latest = LOGINS.keep(key, async { LatestLogin::default() }).await;
    let mut latest = latest.lock().await;
    match &*latest {
        Some((Ok(it), _)) if !it.has_expired() && !rejected.is_some_and(|old| Arc::ptr_eq(old, it)) => Ok(it.clone()),
        Some((Err(error), ended)) if ended.elapsed() < FAILURE_LIFETIME => Err(error.clone()),
        _ => latest.insert((login.await.map(Arc::new), Instant::now())).0.clone(),
    }
}
