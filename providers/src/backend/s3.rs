//! The state backend that stores a stack's state in a folder of an S3 bucket. The state lock is an object that is
//! written with conditional requests, so no lock table is needed.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use egs_engine::{Bucket, Diagnostic};
use egs_state::{Error, Lease, Store, Version};
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::path::Path;
use object_store::{
    Certificate, ClientConfigKey, ClientOptions, ObjectStore, ObjectStoreExt, PutMode, RetryConfig, UpdateVersion,
};

use super::{CALL_TIMEOUT, unavailable};
use crate::cluster::root_cause;
use crate::os::http::USER_AGENT;

const LOCK: &str = "lock";
/// The object that is written to test whether the server supports conditional writes.
const PROBE: &str = "probe";

/// How long a request is repeated while the server limits its rate. Cloudflare R2 allows one write a second to a key.
const RATE_LIMIT_TIMEOUT: Duration = Duration::from_secs(15);
const RATE_LIMIT_PAUSE: Duration = Duration::from_millis(500);

pub(super) struct S3 {
    bucket: Bucket,
    folder: String,
    client: OnceLock<Result<AmazonS3, Diagnostic>>,
}

impl S3 {
    pub fn new(bucket: &Bucket, stack: &str) -> S3 {
        let folder = format!("{}/{stack}", bucket.prefix).trim_start_matches('/').to_owned();
        S3 { bucket: bucket.clone(), folder, client: OnceLock::new() }
    }

    fn client(&self) -> Result<&AmazonS3, Error> {
        self.client.get_or_init(|| connect(&self.bucket)).as_ref().map_err(|cause| unavailable(self, cause.clone()))
    }

    fn path(&self, name: &str) -> Path {
        Path::from(format!("{}/{name}", self.folder))
    }

    /// Sends a request and logs it. The client's own retries end within a second, which is too soon for a rate limit.
    async fn call<T, F>(&self, verb: &str, name: &str, request: impl Fn() -> F) -> object_store::Result<T>
    where
        F: Future<Output = object_store::Result<T>>,
    {
        let began = Instant::now();
        loop {
            let outcome = request().await;
            let error = outcome.as_ref().err().map(|error| explain(error).to_string());
            tracing::debug!(bucket = self.bucket.name, verb, name, error, took = ?began.elapsed(), "request");
            let is_limited = outcome.as_ref().is_err_and(|error| root_cause(error).contains("429 Too Many Requests"));
            if !is_limited || began.elapsed() > RATE_LIMIT_TIMEOUT {
                return outcome;
            }
            tracing::info!(bucket = self.bucket.name, verb, name, cause = "429 Too Many Requests", "retrying");
            tokio::time::sleep(RATE_LIMIT_PAUSE).await;
        }
    }

    fn failed(&self, error: object_store::Error) -> Error {
        unavailable(self, explain(&error))
    }

    fn version(&self, tag: Option<String>) -> Result<Version, Error> {
        tag.map(Version).ok_or_else(|| self.unsupported("it gives no ETag"))
    }

    fn unsupported(&self, why: &str) -> Error {
        let help = "use a server that honours If-Match and If-None-Match on PUT, or the kubernetes backend";
        unavailable(self, Diagnostic::error(format!("the server cannot hold a lock: {why}")).help(help))
    }
}

