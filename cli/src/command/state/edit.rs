//! `state mv` and `state rm`, which edit the resources' records in the state. Each returns the lines to print.

use std::collections::{BTreeMap, BTreeSet};

use egs_engine::{Address, Diagnostic};
use egs_state::State;

use crate::args::EditArgs;
use crate::locks::Locks;
use crate::stack::Stack;
use crate::ui::Ui;

/// Locks the state, applies `edit` to it, and stores the result.
pub async fn under_lock(
    stack: &Stack<'_>,
    command: &str,
    args: &EditArgs,
    locks: &Locks,
    edit: impl AsyncFnOnce(&mut State) -> Result<Vec<String>, Diagnostic>,
) -> Result<Vec<String>, Diagnostic> {
    // Check for a state before locking, because locking would create the backend's namespace or folder.
    stack.state().await?.ok_or_else(|| super::no_state(stack))?;
    let mut writer = stack.lock(stack.config.storage(), command, &args.locking, locks).await?;
    let mut state = stack.state().await?.ok_or_else(|| super::no_state(stack))?;
    let done = edit(&mut state).await?;
    writer.snapshot(&mut state).await?;
    Ok(done)
}

/// Returns the addresses that `target` covers: the resource itself, its instances, or a module's resources.
fn within(state: &State, target: &str, covers: fn(&Address, &str) -> bool) -> Result<Vec<String>, Diagnostic> {
    let found = Vec::from_iter(state.resources.keys().filter(|it| covers(&it.as_str().into(), target)).cloned());
    if found.is_empty() {
        return Err(Diagnostic::unknown("resource", target, state.resources.keys().map(String::as_str)));
    }
    Ok(found)
}

pub fn rename(state: &mut State, from: &str, to: &str) -> Result<Vec<String>, Diagnostic> {
    let moved = |old: String| (old.clone(), format!("{to}{}", &old[from.len()..]));
    let moves: BTreeMap<String, String> = within(state, from, Address::is_within)?.into_iter().map(moved).collect();
    if let Some(invalid) = moves.values().find(|new| !is_address(new)) {
        let error = Diagnostic::error(format!("`{invalid}` is not an address"));
        return Err(error.help("write it as in `db`, `worker[west]` or `platform/controller`"));
    }
    if let Some(taken) = moves.values().find(|new| state.resources.contains_key(*new)) {
        let error = Diagnostic::error(format!("the state has `{taken}` already"));
        return Err(error.help("choose another address, or move that one first"));
    }
    let renamed = |address: &String| moves.get(address).unwrap_or(address).clone();
    let records = std::mem::take(&mut state.resources).into_iter().map(|(address, mut record)| {
        record
            .needs
            .iter_mut()
            .chain(&mut record.remove_after)
            .for_each(|dependency| *dependency = renamed(dependency));
        (renamed(&address), record)
    });
    state.resources = records.collect();
    Ok(moves.iter().map(|(old, new)| format!("Moved {old} to {new}.")).collect())
}

pub async fn forget(
    stack: &Stack<'_>,
    state: &mut State,
    targets: &[String],
    ui: &Ui,
) -> Result<Vec<String>, Diagnostic> {
    let found: Vec<Vec<String>> =
        targets.iter().map(|target| within(state, target, Address::matches)).collect::<Result<_, _>>()?;
    let addresses = Vec::from_iter(BTreeSet::from_iter(found.into_iter().flatten()));
    ui.report(&egs_engine::disown(&stack.config, state, &addresses, &stack.provider).await);
    for address in &addresses {
        let Some(gone) = state.resources.remove(address) else { continue };
        for record in state.resources.values_mut() {
            record.remove_after.retain(|dependency| dependency != address);
            // A resource that needed the forgotten one inherits its needs, so that the order is kept.
            if record.needs.contains(address) {
                let needs = record.needs.iter().chain(&gone.needs).filter(|dependency| *dependency != address);
                record.needs = Vec::from_iter(BTreeSet::from_iter(needs.cloned()));
            }
        }
    }
    Ok(addresses.iter().map(|address| format!("Forgot {address}. Nothing was deleted.")).collect())
}

/// Whether the text is a resource address: names joined by `/`, each with an optional `[instance]` that may contain any
/// text.
fn is_address(text: &str) -> bool {
    let rest = text.trim_start_matches(|character: char| character.is_ascii_alphanumeric() || "_-".contains(character));
    let after = match rest.strip_prefix('[') {
        Some(instance) => instance.split_once(']').map(|(_, after)| after),
        None => Some(rest),
    };
    rest.len() < text.len()
        && after.is_some_and(|after| after.is_empty() || after.strip_prefix('/').is_some_and(is_address))
}
