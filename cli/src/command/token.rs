//! `egs token`, which prints the login token of a user or a slice on Avesha's EGS platform. The tokens are on the hub,
//! the cluster that runs the EGS controller. A *slice* is a group of namespaces that share a network across clusters.

use egs_engine::Diagnostic;
use egs_providers::avesha::{self, Account};

use crate::args::TokenArgs;
use crate::exit::{Exit, Outcome};
use crate::fleet::Fleet;
use crate::layout::Layout;
use crate::render::escape;
use crate::stack::Scope;
use crate::ui::Ui;

pub async fn run(layout: &Layout, args: &TokenArgs, ui: &Ui) -> Outcome {
    let fleet = Fleet::open(layout, &args.fleet, Scope::StateOnly, ui).await?;
    fleet.require_clusters().await?;
    let mut projects = fleet.stack.iter().flat_map(|stack| avesha::projects(&stack.config)).collect::<Vec<_>>();
    let is_reached = |name: &String| fleet.clusters.len() == 1 || fleet.clusters.iter().any(|it| it.name == *name);
    projects.retain(|project| is_reached(&project.cluster));
    let name = match (&args.project, &projects[..]) {
        (Some(name), _) => name,
        (None, [first, rest @ ..]) if rest.iter().all(|other| other.name == first.name) => &first.name,
        (None, all) => {
            let known =
                all.iter().map(|project| format!(" --project {}", project.name)).collect::<Vec<_>>().join(" or");
            let help = if all.is_empty() { "pass --project NAME".to_owned() } else { format!("pass{known}") };
            return Err(Diagnostic::error("it is not clear which project is meant").help(help).into());
        }
    };
    let configured = Vec::from_iter(projects.iter().filter(|project| project.name == *name));
    let hubs = if configured.is_empty() { Vec::from_iter(&projects) } else { configured.clone() };
    let holds_it = |name: &str| fleet.clusters.len() == 1 || hubs.iter().any(|project| project.cluster == name);
    let [hub] = Vec::from_iter(fleet.clusters.iter().filter(|it| holds_it(&it.name)))[..] else {
        return Err(Diagnostic::error("it is not clear which cluster is the hub").help("pass --kubecontext").into());
    };

    let administrator = configured.first().map_or("admin", |project| &project.username);
    let mut accounts =
        Vec::from_iter(args.slice.as_deref().map(|name| Account::Slice { name, is_read_only: args.read_only }));
    accounts.extend(args.usernames.iter().map(|name| Account::User(name.trim())));
    accounts.extend(
        (args.usernames.is_empty() && (args.admin || accounts.is_empty())).then_some(Account::User(administrator)),
    );
    let tokens = fleet.provider.tokens(hub, name, &accounts).await?;
    let line = |(account, token): (&Account, &String)| match account {
        _ if accounts.len() == 1 => escape::line(token) + "\n",
        Account::User(name) | Account::Slice { name, .. } => {
            format!("{}\t{}\n", escape::line(name), escape::line(token))
        }
    };
    ui.print(&String::from_iter(accounts.iter().zip(&tokens).map(line)))?;
    Ok(Exit::Success)
}
