//! Copies container images from their registries to a mirror, byte for byte, so that their digests stay the same.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use docker_credential::DockerCredential;
use egs_engine::{Diagnostic, Value};
use futures::TryStreamExt;
use oci_client::client::{ClientConfig, ClientProtocol};
use oci_client::errors::{OciDistributionError as Error, OciErrorCode};
use oci_client::manifest::{
    IMAGE_MANIFEST_LIST_MEDIA_TYPE, IMAGE_MANIFEST_MEDIA_TYPE, OCI_IMAGE_INDEX_MEDIA_TYPE, OCI_IMAGE_MEDIA_TYPE,
};
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference};
use serde_json::Value as Json;

use crate::object::images::Image;
use crate::object::{each, root_cause};
use crate::os::http::{USER_AGENT, is_loopback};
use crate::os::paths;

const MANIFESTS: [&str; 4] =
    [OCI_IMAGE_INDEX_MEDIA_TYPE, IMAGE_MANIFEST_LIST_MEDIA_TYPE, OCI_IMAGE_MEDIA_TYPE, IMAGE_MANIFEST_MEDIA_TYPE];
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// How long a pull may go without receiving data.
const READ_TIMEOUT: Duration = Duration::from_secs(120);
/// The slowest expected upload speed. A push gets no response until its last byte is sent, so its timeout depends on
/// its size.
const SLOWEST_BYTES_PER_SECOND: u64 = 200_000;
const MAX_ATTEMPTS: u32 = 3;
const MAX_ATTEMPTS_IF_RATE_LIMITED: u32 = 8;
/// How deeply image indexes may be nested.
const MAX_NESTING: usize = 3;

pub struct Login {
    pub username: String,
    pub password: String,
}

/// Whether an image was copied just now, or was already in the mirror.
pub enum Copied {
    Now,
    Already,
}

pub struct Copier {
    mirror: String,
    /// The source and the mirror have separate clients, because a client keeps one login per host, and the mirror's
    /// host may be a source too.
    source: Client,
    target: Client,
    logins: BTreeMap<String, RegistryAuth>,
    target_login: RegistryAuth,
    /// The names that the images have in the mirror. An image that is pinned by digest must not take one of these tags.
    reserved_tags: BTreeSet<String>,
}

struct CopyError(Diagnostic, Cause);

/// Why a request to a registry failed, as far as that decides what to do next.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Cause {
    Transient,
    RateLimited,
    Unauthorized,
    Permanent,
}

impl Cause {
    fn of(status: u16) -> Cause {
        match status {
            401 | 403 => Cause::Unauthorized,
            429 => Cause::RateLimited,
            500.. => Cause::Transient,
            _ => Cause::Permanent,
        }
    }

    fn max_attempts(self) -> u32 {
        match self {
            Cause::Transient => MAX_ATTEMPTS,
            Cause::RateLimited => MAX_ATTEMPTS_IF_RATE_LIMITED,
            Cause::Unauthorized | Cause::Permanent => 1,
        }
    }
}

/// Fails if two images would have the same name in the mirror.
pub fn check_names(images: &[Image], mirror: &str) -> Result<(), Diagnostic> {
    let mut places = BTreeMap::new();
    for image in images.iter().filter(|image| !image.is_in(mirror)) {
        if let Some(other) = places.insert(image.in_mirror(mirror), image) {
            return Err(Diagnostic::error(format!("{other} and {image} would have the same name in the mirror"))
                .help("take both from one registry, or leave one out with --except"));
        }
    }
    Ok(())
}

impl Copier {
    /// Creates a copier. Credentials come from Docker's or Podman's config, unless `login` gives those of the mirror.
    pub fn new(images: &[Image], mirror: &str, login: Option<Login>, plain_http: bool) -> Result<Copier, Diagnostic> {
        check_names(images, mirror)?;
        crate::os::tools::install_crypto_provider();
        let host = mirror.split('/').next().unwrap_or(mirror);
        let sources = Vec::from_iter(images.iter().map(Image::registry));
        let client = |hosts: &[&str], is_plain: bool, read_timeout| {
            let uses_http = |host: &&&str| is_plain || is_loopback(host.split(':').next().unwrap_or(host));
            let protocol =
                ClientProtocol::HttpsExcept(hosts.iter().filter(uses_http).map(|it| it.to_string()).collect());
            let connect_timeout = Some(CONNECT_TIMEOUT);
            let config = ClientConfig {
                protocol,
                connect_timeout,
                read_timeout,
                use_monolithic_push: true,
                user_agent: USER_AGENT,
                ..Default::default()
            };
            Client::try_from(config).map_err(|error| Diagnostic::error(format!("cannot make an HTTP client: {error}")))
        };
        let mut logins = BTreeMap::new();
        sources.iter().for_each(|host| _ = logins.entry(host.to_string()).or_insert_with(|| stored_login(host)));
        Ok(Copier {
            mirror: mirror.to_owned(),
            source: client(&sources, false, Some(READ_TIMEOUT))?,
            target: client(&[host], plain_http, None)?,
            logins,
            reserved_tags: images.iter().map(|image| image.in_mirror(mirror).reference().whole()).collect(),
            target_login: login.map_or_else(|| stored_login(host), |it| RegistryAuth::Basic(it.username, it.password)),
        })
    }

