//! Downloads a pinned package into the cache. A file lock makes concurrent processes share one download.

use std::error::Error;
use std::fs::{self, File, TryLockError};
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use reqwest::{Response, Url};
use sha2::{Digest, Sha256};

use super::pins::Package;
use super::{DownloadProgress, ToolError, unpack};
use crate::os::http;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
const READ_TIMEOUT: Duration = Duration::from_secs(60);
const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(30 * 60);
const LOCK_POLL: Duration = Duration::from_millis(100);

/// Returns the folder under `store` that holds the package's programs. Downloads them from `url` if they are missing.
pub(super) async fn ensure(
    package: &Package,
    url: &Url,
    store: &Path,
    progress: &dyn DownloadProgress,
) -> Result<PathBuf, ToolError> {
    let folder = store.join(package.stem);
    let is_complete = || package.programs.iter().all(|program| folder.join(program).is_file());
    if is_complete() {
        return Ok(folder);
    }
    fs::create_dir_all(store).map_err(ToolError::file(store))?;
    let lock = lock(package, store).await?;
    if is_complete() {
        return Ok(folder);
    }

    let response = request(url).await.map_err(|error| download_failed(package, &error))?;
    progress.started(package.title, response.content_length());
    let outcome = async {
        let archive = save(package, response, store, progress).await?;
        let (package, folder) = (*package, folder.clone());
        // The task takes over the lock, because it keeps running even if the caller is cancelled.
        let installing = tokio::task::spawn_blocking(move || install(&package, archive, &folder, lock));
        installing.await.map_err(|error| ToolError::Unpack { package: package.title, reason: error.into() })?
    }
    .await;
    progress.finished(package.title);
    outcome.map(|()| folder)
}

async fn lock(package: &Package, store: &Path) -> Result<File, ToolError> {
    let path = store.join(format!("{}.lock", package.stem));
    let file = File::create(&path).map_err(ToolError::file(&path))?;
    let deadline = Instant::now() + DOWNLOAD_TIMEOUT;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) if Instant::now() < deadline => tokio::time::sleep(LOCK_POLL).await,
            Err(TryLockError::WouldBlock) => return Err(ToolError::Busy { package: package.title, lock: path }),
            Err(TryLockError::Error(reason)) => return Err(ToolError::File { path, reason }),
        }
    }
}

async fn request(url: &Url) -> reqwest::Result<Response> {
    let client = http::client_for(url.as_str()).connect_timeout(CONNECT_TIMEOUT).read_timeout(READ_TIMEOUT);
    http::get(&client.timeout(DOWNLOAD_TIMEOUT).build()?, url.as_str()).await
}

/// Writes the response body to an unnamed temporary file, which a crash cannot leave behind, and verifies its checksum.
async fn save(
    package: &Package,
    mut response: Response,
    store: &Path,
    progress: &dyn DownloadProgress,
) -> Result<File, ToolError> {
    let mut archive = tempfile::tempfile_in(store).map_err(ToolError::file(store))?;
    let mut digest = Sha256::new();
    while let Some(chunk) = response.chunk().await.map_err(|error| download_failed(package, &error))? {
        digest.update(&chunk);
        archive.write_all(&chunk).map_err(ToolError::file(store))?;
        progress.advanced(package.title, chunk.len() as u64);
    }
    let actual = hex::encode(digest.finalize());
    if actual != package.sha256 {
        return Err(ToolError::Checksum { package: package.title, expected: package.sha256, actual });
    }
    archive.rewind().map_err(ToolError::file(store))?;
    Ok(archive)
}

fn install(package: &Package, archive: File, folder: &Path, _lock: File) -> Result<(), ToolError> {
    let staging = folder.with_added_extension("partial");
    remove_leftover(&staging)?;
    fs::create_dir(&staging).map_err(ToolError::file(&staging))?;
    unpack::programs(package, archive, &staging)
        .map_err(|reason| ToolError::Unpack { package: package.title, reason })?;
    remove_leftover(folder)?;
    fs::rename(&staging, folder).map_err(ToolError::file(folder))
}

fn remove_leftover(folder: &Path) -> Result<(), ToolError> {
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(ToolError::file(folder)(error)),
        _ => Ok(()),
    }
}

