use std::sync::Arc;
use std::time::Duration;

use egs_engine::{Diagnostic, Source};

use crate::cluster::root_cause;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const TIMEOUT: Duration = Duration::from_secs(120);
const MAX_BYTES: usize = 64 << 20;

pub(super) async fn download(url: &str) -> Result<Arc<Source>, Diagnostic> {
    let cannot = |reason: String| {
        Diagnostic::error(format!("cannot download its `url`: {reason}"))
            .help("check the URL, or save the file and name it under `file`")
    };
    // The URL stays out of the message, since it may carry a token.
    let failed = |error: reqwest::Error| cannot(root_cause(&error.without_url()));
    crate::tools::install_crypto_provider();
    let client =
        reqwest::Client::builder().connect_timeout(CONNECT_TIMEOUT).timeout(TIMEOUT).build().map_err(failed)?;
    let mut response = client.get(url).send().await.and_then(reqwest::Response::error_for_status).map_err(failed)?;
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(failed)? {
        bytes.extend_from_slice(&chunk);
        if bytes.len() > MAX_BYTES {
            return Err(cannot("it is larger than 64 MiB".into()));
        }
    }
    let text = String::from_utf8(bytes).map_err(|_| cannot("it is not UTF-8 text".into()))?;
    Ok(Source::new("url", text.trim_start_matches('\u{feff}')))
}
