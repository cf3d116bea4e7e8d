//! Normalises and validates the `data` and `stringData` fields of a Secret.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use base64::engine::{GeneralPurpose, GeneralPurposeConfig};
use egs_engine::Diagnostic;
use egs_state::Object;
use serde_json::Value as Json;

use super::{Desired, is_secret};

/// Decodes base64 as leniently as Go, and therefore the API server, does.
fn decoded(text: &str) -> Option<Vec<u8>> {
    let lenient = GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true);
    GeneralPurpose::new(&base64::alphabet::STANDARD, lenient).decode(text.replace(['\r', '\n'], "")).ok()
}

/// Moves a Secret's `stringData` into `data`, as the server does. Malformed data is left for [`check_secret_data`] to
/// report.
pub(crate) fn with_string_data_merged(object: &Object, mut body: Json) -> Json {
    let is_map = |field: &str| body[field].is_null() || body[field].is_object();
    let holds_text =
        body["stringData"].as_object().into_iter().flatten().all(|(_, value)| value.is_string() || value.is_null());
    if !is_secret(&object.api_version, &object.kind) || !is_map("data") || !is_map("stringData") || !holds_text {
        return body;
    }
    for value in body.get_mut("data").and_then(Json::as_object_mut).into_iter().flat_map(|data| data.values_mut()) {
        if let Some(bytes) = value.as_str().and_then(decoded) {
            *value = STANDARD.encode(bytes).into();
        }
    }
    let plain = body.as_object_mut().and_then(|body| body.shift_remove("stringData")).unwrap_or_default();
    for (key, value) in plain.as_object().into_iter().flatten() {
        body["data"][key] = value.as_str().map(|text| STANDARD.encode(text)).into();
    }
    body
}

/// Validates a Secret's data. The API server's own error would quote the value, and would not name the key.
pub(crate) fn check_secret_data(secret: &Desired) -> Result<(), Diagnostic> {
    let fields = ["data", "stringData"].into_iter().filter(|field| !secret.body[field].is_null());
    for field in fields.filter(|_| is_secret(&secret.object.api_version, &secret.object.kind)) {
        let wrong = |error_text: String, help: &str| {
            Err(Diagnostic::error(format!("{}: {error_text}", secret.object)).help(help))
        };
        let entries = match secret.body[field].as_object() {
            Some(entries) => entries,
            None if secret.body[field] == super::PLACEHOLDER => continue,
            None => return wrong(format!("`{field}` must be a map"), "give it a key for each value"),
        };
        for (key, value) in entries.iter().filter(|(_, value)| !value.is_null()) {
            match value.as_str() {
                None => return wrong(format!("`{field}.{key}` must be text"), "write each value in quotes"),
                Some(text) if field == "data" && decoded(text).is_none() => {
                    return wrong(format!("`data.{key}` is not base64"), "encode it, or put it under `stringData`");
                }
                Some(_) => {}
            }
        }
    }
    Ok(())
}
