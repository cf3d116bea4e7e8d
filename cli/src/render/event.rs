//! The JSON events that `apply --format json` streams. Users' scripts depend on these types, so keys may be added but
//! never changed. The doc comments appear in `egs schema event`.

use std::collections::BTreeMap;

use egs_engine::{Diagnostic, Event, Span, Task};
use schemars::JsonSchema;
use serde::Serialize;

use super::outputs::{self, OutputJson};
use super::plan_json::PlanJson;
use super::summary::Summary;
use super::words;
use crate::timeline::Timings;

/// One event, printed as one line. Later versions of egs may add events and keys.
#[derive(Serialize, JsonSchema)]
#[serde(tag = "event", rename_all = "snake_case")]
#[schemars(title = "egs event")]
pub enum JsonEvent<'a> {
    /// The plan that will be applied once it is approved.
    Plan {
        plan: PlanJson<'a>,
    },
    Scheduled {
        steps: Vec<Scheduled<'a>>,
    },
    Started(Step<'a>),
    /// A report of what a step is doing or waiting for.
    Progress {
        #[serde(flatten)]
        step: Step<'a>,
        message: &'a str,
    },
    Done {
        #[serde(flatten)]
        step: Step<'a>,
        seconds: f64,
    },
    /// A step has failed. An `error` event gives the cause later.
    Failed {
        #[serde(flatten)]
        step: Step<'a>,
        seconds: f64,
    },
    Warning(Message<'a>),
    Error(Message<'a>),
    /// The result of the apply, with the addresses of the resources that were done, that failed and that were held
    /// back.
    Summary {
        succeeded: bool,
        done: Vec<&'a str>,
        failed: Vec<&'a str>,
        held: Vec<&'a str>,
        outputs: BTreeMap<&'a str, OutputJson<'a>>,
        seconds: f64,
    },
    /// With `--timings`, the steps that ran, in the order in which they started.
    Timings {
        planning_seconds: f64,
        critical_path_seconds: f64,
        steps: Vec<Timed<'a>>,
    },
    /// The last event of every run.
    End {
        exit_code: u8,
    },
}

/// One unit of work on one resource.
#[derive(Serialize, JsonSchema)]
pub struct Step<'a> {
    id: usize,
    address: &'a str,
    cluster: Option<&'a str>,
    /// An action of the plan, `read` for a lookup, `prepare` for the part of a change that runs early, or `soak` for
    /// the check before a batch of a rollout.
    action: &'static str,
}

/// A step, with the ids of the steps that it waits for.
#[derive(Serialize, JsonSchema)]
pub struct Scheduled<'a> {
    #[serde(flatten)]
    step: Step<'a>,
    waits_for: &'a [usize],
}

/// A step, with when it ran and whether it is on the critical path.
#[derive(Serialize, JsonSchema)]
pub struct Timed<'a> {
    #[serde(flatten)]
    step: Step<'a>,
    /// Seconds since the start of the apply.
    start: f64,
    seconds: f64,
    critical: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct Message<'a> {
    message: &'a str,
    help: Option<&'a str>,
    file: Option<&'a str>,
    line: Option<usize>,
}

impl<'a> JsonEvent<'a> {
    /// Converts an event of the engine. Returns `None` for internal events, and for warnings, which are emitted as
    /// diagnostics.
    pub fn progress(event: &Event<'a>) -> Option<JsonEvent<'a>> {
        let scheduled = |task: &'a Task| Scheduled { step: step(task), waits_for: &task.waits_for };
        Some(match *event {
            Event::Scheduled(tasks) => JsonEvent::Scheduled { steps: tasks.iter().map(scheduled).collect() },
            Event::Started(task) => JsonEvent::Started(step(task)),
            Event::Status(task, message) => JsonEvent::Progress { step: step(task), message },
            Event::Done(task, took) => JsonEvent::Done { step: step(task), seconds: took.as_secs_f64() },
            Event::Failed(task, took) => JsonEvent::Failed { step: step(task), seconds: took.as_secs_f64() },
            Event::Warned(..) | Event::Written(_) | Event::Confirming(_) => return None,
        })
    }

    pub fn diagnostic(diagnostic: &'a Diagnostic) -> JsonEvent<'a> {
        let (file, line) = (diagnostic.span().map(Span::file), diagnostic.span().map(Span::line));
        let message = Message { message: diagnostic.message(), help: diagnostic.help_text(), file, line };
        if diagnostic.is_error() { JsonEvent::Error(message) } else { JsonEvent::Warning(message) }
    }

    pub fn timings(timings: &'a Timings) -> JsonEvent<'a> {
        let steps = timings.spans.iter().map(|span| Timed {
            step: step(&span.task),
            start: span.start.as_secs_f64(),
            seconds: span.end.saturating_sub(span.start).as_secs_f64(),
            critical: span.is_critical,
        });
        JsonEvent::Timings {
            planning_seconds: timings.planning.as_secs_f64(),
            critical_path_seconds: timings.critical_path.as_secs_f64(),
            steps: steps.collect(),
        }
    }

    pub fn summary(summary: &'a Summary<'_>) -> JsonEvent<'a> {
        let [done, failed, held] =
            summary.resources_by_result().map(|all| all.into_iter().map(|it| it.as_str()).collect());
        let (succeeded, outputs) = (summary.report.succeeded(), outputs::described(&summary.report.outputs));
        JsonEvent::Summary { succeeded, done, failed, held, outputs, seconds: summary.took.as_secs_f64() }
    }
}

fn step(task: &Task) -> Step<'_> {
    let action = words::work(task.work);
    Step { id: task.id, address: task.address.as_str(), cluster: task.cluster.as_deref(), action }
}
