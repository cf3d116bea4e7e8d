//! Writes a config for a platform that is a single built-in module, by asking for that module's required inputs.

use egs_engine::yaml::quote;
use egs_engine::{Diagnostic, ModuleInfo};

use super::interview::{Clusters, Prompter};

pub async fn body(
    interview: &mut Prompter<'_>,
    clusters: &Clusters,
    name: &str,
    modules: &[ModuleInfo],
) -> Result<String, Diagnostic> {
    let unknown = || Diagnostic::unknown("module", name, modules.iter().map(|module| module.name));
    let module = modules.iter().find(|module| module.name == name).ok_or_else(unknown)?;
    let (mut secrets, mut inputs) = (String::new(), String::new());
    for input in module.inputs.iter().filter(|input| !input.name.contains('.')) {
        let key = input.name.as_str();
        // The module for Kubeflow Arena takes its chart from `installer` by default, so that input is needed too.
        let is_needed = input.required || (name, key) == ("arena", "installer");
        let value = match key {
            "compute" => by_cluster(clusters.workers().map(|worker| (worker, worker))),
            "seeds" => by_cluster(
                [("kubermatic", "hub")]
                    .into_iter()
                    .chain(clusters.workers().filter(|it| *it != "hub").map(|it| (it, it))),
            ),
            _ if input.secret && is_needed => {
                secrets += &format!("  {key}: {{env: {}}}\n", format!("{name}_{key}").to_uppercase());
                format!("${{{{ secrets.{key} }}}}")
            }
            _ if is_needed => {
                quote(&interview.answer(key, &input.description, input.one_of.last().map(String::as_str)).await?)
            }
            _ if input.secret || matches!(input.type_name, "map" | "list" | "any") => continue,
            _ => match interview.given(key) {
                Some(answer) => quote(&answer),
                None => continue,
            },
        };
        inputs += &format!("      {key}: {value}\n");
    }
    let secrets =
        if secrets.is_empty() { secrets } else { format!("# Export these before you plan.\nsecrets:\n{secrets}\n") };
    let outputs = String::from_iter(
        module.outputs.iter().map(|output| format!("  {output}: ${{{{ resources.{name}.{output} }}}}\n")),
    );
    Ok(format!(
        "{secrets}{}\nresources:\n  # {}\n  # `egs modules {name}` lists all that can go under `with`.\n  {name}:\n    type: {name}\n    \
         cluster: hub\n    with:{}\n{inputs}\noutputs:\n{outputs}",
        clusters.section(false),
        module.description,
        if inputs.is_empty() { " {}" } else { "" },
    ))
}

fn by_cluster<'a>(entries: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    format!("{{{}}}", Vec::from_iter(entries.map(|(key, cluster)| format!("{key}: {{cluster: {cluster}}}"))).join(", "))
}
