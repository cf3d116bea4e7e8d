//! Builds the test node's only container image from the host's BusyBox and socat, since the node can reach no registry.

use std::fs;

use serde_json::json;
use sha2::{Digest, Sha256};

use super::isolation::Namespaces;

/// The image's name. It sleeps unless it is given a command, so it also serves as the pause image.
pub const IMAGE: &str = "images.test/shell:1";

const BUILD_LAYER: &str = r#"
mkdir -p /tmp/image/root/bin /tmp/image/root/tmp
cd /tmp/image/root
for program in $(command -v busybox) $(command -v socat); do
  cp "$program" bin/
  # A static program has no libraries, and ldd fails on it.
  for library in $(ldd "$program" | grep -o '/[^ ]*'); do cp --dereference --parents "$library" .; done
done
for applet in $(busybox --list); do [ -e "bin/$applet" ] || ln -s busybox "bin/$applet"; done
tar -cf ../layer.tar .
"#;

/// Builds the image in the format of `docker save`, and imports it into containerd.
pub fn import(namespaces: &Namespaces) {
    namespaces.run(BUILD_LAYER);
    let digest = hex::encode(Sha256::digest(fs::read(namespaces.path("/tmp/image/layer.tar")).unwrap()));
    let config = json!({
        "os": "linux",
        "architecture": "amd64",
        "config": {"Entrypoint": ["sleep", "86400"], "Env": ["PATH=/bin"]},
        "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{digest}")]},
    });
    let manifest = json!([{"Config": "config.json", "RepoTags": [IMAGE], "Layers": ["layer.tar"]}]);
    namespaces.write("/tmp/image/config.json", &config.to_string());
    namespaces.write("/tmp/image/manifest.json", &manifest.to_string());
    namespaces.run("tar -cC /tmp/image manifest.json config.json layer.tar | ctr --namespace k8s.io images import -");
}
