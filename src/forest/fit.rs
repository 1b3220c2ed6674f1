//! The one path by which the trees of a forest, or a single tree, are fitted.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use super::weights::RowWeights;
use crate::data::{Features, Float, Matrix, Targets};
use crate::ensemble::Voting;
use crate::forest::{Bag, BaggedTree, Bagging, Forest, Origin, OutOfBag, Sampler};
use crate::support::error::{Error, Result, ensure};
use crate::support::memory::CollectFallibly;
use crate::support::parallel::Control;
use crate::support::rng::derive;
use crate::train::grow::{FitContext, Grower, TreeContext, grow};
use crate::train::params::TreeParams;
use crate::train::rows::RowPartition;
use crate::train::split::RankReader;
use crate::tree::{Shape, Tree};

/// More trees than this are an error, unless a time limit will stop them.
const MAX_TREES: usize = 10_000_000;

/// Pruning takes up to a fifth of the time that growing did, so growth gives up that part of a time limit.
const GROWTH_TIME_PER_PRUNING_TIME: u32 = 5;

/// [`Forest::fit_until_steady`] adds this many trees at a time. Fewer would stop nearer the right number, but would
/// leave threads idle more often and measure a noisier loss.
const STEADY_STEP: usize = 25;
/// The fewest steps that it takes, and the most trees that it grows.
const STEADY_MIN_STEPS: usize = 4;
const STEADY_MAX_TREES: usize = 1000;
/// The loss is steady once the last doubling of the trees lowered it by less than this share. Its excess falls as
/// `1 / trees`, so that is also what is left to gain. And each row is scored by only a third of the trees, so the
/// whole forest is nearer its limit still.
const STEADY_GAIN: f64 = 0.02;

/// Checked inputs, from which any tree of a forest can be grown.
struct TreeTrainer<'a> {
    reader: RankReader<'a>,
    targets: &'a Targets,
    bagging: &'a Bagging,
    params: &'a TreeParams,
    shape: Arc<Shape>,
    sampler: Sampler<'a>,
    weights: RowWeights,
    /// When `max_time` runs out.
    deadline: Option<Instant>,
}

/// One thread's buffers.
struct TreeBuffers<'a> {
    grower: Grower<'a>,
    bag: Bag,
    partition: RowPartition,
}

impl<'a> TreeTrainer<'a> {
    fn new(
        features: &'a Features,
        targets: &'a Targets,
        bagging: &'a Bagging,
        params: &'a TreeParams,
    ) -> Result<Self> {
        let n_rows = features.n_rows();
        ensure!(
            targets.n_rows() == n_rows && bagging.n_rows == n_rows,
            Data,
            "X has {n_rows} rows, but y has {}",
            targets.n_rows()
        );
        params.check(features, targets)?;
        // Weights that decide how often a row is drawn must not count a second time in the tree.
        let weights = bagging.weights.as_deref().filter(|_| !bagging.draws_by_weight());
        Ok(Self {
            reader: RankReader::new(features),
            targets,
            bagging,
            params,
            shape: Arc::new(Shape::of_targets(features.n_features(), targets.outputs().clone())),
            sampler: Sampler::new(bagging)?,
            weights: RowWeights::new(weights),
            deadline: params.max_time.and_then(|time| Instant::now().checked_add(time)),
        })
    }

    fn buffers(&self) -> TreeBuffers<'_> {
        let fit = FitContext {
            reader: &self.reader,
            shape: &self.shape,
            params: self.params,
            is_randomised: self.bagging.sampling.is_some() || self.params.random_splits,
        };
        TreeBuffers { grower: Grower::new(fit), bag: Bag::default(), partition: RowPartition::default() }
    }

    /// Draws a bag, grows one tree from it, and prunes that. Growth is cut short at `deadline`.
    fn fit_tree(
        &self,
        buffers: &mut TreeBuffers,
        seed: u32,
        deadline: Option<Instant>,
        control: Control,
    ) -> Result<Tree> {
        let TreeBuffers { grower, bag, partition } = buffers;
        self.sampler.draw(seed, bag);
        let is_balanced = self.bagging.sampling.as_ref().is_some_and(|sampling| sampling.balance_bags);
        self.weights.fill(partition, &bag.counts, self.targets, is_balanced);
        let context =
            TreeContext { weight: partition.all().weight(), weight_unit: self.weights.unit, control };

        let is_pruned = self.params.ccp_alpha > 0.0;
        let pruning_time =
            self.params.max_time.filter(|_| is_pruned).unwrap_or_default() / GROWTH_TIME_PER_PRUNING_TIME;
        let deadline = deadline.map(|deadline| deadline - pruning_time);
        let tree = grow(grower, partition, derive(seed.into(), 0), context, deadline, None)?;
        control.count_tree();
        if is_pruned { tree.pruned(self.params.ccp_alpha) } else { Ok(tree) }
    }

    /// Grows the trees with these indices, or as many from the first on as time allows. A tree that the deadline
    /// interrupts is dropped. But with `needs_one`, the first is kept, however small it is by then.
    fn fit_trees(
        &self,
        bagging: &Arc<Bagging>,
        forest_seed: u64,
        indices: Range<usize>,
        needs_one: bool,
        control: Control,
    ) -> Result<Vec<BaggedTree>> {
        let first = indices.start;
        let is_needed = |index: usize| needs_one && index == first;
        // With fewer trees than threads, the threads share each tree instead.
        let shares_each_tree = indices.len() < control.threads();
        let across_trees = if shares_each_tree { control.serial() } else { control };
        let within_tree = if shares_each_tree { control } else { control.serial() };

        let fit_one = |buffers: &mut TreeBuffers, index: usize| {
            let seed = derive(forest_seed, index as u64) as u32;
            let outcome = if is_needed(index) {
                self.fit_tree(buffers, seed, self.deadline, within_tree)
            } else {
                self.fit_tree(buffers, seed, None, within_tree.until(self.deadline))
            };
            match outcome {
                Ok(tree) => {
                    let origin = Origin { seed, bagging: Arc::clone(bagging) };
                    Ok(Some(BaggedTree { tree: Arc::new(tree), origin: Some(origin) }))
                }
                // The deadline only drops the tree. If the caller has cancelled, this fails too.
                Err(Error::Cancelled) => control.check().map(|()| None),
                Err(error) => Err(error),
            }
        };
        let timed = control.until(self.deadline);
        let indices = indices.take_while(|&index| is_needed(index) || timed.check().is_ok());
        let trees = across_trees.map_with(indices, || self.buffers(), fit_one)?;
        control.check()?;
        // Trees after a dropped one are dropped too, so that the forest is the start of the one without a limit.
        Ok(trees.into_iter().map_while(|tree| tree).collect_fallibly())
    }
}

