//! Random forests and extra trees: an ensemble of independent trees, and the rows that each one drew.
//!
//! A [`Forest`] predicts through its [`Ensemble`]. This module adds what needs the trees' *bags*, the rows that they
//! were grown on: out-of-bag predictions, importances and quantiles. A bag is not stored. It is drawn again from the
//! tree's [`Origin`].

mod bagging;
mod curve;
mod fit;
mod importance;
mod out_of_bag;
mod precision;
mod pruning_table;
mod quantiles;
mod sampler;
mod series;
mod stratum;
mod weights;

use std::sync::Arc;

pub use bagging::{Bagging, ClassSampling, SampleSize, Sampling};
pub use curve::Assessment;
pub use importance::{Importance, Importances};
pub use out_of_bag::OutOfBag;
pub use precision::merged_splits;
pub(crate) use precision::{MergedRun, merged_runs, splits_in_runs};
pub use pruning_table::fit_with_pruning_table;
pub use quantiles::{HeldOut, LeafTargets};
pub use sampler::{Bag, Sampler};
pub use series::TreeSeries;
pub(crate) use weights::common_unit;

use crate::data::{Float, Matrix, Targets};
use crate::ensemble::{Alignment, Ensemble, Voting, walk};
use crate::support::error::{Result, ensure};
use crate::support::memory::CollectFallibly;
use crate::support::parallel::Control;
use crate::tree::{Shape, Tree};

/// All that is needed to draw a tree's rows again.
#[derive(Debug, Clone, PartialEq)]
pub struct Origin {
    /// The tree's own seed.
    pub seed: u32,
    /// How rows were drawn.
    pub bagging: Arc<Bagging>,
}

/// A tree of a forest.
#[derive(Debug, Clone, PartialEq)]
pub struct BaggedTree {
    /// The tree, which other forests may share.
    pub tree: Arc<Tree>,
    /// Where its rows came from, if that is known.
    pub origin: Option<Origin>,
}

/// The mean of one or more trees of the same shape, and where each one's rows came from.
#[derive(Debug, Clone, PartialEq)]
pub struct Forest {
    ensemble: Ensemble,
    /// One for each tree.
    origins: Vec<Option<Origin>>,
}

impl From<Tree> for Forest {
    fn from(tree: Tree) -> Self {
        Self::new(vec![BaggedTree { tree: Arc::new(tree), origin: None }])
            .expect("one tree agrees with itself")
    }
}

impl Forest {
    /// The forest of these trees, in this order.
    pub fn new(trees: Vec<BaggedTree>) -> Result<Self> {
        let ensemble = Ensemble::mean_of(trees.iter().map(|bagged| Arc::clone(&bagged.tree)))?;
        Ok(Self { ensemble, origins: trees.into_iter().map(|bagged| bagged.origin).collect_fallibly() })
    }

    /// The forest of all these forests' trees.
    ///
    /// A plan may hold a weight for every row, so trees that follow each other and have equal plans share one copy.
    pub fn join<'a>(forests: impl IntoIterator<Item = &'a Self>) -> Result<Self> {
        let mut trees: Vec<_> = forests.into_iter().flat_map(Self::trees).collect_fallibly();
        let mut origins: Vec<_> =
            trees.iter_mut().filter_map(|bagged| bagged.origin.as_mut()).collect_fallibly();
        let mut previous: Option<Arc<Bagging>> = None;
        for origins in origins.chunk_by_mut(|a, b| Arc::ptr_eq(&a.bagging, &b.bagging)) {
            let own = &origins[0].bagging;
            let equal_plan = previous.filter(|previous| Arc::ptr_eq(previous, own) || previous == own);
            let shared = equal_plan.unwrap_or(Arc::clone(own));
            origins.iter_mut().for_each(|origin| origin.bagging = Arc::clone(&shared));
            previous = Some(shared);
        }
        Self::new(trees)
    }

    /// The trees, and the head that takes their mean.
    pub fn ensemble(&self) -> &Ensemble {
        &self.ensemble
    }

    /// Where each tree's rows came from, if that is known.
    pub fn origins(&self) -> &[Option<Origin>] {
        &self.origins
    }

    /// The trees, in order.
    pub fn trees(&self) -> impl ExactSizeIterator<Item = BaggedTree> {
        let pairs = self.ensemble.members().iter().zip(&self.origins);
        pairs.map(|(member, origin)| BaggedTree { tree: Arc::clone(&member.tree), origin: origin.clone() })
    }

    /// One tree.
    #[inline]
    pub fn tree(&self, index: usize) -> &Tree {
        self.ensemble.tree(index)
    }

    /// What the trees take and give.
    pub fn shape(&self) -> &Shape {
        self.ensemble.shape()
    }

    /// For each row in turn, the mean over the trees of each channel: numbers, or class probabilities.
    pub fn predict<T: Float>(&self, matrix: Matrix<T>, voting: Voting, control: Control) -> Result<Vec<f64>> {
        self.ensemble.with_voting(voting).predict(matrix, control)
    }

    /// For each row in turn, the most probable class of each output.
    pub fn predict_classes<T: Float>(
        &self,
        matrix: Matrix<T>,
        voting: Voting,
        control: Control,
    ) -> Result<Vec<u32>> {
        self.ensemble.with_voting(voting).predict_classes(matrix, control)
    }

    /// The forest that predicts the same from new codes of levels and classes.
    pub fn aligned(&self, alignment: Alignment, control: Control) -> Result<Self> {
        let origins = self.origins.iter().cloned().collect_fallibly();
        Ok(Self { ensemble: self.ensemble.aligned(alignment, control)?, origins })
    }

    /// Refuses rows and targets that cannot be the ones that the forest was trained on.
    fn check_training_data<T: Float>(&self, matrix: &Matrix<T>, targets: &Targets) -> Result<()> {
        ensure!(
            targets.n_rows() == matrix.shape()[0] && *targets.outputs() == self.shape().outputs,
            Data,
            "these are not the targets of these rows and trees"
        );
        walk::check(matrix, self.shape())
    }
}
