//! Checks that the top-level modules of each crate import only those that `docs/architecture.md` lists before them.

use std::fs;
use std::path::{Path, PathBuf};

use crate::review::in_repository;

const CRATES: [&str; 5] = ["state", "engine", "providers", "cli", "cli/sandbox"];

/// Returns the modules in the first column of the table under the crate's heading.
fn documented_order(folder: &str) -> Vec<String> {
    let manual = fs::read_to_string(in_repository("docs/architecture.md")).unwrap();
    let (_, section) = manual.split_once(&format!("### `{folder}/src`\n")).unwrap();
    let rows = section.lines().take_while(|line| !line.starts_with('#')).filter_map(|line| line.split('|').nth(1));
    rows.flat_map(|cell| cell.split('`').skip(1).step_by(2)).map(str::to_owned).collect()
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { files_in(&path) } else { vec![path] }).collect()
}

fn first_word(text: &str) -> &str {
    text.trim_start().split(|it: char| !it.is_alphanumeric() && it != '_').next().unwrap_or_default()
}

/// Returns the first segment of each path in `tree`, which starts with `a::b` or with `{a::b, c::{d, e}}`.
fn first_segments(tree: &str) -> Vec<&str> {
    if !tree.starts_with('{') {
        return vec![first_word(tree)];
    }
    let (mut segments, mut depth) = (Vec::new(), 0);
    for (at, character) in tree.char_indices() {
        depth += i32::from(character == '{') - i32::from(character == '}');
        match (depth, character) {
            (0, _) => break,
            (1, '{' | ',') => segments.push(first_word(&tree[at + 1..])),
            _ => {}
        }
    }
    segments.retain(|segment| !segment.is_empty());
    segments
}

/// Returns the names that `source` takes from its crate's root, `depth` modules above it. Unit tests are left out.
fn names_from_root(source: &str, depth: usize) -> Vec<String> {
    let code = source.split("#[cfg(test)]\nmod tests {").next().unwrap_or_default();
    let code = Vec::from_iter(code.lines().filter(|line| !line.trim_start().starts_with("//"))).join("\n");
    let prefixes = ["crate::".to_owned(), "super::".repeat(depth)];
    let trees = prefixes.iter().flat_map(|prefix| code.split(prefix).skip(1));
    trees.flat_map(first_segments).map(str::to_owned).collect()
}

/// Returns the module from which the crate's root imports `name`.
fn origin<'a>(root: &'a str, name: &str) -> Option<&'a str> {
    let imports = root.split(';').filter_map(|statement| Some(statement.rsplit_once("use ")?.1));
    let mut imports = imports.map(|tree| tree.trim_start_matches("crate::").trim_start_matches("self::"));
    let has_name = |tree: &&str| tree.split(|it: char| !it.is_alphanumeric() && it != '_').any(|word| word == name);
    imports.find(has_name).map(first_word)
}

fn violations(folder: &str, order: &[String]) -> Vec<String> {
    let src = in_repository(folder).join("src");
    let root = fs::read_to_string(src.join("lib.rs")).or_else(|_| fs::read_to_string(src.join("main.rs"))).unwrap();
    let rank = |module: &str| order.iter().position(|listed| listed == module);
    let mut found = Vec::new();
    for file in files_in(&src).into_iter().filter(|file| file.extension().is_some_and(|it| it == "rs")) {
        let path = file.strip_prefix(&src).unwrap().with_extension("");
        let path = Vec::from_iter(path.to_str().unwrap().split('/').filter(|segment| *segment != "mod"));
        if matches!(path[0], "lib" | "main") || path.contains(&"tests") {
            continue;
        }
        let Some(own) = rank(path[0]) else {
            found.push(format!("docs/architecture.md does not list `{}` under {folder}/src", path[0]));
            continue;
        };
        for name in names_from_root(&fs::read_to_string(&file).unwrap(), path.len()) {
            if rank(&name).or_else(|| rank(origin(&root, &name)?)).is_none_or(|imported| imported > own) {
                found.push(format!("{folder}/src/{} imports `{name}` from a later layer", path.join("/")));
            }
        }
    }
    let is_gone = |module: &&String| !src.join(module).exists() && !src.join(format!("{module}.rs")).exists();
    found.extend(order.iter().filter(is_gone).map(|module| format!("{folder}/src has no module `{module}`")));
    found
}

#[test]
fn each_module_imports_only_earlier_layers() {
    let found = CRATES.map(|folder| violations(folder, &documented_order(folder))).concat();
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn each_crate_fails_the_check_in_the_reverse_order() {
    for folder in CRATES {
        let reversed = Vec::from_iter(documented_order(folder).into_iter().rev());
        assert!(violations(folder, &reversed).iter().any(|line| line.ends_with("from a later layer")), "{folder}");
    }
}

#[test]
fn grouped_inline_and_relative_imports_are_all_seen() {
    let source =
        "use crate::{a::{X, Y},\n B};\n// crate::c\nuse super::super::d;\nuse super::e;\nfn f() { crate::g::h() }";
    assert_eq!(names_from_root(source, 2), ["a", "B", "g", "d"]);
}

#[test]
fn the_providers_name_kubeslice_only_in_the_avesha_folder() {
    let src = in_repository("providers/src");
    let names_it = |file: &PathBuf| fs::read_to_string(file).unwrap().to_lowercase().contains("kubeslice");
    let (inside, outside): (Vec<_>, Vec<_>) =
        files_in(&src).into_iter().filter(names_it).partition(|file| file.starts_with(src.join("avesha")));
    assert!(!inside.is_empty() && outside.is_empty(), "{outside:#?}");
}
