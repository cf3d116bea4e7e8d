//! The table of an apply's steps: the state of each step, and its text for a terminal or a log.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use console::{Style, measure_text_width, truncate_str};
use egs_engine::{Task, Work};

use crate::render::words::{action_style, duration};
use crate::render::{escape, pad};
use crate::ui::FRAME_INTERVAL;

const SPINNER: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];
const MAX_WAITING_SHOWN: usize = 8;
/// The most that a column is padded to. Live rows are cut at the terminal's edge, so one long address must not push
/// every other step's status out of sight.
const MAX_COLUMN_WIDTH: usize = 36;

/// The state of one step. A finished step holds how long it took.
pub enum StepState {
    Waiting,
    Running {
        since: Instant,
        doing: Option<String>,
    },
    Done(Duration),
    Failed(Duration),
    /// The step will not start, because a step before it failed or the user interrupted the apply.
    HeldBack,
}

struct Row {
    address: String,
    cluster: String,
    work: Work,
    waits_for: Vec<usize>,
    state: StepState,
}

/// The steps of an apply. A row's index is the id of the engine's task for that step.
#[derive(Default)]
pub struct StepTable {
    rows: Vec<Row>,
    address_width: usize,
    cluster_width: usize,
}

impl StepTable {
    pub fn new(tasks: &[Task]) -> StepTable {
        let row = |task: &Task| Row {
            address: escape::line(task.address.as_str()),
            cluster: escape::line(task.cluster.as_deref().unwrap_or_default()),
            work: task.work,
            waits_for: task.waits_for.clone(),
            state: StepState::Waiting,
        };
        let rows: Vec<Row> = tasks.iter().map(row).collect();
        let width = |cell: fn(&Row) -> &str| {
            rows.iter().map(|row| measure_text_width(cell(row))).max().unwrap_or(0).min(MAX_COLUMN_WIDTH)
        };
        StepTable { address_width: width(|row| &row.address), cluster_width: width(|row| &row.cluster), rows }
    }

    /// Sets a step's state. A failure holds back every step that waits for it, directly or indirectly.
    pub fn set(&mut self, id: usize, state: StepState) {
        let mut stuck = if matches!(state, StepState::Failed(_)) { vec![id] } else { Vec::new() };
        self.rows[id].state = state;
        while let Some(cause) = stuck.pop() {
            for (id, row) in self.rows.iter_mut().enumerate() {
                if matches!(row.state, StepState::Waiting) && row.waits_for.contains(&cause) {
                    row.state = StepState::HeldBack;
                    stuck.push(id);
                }
            }
        }
    }

    /// Holds back every waiting step, once it is known that no more steps will start.
    pub fn hold_back_waiting_steps(&mut self) {
        self.rows
            .iter_mut()
            .filter(|row| matches!(row.state, StepState::Waiting))
            .for_each(|row| row.state = StepState::HeldBack);
    }

    /// Records what a running step is doing, and returns whether that has changed.
    pub fn set_activity(&mut self, id: usize, what: &str) -> bool {
        let StepState::Running { doing, .. } = &mut self.rows[id].state else { return false };
        let what = escape::line(what);
        doing.replace(what.clone()) != Some(what)
    }

    pub fn running(&self) -> impl Iterator<Item = usize> {
        (0..self.rows.len()).filter(|id| matches!(self.rows[*id].state, StepState::Running { .. }))
    }

    /// Returns a step's line for a log.
    pub fn log_line(&self, id: usize) -> String {
        let Row { address, cluster, .. } = &self.rows[id];
        format!("{address}{}{cluster}: {}", if cluster.is_empty() { "" } else { " on " }, self.status(id))
    }

