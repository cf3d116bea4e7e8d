//! The table of an apply's steps: the state of each step, and its text for a terminal or a log.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use console::{Style, measure_text_width, truncate_str};
use egs_engine::{Task, Work};

use crate::render::words::{duration, look};
use crate::render::{WIDEST_COLUMN, escape, pad};
use crate::ui::FRAME;

const SPINNER: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];
const MOST_WAITING_SHOWN: usize = 8;

/// The state of one step. A finished step holds how long it took.
pub enum Phase {
    Waiting,
    Running {
        since: Instant,
        doing: Option<String>,
    },
    Done(Duration),
    Failed(Duration),
    /// The step will not start, because a step before it failed or the user interrupted the apply.
    Held,
}

struct Row {
    address: String,
    cluster: String,
    work: Work,
    waits_for: Vec<usize>,
    phase: Phase,
}

/// The steps of an apply. A row's index is the id of the engine's task for that step.
#[derive(Default)]
pub struct Board {
    rows: Vec<Row>,
    address_width: usize,
    cluster_width: usize,
}

impl Board {
    pub fn new(tasks: &[Task]) -> Board {
        let row = |task: &Task| Row {
            address: escape::line(task.address.as_str()),
            cluster: escape::line(task.cluster.as_deref().unwrap_or_default()),
            work: task.work,
            waits_for: task.waits_for.clone(),
            phase: Phase::Waiting,
        };
        let rows: Vec<Row> = tasks.iter().map(row).collect();
        let width = |cell: fn(&Row) -> &str| {
            rows.iter().map(|row| measure_text_width(cell(row))).max().unwrap_or(0).min(WIDEST_COLUMN)
        };
        Board { address_width: width(|row| &row.address), cluster_width: width(|row| &row.cluster), rows }
    }

    /// Sets a step's state. A failure holds back every step that waits for it, directly or indirectly.
    pub fn set(&mut self, id: usize, phase: Phase) {
        let mut stuck = if matches!(phase, Phase::Failed(_)) { vec![id] } else { Vec::new() };
        self.rows[id].phase = phase;
        while let Some(cause) = stuck.pop() {
            for (id, row) in self.rows.iter_mut().enumerate() {
                if matches!(row.phase, Phase::Waiting) && row.waits_for.contains(&cause) {
                    row.phase = Phase::Held;
                    stuck.push(id);
                }
            }
        }
    }

    /// Holds back every waiting step, once it is known that no more steps will start.
    pub fn hold_the_rest(&mut self) {
        self.rows.iter_mut().filter(|row| matches!(row.phase, Phase::Waiting)).for_each(|row| row.phase = Phase::Held);
    }

    /// Records what a running step is doing, and returns whether that has changed.
    pub fn set_doing(&mut self, id: usize, what: &str) -> bool {
        let Phase::Running { doing, .. } = &mut self.rows[id].phase else { return false };
        let what = escape::line(what);
        doing.replace(what.clone()) != Some(what)
    }

    pub fn running(&self) -> impl Iterator<Item = usize> {
        (0..self.rows.len()).filter(|id| matches!(self.rows[*id].phase, Phase::Running { .. }))
    }

    /// Returns a step's line for a log.
    pub fn sentence(&self, id: usize) -> String {
        let Row { address, cluster, .. } = &self.rows[id];
        format!("{address}{}{cluster}: {}", if cluster.is_empty() { "" } else { " on " }, self.status(id))
    }

    /// Returns a step's aligned and coloured line for a terminal.
    pub fn row(&self, id: usize) -> String {
        let (row, plain) = (&self.rows[id], Style::new().for_stderr());
        let dim = plain.clone().dim();
        let (mark, mark_style, text_style, took) = match row.phase {
            Phase::Waiting | Phase::Held => ('·', dim.clone(), &dim, None),
            Phase::Running { since, .. } => {
                let frame = since.elapsed().div_duration_f32(FRAME) as usize;
                (SPINNER[frame % SPINNER.len()], plain.clone().cyan(), &plain, Some(since.elapsed()))
            }
            Phase::Done(took) => ('✓', plain.clone().green(), &plain, Some(took)),
            Phase::Failed(took) => ('✗', plain.clone().red(), &plain, Some(took)),
        };
        format!(
            "  {} {}  {}  {}  {}",
            mark_style.apply_to(mark),
            text_style.apply_to(pad(&row.address, self.address_width)),
            dim.apply_to(pad(&row.cluster, self.cluster_width)),
            dim.apply_to(format!("{:>5}", took.map(duration).unwrap_or_default())),
            text_style.apply_to(self.status(id)),
        )
    }

