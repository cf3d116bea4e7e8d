//! Shows the progress of an apply as the engine reports it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use console::Term;
use egs_engine::{Diagnostic, Event, Observer};
use indicatif::ProgressBar;

use super::table::{StepState, StepTable};
use crate::render::event::JsonEvent;
use crate::render::words::duration;
use crate::timeline::{Timeline, Timings};
use crate::ui::{EchoGuard, FRAME_INTERVAL, Ui};

/// How often the running steps are logged when there is no terminal. CI systems kill jobs that stay silent.
const HEARTBEAT: Duration = Duration::from_secs(30);
/// The terminal lines reserved for the progress bar, and for showing the last step that ended.
const RESERVED_LINES: usize = 3;

/// Receives the engine's events during an apply, and shows them as a live table, as log lines or as JSON events.
pub struct ApplyProgress {
    ui: Ui,
    began: Instant,
    table: Mutex<StepTable>,
    timeline: Mutex<Timeline>,
    /// The progress bar, which is created once steps are scheduled. Its message holds the table of steps.
    bar: OnceLock<ProgressBar>,
}

impl ApplyProgress {
    pub fn new(ui: Ui) -> ApplyProgress {
        ApplyProgress {
            ui,
            began: Instant::now(),
            table: Mutex::default(),
            timeline: Mutex::default(),
            bar: OnceLock::new(),
        }
    }

    /// Returns when each step ran. Call it once, after the apply has ended.
    pub fn timings(&self, planning: Duration) -> Timings {
        std::mem::take(&mut *self.timeline()).timings(planning)
    }

    fn timeline(&self) -> MutexGuard<'_, Timeline> {
        self.timeline.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Refreshes the display until `work` ends. Once `stop` is set, the waiting steps are shown as held back.
    pub async fn show_while<T>(&self, stop: &AtomicBool, work: impl Future<Output = T>) -> T {
        let _echo = EchoGuard::new();
        let mut work = std::pin::pin!(work);
        let outcome = loop {
            match tokio::time::timeout(if self.ui.can_redraw() { FRAME_INTERVAL } else { HEARTBEAT }, &mut work).await {
                Ok(outcome) => break outcome,
                Err(_) if self.ui.can_redraw() => self.redraw(&self.table()),
                Err(_) => self.heartbeat(&self.table()),
            }
            if stop.load(Ordering::Relaxed) {
                self.table().hold_back_waiting_steps();
            }
        };
        if let Some(bar) = self.bar.get() {
            bar.finish_and_clear();
            self.ui.eprint("\n");
        }
        outcome
    }

    fn table(&self) -> MutexGuard<'_, StepTable> {
        self.table.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn redraw(&self, table: &StepTable) {
        let Some(bar) = self.bar.get() else { return };
        let (height, width) = Term::stderr().size();
        let rows = table.live_rows(usize::from(height).saturating_sub(RESERVED_LINES), width.into());
        bar.set_message(rows.into_iter().map(|row| row + "\n").collect::<String>());
    }

    fn heartbeat(&self, table: &StepTable) {
        table.running().for_each(|id| self.log(&format!("{} (still running)", table.log_line(id))));
    }

    fn log(&self, log_line: &str) {
        if !self.ui.can_redraw() {
            self.ui.eprint(&format!("[{:>6}] {log_line}\n", duration(self.began.elapsed())));
        }
    }

    fn ended(&self, table: &StepTable, id: usize, took: Duration) {
        self.bar.get().inspect(|bar| bar.inc(1));
        if self.ui.can_redraw() {
            self.redraw(table);
            self.ui.eprint(&(table.row(id) + "\n"));
        }
        self.log(&format!("{} after {}", table.log_line(id), duration(took)));
    }
}

impl Observer for ApplyProgress {
    fn event(&self, event: Event<'_>) {
        super::log::record(&event);
        self.timeline().note(&event, self.began.elapsed());
        let mut table = self.table();
        JsonEvent::progress(&event).inspect(|line| self.ui.emit(line));
        match event {
            Event::Scheduled(tasks) if !tasks.is_empty() => {
                *table = StepTable::new(tasks);
                let template = "{msg}  {bar:32.cyan/dim} {pos} of {len} steps {elapsed:.dim}";
                self.bar.get_or_init(|| self.ui.bar(Some(tasks.len() as u64), template));
            }
            Event::Started(task) => {
                table.set(task.id, StepState::Running { since: Instant::now(), doing: None });
                self.log(&table.log_line(task.id));
            }
            Event::Status(task, what) if table.set_activity(task.id, what) => self.log(&table.log_line(task.id)),
            Event::Warned(task, warning) => self.ui.report(&[Diagnostic::warning(warning).within(&task.address)]),
            Event::Done(task, took) => {
                table.set(task.id, StepState::Done(took));
                self.ended(&table, task.id, took);
            }
            Event::Failed(task, took) => {
                table.set(task.id, StepState::Failed(took));
                self.ended(&table, task.id, took);
            }
            Event::Scheduled(_) | Event::Status(..) | Event::Written(_) | Event::Confirming(_) => {}
        }
    }
}
