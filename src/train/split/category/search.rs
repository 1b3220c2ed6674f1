//! Decides which splits of a category compete, and with what penalty.

use super::chance::Chance;
use super::counting::LevelCounter;
use super::levels::NodeLevels;
use super::order::OrderCutter;
use super::subsets::LevelKeys;
use crate::data::{MAX_FREE_LEVELS, Outputs};
use crate::support::error::Result;
use crate::support::parallel::Control;
use crate::support::real::Real;
use crate::support::rng::derive;
use crate::train::rows::Samples;
use crate::train::split::candidate::Candidate;
use crate::train::split::features::priority;
use crate::train::split::kernel::SweepKernel;
use crate::train::split::node::{NodeSearch, NodeState};
use crate::tree::Criterion;

/// With this many rows to a level, a category is split as a last resort even if it fails to beat chance, since it
/// may matter only together with another. A lower limit finds sparser interactions, and fits more noise.
const MIN_ROWS_TO_INTERACT: usize = 10;

/// Where single rows are reliable, each tree still pools one in this many, to learn what unseen levels are like.
/// Pooling more would learn that better, and forget more levels.
const POOLED_ONE_IN: u64 = 4;

/// One thread's buffers for searching categories.
pub struct CategorySearch {
    counter: LevelCounter,
    levels: NodeLevels,
    keys: LevelKeys,
    chance: Chance,
}

/// Which of the rules for columns of many levels apply to one category in one node.
#[derive(Clone, Copy)]
struct Rules {
    /// Whether its gain is penalised.
    is_penalised: bool,
    /// Whether it may be split only if some gain is left after the penalty.
    must_beat_chance: bool,
    /// Whether some of its levels were pooled.
    has_pool: bool,
}

impl Rules {
    fn allow(self, merit: f64) -> bool {
        !self.must_beat_chance || merit > 0.0
    }
}

impl CategorySearch {
    pub fn new(criterion: Criterion, outputs: &Outputs) -> Self {
        Self {
            counter: LevelCounter::default(),
            levels: NodeLevels::default(),
            keys: LevelKeys::default(),
            chance: Chance::new(criterion, outputs),
        }
    }

    /// Forgets the last node.
    #[inline(always)]
    pub fn clear(&mut self) {
        self.chance.clear();
        self.levels.all_orders.clear();
    }

    /// The ranks that the `order` of each of the node's candidates is a range of.
    #[inline(always)]
    pub fn level_orders(&self) -> &[u32] {
        &self.levels.all_orders
    }

    /// Whether even a perfect split of a category could win. In a small node it seldom can, which saves the search.
    #[inline(always)]
    pub fn could_win(&self, node: &mut NodeSearch, feature: u32) -> bool {
        let Some(floor) = node.best.floor() else { return true };
        let has_two_rows = node.sums.n_rows == 2;
        if node.options.reader.column(feature).has_many_levels() && !node.options.params.random_splits {
            return !has_two_rows && could_win_after_penalty(&self.chance, node, f64::INFINITY);
        }
        // A perfect split can only be tied. Numbers seldom have one beyond two rows, and their impurity costs a pass.
        let is_best_perfect = if node.sums.has_classes() {
            floor >= node.impurity() - node.sums.tolerance
        } else {
            has_two_rows && !node.best.is_empty()
        };
        !is_best_perfect || priority(node.key, feature) < node.best.leading_priority()
    }

    /// Offers a category's best split, or a random one, unless it cannot win. All the rows must be packed.
    pub fn search(
        &mut self,
        node: &mut NodeSearch,
        sweep: &mut SweepKernel,
        samples: Samples,
        state: &NodeState,
        feature: u32,
        control: Control,
    ) -> Result<()> {
        let Self { counter, levels, keys, chance } = self;
        let column = node.options.reader.column(feature);
        let is_random = node.options.params.random_splits;
        counter.count(levels, node, samples, feature);

        let is_penalised = column.has_many_levels();
        let are_levels_large = samples.len() >= MIN_ROWS_TO_INTERACT * levels.len();
        let must_beat_chance = is_penalised && !(node.options.may_categories_interact && are_levels_large);
        // Below a split that sorted single rows by their targets, pooling those would bias the pool.
        let was_trusted = state.trusts_single_rows(feature);
        if is_penalised && !was_trusted && levels.n_rare == samples.len() {
            // No level repeats, so chance explains all that the column could gain.
            return Ok(());
        }
        let trusts_single_rows =
            is_penalised && (was_trusted || chance.are_single_rows_reliable(node, levels, samples));
        let has_pool =
            is_penalised && pool_rare_levels(levels, state, column.has_missing(), trusts_single_rows);
        let rules = Rules { is_penalised, must_beat_chance, has_pool };

        let max_gain = levels.max_gain(node);
        if levels.len() < 2 || !node.best.could_win(max_gain) {
            return Ok(());
        }
        let mut max_merit = max_gain;
        if must_beat_chance || (is_penalised && !is_random) {
            chance.analyse_variance(node, levels, samples, trusts_single_rows);
            max_merit = chance.max_merit(node, samples, levels.len(), max_gain);
        }

        let blank = Candidate {
            feature,
            priority: priority(node.key, feature),
            trusts_single_rows,
            ..Candidate::default()
        };
        let mut cutter = OrderCutter { node, levels, keys, sweep, samples, blank, control };
        let found = if is_random {
            random_candidate(&mut cutter, chance, rules, max_merit)?
        } else {
            best_candidate(&mut cutter, chance, rules, max_gain, max_merit)?
        };
        if let Some(candidate) = found {
            node.best.offer(candidate);
        }
        Ok(())
    }
}

