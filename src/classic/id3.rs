//! ID3 (Quinlan, 1986): a branch for every value of the feature with the most information gain.

use super::grow::{SLACK, Site, grow, split_ranks};
use super::tally::{Tally, information};
use super::{Data, Gaps, Limits, Split, Tree};
use crate::support::error::Result;
use crate::support::memory::copied;
use crate::support::parallel::Control;

/// ID3. Its data should be [binned](Data::binned). A gap is one more value.
#[derive(Debug, Clone, Copy)]
pub struct Id3;

impl Id3 {
    /// Grows a tree until no feature gains information.
    pub fn fit(self, data: &Data, limits: Limits, control: Control) -> Result<Tree> {
        data.expect(true)?;
        Ok(Tree::new(grow(data, copied(&data.cases), limits, control, choose)?, data.shape(), |_| false))
    }
}

fn choose(site: &Site, tally: &mut Tally) -> Option<Split> {
    let (mut best, mut most) = (None, 0.0);
    for (feature, column) in site.columns() {
        let table = tally.by_rank(site, column);
        let left: f64 =
            table.rows().chain([&table.gaps[..]]).map(|row| information(row.iter().copied())).sum();
        let gain = site.node.impurity - left / site.node.weight;
        if gain > most + SLACK * site.node.impurity {
            let gaps = if table.has_gaps() { Gaps::Follow(table.keys.len() as u32) } else { Gaps::Stay };
            best = Some(split_ranks((feature, column), table.keys.iter().copied().zip(0..), gaps));
            most = gain;
        }
    }
    best
}
