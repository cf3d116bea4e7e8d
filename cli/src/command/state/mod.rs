//! `egs state`: the dispatch of its subcommands, and `state unlock`.

mod edit;
mod query;
mod transfer;

use egs_engine::Diagnostic;

pub use query::read;

use crate::args::{StackArgs, StateCommand};
use crate::exit::{Exit, Outcome};
use crate::layout::Layout;
use crate::locks::Locks;
use crate::render::escape;
use crate::stack::{Scope, Stack};
use crate::ui::Ui;

pub async fn run(layout: &Layout, command: &StateCommand, ui: &Ui, locks: &Locks) -> Outcome {
    let open = async |args: &StackArgs| Stack::open(layout, args, Scope::StateOnly, ui).await;
    let done = match command {
        StateCommand::List(query) => return query::list(layout, query, ui).await,
        StateCommand::Show { address, query } => return query::show(layout, address, query, ui).await,
        StateCommand::History(query) => return query::history(layout, query, ui).await,
        StateCommand::Pull { serial, stack } => return query::pull(layout, *serial, stack, ui).await,
        StateCommand::Push { source, force, edit } => {
            transfer::push(&open(&edit.stack).await?, source, *force, edit, locks).await?
        }
        StateCommand::Migrate(args) => transfer::migrate(&open(&args.edit.stack).await?, args, locks).await?,
        StateCommand::Mv { from, to, edit } => {
            edit::under_lock(&open(&edit.stack).await?, "state mv", edit, locks, async |state| {
                edit::rename(state, from, to)
            })
            .await?
        }
        StateCommand::Rm { addresses, edit } => {
            let stack = &open(&edit.stack).await?;
            edit::under_lock(stack, "state rm", edit, locks, async |state| {
                edit::forget(stack, state, addresses, ui).await
            })
            .await?
        }
        StateCommand::Unlock { force, stack } => vec![unlock(&open(stack).await?, *force, ui).await?],
    };
    ui.print(&done.iter().map(|line| escape::line(line) + "\n").collect::<String>())?;
    Ok(Exit::Success)
}

async fn unlock(stack: &Stack<'_>, force: bool, ui: &Ui) -> Result<String, Diagnostic> {
    let holder = if stack.is_in_stopped_sandbox().await { None } else { stack.backend.holder().await? };
    let Some(holder) = holder else { return Ok(format!("The state of {} is not locked.", stack.title())) };
    if stack.effective_storage(stack.config.storage()).location == egs_engine::StateLocation::Local {
        let error = Diagnostic::error(format!("the state is locked by {holder}, which is still running"));
        return Err(error.help("stop that process, which releases a local lock"));
    }
    ui.note(&escape::line(&format!("The state is locked by {holder}.")));
    if !force
        && !ui
            .confirm("Remove the lock? That run's current steps will continue, but will not be recorded.", "--force")
            .await?
    {
        return Err(Diagnostic::error("the lock was left as it is"));
    }
    stack.backend.break_lock(&holder).await?;
    Ok(format!("Unlocked the state of {}.", stack.title()))
}

pub fn no_state(stack: &Stack<'_>) -> Diagnostic {
    Diagnostic::error(format!("there is no state for {} yet", stack.title())).help("the first apply makes it")
}
