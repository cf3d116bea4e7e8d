//! `state push` and `state migrate`, which write a whole state to a backend. Each returns the lines to print.

use std::io::{self, Read};
use std::path::Path;

use egs_engine::{Config, Diagnostic, Source, Storage, yaml};
use egs_state::{Error, State};

use crate::args::{EditArgs, MigrateArgs};
use crate::locks::Locks;
use crate::render::words::count;
use crate::stack::Stack;

pub async fn push(
    stack: &Stack<'_>,
    source: &Path,
    force: bool,
    args: &EditArgs,
    locks: &Locks,
) -> Result<Vec<String>, Diagnostic> {
    let mut state = read(source).await?;
    if state.name != stack.config.name() {
        let error = format!("that is the state of the stack `{}`, not `{}`", state.name, stack.config.name());
        return Err(Diagnostic::error(error).help("name that stack's config with -f"));
    }
    if state.serial > u64::from(u32::MAX) {
        return Err(Diagnostic::error("its serial is too large to increment").help("write a smaller one"));
    }
    let mut writer = stack.lock(stack.config.storage(), "state push", &args.locking, locks).await?;
    let stored = match stack.backend.read().await {
        Err(Error::Damaged { .. } | Error::DamagedShared { .. } | Error::Moved { .. }) if force => None,
        stored => stored?,
    };
    if let Some(mut stored) = stored {
        // An interrupted apply leaves a journal of changes on top of the last snapshot. Store them as a snapshot first,
        // so that they raise the serial and appear in the history.
        if stack.backend.read_revision(stored.serial).await?.is_some_and(|snapshot| snapshot != stored) {
            writer.snapshot(&mut stored).await?;
        }
        let objection = match () {
            () if stored.lineage != state.lineage => Some("the stored state has another lineage".to_owned()),
            () if stored.serial > state.serial => {
                Some(format!("the stored state is at serial {}, and this one at {}", stored.serial, state.serial))
            }
            () => None,
        };
        if let Some(objection) = objection.filter(|_| !force) {
            return Err(Diagnostic::error(objection).help("pull it again, or pass --force to replace it"));
        }
        state.serial = state.serial.max(stored.serial);
    }
    writer.snapshot(&mut state).await?;
    Ok(vec![format!("Stored {} as serial {}.", count(state.resources.len(), "resource"), state.serial)])
}

async fn read(source: &Path) -> Result<State, Diagnostic> {
    let text = if source == Path::new("-") {
        let (sender, text) = tokio::sync::oneshot::channel();
        // Read on a separate thread, because a read cannot be cancelled and Ctrl-C should not wait for it.
        std::thread::spawn(|| sender.send(io::read_to_string(io::stdin().take(1 << 30))));
        let text = text.await.map_err(io::Error::other).flatten();
        text.map_err(|error| Diagnostic::error(format!("cannot read standard input: {error}")))?
    } else {
        Source::read(source)?.text().to_owned()
    };
    State::from_json(source, text.trim_start_matches('\u{feff}').as_bytes()).map_err(|error| match error {
        Error::Damaged { reason, .. } => Diagnostic::error(format!("{} holds no state: {reason}", source.display()))
            .help("give it what `egs state pull` prints"),
        other => other.into(),
    })
}

pub async fn migrate(stack: &Stack<'_>, args: &MigrateArgs, locks: &Locks) -> Result<Vec<String>, Vec<Diagnostic>> {
    let (config, name) = (&stack.config, stack.config.name());
    let default_from = if args.to.is_some() { config.storage().clone() } else { Storage::LOCAL };
    let from = args.from.as_ref().map_or(Ok(default_from), |text| place(config, "--from", text))?;
    let to = args.to.as_ref().map_or_else(|| Ok(config.storage().clone()), |text| place(config, "--to", text))?;
    let (from, to) = (&stack.effective_storage(&from), &stack.effective_storage(&to));
    if from.to_string() == to.to_string() {
        let help =
            "write the new location under `state` in the config, and name the old one with --from unless it is local";
        return Err(Diagnostic::error(format!("the state would move from {from} to the same location"))
            .help(help)
            .into());
    }
    let (source, target) = (stack.backend_of(from), stack.backend_of(to));
    let moving = async {
        let absent = || Diagnostic::error(format!("there is no state in {from}")).help("name its place with --from");
        source.read().await?.ok_or_else(absent)?;
        let mut old = stack.lock(from, "state migrate", &args.edit.locking, locks).await?;
        let mut new = stack.lock(to, "state migrate", &args.edit.locking, locks).await?;
        let mut state = source.read().await?.ok_or_else(absent)?;
        let found = match target.read().await {
            Err(Error::Moved { .. }) => None,
            found => found?,
        };
        // The destination already has this same state if an earlier migration was interrupted.
        let is_other = |found: State| !found.resources.is_empty() && found.resources != state.resources;
        if found.is_some_and(is_other) && !args.force {
            return Err(Diagnostic::error(format!("{to} holds another state")).help("pass --force to replace it"));
        }
        stack.provider.copy_key(name, from, to).await?;
        new.snapshot(&mut state).await?;
        if target.read().await?.as_ref() != Some(&state) {
            return Err(Diagnostic::error(format!("{to} returned something other than what was written"))
                .help("the old state is still good"));
        }
        old.mark_moved(&format!("{to:#}")).await?;
        Ok(state.resources.len())
    };
    let mut done = vec![format!("Moved the state of {name}, with {}, to {to}.", count(moving.await?, "resource"))];
    done.extend(
        (to.to_string() != config.storage().to_string()).then(|| "Now set that location in the config.".into()),
    );
    Ok(done)
}

/// Parses `--from` or `--to`: an S3 URL, a backend's name, or YAML as under the config's `state` key.
fn place(config: &Config, flag: &str, text: &str) -> Result<Storage, Vec<Diagnostic>> {
    let written = match text {
        _ if text.starts_with("s3://") => serde_json::json!({"backend": "s3", "url": text}).to_string(),
        _ if !text.contains(':') => serde_json::json!({"backend": text}).to_string(),
        _ => text.to_owned(),
    };
    config.other_storage(&yaml::single(&Source::new(flag, written), yaml::Duplicates::Refuse)?)
}