    /// Copies an image with all its platforms.
    pub async fn copy(&self, image: &Image) -> Result<Copied, Diagnostic> {
        let (began, mut attempts) = (Instant::now(), 0);
        loop {
            attempts += 1;
            match self.attempt(image).await {
                Err(CopyError(error, cause)) if attempts < cause.max_attempts() => {
                    tracing::info!(%image, cause = self.scrubbed(error).message(), "retrying");
                    tokio::time::sleep(Duration::from_secs(attempts.into())).await
                }
                outcome => {
                    tracing::debug!(%image, succeeded = outcome.is_ok(), took = ?began.elapsed(), "copy");
                    return outcome.map_err(|CopyError(error, _)| self.scrubbed(error).within(image));
                }
            }
        }
    }

    async fn attempt(&self, image: &Image) -> Result<Copied, CopyError> {
        let copy = image.in_mirror(&self.mirror);
        if copy == *image {
            let reference = copy.reference();
            let present = self.target.fetch_manifest_digest(&reference, &self.target_login);
            return call_mirror(READ_TIMEOUT, present).await.map(|_| Copied::Already);
        }
        self.manifest(image, image.reference(), self.destination(&copy).await, 0).await
    }

    /// Returns the reference to push to. For an image with both a tag and a digest, the tag does not identify the
    /// content, so it is set only if it is unused. A tag protects the image from the registry's garbage collection.
    async fn destination(&self, copy: &Image) -> Reference {
        let Some(tagged) = copy.tagged().filter(|it| !self.reserved_tags.contains(&it.whole())) else {
            return copy.reference();
        };
        match call_mirror(READ_TIMEOUT, self.target.fetch_manifest_digest(&tagged, &self.target_login)).await {
            Err(CopyError(_, Cause::Permanent | Cause::Unauthorized)) => tagged,
            _ => copy.reference(),
        }
    }

    async fn manifest(&self, image: &Image, from: Reference, to: Reference, depth: usize) -> Result<Copied, CopyError> {
        let login = self.logins.get(image.registry()).unwrap_or(&RegistryAuth::Anonymous);
        let (bytes, digest) = self.source.pull_manifest_raw(&from, login, &MANIFESTS).await.map_err(source_error)?;
        let present = call_mirror(READ_TIMEOUT, self.target.fetch_manifest_digest(&to, &self.target_login)).await;
        if present.is_ok_and(|present| present == digest) {
            return Ok(Copied::Already);
        }
        let manifest: Json = serde_json::from_slice(&bytes).unwrap_or_default();
        let unsupported = || {
            CopyError(
                Diagnostic::error("egs does not support the format of its manifest").help("copy it with another tool"),
                Cause::Permanent,
            )
        };
        let implied = if manifest["manifests"].is_array() { OCI_IMAGE_INDEX_MEDIA_TYPE } else { OCI_IMAGE_MEDIA_TYPE };
        let media_type = manifest["mediaType"].as_str().unwrap_or(implied).parse().map_err(|_| unsupported())?;
        if manifest["schemaVersion"] != 2 || depth > MAX_NESTING {
            return Err(unsupported());
        }
        for child in each(&manifest["manifests"]) {
            let (digest, copy) = (digest_of(child).ok_or_else(unsupported)?, image.in_mirror(&self.mirror));
            Box::pin(self.manifest(image, image.by(digest), copy.by(digest), depth + 1)).await?;
        }
        // A layer with `urls`, such as a Windows base layer, is not stored in the registry.
        for blob in each(&manifest["layers"]).chain(manifest.get("config")).filter(|blob| blob["urls"][0].is_null()) {
            let (digest, size) = digest_of(blob).zip(blob["size"].as_u64()).ok_or_else(unsupported)?;
            self.blob(&from, &to, digest, size).await?;
        }
        // ECR answers without a `Location`, and oci-client then panics unless the URL ends in the reference's tag. So a
        // digest is passed as the tag, which gives the same URL.
        let as_tag = |digest: &str| Reference::with_tag(to.registry().into(), to.repository().into(), digest.into());
        let to = to.digest().map_or_else(|| to.clone(), as_tag);
        call_mirror(READ_TIMEOUT, self.target.push_manifest_raw(&to, bytes, media_type)).await.map(|_| Copied::Now)
    }

