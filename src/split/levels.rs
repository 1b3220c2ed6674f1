//! Finds a category's best subset of levels: puts them in an order, and cuts that.
//!
//! With one number or two classes, ordering by mean target is exact. Otherwise every subset of a few
//! levels is tried, and more levels are ordered along their first principal component. A gap is a level
//! like any other.

use super::gate::Cut;

use super::{Split, Splitter, shuffle, subsets};
use crate::cpu::vectorised;
use crate::criterion::{Formula, Samples, with_formula};
use crate::memory::room;
use crate::real::to_integer;
use crate::sort::pair;
use crate::{Control, Criterion, Result, Rng};

/// A category with more levels than this is charged for the subsets that it searches.
const MOST_FREE_LEVELS: u32 = 8;
/// Every subset is tried for up to this many levels, and a gap.
const MOST_ENUMERATED: usize = 9;

/// A level that occurs in the node.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Level {
    pub rank: u32,
    pub weight: f64,
    /// The first number's weighted sum, or the first class's weight.
    sum: f64,
    rows: f64,
    /// What it is ordered by.
    pub key: f64,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Levels {
    /// The orders made for the current node, as ranks, one after another.
    pub orders: Vec<u32>,
    /// By rank: the level's sums while they are gathered, and zero otherwise.
    tallies: Vec<[u64; 4]>,
    found: Vec<u32>,
    levels: Vec<Level>,
    /// Each level's key, with its index in the low bits, sorted.
    order: Vec<u64>,
    /// By rank, the level's index; and by row, its level's.
    index_of: Vec<u32>,
    indices: Vec<u32>,
    scratch: subsets::Scratch,
}

impl Levels {
    /// Sums the rows' amounts by level. The first amount is never zero.
    #[inline(never)]
    fn count<const N: usize>(
        &mut self,
        (ranks, n_ranks): (&[u32], usize),
        amounts: impl Fn(usize) -> [u64; N],
        level: impl Fn(u32, [u64; N]) -> Level,
    ) {
        let (tallies, mut len) = (room(&mut self.tallies, n_ranks), 0);
        let found = room(&mut self.found, ranks.len().min(n_ranks) + 1);
        if N == 1 && ranks.len() > 4 * n_ranks {
            // Four sums in turn, or each row would wait for the last one of its level.
            for (row, &rank) in ranks.iter().enumerate() {
                tallies[rank as usize][row % 4] += amounts(row)[0];
            }
            for (rank, tally) in (0..).zip(&mut *tallies) {
                (*tally, found[len]) = ([tally.iter().sum(), 0, 0, 0], rank);
                len += usize::from(tally[0] > 0);
            }
        } else {
            for (row, &rank) in ranks.iter().enumerate() {
                found[len] = rank;
                let tally = &mut tallies[rank as usize];
                len += usize::from(tally[0] == 0);
                tally.iter_mut().zip(amounts(row)).for_each(|(sum, amount)| *sum += amount);
            }
        }
        self.levels.clear();
        self.levels.extend(found[..len].iter().map(|&rank| {
            level(rank, std::array::from_fn(|index| std::mem::take(&mut tallies[rank as usize][index])))
        }));
    }

    /// Sorts the levels by key, and appends their ranks to `orders`. Returns where those are.
    fn sort(&mut self) -> [u32; 2] {
        // Keys are not negative, so their bits sort as they do; the last few can make room for an index.
        let mask = self.levels.len().next_power_of_two() as u64 - 1;
        self.order.clear();
        self.order.extend((0..).zip(&self.levels).map(|(index, level)| level.key.to_bits() & !mask | index));
        self.order.sort_unstable();
        self.order.iter_mut().for_each(|entry| *entry &= mask);
        self.orders.extend(self.order.iter().map(|&index| self.levels[index as usize].rank));
        [self.orders.len() - self.levels.len(), self.orders.len()].map(|end| end as u32)
    }
}

