//! An HTTP server on loopback that serves fixed files. Tests use it as a web server, a chart repository and an OCI
//! registry.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use base64::Engine as _;
use sha2::{Digest, Sha256};

type Files = Mutex<HashMap<String, Vec<u8>>>;

pub struct Server {
    /// The host and port.
    pub address: String,
    files: Arc<Files>,
    requests: Arc<AtomicUsize>,
}

pub fn digest(bytes: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(bytes)))
}

impl Server {
    /// Starts the server. If `login` is given, as `USER:PASSWORD`, requests need basic authentication.
    pub fn start(login: Option<&str>) -> Server {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Server {
            address: listener.local_addr().unwrap().to_string(),
            files: Arc::default(),
            requests: Arc::default(),
        };
        let requests = server.requests.clone();
        let (files, login) =
            (server.files.clone(), login.map(|login| base64::engine::general_purpose::STANDARD.encode(login)));
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                requests.fetch_add(1, Ordering::SeqCst);
                // A client may hang up early.
                let _ = respond(stream, &files, login.as_deref());
            }
        });
        server
    }

    pub fn put(&self, path: &str, bytes: impl Into<Vec<u8>>) {
        self.files.lock().unwrap().insert(path.to_owned(), bytes.into());
    }

    /// Returns the number of requests so far.
    pub fn requests(&self) -> usize {
        self.requests.load(Ordering::SeqCst)
    }

    pub fn clear(&self) {
        self.files.lock().unwrap().clear();
    }
}

fn respond(mut stream: TcpStream, files: &Files, login: Option<&str>) -> std::io::Result<()> {
    let head: Vec<String> =
        BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let request: Vec<&str> = head.first().map_or("", String::as_str).split([' ', '?']).collect();
    let path = request.get(1).copied().unwrap_or_default();
    // A file that was put with a query is served only to a request that has it.
    let target = head.first().and_then(|line| line.split(' ').nth(1)).unwrap_or_default();
    let files = files.lock().unwrap();
    let (status, body) = match files.get(target).or(files.get(path)) {
        _ if login.is_some_and(|login| !head.iter().any(|line| line.ends_with(login))) => {
            ("401 Unauthorized", Vec::new())
        }
        Some(body) => ("200 OK", body.clone()),
        None => ("404 Not Found", Vec::new()),
    };
    let media_type = if path.contains("/manifests/") {
        "application/vnd.oci.image.manifest.v1+json"
    } else {
        "application/octet-stream"
    };
    write!(stream, "HTTP/1.1 {status}\r\nConnection: close\r\nWWW-Authenticate: Basic realm=\"test\"\r\n")?;
    write!(
        stream,
        "Content-Type: {media_type}\r\nContent-Length: {}\r\nDocker-Content-Digest: {}\r\n\r\n",
        body.len(),
        digest(&body)
    )?;
    stream.write_all(if request[0] == "HEAD" { &[] } else { &body })
}
