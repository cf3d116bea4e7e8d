//! Shows the progress of an apply as the engine reports it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use console::Term;
use egs_engine::{Diagnostic, Event, Observer};
use indicatif::ProgressBar;

use super::board::{Board, Phase};
use super::timeline::{Timeline, Timings};
use crate::render::event::Line;
use crate::render::words::duration;
use crate::ui::{FRAME, MutedControls, Ui};

/// How often the running steps are logged when there is no terminal. CI systems kill jobs that stay silent.
const HEARTBEAT: Duration = Duration::from_secs(30);
/// The terminal lines reserved for the progress bar, and for showing the last step that ended.
const LINES_BESIDE_ROWS: usize = 3;

/// Receives the engine's events during an apply, and shows them as a live table, as log lines or as JSON events.
pub struct Steps {
    ui: Ui,
    began: Instant,
    board: Mutex<Board>,
    timeline: Mutex<Timeline>,
    /// The progress bar, which is created once steps are scheduled. Its message holds the table of steps.
    bar: OnceLock<ProgressBar>,
}

impl Steps {
    pub fn new(ui: Ui) -> Steps {
        Steps { ui, began: Instant::now(), board: Mutex::default(), timeline: Mutex::default(), bar: OnceLock::new() }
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
        let _muted = MutedControls::new();
        let mut work = std::pin::pin!(work);
        let outcome = loop {
            match tokio::time::timeout(if self.ui.is_live() { FRAME } else { HEARTBEAT }, &mut work).await {
                Ok(outcome) => break outcome,
                Err(_) if self.ui.is_live() => self.redraw(&self.board()),
                Err(_) => self.heartbeat(&self.board()),
            }
            if stop.load(Ordering::Relaxed) {
                self.board().hold_the_rest();
            }
        };
        if let Some(bar) = self.bar.get() {
            bar.finish_and_clear();
            self.ui.tell("\n");
        }
        outcome
    }

    fn board(&self) -> MutexGuard<'_, Board> {
        self.board.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn redraw(&self, board: &Board) {
        let Some(bar) = self.bar.get() else { return };
        let (height, width) = Term::stderr().size();
        let rows = board.live_rows(usize::from(height).saturating_sub(LINES_BESIDE_ROWS), width.into());
        bar.set_message(rows.into_iter().map(|row| row + "\n").collect::<String>());
    }

    fn heartbeat(&self, board: &Board) {
        board.running().for_each(|id| self.log(&format!("{} (still running)", board.sentence(id))));
    }

    fn log(&self, sentence: &str) {
        if !self.ui.is_live() {
            self.ui.tell(&format!("[{:>6}] {sentence}\n", duration(self.began.elapsed())));
        }
    }

    fn ended(&self, board: &Board, id: usize, took: Duration) {
        self.bar.get().inspect(|bar| bar.inc(1));
        if self.ui.is_live() {
            self.redraw(board);
            self.ui.tell(&(board.row(id) + "\n"));
        }
        self.log(&format!("{} after {}", board.sentence(id), duration(took)));
    }
}

impl Observer for Steps {
    fn event(&self, event: Event<'_>) {
        self.timeline().note(&event, self.began.elapsed());
        let mut board = self.board();
        Line::progress(&event).inspect(|line| self.ui.emit(line));
        match event {
            Event::Scheduled(tasks) if !tasks.is_empty() => {
                *board = Board::new(tasks);
                let template = "{msg}  {bar:32.cyan/dim} {pos} of {len} steps {elapsed:.dim}";
                self.bar.get_or_init(|| self.ui.bar(Some(tasks.len() as u64), template));
            }
            Event::Started(task) => {
                board.set(task.id, Phase::Running { since: Instant::now(), doing: None });
                self.log(&board.sentence(task.id));
            }
            Event::Status(task, what) if board.set_doing(task.id, what) => self.log(&board.sentence(task.id)),
            Event::Warned(task, warning) => self.ui.report(&[Diagnostic::warning(warning).within(&task.address)]),
            Event::Done(task, took) => {
                board.set(task.id, Phase::Done(took));
                self.ended(&board, task.id, took);
            }
            Event::Failed(task, took) => {
                board.set(task.id, Phase::Failed(took));
                self.ended(&board, task.id, took);
            }
            _ => {}
        }
    }
}
