//! CRUISE, the classification rule with unbiased interaction selection and estimation (Kim and Loh, 2001).
//!
//! Significance tests choose the feature. The 1D method uses QUEST's tests. The 2D method also tests pairs of
//! features, and so finds features that matter only together (`pair_selection.rs`). Linear discriminant
//! analysis then gives the split up to one branch for each class (`linear_cuts.rs`).

mod linear_cuts;
mod pair_selection;

use super::projection::Projection;
use super::selection::{Selection, select_feature};
use super::sizing::{Pruned, Sizing};
use crate::classic::model::Split;
use crate::classic::training::{Data, Limits, NodeSample, TargetKind, TargetTable};
use crate::support::error::Result;
use crate::support::parallel::Control;
use linear_cuts::linear_cuts;
use pair_selection::PairSelector;

/// CRUISE, with its method of choosing a feature.
#[derive(Debug, Clone, Copy)]
pub enum Cruise {
    /// Tests each feature alone, as QUEST does.
    OneD {
        /// The significance level of the tests, before the Bonferroni adjustment.
        alpha: f64,
    },
    /// Tests each feature and each pair of features by chi-square, which finds interactions.
    TwoD {
        /// Seeds the shuffles that measure the method's bias, so that it can be corrected.
        seed: u64,
    },
}

impl Cruise {
    /// Grows a classification tree and prunes it.
    pub fn fit(self, data: &Data, limits: Limits, sizing: &Sizing, control: Control) -> Result<Pruned> {
        data.check(TargetKind::Classes)?;
        match self {
            Self::OneD { alpha } => sizing.grow_and_prune(data, limits, control, |sample, table| {
                let selection = select_feature(sample, table, alpha)?;
                Some(split_feature(sample, table, selection))
            }),
            Self::TwoD { seed } => {
                let selector = PairSelector::calibrated(data, seed, control);
                sizing.grow_and_prune(data, limits, control, |sample, table| {
                    let selection = selector.select_feature(sample, table)?;
                    Some(split_feature(sample, table, selection))
                })
            }
        }
    }
}

fn split_feature(sample: &NodeSample, table: &mut TargetTable, selection: Selection) -> Split {
    let column = &sample.data.columns[selection.feature];
    table.fill_by_rank(sample, column);
    let projection = Projection::new(column, table);
    let cuts = if selection.differs_in_variance {
        cuts_around_mean(&projection)
    } else {
        // The scores of levels have no natural zero.
        let zero = (!column.is_unordered).then(|| column.scale.zero());
        linear_cuts(&projection, zero)
    };
    projection.split_at(cuts, column, selection)
}

/// The cuts for classes that differ in variance rather than in mean. Such classes do differ in their mean
/// distance from the centre. So the cuts are found on that distance, and each is made on both sides of the
/// centre.
fn cuts_around_mean(projection: &Projection) -> Vec<f64> {
    let mean = projection.mean();
    let distances = linear_cuts(&projection.map(|position| (position - mean).abs()), None);
    let below = distances.iter().rev().map(|distance| mean - distance);
    let above = distances.iter().map(|distance| mean + distance);
    below.chain(above).collect()
}
