//! The one path by which trees are fitted, alone or in a forest.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use super::weights::Weights;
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
use crate::train::split::Reader;
use crate::tree::{Shape, Tree};

/// More trees than this are refused, unless a time limit will stop them.
const MAX_TREES: usize = 10_000_000;
/// [`Forest::fit_until_steady`] adds this many trees at a time, up to the most.
const STEADY_STEP: usize = 25;
const STEADY_MOST: usize = 1000;
/// The loss is steady once the last doubling of the trees lowered it by less than this share. It falls as
/// `1 / trees`, so that is also what is left to gain; and a whole forest is nearer its limit than the third
/// of it that judges each row.
const STEADY_GAIN: f64 = 0.02;

/// Checked inputs, from which any tree of a forest can be grown.
struct TreeTrainer<'a> {
    reader: Reader<'a>,
    targets: &'a Targets,
    bagging: &'a Bagging,
    params: &'a TreeParams,
    shape: Arc<Shape>,
    sampler: Sampler<'a>,
    weights: Weights,
    deadline: Option<Instant>,
}

/// One thread's buffers.
struct Tools<'a>(Grower<'a>, Bag, RowPartition);

impl<'a> TreeTrainer<'a> {
    fn new(
        (features, targets): (&'a Features, &'a Targets),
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
        params.check(features.n_features(), targets)?;
        ensure!(
            params
                .monotonic
                .iter()
                .enumerate()
                .all(|(feature, &sign)| sign == 0 || features.column(feature).levels().is_none()),
            Parameter("monotonic"),
            "cannot be used here. Categorical features cannot have monotonic constraints: their levels have no order."
        );
        let shape = Shape::of_targets(features.n_features(), targets.outputs().clone());
        Ok(Self {
            reader: Reader::new(features),
            targets,
            bagging,
            params,
            shape: Arc::new(shape),
            sampler: Sampler::new(bagging)?,
            weights: Weights::new(bagging.weights.as_deref().filter(|_| !bagging.draws_by_weight())),
            deadline: params.max_time.and_then(|time| Instant::now().checked_add(time)),
        })
    }

    fn ground(&self) -> FitContext<'_> {
        FitContext {
            reader: &self.reader,
            shape: &self.shape,
            params: self.params,
            is_randomised: self.bagging.sampling.is_some() || self.params.random_splits,
        }
    }

    fn tools(&self) -> Tools<'_> {
        Tools(Grower::new(self.ground()), Bag::default(), RowPartition::default())
    }

    /// Grows one tree, which is cut short at `deadline`.
    fn tree(
        &self,
        Tools(grower, bag, stock): &mut Tools,
        seed: u32,
        deadline: Option<Instant>,
        control: Control,
    ) -> Result<Tree> {
        self.sampler.draw(seed, bag);
        let is_balanced = self.bagging.sampling.as_ref().is_some_and(|sampling| sampling.balance_bags);
        self.weights.stock(bag, self.targets, is_balanced, stock);
        let plot = TreeContext { weight: stock.all().weight(), weight_unit: self.weights.unit, control };
        // Pruning takes up to a fifth of the time that growing did.
        let reserve = self.params.max_time.filter(|_| self.params.ccp_alpha > 0.0).unwrap_or_default() / 5;
        let deadline = deadline.map(|deadline| deadline - reserve);
        let tree = grow((grower, self.ground()), stock, derive(seed.into(), 0), plot, deadline)?;
        control.count_tree();
        if self.params.ccp_alpha > 0.0 { tree.pruned(self.params.ccp_alpha) } else { Ok(tree) }
    }

    /// Grows the trees with these indices, or as many from the first on as time allows: at least one if
    /// `is_first`, though it may be cut short.
    fn members(
        &self,
        bagging: &Arc<Bagging>,
        seed: u64,
        trees: Range<usize>,
        is_first: bool,
        control: Control,
    ) -> Result<Vec<BaggedTree>> {
        let (start, timed) = (trees.start, control.until(self.deadline));
        let is_needed = |index: usize| is_first && index == start;
        // With fewer trees than threads, the threads share each tree instead.
        let (outer, inner) = if trees.len() < control.threads() {
            (control.serial(), control)
        } else {
            (control, control.serial())
        };
        let trees = trees.take_while(|&index| is_needed(index) || timed.check().is_ok());
        let members = outer.map_with(
            trees,
            || self.tools(),
            |tools, index| {
                let seed = derive(seed, index as u64) as u32;
                let tree = match is_needed(index) {
                    true => self.tree(tools, seed, self.deadline, inner),
                    false => self.tree(tools, seed, None, inner.until(self.deadline)),
                };
                match tree {
                    Ok(tree) => Ok(Some(BaggedTree {
                        tree: Arc::new(tree),
                        origin: Some(Origin { seed, bagging: Arc::clone(bagging) }),
                    })),
                    Err(Error::Cancelled) => control.check().map(|()| None),
                    Err(error) => Err(error),
                }
            },
        )?;
        control.check()?;
        Ok(members.into_iter().map_while(|member| member).collect_fallibly())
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
        let bagging = Bagging::new(data.1, weights, None)?;
        let nursery = TreeTrainer::new(data, &bagging, params)?;
        nursery.tree(&mut nursery.tools(), seed, nursery.deadline, control)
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
        let count = trees.len();
        ensure!(
            count <= MAX_TREES || params.max_time.is_some(),
            Parameter("n_trees"),
            "is {count}; the most is {MAX_TREES}"
        );
        Self::new(TreeTrainer::new(data, bagging, params)?.members(bagging, seed, trees, true, control)?)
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
        let nursery = TreeTrainer::new(data, bagging, params)?;
        let mut out_of_bag = OutOfBag::new(data.0.n_rows(), &nursery.shape, Voting::Soft)?;
        let (mut members, mut losses) = (Vec::new(), Vec::new());
        for start in (0..STEADY_MOST).step_by(STEADY_STEP) {
            let added = nursery.members(bagging, seed, start..start + STEADY_STEP, start == 0, control)?;
            members.extend_from_slice(&added);
            if added.len() < STEADY_STEP {
                break;
            }
            match out_of_bag.add(&Self::new(added)?, rows, control.until(nursery.deadline)) {
                Err(Error::Cancelled) if control.check().is_ok() => break,
                result => result?,
            }
            let loss = out_of_bag.squared_error(data.1, bagging.weights.as_deref());
            ensure!(
                !loss.is_nan(),
                Parameter("n_trees"),
                "cannot be chosen automatically: that needs out-of-bag rows, and this sampling leaves none"
            );
            losses.push(loss);
            if losses.len() >= 4
                && losses.len() % 2 == 0
                && losses[losses.len() / 2 - 1] - loss <= STEADY_GAIN * loss
            {
                break;
            }
        }
        Self::new(members)
    }
}
