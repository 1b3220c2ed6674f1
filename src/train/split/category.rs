//! Finds a category's best subset of levels: puts them in an order, and cuts that.
//!
//! With one number or two classes, ordering by mean target is exact. Otherwise every subset of a few
//! levels is tried, and more levels are ordered along their first principal component.
//!
//! A column with many levels could sort the rows by their own targets, so two rules hold it back:
//!
//! - Its gain is charged what levels unrelated to the targets would gain. If nothing is left, it is not split,
//!   unless its levels are large and it may interact with another such column.
//! - Levels that have one row in the node move together, with the missing values. Left out of training, each
//!   of those rows would have had an unseen level, so they show where the rows of unseen levels belong. If the
//!   levels that repeat show that one row is a reliable guide to its level, only a sample of them is pooled.

use std::ops::Range;

use super::levels::{Level, Levels};
use super::limits::Cut;
use super::{NodeState, Split, Splitter, shuffle};
use crate::data::MAX_FREE_LEVELS;
use crate::support::cpu::vectorised;
use crate::support::error::Result;
use crate::support::memory::{GrowFallibly, scratch};
use crate::support::parallel::Control;
use crate::support::real::{Real, to_integer};
use crate::support::rng::{Rng, derive};
use crate::support::sort::pair;
use crate::train::criterion::{Formula, with_formula};
use crate::train::rows::Samples;
use crate::tree::Criterion;

/// Every subset is tried for up to this many levels, and a gap.
const MAX_ENUMERATED: usize = 9;

/// With this many rows to a level, a category is split as a last resort even if it fails to beat chance, since it
/// may matter only together with another. A lower limit finds sparser interactions, and fits more noise.
const MIN_ROWS_TO_INTERACT: usize = 10;

/// Where single rows are reliable, each tree still pools one in this many, to learn what unseen levels are like.
/// Pooling more would learn that better, and forget more levels.
const POOLED_ONE_IN: u64 = 4;

