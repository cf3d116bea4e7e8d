//! Decodes Helm's release records (its `sh.helm.release.v1` Secrets), without using the code under test.

use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::GzDecoder;
use serde_json::Value;

use crate::types::decoded;

pub const NAME_PREFIX: &str = "sh.helm.release.v1.";

/// Decodes the release that a record's Secret holds.
pub fn unpack(secret: &Value) -> Value {
    let (zipped, mut json) = (BASE64_STANDARD.decode(decoded(&secret["data"]["release"])).unwrap(), String::new());
    GzDecoder::new(&zipped[..]).read_to_string(&mut json).unwrap();
    serde_json::from_str(&json).unwrap()
}

pub fn hooks(release: &Value) -> &[Value] {
    release["hooks"].as_array().map_or(&[], Vec::as_slice)
}

/// Returns the manifest and the hooks, as `helm template` prints them.
pub fn rendered(release: &Value) -> String {
    let text = |value: &Value, key: &str| value[key].as_str().unwrap_or_default().to_owned();
    let hook = |hook| format!("---\n# Source: {}\n{}\n", text(hook, "path"), text(hook, "manifest"));
    text(release, "manifest") + &hooks(release).iter().map(hook).collect::<String>()
}