impl Tree {
    /// Grows one tree on all the rows. The seed picks features and breaks ties.
    pub fn fit(
        data: (&Features, &Targets),
        weights: Option<&[f64]>,
        params: &TreeParams,
        seed: u32,
        control: Control,
    ) -> Result<Self> {
        let (features, targets) = data;
        let bagging = Bagging::new(targets, weights, None)?;
        let trainer = TreeTrainer::new(features, targets, &bagging, params)?;
        trainer.fit_tree(&mut trainer.buffers(), seed, trainer.deadline, control)
    }
}

impl Forest {
    /// Grows the trees with these indices. Each depends on the seed and its index alone, so forests grown
    /// from ranges that meet, whenever or wherever, join into the forest of the whole range.
    pub fn fit(
        data: (&Features, &Targets),
        bagging: &Arc<Bagging>,
        params: &TreeParams,
        seed: u64,
        trees: Range<usize>,
        control: Control,
    ) -> Result<Self> {
        let (features, targets) = data;
        let n_trees = trees.len();
        ensure!(
            n_trees <= MAX_TREES || params.max_time.is_some(),
            Parameter("n_trees"),
            "is {n_trees}; the most is {MAX_TREES}"
        );
        let trainer = TreeTrainer::new(features, targets, bagging, params)?;
        Self::new(trainer.fit_trees(bagging, seed, trees, true, control)?)
    }

    /// Adds trees until the out-of-bag squared error, of numbers or of class probabilities, stops falling.
    /// `rows` is the training matrix, as prediction takes it.
    pub fn fit_until_steady<T: Float>(
        data: (&Features, &Targets),
        bagging: &Arc<Bagging>,
        params: &TreeParams,
        seed: u64,
        rows: Matrix<T>,
        control: Control,
    ) -> Result<Self> {
        let (features, targets) = data;
        let trainer = TreeTrainer::new(features, targets, bagging, params)?;
        let mut out_of_bag = OutOfBag::new(features.n_rows(), &trainer.shape, Voting::Soft)?;
        let mut trees = Vec::new();
        let mut losses = Vec::new();
        for start in (0..STEADY_MAX_TREES).step_by(STEADY_STEP) {
            let added = trainer.fit_trees(bagging, seed, start..start + STEADY_STEP, start == 0, control)?;
            trees.extend_from_slice(&added);
            let is_out_of_time = added.len() < STEADY_STEP;
            if is_out_of_time {
                break;
            }
            match out_of_bag.add(&Self::new(added)?, rows, control.until(trainer.deadline)) {
                Err(Error::Cancelled) if control.check().is_ok() => break,
                result => result?,
            }
            let loss = out_of_bag.squared_error(targets, bagging.weights.as_deref());
            ensure!(
                !loss.is_nan(),
                Parameter("n_trees"),
                "cannot be chosen automatically: that needs out-of-bag rows, and this sampling leaves none"
            );
            losses.push(loss);
            if is_steady(&losses) {
                break;
            }
        }
        Self::new(trees)
    }
}

/// Whether the loss after the last step is hardly lower than it was after half as many steps.
fn is_steady(losses: &[f64]) -> bool {
    let n_steps = losses.len();
    let last = losses[n_steps - 1];
    n_steps >= STEADY_MIN_STEPS
        && n_steps.is_multiple_of(2)
        && losses[n_steps / 2 - 1] - last <= STEADY_GAIN * last
}
