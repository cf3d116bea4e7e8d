//! The libFuzzer binary. One binary serves all fuzz targets, so that there is only one link step, and `EGS_FUZZ_TARGET`
//! selects the target.
#![no_main]

use std::sync::LazyLock;

use egs_providers::fuzzing::{self, Target};
use miette::Diagnostic as _;

static TARGET: LazyLock<Target> = LazyLock::new(|| {
    let name = std::env::var("EGS_FUZZ_TARGET").unwrap_or_default();
    fuzzing::target(&name).expect("EGS_FUZZ_TARGET should name a folder of seeds/")
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    // Errors are rendered too, because quoting their source lines parses those lines again to hide passwords.
    for error in TARGET(input).err().iter().flatten().take(2) {
        let Some(source) = error.source_code() else { continue };
        for label in error.labels().into_iter().flatten() {
            let quoted = source.read_span(label.inner(), 0, 0);
            assert!(label.is_empty() || quoted.is_ok(), "{error:?} points outside its file");
        }
    }
});
