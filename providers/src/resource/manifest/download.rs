//! Downloads the YAML at a `manifest` resource's `url`.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use egs_engine::yaml::{self, Duplicates};
use egs_engine::{Diagnostic, Source, Value};

use crate::cluster::root_cause;
use crate::lock::{Fetched, Kind, Pin, Subject};
use crate::os::http;
use crate::resource::RunContext;
use crate::resource::fetch::{Fetch, RemoteSource, pinned_content};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const TIMEOUT: Duration = Duration::from_secs(120);
const MAX_BYTES: usize = 64 << 20;

struct Url {
    text: String,
    is_secret: bool,
}

impl Url {
    fn of(url: &Value) -> Url {
        Url { text: url.to_text().unwrap_or_default(), is_secret: url.has_secret() }
    }
}

pub(super) fn remote_source(inputs: &Value) -> RemoteSource {
    match inputs.get("url").as_str() {
        Some(_) => RemoteSource::Ready(Box::new(Url::of(inputs.get("url"))), "url"),
        None if inputs.get("url").is_null() => RemoteSource::Nothing,
        None => RemoteSource::Unknown(Kind::Manifest, &["url"]),
    }
}

/// Returns the text that `egs.lock` pins for `url`.
pub(super) async fn download(run: &RunContext, url: &Value) -> Result<Arc<Source>, Diagnostic> {
    let url = Url::of(url);
    run.manifests.get(url.subject(), async { text(&pinned_content(run, &url).await?.bytes) }).await
}

#[async_trait]
impl Fetch for Url {
    fn subject(&self) -> Subject {
        let subject = Subject::manifest(&self.text);
        if self.is_secret { subject.hiding_secret_of(&self.text) } else { subject }
    }

    async fn fetch(&self, _: &RunContext, _: Option<&Pin>) -> Result<Fetched, Diagnostic> {
        let bytes = get(&self.text).await?;
        check_holds_objects(&text(&bytes)?)?;
        Ok(Fetched { bytes, version: None })
    }
}

fn cannot(reason: &str) -> Diagnostic {
    Diagnostic::error(format!("cannot download its `url`: {reason}"))
        .help("check the URL, or save the file and name it under `file`")
}

async fn get(url: &str) -> Result<Vec<u8>, Diagnostic> {
    // The URL is left out of the message, since it may contain a token.
    let failed = |error: reqwest::Error| cannot(&root_cause(&error.without_url()));
    let client = http::client_for(url).connect_timeout(CONNECT_TIMEOUT).timeout(TIMEOUT).build().map_err(failed)?;
    let mut response = http::get(&client, url).await.map_err(failed)?;
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(failed)? {
        bytes.extend_from_slice(&chunk);
        if bytes.len() > MAX_BYTES {
            return Err(cannot("it is larger than 64 MiB"));
        }
    }
    Ok(bytes)
}

fn text(bytes: &[u8]) -> Result<Arc<Source>, Diagnostic> {
    let text = str::from_utf8(bytes).map_err(|_| cannot("it is not UTF-8 text"))?;
    Ok(Source::new("url", text.trim_start_matches('\u{feff}')))
}

/// Fails if the text has no Kubernetes object, so that a login page or an error page served with status 200 is never
/// pinned.
fn check_holds_objects(source: &Arc<Source>) -> Result<(), Diagnostic> {
    let documents = yaml::documents(source, Duplicates::LastWins).map_err(|error| {
        cannot(&format!("line {} of its YAML: {}", error.span().map_or(1, |span| span.line()), error.message()))
    })?;
    if documents.iter().any(|document| document.get("kind").is_some()) {
        return Ok(());
    }
    Err(cannot("it holds no objects"))
}
