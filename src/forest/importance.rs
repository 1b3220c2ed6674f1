//! What each feature is worth to each tree on the rows that the tree did not see.

use std::hint::select_unpredictable;

use crate::data::{Float, Matrix, Targets};
use crate::ensemble::ByLeaf;
use crate::ensemble::Voting;
use crate::forest::{Drawn, Forest};
use crate::support::error::{Result, ensure};
use crate::support::memory::{CollectFallibly, filled, prefetch, with_capacity, zeros};
use crate::support::parallel::Control;
use crate::support::rng::{Rng, derive};
use crate::tree::Tree;

/// Rows that walk together: enough for their memory reads to overlap, and few enough to stay in the cache.
const BATCH_ROWS: usize = 128;
/// Steps between the passes that drop finished walks: fewer wastes passes, more wastes steps.
const STRIDE: usize = 3;
/// The child of a tree's seed that keys its shuffles. Growth uses child 0.
const SHUFFLE_STREAM: u64 = 0x5EED;

/// A measure of a feature's worth.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Importance {
    /// Breiman's: the rise in a tree's error rate, or mean squared error, when the feature is shuffled.
    Permutation,
    /// The fall in Gini impurity or variance at the feature's splits, with the nodes' values from the bag
    /// and the targets from outside it (MDI-oob).
    Impurity,
}

/// Each feature's importance.
#[derive(Debug, Clone, PartialEq)]
pub struct Importances {
    /// The mean over the trees.
    pub means: Vec<f64>,
    /// The standard error of that mean: NaN from a single tree.
    pub std_errors: Vec<f64>,
}

impl Forest {
    /// Measures each feature on the training rows that each tree left out, weighted as they were for the fit.
    pub fn oob_importances<T: Float>(
        &self,
        matrix: Matrix<T>,
        targets: &Targets,
        kind: Importance,
        control: Control,
    ) -> Result<Importances> {
        super::check_training(self, &matrix, targets)?;
        let n_features = self.shape().n_features;
        let (mut means, mut spreads, mut n_trees) = (zeros::<f64>(n_features), zeros::<f64>(n_features), 0.0);
        for trees in self.ensemble.batches(32 * control.threads()) {
            let measured = self.map_bags(trees, targets.n_rows(), control, |drawn| {
                let trial = Trial::new(self.tree(drawn.index), (matrix, targets), &drawn, control);
                let measure = |trial: Trial<T>| match kind {
                    Importance::Permutation => trial.permutation(),
                    Importance::Impurity => trial.impurity(),
                };
                trial.map(measure).transpose()
            })?;
            for values in measured.into_iter().flatten() {
                n_trees += 1.0;
                // Welford's update, on the root of the sum of squares: squares of squared errors may overflow.
                for ((mean, spread), value) in means.iter_mut().zip(&mut spreads).zip(values) {
                    *spread = spread.hypot((value - *mean) * f64::sqrt(1.0 - 1.0 / n_trees));
                    *mean += (value - *mean) / n_trees;
                }
            }
        }
        ensure!(
            n_trees > 0.0,
            Data,
            "oob_importances needs out-of-bag rows, but every tree saw every row. Fit with bootstrap=True, \
             or a smaller max_samples."
        );
        let divisor = f64::sqrt(n_trees * (n_trees - 1.0));
        Ok(Importances { means, std_errors: spreads.iter().map(|spread| spread / divisor).collect() })
    }
}

/// A row on its way down a tree, with `value` in the place of one feature.
#[derive(Clone, Copy, Default)]
struct Walk {
    node: u32,
    row: u32,
    /// The row's place in [`Trial::rows`].
    place: u32,
    /// One more than the feature that is replaced, or 0 if none is.
    slot: u32,
    value: f64,
}

/// Moves each walk down by one node, without branching on the data. A leaf jumps by zero.
#[inline(always)]
fn step<T: Float, const SETS: bool>(tree: &Tree, matrix: Matrix<T>, walks: &mut [Walk]) {
    for walk in walks {
        let node = &tree.nodes[walk.node as usize];
        let own = matrix.get(walk.row as usize, node.slot().saturating_sub(1)).to_bits();
        let value = select_unpredictable(node.slot() == walk.slot as usize, walk.value.to_bits(), own);
        let goes_left = node.goes_left::<SETS>(f64::from_bits(value), &tree.sets);
        walk.node += select_unpredictable(goes_left, node.jump().min(1), node.jump()) as u32;
        prefetch(tree.nodes.as_ptr().wrapping_add(walk.node as usize));
    }
}