impl Splitter<'_> {
    /// Whether even a perfect split of a category could win. In a small node it seldom can, which saves the search.
    #[inline(always)]
    pub(super) fn may_category_win(&mut self, samples: Samples, feature: u32) -> bool {
        let Some(floor) = self.contest.floor() else { return true };
        let has_two_rows = samples.len() == 2;
        if self.reader.columns[feature as usize].has_many_levels() && !self.params.random_splits {
            return !has_two_rows && self.may_win_when_charged(samples, f64::INFINITY);
        }
        // A perfect split can only be tied. Numbers seldom have one beyond two rows, and their impurity costs a pass.
        let is_best_perfect = if self.ledger.has_classes() {
            floor >= self.impurity() - self.ledger.tolerance
        } else {
            has_two_rows && !self.contest.is_empty()
        };
        !is_best_perfect || shuffle::priority(self.key, feature) < self.contest.best.priority
    }

    /// Enters a category's splits in the contest, unless they cannot win. The node must be packed.
    pub(super) fn search_category(
        &mut self,
        samples: Samples,
        place: &NodeState,
        feature: u32,
        control: Control,
    ) -> Result<()> {
        let column = &self.reader.columns[feature as usize];
        let is_charged = column.has_many_levels();
        self.count_levels(samples, feature as usize);
        let are_large = samples.len() >= MIN_ROWS_TO_INTERACT * self.levels.present.len();
        let must_beat_chance = is_charged && !(self.may_interact && are_large);
        // Below a split that sorted single rows by their targets, pooling those would bias the pool.
        let was_trusted = place.trusted & NodeState::trusted_bit(feature) != 0;
        if is_charged && !was_trusted && self.levels.n_rare == samples.len() {
            // No level repeats, so chance explains all that the column could gain.
            return Ok(());
        }
        let trusts_single_rows = is_charged && (was_trusted || self.are_single_rows_reliable(samples));
        let has_pool = is_charged && self.pool_rare_levels(place, column.has_missing(), trusts_single_rows);
        let most_gain = self.most_gain();
        let n_levels = self.levels.present.len();
        if n_levels < 2 || !self.contest.is_within_reach(most_gain) {
            return Ok(());
        }
        let priority = shuffle::priority(self.key, feature);
        let entrant = Split { feature, priority, trusts_single_rows, ..Split::default() };
        let mut most_merit = most_gain;
        if must_beat_chance || (is_charged && !self.params.random_splits) {
            self.analyse_variance(samples, trusts_single_rows);
            most_merit = self.most_merit(samples, n_levels, most_gain);
        }
        let is_allowed = |split: &Split| !must_beat_chance || split.merit() > 0.0;
        let may_be_allowed = !must_beat_chance || most_merit > 0.0;

        if self.params.random_splits {
            if !may_be_allowed {
                return Ok(());
            }
            // A random subset was not picked for its gain, so it competes uncharged. The best subset still
            // decides whether the column has anything to say here.
            let split = self.random_subset(entrant, samples, control)?;
            if self.contest.is_within_reach(split.cut.gain)
                && (!must_beat_chance || is_allowed(&self.charged(split, samples, n_levels)) || {
                    let best = self.best_subset(entrant, samples, control)?;
                    is_allowed(&self.charged(best, samples, n_levels))
                })
            {
                self.contest.enter(split);
            }
            return Ok(());
        }
        let mut best = None;
        if may_be_allowed && self.contest.is_within_reach(most_merit) {
            let split = self.best_subset(entrant, samples, control)?;
            best = Some(if is_charged { self.charged(split, samples, n_levels) } else { split })
                .filter(is_allowed);
        }
        if has_pool && self.may_win_when_charged(samples, most_gain) {
            // Earlier splits leave the pool among levels that were picked for their extreme targets. Parting
            // it from those involves no search, and keeps their luck out of its prediction.
            let split = self.pool_apart(entrant, samples, control)?;
            let split = self.charged(split, samples, 2);
            if split.merit() > 0.0 && best.is_none_or(|best| split.merit() > best.merit()) {
                best = Some(split);
            }
        }
        if let Some(best) = best {
            self.contest.enter(best);
        }
        Ok(())
    }

    /// Pools the levels that have one row, if they are many. Returns whether it did.
    fn pool_rare_levels(&mut self, place: &NodeState, has_missing: bool, trusts_single_rows: bool) -> bool {
        if self.levels.n_rare <= MAX_FREE_LEVELS {
            return false;
        }
        if !trusts_single_rows {
            self.levels.pool_rare(has_missing, |_| true);
            return true;
        }
        let is_sampled = |rank: u32| derive(place.tree_key.into(), rank.into()).is_multiple_of(POOLED_ONE_IN);
        let has_pool = self.levels.present.iter().any(|level| level.is_rare && is_sampled(level.rank));
        if has_pool {
            self.levels.pool_rare(has_missing, is_sampled);
        }
        has_pool
    }

    /// Whether a split that gains no more than `most_gain` could win, after the least charge.
    fn may_win_when_charged(&mut self, samples: Samples, most_gain: f64) -> bool {
        let least_charge = self.least_charge(samples);
        let most_gain = most_gain.smaller(self.impurity.unwrap_or(f64::INFINITY) + self.ledger.tolerance);
        self.contest.is_within_reach(most_gain - least_charge)
    }

    /// The split with its charge for a search among this many levels.
    fn charged(&mut self, split: Split, samples: Samples, n_levels: usize) -> Split {
        Split { charge: self.charge(&split, samples, n_levels), ..split }
    }

    /// No subset of the levels gains more than this.
    pub(super) fn most_gain(&self) -> f64 {
        let of_levels = self.ledger.gain_of_groups(self.levels.squares());
        of_levels.or(self.impurity).unwrap_or(f64::INFINITY) + self.ledger.tolerance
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
            n_levels <= MAX_ENUMERATED && (!has_one_axis || self.gate.is_limited() || has_zeros());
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
        let ranks = scratch(&mut self.ranks, samples.len());
        self.reader.read(feature, (samples.rows(), samples.len()), ranks);
        let (ledger, packing, medians) = (&self.ledger, &self.packing, &self.medians);
        let column = &self.reader.columns[feature];
        let has_classes = ledger.has_classes();
        let is_absolute = ledger.criterion == Criterion::AbsoluteError;
        let level = |weight, sum, rows| Level { weight, sum, rows, key: sum / weight, ..Level::default() };
        if packing.is_pair() && !is_absolute {
            let amounts = packing.plane(0, 0..samples.len()).0;
            let [first_slot, second_slot, count_slot] =
                [packing.channels[0], packing.channels[1], packing.count];
            let unpack = move |word: u64| {
                let (first, second, rows) = (first_slot.of(word), second_slot.of(word), count_slot.of(word));
                if has_classes { level(first + second, first, rows) } else { level(first, second, rows) }
            };
            self.levels.count_packed(ranks, column, amounts, unpack);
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
            self.levels.count(ranks, column.n_ranks(), amounts, unpack);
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
        let place_of = scratch(&mut self.spare, present.len());
        for (place, &index) in order.iter().enumerate() {
            place_of[index as usize] = place.clamp(cuts.start, cuts.end) as u64;
        }
        let pairs = of_row.iter().enumerate().map(|(row, &index)| pair(place_of[index as usize] as u32, row));
        self.pairs.clear();
        self.pairs.extend_fallibly(pairs);
        self.sweep(samples, feature, (false, None), control)
    }
}