    /// Returns the lines for the running steps and then the next ones, in at most `height` lines of `width` columns.
    pub fn live_rows(&self, height: usize, width: usize) -> Vec<String> {
        let is_waiting = |id: &usize| matches!(self.rows[*id].phase, Phase::Waiting);
        let mut waiting: Vec<usize> = (0..self.rows.len()).filter(is_waiting).collect();
        waiting.sort_by_key(|id| self.rows[*id].waits_for.iter().any(is_waiting));
        let open = self.running().count() + waiting.len();
        let shown = self.running().chain(waiting.into_iter().take(MOST_WAITING_SHOWN)).take(height.saturating_sub(1));
        let mut lines: Vec<String> = shown.map(|id| self.row(id)).collect();
        if lines.len() < open {
            let more = format!("    and {} more", open - lines.len());
            lines.push(Style::new().for_stderr().dim().apply_to(more).to_string());
        }
        lines.iter().map(|line| truncate_str(line, width, "…").into_owned()).collect()
    }

    /// Returns the unfinished steps that a row waits for, leaving out any that another of them waits for too.
    fn blockers(&self, row: &Row) -> Vec<&str> {
        let open = || row.waits_for.iter().filter(|id| !matches!(self.rows[**id].phase, Phase::Done(_)));
        let behind: HashSet<&usize> = open().flat_map(|id| &self.rows[*id].waits_for).collect();
        open().filter(|id| !behind.contains(id)).map(|id| self.rows[*id].address.as_str()).collect()
    }

    fn status(&self, id: usize) -> String {
        let row = &self.rows[id];
        let (begun, done) = match row.work {
            Work::Prepare => ("preparing", "prepared"),
            Work::Read => ("reading", "read"),
            Work::Change(action) => (look(action).doing, look(action).done),
        };
        match &row.phase {
            Phase::Waiting => match self.blockers(row).as_slice() {
                [] => "waits for its turn".to_owned(),
                addresses => format!("waits for {}", addresses.join(", ")),
            },
            Phase::Running { doing, .. } => doing.as_deref().unwrap_or(begun).to_owned(),
            Phase::Done(_) => done.to_owned(),
            Phase::Failed(_) => "failed".to_owned(),
            Phase::Held => "held back".to_owned(),
        }
    }
}

#[cfg(test)]
mod tests {
    use egs_engine::Action;

    use super::*;

    /// Returns a table in which `a` is running, `b` waits for `a`, `c` waits for both, and `d` is free to start.
    fn board() -> Board {
        let row = |(address, waits_for): (&str, &[usize])| Row {
            address: address.into(),
            cluster: "hub".into(),
            work: Work::Change(Action::Create),
            waits_for: waits_for.to_vec(),
            phase: Phase::Waiting,
        };
        let rows = [("a", &[][..]), ("b", &[0]), ("c", &[0, 1]), ("d", &[])].map(row).into();
        let mut board = Board { rows, address_width: 1, cluster_width: 3 };
        board.set(0, Phase::Running { since: Instant::now(), doing: None });
        board
    }

    fn statuses(board: &Board, height: usize) -> Vec<String> {
        let last_cell = |line: &String| console::strip_ansi_codes(line).rsplit("  ").next().unwrap().to_owned();
        board.live_rows(height, 80).iter().map(last_cell).collect()
    }

    #[test]
    fn what_runs_comes_first_and_then_what_is_next() {
        assert_eq!(statuses(&board(), 10), ["creating", "waits for a", "waits for its turn", "waits for b"]);
    }

    #[test]
    fn the_rows_fit_the_terminal() {
        assert_eq!(statuses(&board(), 3), ["creating", "waits for a", "and 2 more"]);
        assert!(board().live_rows(10, 20).iter().all(|line| measure_text_width(line) <= 20));
    }

    #[test]
    fn nothing_is_shown_waiting_for_a_failure() {
        let mut board = board();
        board.set(0, Phase::Failed(Duration::ZERO));
        assert_eq!(statuses(&board, 10), ["waits for its turn"]);
    }

    #[test]
    fn saying_the_same_again_is_no_news() {
        let mut board = board();
        assert_eq!([board.set_doing(0, "x\n"), board.set_doing(0, "x\n")], [true, false]);
        assert_eq!(board.sentence(0), r"a on hub: x\n");
    }
}
