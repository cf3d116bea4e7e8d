//! Reads the access tokens that the EGS controller issues for a project's users and slices. EGS is Avesha's GPU
//! platform. A *slice* is a group of namespaces that share a network across clusters.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use egs_engine::{Cluster, Config, Diagnostic, suggestion};

use crate::inspect::{connect, name, query};
use crate::object;
use crate::resource::RunContext;

const PREFIX: &str = "kubeslice-rbac-";

/// An EGS project that the config defines.
pub struct Project {
    pub name: String,
    pub cluster: String,
    pub username: String,
}

/// The user or the slice that a token belongs to.
pub enum Account<'a> {
    User(&'a str),
    Slice { name: &'a str, is_read_only: bool },
}

pub fn projects(config: &Config) -> Vec<Project> {
    let views = config.views();
    let projects = views.iter().filter(|view| view.is("project", "lookup")).filter_map(|login| {
        let part =
            |field, prefix: &str| Some(login.config.inputs.get(field).as_str()?.strip_prefix(prefix)?.to_owned());
        let username = part("name", &format!("{PREFIX}rw-"))?;
        Some(Project { name: part("namespace", "kubeslice-")?, cluster: login.cluster?.to_owned(), username })
    });
    projects.collect()
}

/// Returns the token of each account, in the order of `accounts`. `hub` is the controller's cluster.
pub(crate) async fn token(
    run: &RunContext,
    hub: &Cluster,
    project: &str,
    accounts: &[Account<'_>],
) -> Result<Vec<String>, Diagnostic> {
    let (api, namespace, mut tokens) = (connect(run, hub).await?, format!("kubeslice-{project}"), Vec::new());
    for account in accounts {
        let (what, name_prefix, wanted) = match *account {
            Account::User(name) => ("user", "rw-", name),
            Account::Slice { name, is_read_only } => {
                ("slice", if is_read_only { "ro-slice-" } else { "rw-slice-" }, name)
            }
        };
        let secret =
            object::core("Secret", Some(&namespace), &format!("{PREFIX}{name_prefix}{}", wanted.to_lowercase()));
        let Some(live) = api.get(&secret).await.map_err(|error| error.on("read", &secret))? else {
            let all = api.list_metadata(&query("v1", "Secret", Some(&namespace))).await.unwrap_or_default();
            let known = all.iter().filter_map(|it| name(it).strip_prefix(PREFIX)?.strip_prefix(name_prefix));
            let known = Vec::from_iter(known.filter(|name| what == "slice" || !name.starts_with("slice-")));
            let help =
                if all.is_empty() { "check --project, and apply first".into() } else { suggestion(wanted, known) };
            let error = format!("the project {project} on {} has no token for the {what} `{wanted}`", hub.name);
            return Err(Diagnostic::error(error).help(help));
        };
        let token =
            live["data"]["token"].as_str().and_then(|token| String::from_utf8(STANDARD.decode(token).ok()?).ok());
        let unfilled = || Diagnostic::error(format!("{secret} holds no token yet")).help("try again in a moment");
        tokens.push(token.filter(|token| !token.is_empty()).ok_or_else(unfilled)?);
    }
    Ok(tokens)
}
