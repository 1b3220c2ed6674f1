//! Decides whether a round is shared by the team or done by its leader alone, by timing both. The trees are the same.
//!
//! On a small table, whether sharing pays depends on how fast the cores can exchange data. That differs fivefold
//! between machines, and changes whenever the system moves a thread or other work competes for the cores.

use std::time::Duration;

/// Rounds that take longer than this for each leaf are always shared. The exchanges are then a small part of the work.
const MAX_TIME_PER_LEAF: f64 = 20e-6;
/// In each round, the way that is not in use is assumed to have got this much quicker, so that it is tried again some
/// time. A lower factor notices a change sooner, and wastes more rounds on trials.
const HOPE: f64 = 0.995;
/// The first trial of working alone comes after about ten rounds.
const FIRST_GUESS: f64 = 1.05;

/// Times are in seconds.
#[derive(Debug, Clone, Default)]
pub(super) struct Pace {
    is_alone: bool,
    /// The last round's time, unless the way has just changed.
    last: Option<f64>,
    /// What a round is expected to take the other way.
    other: Option<f64>,
}

impl Pace {
    pub fn is_alone(&self) -> bool {
        self.is_alone
    }

    /// Takes in the time of a round whose trees have this many leaves.
    pub fn record(&mut self, time: Duration, n_leaves: usize) {
        // The quicker of two rounds leaves out an interruption, or the refilling of the caches after a change.
        let Some(previous) = self.last.replace(time.as_secs_f64()) else { return };
        let current = previous.min(time.as_secs_f64());
        let other = self.other.unwrap_or(current * FIRST_GUESS) * HOPE;
        if other < current && (self.is_alone || current < MAX_TIME_PER_LEAF * n_leaves as f64) {
            *self = Self { is_alone: !self.is_alone, last: None, other: Some(current) };
        } else {
            self.other = Some(other);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The share of 1,000 rounds that are done alone, if they take these many microseconds shared and alone.
    fn share_alone(pace: &mut Pace, micros: [u64; 2]) -> f64 {
        let round = |_: &i32| {
            let is_alone = pace.is_alone();
            pace.record(Duration::from_micros(micros[usize::from(is_alone)]), 31);
            is_alone
        };
        (0..1000).filter(round).count() as f64 / 1000.0
    }

    #[test]
    fn it_follows_the_quicker_way() {
        let mut pace = Pace::default();
        assert!(share_alone(&mut pace, [100, 170]) < 0.03);
        assert!(share_alone(&mut pace, [300, 170]) > 0.97);
        assert!(share_alone(&mut pace, [100, 170]) < 0.15);
        assert_eq!(share_alone(&mut Pace::default(), [5000, 100]), 0.0);
    }
}
