//! Reports at intervals that long work is still running, for logs, where no spinner can be drawn.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crate::render::words::duration;

/// Writes a line at each interval until it is dropped. It has its own thread, so it also runs while the work blocks.
pub struct Heartbeat {
    stop: mpsc::Sender<()>,
    thread: Option<JoinHandle<()>>,
}

impl Heartbeat {
    /// `activity` is a word such as `Planning`. The first line is written after one interval, so quick work is silent.
    pub fn start(activity: &'static str, interval: Duration, write: impl Fn(&str) + Send + 'static) -> Heartbeat {
        let (began, (stop, stopped)) = (Instant::now(), mpsc::channel());
        let beat = move || {
            while stopped.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
                write(&format!("[{:>6}] {activity} (still running)", duration(began.elapsed())));
            }
        };
        // If no thread can be started, the work goes on in silence.
        Heartbeat { stop, thread: thread::Builder::new().spawn(beat).ok() }
    }
}

impl Drop for Heartbeat {
    /// Waits for the thread, so that no line is written after the work's result.
    fn drop(&mut self) {
        let _ = self.stop.send(());
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn start(interval: Duration) -> (Heartbeat, mpsc::Receiver<String>) {
        let (sender, lines) = mpsc::channel();
        (Heartbeat::start("Planning", interval, move |line| sender.send(line.to_owned()).unwrap()), lines)
    }

    #[test]
    fn long_work_is_reported_repeatedly_until_it_ends() {
        let (heartbeat, lines) = start(Duration::ZERO);
        for line in [lines.recv().unwrap(), lines.recv().unwrap()] {
            assert!(line.starts_with('[') && line.ends_with("s] Planning (still running)"), "{line}");
        }
        drop(heartbeat);
        lines.try_iter().for_each(drop);
        assert_eq!(lines.try_recv(), Err(mpsc::TryRecvError::Disconnected));
    }

    #[test]
    fn work_that_ends_within_the_interval_is_silent() {
        let (heartbeat, lines) = start(Duration::MAX);
        drop(heartbeat);
        assert_eq!(lines.try_recv(), Err(mpsc::TryRecvError::Disconnected));
    }
}
