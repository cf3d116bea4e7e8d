//! Fuzz targets for the parsers of short strings, such as Helm flags, durations and field paths.

use std::path::Path;

use egs_engine::schema::parse_duration;
use egs_engine::{Diagnostic, Value, scrub};
use serde_json::json;

use super::{DEMO, check_paths_are_confined};
use crate::cluster::without_quoted_objects;
use crate::helm::{Flags, Overlay};
use crate::lock::Digest;
use crate::object::diff::{self, Pattern};

pub(super) fn helm_flags(input: &[u8]) -> Result<(), Vec<Diagnostic>> {
    let text = String::from_utf8_lossy(input);
    let flags = Flags::parse(&Value::from(&*text))?;
    check_paths_are_confined(&text)?;
    let mut values = Value::from(json!({"list": [{"a": 1}], "map": {"b": "c"}}));
    for overlay in &flags.overlays {
        if let Overlay::Set(assignment) = overlay {
            values = assignment.applied_to(&values, Path::new(DEMO))?;
        }
    }
    Ok(())
}

/// Parses each line as a duration, a digest, a quantity and a field path. Also treats each line as a secret, and
/// redacts it from the whole input, as if that were an error from the API server.
pub(super) fn small_parsers(input: &[u8]) -> Result<(), Vec<Diagnostic>> {
    let text = String::from_utf8_lossy(input);
    let object = json!({"spec": {"containers": [{"name": "web", "args": ["a"]}], "a.b": 1}});
    for line in text.lines().take(16) {
        parse_duration(line);
        Digest::parse(line);
        diff::is_same("limits", "cpu", &json!(line), &json!(1));
        scrub(Diagnostic::error(without_quoted_objects(&text)), &Value::from(line).into_secret());
        if let Ok(pattern) = Pattern::parse(line) {
            pattern.pick(&object);
            // The state stores a field path as text, so the path must survive a round trip.
            assert_eq!(Pattern::parse(&pattern.to_string()), Ok(pattern));
        }
    }
    Ok(())
}
