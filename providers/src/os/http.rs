//! The settings that all of egs's HTTP clients share.

use std::net::IpAddr;
use std::time::Instant;

use super::tools::install_crypto_provider;

pub(crate) const USER_AGENT: &str = concat!("egs/", env!("CARGO_PKG_VERSION"));

/// Returns the builder of a client for `url`. A loopback address bypasses the environment's proxy, which would connect
/// to its own machine instead of this one.
pub(crate) fn client_for(url: &str) -> reqwest::ClientBuilder {
    install_crypto_provider();
    let client = reqwest::Client::builder().user_agent(USER_AGENT);
    let is_local = reqwest::Url::parse(url).is_ok_and(|url| url.host_str().is_some_and(is_loopback));
    if is_local { client.no_proxy() } else { client }
}

/// Sends a request, and logs it. Only the URL's host is logged, because its path or query may hold a token.
pub(crate) async fn send(client: &reqwest::Client, request: reqwest::Request) -> reqwest::Result<reqwest::Response> {
    let (method, host, began) = (request.method().clone(), request.url().host_str().map(str::to_owned), Instant::now());
    let response = client.execute(request).await;
    let status = response.as_ref().ok().map(|response| response.status().as_u16());
    tracing::debug!(host, %method, status, took = ?began.elapsed(), "request");
    response
}

pub(crate) async fn get(client: &reqwest::Client, url: &str) -> reqwest::Result<reqwest::Response> {
    send(client, client.get(url).build()?).await?.error_for_status()
}

pub(crate) fn is_loopback(host: &str) -> bool {
    host == "localhost" || host.trim_matches(['[', ']']).parse().is_ok_and(|address: IpAddr| address.is_loopback())
}