fn download_failed(package: &Package, error: &reqwest::Error) -> ToolError {
    // reqwest's own message names only the step; the cause is further down.
    let causes = std::iter::successors(Some(error as &dyn Error), |&error| error.source());
    ToolError::Download {
        package: package.title,
        programs: package.programs.join(" and "),
        reason: causes.map(ToString::to_string).collect::<Vec<_>>().join(": "),
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Cursor};
    use std::net::TcpListener;
    use std::sync::Mutex;

    use super::super::pins::Format;
    use super::*;

    #[derive(Default)]
    struct Events(Mutex<Vec<&'static str>>);

    impl DownloadProgress for Events {
        fn started(&self, _: &str, _: Option<u64>) {
            self.0.lock().unwrap().push("started");
        }
        fn advanced(&self, _: &str, _: u64) {}
        fn finished(&self, _: &str) {
            self.0.lock().unwrap().push("finished");
        }
    }

    fn archive(format: Format, paths: &[&str]) -> Vec<u8> {
        let mut tar = tar::Builder::new(Vec::new());
        for path in paths {
            let mut header = tar::Header::new_gnu();
            header.set_size(path.len() as u64);
            tar.append_data(&mut header, path, path.as_bytes()).unwrap();
        }
        let tar = tar.into_inner().unwrap();
        match format {
            Format::TarBz2 => {
                let mut encoder = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
                encoder.write_all(&tar).unwrap();
                encoder.finish().unwrap()
            }
            Format::HelmRelease => {
                let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
                encoder.write_all(&tar).unwrap();
                encoder.finish().unwrap()
            }
            Format::Conda => {
                let payload = ruzstd::encoding::compress_to_vec(&tar[..], ruzstd::encoding::CompressionLevel::Fastest);
                let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
                zip.start_file("pkg-tool-1.0-0.tar.zst", zip::write::SimpleFileOptions::default()).unwrap();
                zip.write_all(&payload).unwrap();
                zip.finish().unwrap().into_inner()
            }
        }
    }

    fn pin(format: Format, archive: &[u8]) -> Package {
        let sha256 = hex::encode(Sha256::digest(archive)).leak();
        Package { title: "tool 1.0", stem: "tool-1.0-0", format, sha256, programs: &["tool"] }
    }

    /// Serves a single request, so that a second download fails.
    fn serve_once(status: &'static str, body: Vec<u8>) -> Url {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/tool", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            let (mut stream, _) = listener.accept().unwrap();
            BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
            write!(stream, "HTTP/1.1 {status}\r\ncontent-length: {}\r\n\r\n", body.len()).unwrap();
            stream.write_all(&body).unwrap();
        });
        url.parse().unwrap()
    }

    #[tokio::test]
    async fn concurrent_callers_share_one_download_and_extract_only_the_programs() {
        for format in [Format::Conda, Format::TarBz2] {
            let (store, events) = (tempfile::tempdir().unwrap(), Events::default());
            let archive = archive(format, &["share/tool", "bin/other", "bin/tool"]);
            let (package, url) = (pin(format, &archive), serve_once("200 OK", archive));
            let fetch = || ensure(&package, &url, store.path(), &events);
            let (folder, same) = tokio::try_join!(fetch(), fetch()).unwrap();
            assert_eq!(folder, same);
            assert_eq!(fs::read_to_string(folder.join("tool")).unwrap(), "bin/tool");
            assert_eq!(fs::read_dir(folder).unwrap().count(), 1);
            assert_eq!(*events.0.lock().unwrap(), ["started", "finished"]);
        }
    }

    #[tokio::test]
    async fn a_release_of_helm_has_its_program_in_the_folder_of_its_system() {
        let store = tempfile::tempdir().unwrap();
        let archive = archive(Format::HelmRelease, &["darwin-arm64/LICENSE", "darwin-arm64/tool"]);
        let (package, url) = (pin(Format::HelmRelease, &archive), serve_once("200 OK", archive));
        let folder = ensure(&package, &url, store.path(), &Events::default()).await.unwrap();
        assert_eq!(fs::read_to_string(folder.join("tool")).unwrap(), "darwin-arm64/tool");
    }

    #[tokio::test]
    async fn a_checksum_mismatch_is_rejected() {
        let (store, events) = (tempfile::tempdir().unwrap(), Events::default());
        let package = pin(Format::TarBz2, b"something else");
        let url = serve_once("200 OK", archive(Format::TarBz2, &["bin/tool"]));
        let error = ensure(&package, &url, store.path(), &events).await.unwrap_err();
        assert!(matches!(error, ToolError::Checksum { .. }), "{error}");
        assert!(!store.path().join(package.stem).exists());
        assert_eq!(*events.0.lock().unwrap(), ["started", "finished"]);
    }

    #[tokio::test]
    async fn a_package_without_its_program_is_not_cached() {
        let store = tempfile::tempdir().unwrap();
        let archive = archive(Format::Conda, &["bin/other"]);
        let (package, url) = (pin(Format::Conda, &archive), serve_once("200 OK", archive));
        let error = ensure(&package, &url, store.path(), &Events::default()).await.unwrap_err();
        assert_eq!(error.to_string(), "cannot unpack tool 1.0: it has no bin/tool");
        assert!(!store.path().join(package.stem).exists());
    }

    #[tokio::test]
    async fn a_failed_download_reports_the_status_and_a_workaround() {
        let store = tempfile::tempdir().unwrap();
        let (package, url) = (pin(Format::Conda, b""), serve_once("404 Not Found", Vec::new()));
        let error = ensure(&package, &url, store.path(), &Events::default()).await.unwrap_err().to_string();
        assert!(error.contains("404") && error.contains("put tool on PATH"), "{error}");
    }
}