    async fn blob(&self, from: &Reference, to: &Reference, digest: &str, size: u64) -> Result<(), CopyError> {
        match call_mirror(READ_TIMEOUT, self.target.blob_exists(to, digest)).await {
            Ok(true) => return Ok(()),
            // Quay creates a repository at the first push, and until then refuses this check.
            Ok(false) | Err(CopyError(_, Cause::Unauthorized)) => {}
            Err(error) => return Err(error),
        }
        let bytes = self.source.pull_blob_stream(from, digest).await.map_err(source_error)?.stream.map_err(Error::from);
        let timeout = READ_TIMEOUT + Duration::from_secs(size / SLOWEST_BYTES_PER_SECOND);
        call_mirror(timeout, self.target.push_blob_stream(to, bytes, digest, Some(size))).await.map(drop)
    }

    fn scrubbed(&self, error: Diagnostic) -> Diagnostic {
        let passwords = self.logins.values().chain([&self.target_login]).filter_map(|login| match login {
            RegistryAuth::Basic(_, password) => Some(Value::from(password.as_str())),
            _ => None,
        });
        egs_engine::scrub(error, &Value::list(passwords).into_secret())
    }
}

/// Returns a descriptor's digest, if it is safe to put in a URL.
fn digest_of(descriptor: &Json) -> Option<&str> {
    descriptor["digest"].as_str().filter(|digest| digest.chars().all(|c| c.is_ascii_alphanumeric() || c == ':'))
}

/// Runs a request to the mirror with a timeout, and adds help to its error.
async fn call_mirror<T>(timeout: Duration, request: impl Future<Output = Result<T, Error>>) -> Result<T, CopyError> {
    let help = "check the mirror's name, and log in with --username and --password-stdin, or with `docker login`";
    let silence = || Error::GenericError(Some(format!("no answer in {timeout:?}")));
    let outcome = tokio::time::timeout(timeout, request).await.unwrap_or_else(|_| Err(silence()));
    outcome.map_err(|error| copy_error("the mirror", error, help))
}

fn source_error(error: Error) -> CopyError {
    copy_error(
        "its registry",
        error,
        "check that it exists; if it is private, log in to its registry with `docker login`",
    )
}

fn copy_error(registry: &str, error: Error, help: &str) -> CopyError {
    let (why, cause) = match error {
        // The URL is dropped from the error, since a blob's URL may contain a signature.
        Error::RequestError(error) => {
            let cause = error.status().map_or(Cause::Transient, |status| Cause::of(status.as_u16()));
            (root_cause(&error.without_url()), cause)
        }
        Error::ServerError { code: 401, .. } | Error::UnauthorizedError { .. } | Error::AuthenticationFailure(_) => {
            ("it refuses the login".into(), Cause::Unauthorized)
        }
        Error::ServerError { code, .. } => (format!("it answers {code}"), Cause::of(code)),
        Error::RegistryError { envelope, .. } => {
            let is_limited = envelope.errors.iter().any(|error| error.code == OciErrorCode::Toomanyrequests);
            (envelope.to_string(), if is_limited { Cause::RateLimited } else { Cause::Permanent })
        }
        Error::IoError(error) => (root_cause(&error), Cause::Transient),
        other => (other.to_string(), Cause::Permanent),
    };
    let help = if cause == Cause::RateLimited { "wait and run it again, or log in for a higher limit" } else { help };
    CopyError(Diagnostic::error(format!("{registry}: {why}")).help(help), cause)
}

/// Reads the file in which Podman keeps the logins that outlast a reboot. `docker_credential` looks for it elsewhere.
fn persistent_podman_login(host: &str) -> Option<DockerCredential> {
    let named = std::env::var_os("XDG_CONFIG_HOME").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    let folder = named.unwrap_or_else(|| paths::resolve(Path::new("."), "~/.config"));
    docker_credential::get_credential_from_reader(File::open(folder.join("containers/auth.json")).ok()?, host).ok()
}

fn stored_login(host: &str) -> RegistryAuth {
    let server = if host == "docker.io" { "https://index.docker.io/v1/" } else { host };
    let login = docker_credential::get_credential(server).or_else(|_| docker_credential::get_podman_credential(host));
    match login.ok().or_else(|| persistent_podman_login(host)) {
        Some(DockerCredential::UsernamePassword(username, password)) => RegistryAuth::Basic(username, password),
        // Azure Container Registry takes a refresh token as the password of this user name.
        Some(DockerCredential::IdentityToken(token)) => {
            RegistryAuth::Basic("00000000-0000-0000-0000-000000000000".into(), token)
        }
        None => RegistryAuth::Anonymous,
    }
}
