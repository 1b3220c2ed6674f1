//! C4.5 (Quinlan, 1993), with the later penalty on numeric thresholds: the variant that Weka calls J48.

use super::data::Column;
use super::grow::{SLACK, Site, grow, split_ranks};
use super::pessimist::Pessimist;
use super::tally::{Tally, information, sum, x_log_x};
use super::{Branches, Data, Gaps, Limits, Node, Split, Tree};
use crate::support::error::Result;
use crate::support::memory::copied;
use crate::support::parallel::Control;

/// The options of C4.5.
#[derive(Debug, Clone, Copy)]
pub struct C45 {
    /// The weight that at least two branches of a split must have.
    pub min_leaf: f64,
    /// The confidence factor of pruning, up to a half; lower prunes more. `None` does not prune.
    pub confidence: Option<f64>,
    /// Whether pruning may put a node's heaviest subtree in its place.
    pub raises_subtrees: bool,
}

/// A feature's best split.
struct Candidate {
    split: Split,
    gain: f64,
    ratio: f64,
}

impl C45 {
    /// Grows a tree and prunes it.
    pub fn fit(self, data: &Data, limits: Limits, control: Control) -> Result<Tree> {
        data.expect(true)?;
        let limits = Limits { min_split: limits.min_split.max(2.0 * self.min_leaf), ..limits };
        let mut nodes =
            grow(data, copied(&data.cases), limits, control, |site, tally| self.choose(site, tally))?;
        collapse(&mut nodes);
        if let Some(confidence) = self.confidence {
            Pessimist::new(data, &nodes, confidence, control).prune(&mut nodes, self.raises_subtrees)?;
        }
        Ok(Tree::new(nodes, data.shape(), |_| false))
    }

    /// The highest gain ratio, among the splits whose gain is at least the average.
    fn choose(self, site: &Site, tally: &mut Tally) -> Option<Split> {
        let candidate = |column: (usize, &Column)| {
            let table = tally.by_rank(site, column.1);
            if column.1.is_unordered {
                self.by_level(site, column, table)
            } else {
                self.by_threshold(site, column, table)
            }
        };
        let candidates: Vec<_> = site.columns().filter_map(candidate).collect();
        // The gains of features with very many levels would set the average out of the others' reach.
        let many = 0.3 * sum(&site.data.columns[0].weights);
        let has_many =
            |column: &Column| column.is_unordered && (column.values.len() - 1) as f64 >= many - SLACK;
        let all_have_many = site.data.columns.iter().all(has_many);
        let counted =
            candidates.iter().filter(|one| all_have_many || !has_many(&site.data.columns[one.split.feature]));
        let gains: Vec<_> = counted.map(|one| one.gain).collect();
        let average = sum(&gains) / gains.len() as f64;
        let (mut best, mut highest) = (None, 0.0);
        for Candidate { split, gain, ratio } in candidates {
            if gain >= average - 1e-3 && ratio > highest + SLACK {
                (best, highest) = (Some(split), ratio);
            }
        }
        best
    }

    fn by_level(self, site: &Site, column: (usize, &Column), table: &Tally) -> Option<Candidate> {
        table.rows().filter(|row| sum(row) >= self.min_leaf - SLACK).nth(1)?;
        let left: f64 = table.rows().map(|row| information(row.iter().copied())).sum();
        let split = split_ranks(column, table.keys.iter().copied().zip(0..), Gaps::Spread);
        Some(Candidate::new(split, information(table.totals()) - left, table.rows().map(sum), table, site))
    }

    fn by_threshold(
        self,
        site: &Site,
        (feature, column): (usize, &Column),
        table: &Tally,
    ) -> Option<Candidate> {
        let totals = table.totals();
        let (known, before) = (sum(&totals), information(totals.iter().copied()));
        let share = 0.1 * known / site.data.n_classes as f64;
        let least =
            if share <= self.min_leaf + SLACK { self.min_leaf } else { share.min(25.0).max(self.min_leaf) }
                - SLACK;
        // For each class: its weight on the left, and the x log x of that plus that of the right.
        let mut classes: Vec<_> = totals.iter().map(|&total| (0.0, x_log_x(total))).collect();
        let (mut left, mut tried, mut best, mut most) = (0.0, 0.0_f64, None, 0.0);
        for (index, row) in table.rows().enumerate() {
            for ((class, &cell), total) in
                classes.iter_mut().zip(row).zip(&totals).filter(|entry| *entry.0.1 > 0.0)
            {
                *class = (class.0 + cell, x_log_x(class.0 + cell) + x_log_x(total - class.0 - cell));
                left += cell;
            }
            if known - left < least || index + 1 == table.keys.len() {
                break;
            } else if left >= least {
                let after =
                    x_log_x(left) + x_log_x(known - left) - classes.iter().map(|class| class.1).sum::<f64>();
                tried += 1.0;
                if before - after > most + SLACK * site.node.weight {
                    (best, most) = (Some((index, left)), before - after);
                }
            }
        }
        // The threshold must pay for the bits that name it among those tried.
        let ((index, left), saved) = (best?, most - tried.log2());
        // It is lowered from the midpoint to a value that occurs in the data.
        let middle = column.midpoint(table.keys[index], table.keys[index + 1]);
        let cut = column.values[column.values[1..].partition_point(|&value| value <= middle)];
        let split = Split { feature, branches: Branches::Cuts(vec![cut]), gaps: Gaps::Spread, test: None };
        Some(Candidate::new(split, saved, [left, known - left], table, site)).filter(|one| one.gain > SLACK)
    }
}

impl Candidate {
    /// A split that saves these bits on the rows where its feature is known. The gaps count as a branch.
    fn new(
        split: Split,
        saved: f64,
        branches: impl IntoIterator<Item = f64>,
        table: &Tally,
        site: &Site,
    ) -> Self {
        let spent = information(branches.into_iter().chain([sum(&table.gaps)]));
        Self { split, gain: saved / site.node.weight, ratio: if spent > SLACK { saved / spent } else { 0.0 } }
    }
}

/// Makes a leaf of each subtree that gets no fewer training rows wrong than a leaf would.
fn collapse(nodes: &mut [Node]) {
    let mut errors: Vec<_> = nodes.iter().map(|node| node.majority().1).collect();
    for (index, node) in nodes.iter_mut().enumerate().rev().filter(|entry| entry.1.split.is_some()) {
        let below = node.children.iter().map(|&child| errors[child]).sum();
        if below >= std::mem::replace(&mut errors[index], below) - 1e-3 {
            (node.split, node.children) = (None, Vec::new());
        }
    }
}