fn connect(bucket: &Bucket) -> Result<AmazonS3, Diagnostic> {
    crate::os::tools::install_crypto_provider();
    let mut builder = AmazonS3Builder::new().with_client_options(client_options()?);
    // Empty variables are ignored, because CI systems pass an empty variable to a job that may not see the secret.
    for (name, value) in std::env::vars_os() {
        if let (Some(name), Some(value)) = (name.to_str(), value.to_str().map(str::trim).filter(|it| !it.is_empty()))
            && let (true, Ok(key)) = (name.starts_with("AWS_"), name.to_ascii_lowercase().parse())
        {
            builder = builder.with_config(key, value);
        }
    }
    builder = bucket.endpoint.iter().fold(builder, |builder, url| builder.with_config(Key::S3Endpoint, url));
    builder = bucket.region.iter().fold(builder, AmazonS3Builder::with_region);
    check(&builder, bucket)?;
    let endpoint = builder.get_config_value(&Key::S3Endpoint).or(builder.get_config_value(&Key::Endpoint));
    let retry = RetryConfig { max_retries: 3, retry_timeout: Duration::from_secs(20), ..RetryConfig::default() };
    builder
        .with_bucket_name(&bucket.name)
        .with_allow_http(endpoint.is_some_and(|url| url.starts_with("http://")))
        .with_config(Key::Client(ClientConfigKey::Timeout), format!("{}s", CALL_TIMEOUT.as_secs()))
        .with_disable_bulk_delete(true)
        .with_retry(retry)
        .build()
        .map_err(|error| Diagnostic::error(root_cause(&error)).help("correct the AWS_ variables"))
}

/// Returns the options for the HTTP client, which also trusts the certificates in `AWS_CA_BUNDLE`.
fn client_options() -> Result<ClientOptions, Diagnostic> {
    let options = ClientOptions::new().with_user_agent(http::HeaderValue::from_static(USER_AGENT));
    let Some(path) = std::env::var_os("AWS_CA_BUNDLE").filter(|path| !path.is_empty()) else { return Ok(options) };
    let certificates = std::fs::read(&path).ok().and_then(|pem| Certificate::from_pem_bundle(&pem).ok());
    let certificates = certificates.filter(|all| !all.is_empty()).ok_or_else(|| {
        Diagnostic::error(format!("cannot read a certificate from {}", path.display()))
            .help("set AWS_CA_BUNDLE to a file in PEM format")
    })?;
    Ok(certificates.into_iter().fold(options, ClientOptions::with_root_certificate))
}

/// Validates the settings. The S3 client panics on a value that is invalid in a URL or a header, and without
/// credentials it would query the instance metadata service.
fn check(builder: &AmazonS3Builder, bucket: &Bucket) -> Result<(), Diagnostic> {
    let is_url = |text: &str| {
        text.parse::<http::Uri>().is_ok()
            && reqwest::Url::parse(text).is_ok_and(|url| url.scheme().starts_with("http") && url.password().is_none())
    };
    for key in [Key::Endpoint, Key::S3Endpoint, Key::Region, Key::AccessKeyId, Key::Token] {
        let fits = |value: &str| match key {
            Key::Endpoint | Key::S3Endpoint => is_url(value),
            Key::Region => value.chars().all(|character| character.is_ascii_alphanumeric() || character == '-'),
            _ => value.chars().all(|character| character.is_ascii_graphic()),
        };
        if builder.get_config_value(&key).is_some_and(|value| !fits(&value)) {
            let error = Diagnostic::error(format!("{} is malformed", key.as_ref().to_uppercase()));
            return Err(error.help("correct it, in the environment or under `state`"));
        }
    }
    let sources: [&[Key]; 4] = [
        &[Key::AccessKeyId, Key::SecretAccessKey],
        &[Key::WebIdentityTokenFile, Key::RoleArn],
        &[Key::ContainerCredentialsRelativeUri],
        &[Key::ContainerCredentialsFullUri, Key::ContainerAuthorizationTokenFile],
    ];
    if bucket.instance_role || sources.iter().any(|keys| keys.iter().all(|key| builder.get_config_value(key).is_some()))
    {
        return Ok(());
    }
    if std::env::var_os("AWS_CONTAINER_AUTHORIZATION_TOKEN").is_some_and(|token| !token.is_empty()) {
        return Err(Diagnostic::error("egs does not read AWS_CONTAINER_AUTHORIZATION_TOKEN")
            .help("write the token to a file, and name that in AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"));
    }
    Err(Diagnostic::error("there are no credentials in the environment").help(
        "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, which `aws configure export-credentials --format env` prints \
         for a profile; on EC2, write `instance_role: true` under `state`",
    ))
}

