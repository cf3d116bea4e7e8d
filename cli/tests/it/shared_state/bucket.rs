//! An S3 server for all tests of the state backend: one SeaweedFS on loopback, with the bucket `states`.

use std::fs;
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use serde_json::json;
use tempfile::TempDir;

use crate::support::{Project, TestTool, eventually, scratch};

pub const KEY: &str = "egs-test-key";
pub const SECRET: &str = "egs-test-secret";
pub const READER_KEY: &str = "egs-test-reader";

pub struct Bucket {
    pub endpoint: String,
    _server: Child,
    _folder: TempDir,
}

impl Bucket {
    pub fn shared() -> &'static Bucket {
        static SHARED: LazyLock<Bucket> = LazyLock::new(Bucket::start);
        &SHARED
    }

    fn start() -> Bucket {
        let (weed, folder) = (TestTool::SeaweedFs.path(), scratch());
        let identity = |key: &str, actions| json!({"name": key, "credentials": [{"accessKey": key, "secretKey": SECRET}], "actions": actions});
        let identities =
            [identity(KEY, json!(["Read", "Write", "List"])), identity(READER_KEY, json!(["Read", "List"]))];
        fs::write(folder.path().join("s3.json"), json!({"identities": identities}).to_string()).unwrap();
        // Stay below the ephemeral port range, which other tests' connections use.
        let first = 20_000 + (std::process::id() % 500) as u16 * 20;
        let mut free = (first..).filter(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok());
        let ports = ["master", "volume", "filer", "s3"].map(|part| (part, free.next().unwrap(), free.next().unwrap()));

        // The shell kills the server when a pipe that only this process holds is closed.
        let mut server = Command::new("/bin/sh");
        server
            .args(["-c", r#""$@" >log 2>&1 </dev/null & read -r _; kill -9 $!"#, "sh"])
            .arg(&weed)
            .current_dir(&folder);
        server.args(["server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3", "-s3.config=s3.json"]);
        server.args([
            "-master.peers=none",
            "-master.telemetry=false",
            "-master.volumeSizeLimitMB=64",
            "-volume.max=64",
        ]);
        server.args(["-s3.port.iceberg=0"]).env_clear().env("HOME", folder.path());
        for (part, port, grpc) in ports {
            server.args([format!("-{part}.port={port}"), format!("-{part}.port.grpc={grpc}")]);
        }
        let server = server.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();

        let [(_, master, master_grpc), _, (_, filer, filer_grpc), (_, s3, _)] = ports;
        eventually("SeaweedFS listens", || std::net::TcpStream::connect(("127.0.0.1", s3)).is_ok());
        let shell = format!("shell -master=127.0.0.1:{master}.{master_grpc} -filer=127.0.0.1:{filer}.{filer_grpc}");
        Project::new()
            .program(&weed, &shell)
            .stdin("s3.bucket.create -name states\n")
            .run()
            .assert_stdout("created bucket");
        Bucket { endpoint: format!("http://127.0.0.1:{s3}"), _server: server, _folder: folder }
    }
}
