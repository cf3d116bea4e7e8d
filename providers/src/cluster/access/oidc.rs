//! Implements a kubeconfig's `oidc` auth provider, which renews an ID token with a refresh token.
//!
//! An issuer may accept each refresh token only once, so the new tokens must be stored. kubectl writes them into the
//! kubeconfig. egs never edits a kubeconfig, and keeps them in a private file in its cache.

use std::path::{Path, PathBuf};
use std::time::Duration;

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use egs_engine::Diagnostic;
use k8s_openapi::jiff::Timestamp;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::header::CONTENT_TYPE;
use serde_json::{Value as Json, json};
use sha2::{Digest, Sha256};

use super::credential::{Credential, bearer};
use super::kubeconfig::{Entry, text};
use crate::object::root_cause;
use crate::os::{Notifier, http, paths};

const TIMEOUT: Duration = Duration::from_secs(30);
/// An ID token is renewed this many seconds before it expires.
const MARGIN_SECONDS: i64 = 10;

pub(super) struct Oidc {
    /// The auth provider's `config`, as the kubeconfig has it.
    config: Entry,
    /// The file of the renewed tokens. Its name depends on `config`, so a new login in the kubeconfig supersedes it.
    file: PathBuf,
}

impl Oidc {
    pub fn of(user: &Entry, cache: &Path) -> Option<Oidc> {
        let config = Some(&user.0["auth-provider"]).filter(|provider| provider["name"] == "oidc")?["config"].clone();
        let file = cache.join("logins").join(hex::encode(Sha256::digest(config.to_string())));
        Some(Oidc { config: Entry(config), file })
    }

    /// Returns the auth provider's `config`, with the latest tokens.
    pub fn latest(&self) -> Entry {
        let mut config = self.config.clone();
        if let Some(tokens) = std::fs::read(&self.file).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()) {
            json_patch::merge(&mut config.0, &tokens);
        }
        config
    }

    pub async fn credential(&self, notifier: &dyn Notifier) -> Result<Credential, Diagnostic> {
        let config = self.latest();
        if let Some(valid) = config.text("id-token").as_deref().map(credential).filter(|it| !it.has_expired()) {
            return Ok(valid);
        }
        let failed = |why: &str| Diagnostic::error(format!("cannot renew the OIDC login: {why}")).help("log in again");
        let old = config.text("refresh-token").ok_or_else(|| failed("the kubeconfig has no refresh token"))?;
        let response = refresh(&config, &old).await.map_err(|error| failed(error.message()))?;
        let id_token = text(&response["id_token"]).ok_or_else(|| failed("the issuer gave no ID token"))?;
        let new = text(&response["refresh_token"]).unwrap_or_else(|| old.clone());
        let tokens = json!({"id-token": id_token, "refresh-token": new}).to_string();
        paths::write_private(&self.file, tokens.as_bytes()).map_err(|error| {
            Diagnostic::error(format!("cannot store the renewed OIDC login in {}: {error}", self.file.display()))
                .help("set EGS_CACHE_DIR to a folder that you can write")
        })?;
        if new != old && self.config.text("refresh-token") == Some(old) {
            let warning =
                Diagnostic::warning("the OIDC issuer has replaced the refresh token that is in the kubeconfig");
            notifier.warn(warning.help("egs keeps the new one in its cache, but kubectl may ask you to log in again"));
        }
        Ok(credential(&id_token))
    }
}

/// Returns the credential for an ID token. A token whose expiry cannot be read is left for the server to judge.
fn credential(id_token: &str) -> Credential {
    let expires = || {
        let claims: Json = serde_json::from_slice(&URL_SAFE_NO_PAD.decode(id_token.split('.').nth(1)?).ok()?).ok()?;
        Timestamp::from_second((claims["exp"].as_f64()? as i64).saturating_sub(MARGIN_SECONDS)).ok()
    };
    Credential { authorization: Some(bearer(id_token)), identity: None, expires: expires() }
}

/// Sends the refresh token to the issuer's token endpoint, and returns the response.
async fn refresh(config: &Entry, refresh_token: &str) -> Result<Json, Diagnostic> {
    let failed = |error: reqwest::Error| Diagnostic::error(root_cause(&error.without_url()));
    let issuer = config.text("idp-issuer-url").unwrap_or_default();
    let mut client = http::client_for(&issuer).timeout(TIMEOUT).redirect(reqwest::redirect::Policy::none());
    if let Some(pem) = config.pem("idp-certificate-authority")? {
        client = client.tls_certs_only(reqwest::Certificate::from_pem_bundle(&pem).map_err(failed)?);
    }
    let client = client.build().map_err(failed)?;
    let json = async |request: reqwest::RequestBuilder| {
        let body = http::send(&client, request.build()?).await?.error_for_status()?.bytes().await?;
        Ok::<Json, _>(serde_json::from_slice(&body).unwrap_or_default())
    };
    let discovery = format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/'));
    let endpoint = text(&json(client.get(discovery)).await.map_err(failed)?["token_endpoint"]).unwrap_or_default();
    let encoded = |text: &str| utf8_percent_encode(text, NON_ALPHANUMERIC).to_string();
    let [id, secret] = ["client-id", "client-secret"].map(|key| encoded(&config.text(key).unwrap_or_default()));
    let form = format!("grant_type=refresh_token&refresh_token={}", encoded(refresh_token));
    let post = |form| client.post(&endpoint).header(CONTENT_TYPE, "application/x-www-form-urlencoded").body(form);
    // Issuers take the client's login either in a header or in the form. Go's OAuth client tries both, in this order.
    match json(post(form.clone()).basic_auth(&id, Some(&secret))).await {
        Err(_) => json(post(format!("{form}&client_id={id}&client_secret={secret}"))).await.map_err(failed),
        Ok(response) => Ok(response),
    }
}