/// One tree and its out-of-bag rows.
struct Trial<'a, T> {
    tree: &'a Tree,
    matrix: Matrix<'a, T>,
    targets: &'a Targets,
    /// In a random order.
    rows: Vec<u32>,
    /// Their weights, which sum to one over the number of outputs.
    shares: Vec<f64>,
    rng: Rng,
    control: Control<'a>,
}

impl<'a, T: Float> Trial<'a, T> {
    /// `None` if the tree saw every row.
    fn new(
        tree: &'a Tree,
        (matrix, targets): (Matrix<'a, T>, &'a Targets),
        drawn: &Drawn,
        control: Control<'a>,
    ) -> Option<Self> {
        let (mut rows, mut len) = (zeros(targets.n_rows() + 1), 0);
        for row in 0..targets.n_rows() {
            rows[len] = row as u32;
            len += usize::from(drawn.is_out(row) & (drawn.weight(row) > 0.0));
        }
        rows.truncate(len);
        let mut rng = Rng::new(derive(drawn.origin.seed.into(), SHUFFLE_STREAM));
        rng.shuffle(&mut rows);
        let mut shares: Vec<_> = rows.iter().map(|&row| drawn.weight(row as usize)).collect_fallibly();
        let heaviest = shares.iter().copied().reduce(f64::max)?;
        let total =
            shares.iter().map(|weight| weight / heaviest).sum::<f64>() * targets.outputs().count() as f64;
        shares.iter_mut().for_each(|share| *share = *share / heaviest / total);
        Some(Self { tree, matrix, targets, rows, shares, rng, control })
    }

    /// Takes the walks to their leaves. They end in another order.
    fn finish(&self, mut walks: Vec<Walk>) -> Result<Vec<Walk>> {
        let (mut ended, mut live) = (vec![Walk::default(); walks.len() + 1], walks.len());
        while live > 0 {
            self.control.check()?;
            for _ in 0..STRIDE {
                // Naming the form here takes the test for it out of the loop.
                match (self.matrix, self.tree.has_category_splits) {
                    (matrix @ Matrix::Dense(_), false) => {
                        step::<T, false>(self.tree, matrix, &mut walks[..live])
                    }
                    (matrix @ Matrix::Dense(_), true) => {
                        step::<T, true>(self.tree, matrix, &mut walks[..live])
                    }
                    (matrix, _) => step::<T, true>(self.tree, matrix, &mut walks[..live]),
                }
            }
            let (mut kept, before) = (0, walks.len() - live);
            for index in 0..live {
                let walk = walks[index];
                (walks[kept], ended[before + index - kept]) = (walk, walk);
                kept += usize::from(self.tree.nodes[walk.node as usize].jump() > 0);
            }
            live = kept;
        }
        ended.pop();
        Ok(ended)
    }

    /// The rows from this place on, up to a batch of them, at their leaves.
    fn batch(&self, start: usize) -> Result<Vec<Walk>> {
        let rows = self.rows[start..].iter().take(BATCH_ROWS).zip(start as u32..);
        self.finish(rows.map(|(&row, place)| Walk { row, place, ..Walk::default() }).collect())
    }

    /// The squared error of a finished walk, summed over the outputs; or minus its number of right classes.
    #[inline]
    fn loss(&self, walk: &Walk) -> f64 {
        let truth = self.targets.row(walk.row as usize);
        let (mut loss, mut next) = (0.0, 0);
        if self.tree.criterion().is_for_classes() {
            Voting::Hard.cast(self.tree, walk.node as usize, |channel, _| {
                loss -= f64::from(truth[next] == channel as f64);
                next += 1;
            });
            return loss;
        }
        let squares = |values: &[f64]| values.iter().map(|value| value * value).sum::<f64>();
        self.tree.leaf_values(walk.node as usize, |channel, value| {
            loss += squares(&truth[next..channel]) + squares(&[truth[channel] - value]);
            next = channel + 1;
        });
        loss + squares(&truth[next..])
    }