impl Splitter<'_> {
    /// Enters a category's best subset in the contest, unless it cannot win. The node must be packed.
    pub(super) fn search_levels(&mut self, samples: Samples, feature: u32, control: Control) -> Result<()> {
        let (column, criterion) = (&self.reader.columns[feature as usize], self.params.criterion);
        let is_random = self.params.random_splits;
        self.count_levels(samples, feature as usize);
        let n_levels = self.levels.levels.len();
        let mut split = Split { feature, priority: shuffle::priority(self.key, feature), ..Split::default() };
        if !is_random && column.levels() > Some(MOST_FREE_LEVELS) {
            let impurity = self.impurity();
            split.charge = self.ledger.chance_gain(n_levels, impurity);
        }
        let has_one_axis = self.ledger.totals.len() == 2 && criterion != Criterion::AbsoluteError;
        let squares = self.levels.levels.iter().map(|level| level.key * level.sum).sum();
        let most = self.ledger.gain_of_groups(squares).or(self.impurity).unwrap_or(f64::INFINITY);
        if self.contest.floor().is_some_and(|floor| most + self.ledger.tolerance - split.charge < floor) {
            return Ok(());
        }

        // Limits on the sides' sizes, or Poisson's bar on a side of zeros, can rule out the best cut of an
        // order but not the best subset.
        let has_zeros =
            || criterion == Criterion::Poisson && self.levels.levels.iter().any(|level| level.sum == 0.0);
        let is_enumerated =
            n_levels <= MOST_ENUMERATED && (!has_one_axis || self.gate.is_limited() || has_zeros());
        let (key, Levels { levels, index_of, indices, scratch, .. }) =
            (self.key_of(feature), &mut self.levels);
        if is_enumerated || !has_one_axis {
            let index_of = room(index_of, column.n_ranks());
            (0..).zip(&*levels).for_each(|(index, level)| index_of[level.rank as usize] = index);
            indices.clear();
            indices.extend(self.ranks[..samples.len()].iter().map(|&rank| index_of[rank as usize]));
        }
        let mut cuts = 0..n_levels - 1;
        if is_random {
            levels.iter_mut().for_each(|level| level.key = Rng::new(key ^ u64::from(level.rank)).uniform());
            cuts.start = Rng::new(!key).below(cuts.end);
            cuts.end = cuts.start + 1;
        } else if n_levels > 2 {
            let (ledger, gate) = (&self.ledger, &self.gate);
            with_formula!(criterion, F => {
                if is_enumerated {
                    vectorised!(self.params.cpu, simd => scratch.enumerate::<_, F>(simd, levels, indices, (ledger, samples), gate));
                } else if !has_one_axis {
                    scratch.project(levels, indices, (ledger, samples));
                }
            }, _ => {});
        }
        split.order = self.levels.sort();
        split.cut = with_formula!(criterion, F => {
            if has_one_axis { self.cut_levels::<F>(cuts) } else { self.sweep_levels(samples, feature, cuts, control)? }
        }, _ => self.sweep_levels(samples, feature, cuts, control)?);
        self.contest.enter(split);
        Ok(())
    }

    /// Lists the levels that occur, keyed by their mean target.
    fn count_levels(&mut self, samples: Samples, feature: usize) {
        let ranks = room(&mut self.ranks, samples.len());
        self.reader.read(feature, (samples.rows(), samples.len()), ranks);
        let (ledger, packing, medians) = (&self.ledger, &self.packing, &self.medians);
        let (column, has_classes) = (&self.reader.columns[feature], ledger.has_classes());
        let (node, is_absolute) = ((&*ranks, column.n_ranks()), ledger.criterion == Criterion::AbsoluteError);
        if packing.is_pair() && !is_absolute {
            let amounts = packing.plane(0, 0..samples.len()).0;
            self.levels.count(
                node,
                move |row| [amounts[row]],
                |rank, [word]| {
                    let [first, second, rows] =
                        [packing.channels[0], packing.channels[1], packing.count].map(|slot| slot.of(word));
                    let (weight, sum) = if has_classes { (first + second, first) } else { (first, second) };
                    Level { rank, weight, sum, rows, key: sum / weight }
                },
            );
        } else {
            let (weights, classes) =
                (ledger.weights(samples), if has_classes { samples.classes(0) } else { &[] });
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
            self.levels.count(node, amounts, |rank, sums| {
                let [weight, sum, rows] = sums.map(|sum| sum as f64);
                Level { rank, weight, sum, rows, key: sum / if is_absolute { rows } else { weight } }
            });
        }
    }

    /// The best of these cuts of the order, where a level's weight and sum are all that scoring needs.
    fn cut_levels<F: Formula>(&self, cuts: std::ops::Range<usize>) -> Cut {
        let (mut best, mut left) = (Cut::default(), Level::default());
        for (place, &index) in self.levels.order[..cuts.end].iter().enumerate() {
            let level = &self.levels.levels[index as usize];
            (left.weight, left.sum, left.rows) =
                (left.weight + level.weight, left.sum + level.sum, left.rows + level.rows);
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

    /// The best of these cuts of the order, by sweeping the rows.
    fn sweep_levels(
        &mut self,
        samples: Samples,
        feature: u32,
        cuts: std::ops::Range<usize>,
        control: Control,
    ) -> Result<Cut> {
        let Levels { order, index_of: place_of, indices, .. } = &mut self.levels;
        for (place, &index) in order.iter().enumerate() {
            place_of[index as usize] = place.clamp(cuts.start, cuts.end) as u32;
        }
        self.pairs.clear();
        self.pairs
            .extend(indices.iter().enumerate().map(|(row, &index)| pair(place_of[index as usize], row)));
        self.sweep(samples, feature, (false, None), control)
    }
}
