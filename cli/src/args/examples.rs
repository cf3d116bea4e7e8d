//! The examples at the end of each `--help`.

use clap::CommandFactory;

use super::Cli;

/// Each subcommand's name (empty for `egs` itself), with its example command lines and what each one does.
const EXAMPLES: [(&str, &[(&str, &str)]); 25] = [
    (
        "",
        &[
            ("init demo", "Write a stack to try"),
            ("apply --sandbox", "Install it on throwaway local clusters"),
            ("plan", "See what would change on the real ones"),
        ],
    ),
    (
        "init",
        &[
            ("init", "Answer questions to write a config"),
            ("init charts --hub dev", "Write a config for the charts in this folder"),
            ("init --from-cluster prod", "Write a config for the Helm releases of a context"),
            ("init egs --hub hub --workers east,west", "Write a config without any questions"),
            ("init egs --hub hub --workers north --register-worker", "Add a worker to someone else's controller"),
        ],
    ),
    (
        "convert",
        &[
            ("convert -f helmfile.yaml", "Write egs.yaml beside it, with every environment"),
            ("convert -f egs-installer-config.yaml", "Write egs.yaml beside it, with its passwords in private files"),
        ],
    ),
    (
        "preflight",
        &[
            ("preflight", "Check the config's clusters against its plan"),
            ("preflight --probe --kubecontext-list east,west", "Test two clusters with temporary objects"),
        ],
    ),
    (
        "plan",
        &[
            ("plan --out change.plan", "Save the plan for apply"),
            ("plan --base main --format markdown", "Write a pull request's comment, offline"),
        ],
    ),
    ("apply", &[("apply", "Plan, ask and install"), ("apply change.plan", "Do exactly what was reviewed")]),
    ("show", &[("show change.plan --format html", "Write a saved plan as a page")]),
    ("destroy", &[("destroy --keep-data", "Remove all but volumes and CRDs")]),
    ("validate", &[("validate -f prod.yaml", "Check one config")]),
    (
        "render",
        &[
            ("render -e prod", "Print all of one environment's objects"),
            ("render --all-envs --out-dir rendered", "Write a file for each resource"),
        ],
    ),
    ("values", &[("values ray --explain", "See which file sets each value")]),
    ("outdated", &[("outdated --all-envs", "See which charts have newer versions")]),
    ("graph", &[("graph --format mermaid", "Draw the graph for a Markdown page")]),
    (
        "lock",
        &[
            ("lock --upgrade", "Take the newest versions that the config allows"),
            ("lock --upgrade ray", "Do that for one resource"),
        ],
    ),
    ("output", &[("output ui", "Print one value"), ("output admin_token --reveal", "Print a secret one")]),
    ("status", &[("status --format json", "Print JSON for a monitoring system")]),
    (
        "token",
        &[
            ("token", "Print the administrator's token"),
            ("token --project avesha --slice red --read-only", "Print a slice's read-only token"),
        ],
    ),
    ("troubleshoot", &[("troubleshoot --out support.tar.gz --log-lines 200", "Collect from all clusters")]),
    ("images", &[("images", "List the images"), ("images --push registry.example.com/egs", "Copy them to a mirror")]),
    (
        "bundle",
        &[
            ("bundle", "Write the bundle on a machine with network access"),
            ("bundle --load egs-bundle.tar.gz", "Load it on the air-gapped machine"),
        ],
    ),
    (
        "state",
        &[("state list", "See what egs manages"), ("state rm old-app", "Stop managing a resource, and delete nothing")],
    ),
    ("modules", &[("modules worker", "List one module's inputs")]),
    ("schema", &[("schema plan", "Describe the JSON of a plan")]),
    ("sandbox", &[("sandbox up --pod-delay 500ms", "Start the sandbox"), ("sandbox down", "Stop it")]),
    ("completions", &[("completions zsh", "Save this as _egs in a folder of $fpath")]),
];

/// Returns the definition of the whole command line, with the examples added to its help.
pub fn command() -> clap::Command {
    EXAMPLES.into_iter().fold(Cli::command(), |root, (name, examples)| {
        let lines = examples.iter().map(|(line, purpose)| format!("\n  # {purpose}\n  egs {line}"));
        let text = format!("Examples:{}", String::from_iter(lines));
        if name.is_empty() { root.after_help(text) } else { root.mut_subcommand(name, |it| it.after_help(text)) }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_example_is_a_command_line_of_its_command() {
        command().debug_assert();
        for (name, examples) in EXAMPLES {
            for (line, _) in examples {
                command().try_get_matches_from(format!("egs {line}").split(' ')).unwrap();
                assert!(line.starts_with(name), "{line}");
            }
        }
    }
}
