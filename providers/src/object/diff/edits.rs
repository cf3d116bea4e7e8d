//! Computes the diff between two sequences, with a time limit for long ones.

use std::hash::Hash;
use std::time::{Duration, Instant};

use similar::{Algorithm, DiffOp, capture_diff_slices_deadline};

const TIME_LIMIT: Duration = Duration::from_secs(1);
/// Up to this total number of items, even the worst case is quick. Such a diff has no deadline, so its result does not
/// depend on the machine's load. That matters because a saved plan is compared by its diffs.
const MAX_ITEMS_WITHOUT_DEADLINE: usize = 5000;

pub(super) fn between<T: Hash + Ord>(algorithm: Algorithm, old: &[T], new: &[T]) -> Vec<DiffOp> {
    within(TIME_LIMIT, algorithm, old, new)
}

fn within<T: Hash + Ord>(limit: Duration, algorithm: Algorithm, old: &[T], new: &[T]) -> Vec<DiffOp> {
    let deadline = (old.len() + new.len() > MAX_ITEMS_WITHOUT_DEADLINE).then(|| Instant::now() + limit);
    let edits = capture_diff_slices_deadline(algorithm, old, new, deadline);
    // A partial result is discarded, because it would differ from run to run.
    if deadline.is_some_and(|deadline| Instant::now() >= deadline) { one_replacement(old, new) } else { edits }
}

/// Returns a diff that replaces everything between the common prefix and the common suffix.
fn one_replacement<T: Eq>(old: &[T], new: &[T]) -> Vec<DiffOp> {
    let start = old.iter().zip(new).take_while(|(old, new)| old == new).count();
    let end = old[start..].iter().rev().zip(new[start..].iter().rev()).take_while(|(old, new)| old == new).count();
    let (old_end, new_end) = (old.len() - end, new.len() - end);
    let edits = [
        DiffOp::Equal { old_index: 0, new_index: 0, len: start },
        DiffOp::Replace { old_index: start, old_len: old_end - start, new_index: start, new_len: new_end - start },
        DiffOp::Equal { old_index: old_end, new_index: new_end, len: end },
    ];
    edits.into_iter().filter(|edit| !edit.old_range().is_empty() || !edit.new_range().is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Diffs a sequence of `length` items in which the second and the second-to-last change.
    fn two_edits(length: usize, algorithm: Algorithm) -> Vec<DiffOp> {
        let old = Vec::from_iter(0..length);
        let mut new = old.clone();
        new.swap(1, length - 2);
        within(Duration::ZERO, algorithm, &old, &new)
    }

    #[test]
    fn a_long_diff_that_misses_its_deadline_becomes_one_replacement() {
        for algorithm in [Algorithm::Patience, Algorithm::Myers] {
            let ranges = Vec::from_iter(two_edits(10_000, algorithm).iter().map(|it| (it.old_range(), it.new_range())));
            assert_eq!(ranges, [(0..1, 0..1), (1..9999, 1..9999), (9999..10_000, 9999..10_000)]);
        }
    }

    #[test]
    fn a_short_diff_is_exact_however_little_time_there_is() {
        let kept = DiffOp::Equal { old_index: 2, new_index: 2, len: 96 };
        assert!(two_edits(100, Algorithm::Myers).contains(&kept));
    }
}