    /// Returns a step's aligned and coloured line for a terminal.
    pub fn row(&self, id: usize) -> String {
        let (row, plain) = (&self.rows[id], Style::new().for_stderr());
        let dim = plain.clone().dim();
        let (mark, mark_style, text_style, took) = match row.state {
            StepState::Waiting | StepState::HeldBack => ('·', dim.clone(), &dim, None),
            StepState::Running { since, .. } => {
                let frame = since.elapsed().div_duration_f32(FRAME_INTERVAL) as usize;
                (SPINNER[frame % SPINNER.len()], plain.clone().cyan(), &plain, Some(since.elapsed()))
            }
            StepState::Done(took) => ('✓', plain.clone().green(), &plain, Some(took)),
            StepState::Failed(took) => ('✗', plain.clone().red(), &plain, Some(took)),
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
        let is_waiting = |id: &usize| matches!(self.rows[*id].state, StepState::Waiting);
        let mut waiting: Vec<usize> = (0..self.rows.len()).filter(is_waiting).collect();
        waiting.sort_by_key(|id| self.rows[*id].waits_for.iter().any(is_waiting));
        let unfinished = self.running().count() + waiting.len();
        let shown = self.running().chain(waiting.into_iter().take(MAX_WAITING_SHOWN)).take(height.saturating_sub(1));
        let mut lines: Vec<String> = shown.map(|id| self.row(id)).collect();
        if lines.len() < unfinished {
            let more = format!("    and {} more", unfinished - lines.len());
            lines.push(Style::new().for_stderr().dim().apply_to(more).to_string());
        }
        lines.iter().map(|line| truncate_str(line, width, "…").into_owned()).collect()
    }

    /// Returns the unfinished steps that a row waits for, leaving out any that another of them waits for too.
    fn blockers(&self, row: &Row) -> Vec<&str> {
        let unfinished = || row.waits_for.iter().filter(|id| !matches!(self.rows[**id].state, StepState::Done(_)));
        let indirect: HashSet<&usize> = unfinished().flat_map(|id| &self.rows[*id].waits_for).collect();
        unfinished().filter(|id| !indirect.contains(id)).map(|id| self.rows[*id].address.as_str()).collect()
    }

    fn status(&self, id: usize) -> String {
        let row = &self.rows[id];
        let (begun, done) = match row.work {
            Work::Prepare => ("preparing", "prepared"),
            Work::Read => ("reading", "read"),
            Work::Soak => ("soaking", "soaked"),
            Work::Change(action) => (action_style(action).doing, action_style(action).done),
        };
        match &row.state {
            StepState::Waiting => match self.blockers(row).as_slice() {
                [] => "waits for its turn".to_owned(),
                addresses => format!("waits for {}", addresses.join(", ")),
            },
            StepState::Running { doing, .. } => doing.as_deref().unwrap_or(begun).to_owned(),
            StepState::Done(_) => done.to_owned(),
            StepState::Failed(_) => "failed".to_owned(),
            StepState::HeldBack => "held back".to_owned(),
        }
    }
}

#[cfg(test)]
mod tests {
    use egs_engine::Action;

    use super::*;

    /// Returns a table in which `a` is running, `b` waits for `a`, `c` waits for both, and `d` is free to start.
    fn table() -> StepTable {
        let row = |(address, waits_for): (&str, &[usize])| Row {
            address: address.into(),
            cluster: "hub".into(),
            work: Work::Change(Action::Create),
            waits_for: waits_for.to_vec(),
            state: StepState::Waiting,
        };
        let rows = [("a", &[][..]), ("b", &[0]), ("c", &[0, 1]), ("d", &[])].map(row).into();
        let mut table = StepTable { rows, address_width: 1, cluster_width: 3 };
        table.set(0, StepState::Running { since: Instant::now(), doing: None });
        table
    }

    fn statuses(table: &StepTable, height: usize) -> Vec<String> {
        let last_cell = |line: &String| console::strip_ansi_codes(line).rsplit("  ").next().unwrap().to_owned();
        table.live_rows(height, 80).iter().map(last_cell).collect()
    }

    #[test]
    fn running_steps_come_before_waiting_steps() {
        assert_eq!(statuses(&table(), 10), ["creating", "waits for a", "waits for its turn", "waits for b"]);
    }

    #[test]
    fn the_rows_fit_the_terminal() {
        assert_eq!(statuses(&table(), 3), ["creating", "waits for a", "and 2 more"]);
        assert!(table().live_rows(10, 20).iter().all(|line| measure_text_width(line) <= 20));
    }

    #[test]
    fn steps_that_wait_for_a_failed_step_are_hidden() {
        let mut table = table();
        table.set(0, StepState::Failed(Duration::ZERO));
        assert_eq!(statuses(&table, 10), ["waits for its turn"]);
    }

    #[test]
    fn repeating_an_activity_is_not_a_change() {
        let mut table = table();
        assert_eq!([table.set_activity(0, "x\n"), table.set_activity(0, "x\n")], [true, false]);
        assert_eq!(table.log_line(0), r"a on hub: x\n");
    }
}
