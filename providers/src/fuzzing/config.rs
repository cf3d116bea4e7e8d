//! Fuzz targets for YAML, expressions, `egs.yaml` and the Bash installer's config. They compile the input with the real
//! resource types, and never connect to a cluster. The Bash installer is Avesha's, for its EGS platform.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use egs_engine::yaml::{self, Duplicates, Node};
use egs_engine::{Config, Diagnostic, LoadOptions, Source};

use super::{DEMO, check_paths_are_confined};
use crate::Kubernetes;
use crate::os::tools::{DownloadProgress, Tools};
use crate::os::{Notifier, Settings};

type Outcome = Result<(), Vec<Diagnostic>>;

pub(super) fn stack(input: &[u8]) -> Outcome {
    let source = Source::new("egs.yaml", String::from_utf8_lossy(input));
    // The input is first parsed in the way that a rendered chart is.
    for document in yaml::documents(&source, Duplicates::LastWins)? {
        document.to_json_with_typed_keys();
    }
    compile(&parse_confined(&source)?)
}

pub(super) fn installer(input: &[u8]) -> Outcome {
    let root = parse_confined(&Source::new("config.yaml", String::from_utf8_lossy(input)))?;
    compile(&crate::avesha::installer::translate(&root, &Path::new(DEMO).join("config.yaml"))?.root)
}

/// Compiles each line as the expression of a var, which can use the vars before it. The last line becomes an output
/// instead.
pub(super) fn expression(input: &[u8]) -> Outcome {
    const PREAMBLE: &str = "
version: 1
name: fuzz
secrets: {key: {env: KEY}}
clusters: {hub: {labels: {role: worker}}}
resources: {found: {type: lookup, api_version: v1, kind: Secret, namespace: a, name: a}}
vars:
  text: a,b c
  list: [{type: Ready, n: 1}, [2.5, null]]
";
    let text = String::from_utf8_lossy(input);
    let mut lines: Vec<_> = text.lines().map(|line| serde_json::Value::from(format!("${{{{ {line} }}}}"))).collect();
    let output = lines.pop().unwrap_or_default();
    let vars: String = lines.iter().enumerate().map(|(number, line)| format!("  v{number}: {line}\n")).collect();
    let source = Source::new("egs.yaml", format!("{PREAMBLE}{vars}outputs:\n  out: {output}\n"));
    compile(&yaml::single(&source, Duplicates::Refuse)?)
}

fn parse_confined(source: &Arc<Source>) -> Result<Node, Diagnostic> {
    let root = yaml::single(source, Duplicates::Refuse)?;
    check_paths_are_confined(&root.to_value().reveal().to_string()).map(|()| root)
}

fn compile(root: &Node) -> Outcome {
    static PROVIDER: LazyLock<Kubernetes> = LazyLock::new(|| {
        let cache = Path::new(DEMO).join(".egs");
        let tools = Tools::new(None, cache.clone(), Arc::new(Silent));
        Kubernetes::new(Settings {
            dir: DEMO.into(),
            tools,
            cache,
            kubeconfig: None,
            bundle: None,
            sandbox_kubeconfig: None,
            notifier: Arc::new(Silent),
        })
    });
    Config::compile(root, Path::new(DEMO), &*PROVIDER, &LoadOptions::default()).map(drop)
}

/// Discards all messages and download progress.
struct Silent;

impl Notifier for Silent {
    fn note(&self, _: &str) {}

    fn warn(&self, _: Diagnostic) {}

    fn suspend_output(&self) -> Box<dyn Send> {
        Box::new(())
    }
}

impl DownloadProgress for Silent {
    fn started(&self, _: &str, _: Option<u64>) {}

    fn advanced(&self, _: &str, _: u64) {}

    fn finished(&self, _: &str) {}
}
