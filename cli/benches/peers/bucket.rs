//! A SeaweedFS server on loopback with the bucket `states`, for measuring the S3 state backend.

use std::net::{TcpListener, TcpStream};
use std::process::{Child, Stdio};
use std::time::Duration;
use std::{fs, thread};

use serde_json::json;

use crate::workspace::Workspace;
use crate::{Result, meter};

pub const LOGIN: [(&str, &str); 2] =
    [("AWS_ACCESS_KEY_ID", "egs-bench"), ("AWS_SECRET_ACCESS_KEY", "egs-bench-secret")];
const FIRST_PORT: u16 = 21_000;

pub struct Bucket {
    pub endpoint: String,
    server: Child,
}

impl Bucket {
    pub fn start(workspace: &Workspace) -> Result<Bucket> {
        let credentials = json!({"accessKey": LOGIN[0].1, "secretKey": LOGIN[1].1});
        let identity = json!({"name": "bench", "credentials": [credentials], "actions": ["Read", "Write", "List"]});
        workspace.write("s3.json", &json!({"identities": [identity]}))?;
        fs::create_dir(workspace.path("bucket"))?;
        let free = (FIRST_PORT..u16::MAX).filter(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok());
        let ports: [u16; 8] = Vec::from_iter(free.take(8)).try_into().map_err(|_| "no port is free")?;
        let mut server = workspace.command(
            "weed",
            "server -dir=bucket -ip=127.0.0.1 -ip.bind=127.0.0.1 -s3 -s3.config=s3.json -s3.port.iceberg=0 \
             -master.peers=none -master.telemetry=false -master.volumeSizeLimitMB=64 -volume.max=64",
        );
        for (part, pair) in ["master", "volume", "filer", "s3"].iter().zip(ports.chunks(2)) {
            server.args([format!("-{part}.port={}", pair[0]), format!("-{part}.port.grpc={}", pair[1])]);
        }
        let [master, master_grpc, _, _, filer, filer_grpc, s3, _] = ports;
        let server = server.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        let bucket = Bucket { endpoint: format!("http://127.0.0.1:{s3}"), server };
        let mut tries = (0..300).inspect(|_| thread::sleep(Duration::from_millis(100)));
        tries.find(|_| TcpStream::connect(("127.0.0.1", s3)).is_ok()).ok_or("SeaweedFS does not listen")?;
        let shell =
            format!("weed shell -master=127.0.0.1:{master}.{master_grpc} -filer=127.0.0.1:{filer}.{filer_grpc}");
        meter::run(workspace.command("sh", "-c").arg(format!("echo s3.bucket.create -name states | {shell}")))?;
        Ok(bucket)
    }
}

impl Drop for Bucket {
    fn drop(&mut self) {
        // Both calls can fail only if the server has already exited.
        let _ = self.server.kill().and_then(|()| self.server.wait());
    }
}
