//! The command reference is generated from `--help`.

use super::read;
use crate::review::in_repository;
use crate::support::Project;

const PAGE: &str = "docs/reference/commands.md";
const REGENERATE: &str = "EGS_TEST_REGENERATE=1 cargo test -p egs --test it docs::commands";

struct Help {
    /// The command is written in full, as in `egs state list`.
    command: String,
    text: String,
}

/// Returns the help of a command, and then that of its subcommands at any depth.
fn help_of(project: &Project, command: &str) -> Vec<Help> {
    let arguments = command.strip_prefix("egs").unwrap();
    let text = project.egs(&format!("{arguments} --help")).run().assert_success().stdout;
    let list = text.lines().skip_while(|line| *line != "Commands:").take_while(|line| !line.is_empty());
    // A line that continues a description is indented further, and so gives an empty name.
    let names = list.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let subcommands = names.filter(|name| !["", "help"].contains(name));
    let below = Vec::from_iter(subcommands.flat_map(|name| help_of(project, &format!("{command} {name}"))));
    [Help { command: command.to_owned(), text }].into_iter().chain(below).collect()
}

fn page(helps: &[Help]) -> String {
    let mut page = format!(
        "# Commands\n\n\
         <!-- This page is generated. To update it, run: {REGENERATE} -->\n\n\
         This is the `--help` of every command. [The command line](cli.md) has the exit codes, saved plans, JSON and files.\n\n\
         | Command | Does |\n|---|---|\n"
    );
    for Help { command, text } in &helps[1..] {
        let summary = Vec::from_iter(text.lines().take_while(|line| !line.is_empty())).join(" ");
        page += &format!("| [`{command}`](#{}) | {summary} |\n", command.replace(' ', "-"));
    }
    for Help { command, text } in helps {
        let text = Vec::from_iter(text.lines().map(str::trim_end)).join("\n");
        page += &format!("\n## `{command}`\n\n```text\n{text}\n```\n");
    }
    page
}

#[test]
fn the_command_reference_is_the_help_of_every_command() {
    let helps = help_of(&Project::new(), "egs");
    assert!(helps.iter().any(|help| help.command == "egs state list"), "the subcommands were not found");
    let wanted = page(&helps);
    if std::env::var_os("EGS_TEST_REGENERATE").is_some() {
        std::fs::write(in_repository(PAGE), &wanted).unwrap();
    }
    assert!(read(PAGE) == wanted, "{PAGE} is out of date. To update it, run:\n{REGENERATE}");
}
