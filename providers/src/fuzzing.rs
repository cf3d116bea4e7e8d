//! The fuzz targets that the `fuzz/` crate runs. Each target takes arbitrary bytes and may reject them, but must not
//! panic or hang.

mod config;
mod stored;
mod text;

use egs_engine::Diagnostic;

pub type Target = fn(&[u8]) -> Result<(), Vec<Diagnostic>>;

const TARGETS: [(&str, Target); 6] = [
    ("config", config::stack),
    ("expression", config::expression),
    ("helm_flags", text::helm_flags),
    ("installer", config::installer),
    ("stored", stored::files),
    ("text", text::small_parsers),
];

pub fn target(name: &str) -> Option<Target> {
    TARGETS.iter().find(|(known, _)| *known == name).map(|(_, target)| *target)
}

/// The only folder whose files a fuzz input may refer to.
const DEMO: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../fixtures/demo");

/// Rejects text that may contain a path outside [`DEMO`], such as an endless device file.
fn check_paths_are_confined(text: &str) -> Result<(), Diagnostic> {
    let text = text.replace("://", "");
    let is_rooted = |(at, _)| !text[..at].ends_with(|before: char| before.is_alphanumeric() || before == '.');
    if text.contains("..") || text.match_indices('/').any(is_rooted) {
        return Err(Diagnostic::error("the input may name a file outside its folder"));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::Path;

    use super::*;

    #[test]
    fn each_seed_is_accepted_and_its_prefixes_do_not_panic() {
        for (name, target) in TARGETS {
            let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("fuzz/seeds").join(name);
            let seeds: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
            assert!(!seeds.is_empty(), "{name}");
            for path in seeds {
                let seed = fs::read(&path).unwrap();
                target(&seed).unwrap_or_else(|errors| panic!("{}: {errors:#?}", path.display()));
                (0..8).for_each(|eighths| _ = target(&seed[..seed.len() * eighths / 8]));
            }
        }
    }
}
