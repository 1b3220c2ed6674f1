//! Early stopping: when a booster's loss has stopped falling.

use crate::support::error::{Result, ensure};

/// Stops a booster by its validation loss or, if it has no validation rows, by its training loss.
#[derive(Debug, Clone, PartialEq)]
pub struct Stopping {
    /// How many rounds may pass without an improvement.
    pub patience: usize,
    /// The least improvement that counts, as a share of the first loss, so that the scale of y does not matter.
    pub tolerance: f64,
    /// In a warm start, the losses before the one that the earlier booster ended with.
    pub earlier_losses: Vec<f64>,
}

impl Stopping {
    /// Stops after this many rounds without an improvement, with scikit-learn's tolerance.
    pub fn after(patience: usize) -> Self {
        Self { patience, tolerance: 1e-7, earlier_losses: Vec::new() }
    }

    pub(super) fn check(&self) -> Result<()> {
        ensure!(self.patience >= 1, Parameter("patience"), "must be at least 1");
        ensure!(self.tolerance >= 0.0, Parameter("tolerance"), "must not be negative");
        Ok(())
    }

    /// The rule of `HistGradientBoosting*`: none of the last `patience` losses improves on the one before them.
    /// `losses` starts with the loss before the first round.
    pub fn has_stalled(&self, losses: &[f64]) -> bool {
        let Some(reference) = self.newest_first(losses).nth(self.patience) else { return false };
        !self.newest_first(losses).take(self.patience).any(|loss| loss + self.margin(losses) < reference)
    }

    /// The rule of `GradientBoosting*`: the last loss improves on none of the `patience` before it. The loss before
    /// the first round is not among those.
    pub(super) fn has_turned(&self, losses: &[f64]) -> bool {
        let n_rounds = self.earlier_losses.len() + losses.len() - 1;
        let last = losses[losses.len() - 1] + self.margin(losses);
        n_rounds > self.patience
            && !self.newest_first(losses).skip(1).take(self.patience).any(|loss| last < loss)
    }

    fn newest_first<'a>(&'a self, losses: &'a [f64]) -> impl Iterator<Item = f64> {
        self.earlier_losses.iter().chain(losses).rev().copied()
    }

    fn margin(&self, losses: &[f64]) -> f64 {
        self.tolerance * self.earlier_losses.iter().chain(losses).next().map_or(0.0, |first| first.abs())
    }
}
