//! The options of a fit, and what follows from them for the search. None of it changes from node to node.

use crate::data::{Column, Layout};
use crate::support::rng::derive;
use crate::train::params::{Kernel, TreeParams};
use crate::train::split::ranks::RankReader;
use crate::tree::Criterion;

/// What the search of every node of a fit shares.
pub struct SearchOptions<'a> {
    pub reader: &'a RankReader<'a>,
    pub params: &'a TreeParams,
    /// By feature: whether it cannot be searched in a batch, because it is a category or has a monotonic
    /// constraint. It is `None` if every feature can be.
    pub is_searched_alone: Option<Vec<bool>>,
    /// The kernel to use wherever it applies, if there is no choice.
    pub forced_kernel: Option<Kernel>,
    /// Whether tiny nodes may use [`Kernel::Compare`], which finds only the one best cut by a formula.
    pub may_compare: bool,
    /// Whether a node of two rows can be split without scoring it, because no option could reject the split or
    /// ask for its gain.
    pub may_split_two_rows_unscored: bool,
    /// Whether the tree is one of many that differ at random, and are meant to be averaged.
    pub is_randomised: bool,
    /// Whether several categories have many levels, and so could matter together though neither does alone.
    pub may_categories_interact: bool,
}

impl<'a> SearchOptions<'a> {
    pub fn new(reader: &'a RankReader, params: &'a TreeParams, is_randomised: bool) -> Self {
        let is_alone = |column: &Column| column.has_sets || direction_of(column, params) != 0;
        let is_any_alone = reader.columns.iter().any(is_alone);
        let may_compare = !params.random_splits
            && params.kernel.is_none_or(|kernel| kernel == Kernel::Compare)
            && !matches!(params.criterion, Criterion::AbsoluteError | Criterion::GainRatio);
        // Poisson deviance rejects a side of zeros. The last two options order the nodes by their gains.
        let may_split_two_rows_unscored = may_compare
            && !is_any_alone
            && params.criterion != Criterion::Poisson
            && params.min_weight_fraction_leaf == 0.0
            && params.min_impurity_decrease == 0.0
            && params.max_leaf_nodes.is_none()
            && params.max_time.is_none();
        let has_no_formula = params.criterion == Criterion::AbsoluteError;
        Self {
            reader,
            params,
            is_searched_alone: is_any_alone.then(|| reader.columns.iter().map(is_alone).collect()),
            forced_kernel: if has_no_formula { Some(Kernel::Sweep) } else { params.kernel },
            may_compare,
            may_split_two_rows_unscored,
            is_randomised,
            may_categories_interact: reader.columns.iter().filter(|column| column.has_many_levels()).count()
                > 1,
        }
    }

    /// A feature's monotonic constraint: 1, -1, or 0 for none.
    pub fn direction(&self, feature: u32) -> i8 {
        direction_of(self.reader.column(feature), self.params)
    }

    /// The number by which a feature is drawn and breaks ties. Ignored columns have none, so that they change
    /// nothing. The empty columns of a sparse matrix keep theirs, so that it gives the same tree as its dense form.
    #[inline(always)]
    pub fn draw_number(&self, feature: u32) -> u32 {
        match self.reader.by_row {
            Layout::Dense(_) => feature,
            Layout::Sparse(_) => self.reader.column(feature).feature,
        }
    }

    /// The key of a feature's random choices in the node that has `node_key`.
    pub fn feature_key(&self, node_key: u64, feature: u32) -> u64 {
        derive(node_key, 2 + u64::from(self.draw_number(feature)))
    }
}

fn direction_of(column: &Column, params: &TreeParams) -> i8 {
    params.monotonic.get(column.feature as usize).copied().unwrap_or(0)
}