/// Converts an S3 error to a diagnostic. Only the response's error code is shown, because the rest may quote the signed
/// request, including the session token.
fn explain(error: &object_store::Error) -> Diagnostic {
    let cause = root_cause(error);
    let code = cause.split_once("<Code>").and_then(|(_, rest)| Some(rest.split_once("</Code>")?.0));
    let help = match code.unwrap_or_default() {
        "NoSuchBucket" => "create the bucket, or correct `url`",
        "PermanentRedirect" | "AuthorizationHeaderMalformed" => "write the bucket's `region` under `state`",
        "" => "check the endpoint, the region and your network",
        _ => "check the AWS_ variables, and their right to list, get, put and delete in that folder",
    };
    let said = code.map_or_else(
        || cause.split(['<', '\n']).next().unwrap_or_default().into(),
        |code| format!("the server says {code}"),
    );
    Diagnostic::error(said).help(help)
}

#[async_trait]
impl Store for S3 {
    fn location(&self) -> String {
        format!("s3://{}/{}", self.bucket.name, self.folder)
    }

    /// Checks that the server enforces conditional writes. Some servers ignore the conditions, and would give everyone
    /// the lock.
    async fn prepare(&self) -> Result<(), Error> {
        // List first, because some servers create a missing bucket on a write, so a typo would yield an empty state.
        self.list().await?;
        let is_overwritten =
            self.put(PROBE, b"1", None).await?.is_some() && self.put(PROBE, b"2", None).await?.is_some();
        if is_overwritten || self.put(PROBE, b"3", Some(&Version("\"0\"".into()))).await?.is_some() {
            return Err(self.unsupported("it ignores the conditions of a write"));
        }
        Ok(())
    }

    async fn get(&self, name: &str) -> Result<Option<(Vec<u8>, Version)>, Error> {
        let (client, path) = (self.client()?, self.path(name));
        let found = match self.call("get", name, || client.get(&path)).await {
            Err(error @ object_store::Error::NotFound { .. }) if root_cause(&error).contains("NoSuchKey") => {
                return Ok(None);
            }
            found => found.map_err(|error| self.failed(error))?,
        };
        let version = self.version(found.meta.e_tag.clone())?;
        Ok(Some((found.bytes().await.map_err(|error| self.failed(error))?.to_vec(), version)))
    }

    async fn put(&self, name: &str, bytes: &[u8], expected: Option<&Version>) -> Result<Option<Version>, Error> {
        let update =
            |Version(tag): &Version| PutMode::Update(UpdateVersion { e_tag: Some(tag.clone()), version: None });
        let mode = expected.map_or(PutMode::Create, update);
        let (client, path) = (self.client()?, self.path(name));
        match self.call("put", name, || client.put_opts(&path, bytes.to_vec().into(), mode.clone().into())).await {
            Err(object_store::Error::AlreadyExists { .. } | object_store::Error::Precondition { .. }) => Ok(None),
            written => self.version(written.map_err(|error| self.failed(error))?.e_tag).map(Some),
        }
    }

    async fn delete(&self, name: &str) -> Result<(), Error> {
        let (client, path) = (self.client()?, self.path(name));
        self.call("delete", name, || client.delete(&path)).await.map_err(|error| self.failed(error))
    }

    async fn list(&self) -> Result<Vec<String>, Error> {
        // Subfolders are left out, because they may belong to other stacks.
        let (client, folder) = (self.client()?, self.folder.as_str().into());
        let listing = self.call("list", "", || client.list_with_delimiter(Some(&folder))).await;
        let objects = listing.map_err(|error| self.failed(error))?.objects;
        Ok(objects.iter().filter_map(|object| Some(object.location.filename()?.to_owned())).collect())
    }

    /// A lock that cannot be parsed counts as free. A previous holder still cannot write, because each new holder
    /// changes the version of the state's head object.
    async fn get_lease(&self) -> Result<Option<(Lease, Version)>, Error> {
        Ok(self.get(LOCK).await?.map(|(bytes, version)| (serde_json::from_slice(&bytes).unwrap_or_default(), version)))
    }

    async fn put_lease(&self, lease: &Lease, expected: Option<&Version>) -> Result<Option<Version>, Error> {
        self.put(LOCK, serde_json::json!(lease).to_string().as_bytes(), expected).await
    }
}
