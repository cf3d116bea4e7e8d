//! Writes the events of an apply to the log. The engine has already removed the secrets from their texts.

use egs_engine::{Event, Task};

pub fn record(event: &Event<'_>) {
    let name = |task: &Task| task.address.to_string();
    match *event {
        Event::Scheduled(tasks) => {
            for task in tasks {
                let waits_for = Vec::from_iter(task.waits_for.iter().filter_map(|id| tasks.get(*id)).map(name));
                tracing::info!(step = name(task), work = ?task.work, ?waits_for, "scheduled");
            }
        }
        Event::Started(task) => tracing::info!(step = name(task), work = ?task.work, "started"),
        Event::Status(task, status) => tracing::info!(step = name(task), status, "progress"),
        Event::Written(task) => tracing::info!(step = name(task), "written"),
        Event::Confirming(task) => tracing::info!(step = name(task), "confirming"),
        Event::Done(task, took) => tracing::info!(step = name(task), work = ?task.work, ?took, "done"),
        Event::Failed(task, took) => tracing::error!(step = name(task), work = ?task.work, ?took, "failed"),
        // A warning is logged when it is shown.
        Event::Warned(..) => {}
    }
}
