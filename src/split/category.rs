//! Finds a category's best subset of levels: puts them in an order, and cuts that.
//!
//! With one number or two classes, ordering by mean target is exact. Otherwise every subset of a few
//! levels is tried, and more levels are ordered along their first principal component.
//!
//! A column with many levels could sort the rows by their own targets, so two rules hold it back:
//!
//! - Its gain is charged what levels unrelated to the targets would gain. If nothing is left, it is not split.
//! - Levels that have one row in the node move together, with the missing values. Left out of training, each
//!   of those rows would have had an unseen level, so they show where the rows of unseen levels belong.

use std::ops::Range;

use super::gate::Cut;
use super::levels::{Level, Levels};
use super::{Split, Splitter, shuffle};
use crate::cpu::vectorised;
use crate::criterion::{Formula, Samples, with_formula};
use crate::memory::{GrowFallibly, room};
use crate::real::to_integer;
use crate::sort::pair;
use crate::{Control, Criterion, MOST_FREE_LEVELS, Result, Rng};

/// Every subset is tried for up to this many levels, and a gap.
const MOST_ENUMERATED: usize = 9;

impl Splitter<'_> {
    /// Enters a category's splits in the contest, unless they cannot win. The node must be packed.
    pub(super) fn search_category(&mut self, samples: Samples, feature: u32, control: Control) -> Result<()> {
        let column = &self.reader.columns[feature as usize];
        let is_charged = column.has_many_levels();
        if is_charged && !self.params.random_splits && !self.may_win_when_charged(samples) {
            return Ok(());
        }
        self.count_levels(samples, feature as usize);
        let has_pool = is_charged && self.levels.pool_rare(MOST_FREE_LEVELS, column.has_missing());
        let n_levels = self.levels.present.len();
        if n_levels < 2 {
            return Ok(());
        }
        let entrant = Split { feature, priority: shuffle::priority(self.key, feature), ..Split::default() };
        let least_charge = if is_charged { self.least_charge(samples, n_levels) } else { 0.0 };
        let most = self.most_gain();
        let may_beat_chance = !is_charged || most > least_charge;

        if self.params.random_splits {
            if may_beat_chance && self.contest.is_within_reach(most) {
                // A random subset was not picked for its gain, so it competes uncharged. The best subset
                // still decides whether the column has anything to say here.
                let split = self.random_subset(entrant, samples, control)?;
                if self.contest.is_within_reach(split.cut.gain)
                    && (!is_charged || self.charged(split, samples, n_levels).is_some() || {
                        let best = self.best_subset(entrant, samples, control)?;
                        self.charged(best, samples, n_levels).is_some()
                    })
                {
                    self.contest.enter(split);
                }
            }
            return Ok(());
        }
        let mut best = None;
        if may_beat_chance && self.contest.is_within_reach(most - least_charge) {
            let split = self.best_subset(entrant, samples, control)?;
            best = if is_charged { self.charged(split, samples, n_levels) } else { Some(split) };
        }
        if has_pool && self.contest.is_within_reach(most) {
            // Earlier splits leave the pool among levels that were picked for their extreme targets. Parting
            // it from those involves no search, and keeps their luck out of its prediction.
            let split = self.pool_apart(entrant, samples, control)?;
            let is_better = |split: &Split| best.is_none_or(|best| split.merit() > best.merit());
            best = self.charged(split, samples, 2).filter(is_better).or(best);
        }
        if let Some(best) = best {
            self.contest.enter(best);
        }
        Ok(())
    }

    /// Whether even a perfect split of two levels could win. In a small node it seldom can, which saves the count.
    fn may_win_when_charged(&mut self, samples: Samples) -> bool {
        let least_charge = self.least_charge(samples, 2);
        let most = self.impurity.unwrap_or(f64::INFINITY) + self.ledger.tolerance;
        self.contest.is_within_reach(most - least_charge)
    }

    /// The split with its charge for a search among this many levels, if its gain exceeds that.
    fn charged(&mut self, split: Split, samples: Samples, n_levels: usize) -> Option<Split> {
        let charge = self.charge(&split, samples, n_levels);
        (split.cut.gain > charge).then_some(Split { charge, ..split })
    }

    /// No subset of the levels gains more than this.
    fn most_gain(&self) -> f64 {
        let squares = self.levels.present.iter().map(|level| level.key * level.sum).sum();
        self.ledger.gain_of_groups(squares).or(self.impurity).unwrap_or(f64::INFINITY) + self.ledger.tolerance
    }

    /// Whether a level's weight and sum are all that ordering and scoring need.
    fn has_one_axis(&self) -> bool {
        self.ledger.totals.len() == 2 && self.params.criterion != Criterion::AbsoluteError
    }

    fn best_subset(&mut self, entrant: Split, samples: Samples, control: Control) -> Result<Split> {
        let (criterion, has_one_axis) = (self.params.criterion, self.has_one_axis());
        let n_levels = self.levels.present.len();
        if self.params.random_splits || criterion == Criterion::AbsoluteError {
            let is_absolute = criterion == Criterion::AbsoluteError;
            for level in &mut self.levels.present {
                level.key = level.sum / if is_absolute { level.rows } else { level.weight };
            }
        }
        // Limits on the sides' sizes, or Poisson's bar on a side of zeros, can rule out the best cut of an
        // order but not the best subset.
        let has_zeros =
            || criterion == Criterion::Poisson && self.levels.present.iter().any(|level| level.sum == 0.0);
        let is_enumerated =
            n_levels <= MOST_ENUMERATED && (!has_one_axis || self.gate.is_limited() || has_zeros());
        if n_levels > 2 && (is_enumerated || !has_one_axis) {
            with_formula!(criterion, F => {
                self.levels.index_rows(&self.ranks[..samples.len()]);
                let Levels { present, of_row, .. } = &mut self.levels;
                let node = (&self.ledger, samples);
                if is_enumerated {
                    vectorised!(self.params.cpu, simd => self.subsets.enumerate::<_, F>(simd, present, of_row, node, &self.gate));
                } else {
                    self.subsets.project(present, of_row, node);
                }
            }, _ => {});
        }
        let order = self.levels.order_by_key();
        let cut = self.cut_order(samples, entrant.feature, 0..n_levels - 1, control)?;
        Ok(Split { order, cut, ..entrant })
    }

    fn random_subset(&mut self, entrant: Split, samples: Samples, control: Control) -> Result<Split> {
        let key = self.key_of(entrant.feature);
        for level in &mut self.levels.present {
            level.key = Rng::new(key ^ u64::from(level.rank)).uniform();
        }
        let order = self.levels.order_by_key();
        let place = Rng::new(!key).below(self.levels.present.len() - 1);
        let cut = self.cut_order(samples, entrant.feature, place..place + 1, control)?;
        Ok(Split { order, cut, ..entrant })
    }

    /// The split of the pool of rare levels from all the others.
    fn pool_apart(&mut self, entrant: Split, samples: Samples, control: Control) -> Result<Split> {
        let order = self.levels.order_pool_first();
        let cut = self.cut_order(samples, entrant.feature, 0..1, control)?;
        Ok(Split { order, cut, ..entrant })
    }

    /// Lists the levels that occur, keyed by their mean target.
    fn count_levels(&mut self, samples: Samples, feature: usize) {
        let ranks = room(&mut self.ranks, samples.len());
        self.reader.read(feature, (samples.rows(), samples.len()), ranks);
        let (ledger, packing, medians) = (&self.ledger, &self.packing, &self.medians);
        let column = &self.reader.columns[feature];
        let has_classes = ledger.has_classes();
        let is_absolute = ledger.criterion == Criterion::AbsoluteError;
        let level = |weight, sum, rows| Level { weight, sum, rows, key: sum / weight, ..Level::default() };
        if packing.is_pair() && !is_absolute {
            let amounts = packing.plane(0, 0..samples.len()).0;
            let unpack = |[word]: [u64; 1]| {
                let [first, second, rows] =
                    [packing.channels[0], packing.channels[1], packing.count].map(|slot| slot.of(word));
                if has_classes { level(first + second, first, rows) } else { level(first, second, rows) }
            };
            self.levels.count(ranks, column, move |row| [amounts[row]], unpack);
        } else {
            let weights = ledger.weights(samples);
            let classes = if has_classes { samples.classes(0) } else { &[] };
            let amounts = |row: usize| {
                let weight = weights.get(row);
                let sum = match (is_absolute, has_classes) {
                    // Outliers do not sway a mean of places, as they do not sway medians.
                    (true, _) => medians.place(row),
                    (_, true) => weight * f64::from(classes[row] == ledger.present[0]),
                    _ => ledger.plane(1)[row],
                };
                [to_integer(weight), to_integer(sum), 1]
            };
            let unpack = |[weight, sum, rows]: [u64; 3]| level(weight as f64, sum as f64, rows as f64);
            self.levels.count(ranks, column, amounts, unpack);
        }
    }

    /// The best of these cuts of the latest order. Cut `i` has the first `i + 1` levels on its left.
    fn cut_order(
        &mut self,
        samples: Samples,
        feature: u32,
        cuts: Range<usize>,
        control: Control,
    ) -> Result<Cut> {
        with_formula!(self.params.criterion, F => {
            if self.has_one_axis() {
                return Ok(self.cut_by_sums::<F>(cuts));
            }
        }, _ => {});
        self.cut_by_rows(samples, feature, cuts, control)
    }

    fn cut_by_sums<F: Formula>(&self, cuts: Range<usize>) -> Cut {
        let mut best = Cut::default();
        let mut left = Level::default();
        for (place, &index) in self.levels.order[..cuts.end].iter().enumerate() {
            left.add(&self.levels.present[index as usize]);
            let sums = if self.ledger.has_classes() {
                [left.sum, left.weight - left.sum]
            } else {
                [left.weight, left.sum]
            };
            let gain = self.gate.admit(F::score(&self.ledger, sums), left.rows);
            let cut = Cut { gain, weight: left.weight, rank: place as u32, missing_left: false };
            best = std::hint::select_unpredictable((gain > best.gain) & (place >= cuts.start), cut, best);
        }
        best
    }

    /// Sweeps the rows, each ranked by its level's place in the order.
    fn cut_by_rows(
        &mut self,
        samples: Samples,
        feature: u32,
        cuts: Range<usize>,
        control: Control,
    ) -> Result<Cut> {
        self.levels.index_rows(&self.ranks[..samples.len()]);
        let Levels { present, order, of_row, .. } = &self.levels;
        let place_of = room(&mut self.spare, present.len());
        for (place, &index) in order.iter().enumerate() {
            place_of[index as usize] = place.clamp(cuts.start, cuts.end) as u64;
        }
        let pairs = of_row.iter().enumerate().map(|(row, &index)| pair(place_of[index as usize] as u32, row));
        self.pairs.clear();
        self.pairs.extend_fallibly(pairs);
        self.sweep(samples, feature, (false, None), control)
    }
}