    /// A shuffled feature changes a row's leaf only if it turns the row off its own path, so only those
    /// detours are walked. The cost then follows the depth of the tree, not the number of features.
    fn permutation(mut self) -> Result<Vec<f64>> {
        let (tree, len, slots) = (self.tree, self.rows.len(), self.tree.shape().n_features + 1);
        // The rows are in a random order, so turning them by a random amount is a random permutation.
        let turns: Vec<_> = (0..slots).map(|_| self.rng.below(len)).collect_fallibly();
        // By slot, the last place that took a detour.
        let mut last_turned = filled(slots, u32::MAX);
        let (mut rises, mut forks, mut losses) = (zeros(slots), Vec::new(), [0.0; BATCH_ROWS]);
        for start in (0..len).step_by(BATCH_ROWS) {
            forks.clear();
            let walks = self.batch(start)?;
            walks.iter().for_each(|walk| losses[walk.place as usize - start] = self.loss(walk));
            for walk in walks {
                let (mut node, leaf) = (0, walk.node as usize);
                while node != leaf {
                    let (slot, right) = (tree.nodes[node].slot(), node + tree.nodes[node].jump());
                    // A left subtree's nodes all come before the right child.
                    let taken = select_unpredictable(leaf < right, node + 1, right);
                    let other = node + 1 + right - taken;
                    forks.push((node as u32, Walk { node: other as u32, slot: slot as u32, ..walk }));
                    node = taken;
                }
            }
            // The reads of other rows are the slow part, and overlap best in a loop of their own.
            for (_, walk) in &mut forks {
                let turned = walk.place as usize + turns[walk.slot as usize];
                let donor = self.rows[turned.min(turned.wrapping_sub(len))];
                walk.value = self.matrix.get(donor as usize, walk.slot as usize - 1);
            }
            let (mut detours, mut count) = (vec![Walk::default(); forks.len()], 0);
            for &(split, walk) in &forks {
                let last = &mut last_turned[walk.slot as usize];
                let turns_off = tree.goes_left(split as usize, walk.value) == (walk.node == split + 1);
                let is_new = turns_off & (*last != walk.place);
                *last = select_unpredictable(turns_off, walk.place, *last);
                detours[count] = walk;
                count += usize::from(is_new);
            }
            detours.truncate(count);
            for detour in self.finish(detours)? {
                let place = detour.place as usize;
                rises[detour.slot as usize] +=
                    self.shares[place] * (self.loss(&detour) - losses[place - start]);
            }
        }
        Ok(rises.split_off(1))
    }

    /// Each step of a row from a parent to a child earns `(child - parent) . (y - root)`, with y one-hot for
    /// classes. Over the bag that sums to the usual fall in impurity. Taking y from the root's value makes
    /// its offset irrelevant; taking it from the parent's would bring back a bias towards noise.
    fn impurity(self) -> Result<Vec<f64>> {
        let (tree, channels) = (self.tree, self.targets.outputs().channels());
        let mut pairs = with_capacity(self.rows.len());
        for start in (0..self.rows.len()).step_by(BATCH_ROWS) {
            pairs.extend(self.batch(start)?.iter().map(|walk| (walk.node, walk.place)));
        }
        let by_leaf = ByLeaf::new(tree.n_nodes(), &pairs);
        let spread = |values: &[(u32, f64)], dense: &mut [f64]| {
            dense.fill(0.0);
            values.iter().for_each(|&(channel, value)| dense[channel as usize] = value);
        };
        let (mut root, mut own) = (zeros(channels), zeros(channels));
        tree.summaries(|node, summary| {
            if node == 0 {
                spread(&summary.values, &mut root)
            }
        });

        // For each node that awaits its parent: its rows' sum of `y - root`, and that sum . `(node - root)`.
        let (mut residuals, mut scores) = (Vec::<f64>::new(), Vec::<f64>::new());
        let mut falls = zeros(tree.shape().n_features);
        tree.summaries(|node, summary| {
            let mut below = 0.0;
            if tree.feature(node).is_some() {
                let (left, right) = (residuals.len() - channels, residuals.len() - 2 * channels);
                (0..channels).for_each(|channel| residuals[right + channel] += residuals[left + channel]);
                residuals.truncate(left);
                below = scores.drain(scores.len() - 2..).sum();
            } else {
                self.sum_residuals(by_leaf.rows(node), &root, &mut own);
                residuals.extend_from_slice(&own);
            }
            spread(&summary.values, &mut own);
            let terms = residuals[residuals.len() - channels..].iter().zip(&own).zip(&root);
            let score = terms.map(|((residual, own), root)| residual * (own - root)).sum();
            scores.push(score);
            tree.feature(node).into_iter().for_each(|feature| falls[feature] += below - score);
        });
        Ok(falls)
    }

    /// Sets `sums` to the weighted sum of `y - root` over the rows at these places.
    fn sum_residuals(&self, places: &[u32], root: &[f64], sums: &mut [f64]) {
        let rows = places.iter().map(|&place| place as usize);
        let rows = rows.map(|place| (self.shares[place], self.targets.row(self.rows[place] as usize)));
        if self.tree.criterion().is_for_classes() {
            let total: f64 = rows.clone().map(|(share, _)| share).sum();
            sums.iter_mut().zip(root).for_each(|(sum, root)| *sum = -total * root);
            rows.for_each(|(share, classes)| classes.iter().for_each(|&class| sums[class as usize] += share));
        } else {
            for (output, (sum, root)) in sums.iter_mut().zip(root).enumerate() {
                *sum = rows.clone().map(|(share, y)| share * (y[output] - root)).sum();
            }
        }
    }
}