/// The better of the best subset and of splitting off the pool, if either is allowed and could win.
fn best_candidate(
    cutter: &mut OrderCutter,
    chance: &mut Chance,
    rules: Rules,
    max_gain: f64,
    max_merit: f64,
) -> Result<Option<Candidate>> {
    let n_levels = cutter.levels.len();
    let mut best = None;
    if rules.allow(max_merit) && cutter.node.best.could_win(max_merit) {
        let mut subset = cutter.best_subset()?;
        if rules.is_penalised {
            subset = penalised(subset, cutter, chance, n_levels);
        }
        best = rules.allow(subset.merit()).then_some(subset);
    }
    if rules.has_pool && could_win_after_penalty(chance, cutter.node, max_gain) {
        // Earlier splits leave the pool among levels that were picked for their extreme targets. Separating it from
        // those involves no search, so it is penalised as a split of two levels, and keeps their luck out of the pool.
        let pool_apart = penalised(cutter.pool_apart()?, cutter, chance, 2);
        if pool_apart.merit() > 0.0 && best.is_none_or(|best| pool_apart.merit() > best.merit()) {
            best = Some(pool_apart);
        }
    }
    Ok(best)
}

/// A random subset, for extra trees. It was not picked for its gain, so it competes without a penalty. The best
/// subset still decides whether the column beats chance here.
fn random_candidate(
    cutter: &mut OrderCutter,
    chance: &mut Chance,
    rules: Rules,
    max_merit: f64,
) -> Result<Option<Candidate>> {
    if !rules.allow(max_merit) {
        return Ok(None);
    }
    let n_levels = cutter.levels.len();
    let subset = cutter.random_subset()?;
    if !cutter.node.best.could_win(subset.cut.gain) {
        return Ok(None);
    }
    let is_allowed = !rules.must_beat_chance
        || penalised(subset, cutter, chance, n_levels).merit() > 0.0
        || penalised(cutter.best_subset()?, cutter, chance, n_levels).merit() > 0.0;
    Ok(is_allowed.then_some(subset))
}

/// A cut of the latest order, with its penalty for a search among this many levels.
fn penalised(
    candidate: Candidate,
    cutter: &mut OrderCutter,
    chance: &mut Chance,
    n_levels: usize,
) -> Candidate {
    let penalty = chance.penalty(cutter.node, cutter.levels, cutter.samples, &candidate.cut, n_levels);
    Candidate { penalty, ..candidate }
}

/// Whether a split that gains no more than `max_gain` could win, after the least possible penalty.
fn could_win_after_penalty(chance: &Chance, node: &mut NodeSearch, max_gain: f64) -> bool {
    // This may compute the impurity, so it comes first.
    let min_penalty = chance.min_penalty(node);
    let max_gain = max_gain.smaller(node.known_impurity().unwrap_or(f64::INFINITY) + node.sums.tolerance);
    node.best.could_win(max_gain - min_penalty)
}

/// Pools the levels that have one row, if they are many. Returns whether it did.
fn pool_rare_levels(
    levels: &mut NodeLevels,
    state: &NodeState,
    has_missing: bool,
    trusts_single_rows: bool,
) -> bool {
    if levels.n_rare <= MAX_FREE_LEVELS {
        return false;
    }
    if !trusts_single_rows {
        levels.pool_rare(has_missing, |_| true);
        return true;
    }
    let is_sampled = |rank: u32| derive(state.tree_key.into(), rank.into()).is_multiple_of(POOLED_ONE_IN);
    let has_pool = levels.present.iter().any(|level| level.is_rare && is_sampled(level.rank));
    if has_pool {
        levels.pool_rare(has_missing, is_sampled);
    }
    has_pool
}
