//! M5 (Quinlan, 1992; Wang and Witten, 1997), in the variant that Weka calls M5P.
//!
//! M5 builds a model tree: a regression tree with a linear model in each leaf. It works in these steps:
//!
//! 1. Every feature is made numeric and complete (`encoding.rs`).
//! 2. A binary tree is grown, by splits that reduce the spread of the targets (`split_search.rs`).
//! 3. Every node gets a linear model in the features that are tested at or below it (`node_models.rs`).
//! 4. A subtree is pruned if its root's model is expected to do as well (`prune.rs`).
//! 5. Each leaf's model is blended with those of its ancestors (`smooth.rs`).
//! 6. The splits and models are restated in terms of the original features (`encoding.rs` again).

mod encoding;
mod least_squares;
mod node_models;
mod prune;
mod smooth;
mod split_search;

use super::model::{Tree, feature_importances};
use super::training::{Data, Limits, TargetKind, grow, summarise};
use crate::support::error::Result;
use crate::support::memory::copied;
use crate::support::parallel::Control;
use encoding::Encoding;

/// The options of M5.
#[derive(Debug, Clone, Copy)]
pub struct M5 {
    /// Whether a subtree is replaced by its root's linear model, where that is expected to do as well.
    pub prunes: bool,
    /// The number of rows that a parent's model counts as when it is blended with a child's. Zero does not
    /// smooth.
    pub smoothing: f64,
}

impl M5 {
    /// Grows a regression tree, fits its linear models, prunes it and smooths it.
    pub fn fit(self, data: &Data, limits: Limits, control: Control) -> Result<Tree> {
        data.check(TargetKind::Numbers)?;
        // Pruning compares errors that can be almost equal, so the last bit of a sum can decide a whole
        // subtree. Sorting keeps the order of the rows from deciding that bit.
        let original = data.sorted_by_contents();
        let encoding = Encoding::new(&original, control)?;
        let data = &encoding.data;

        let root_variance = summarise(data, &mut copied(&data.cases)).impurity;
        let mut nodes = grow(data, copied(&data.cases), limits, control, |sample, table| {
            split_search::choose_split(sample, table, root_variance)
        })?;
        // The splits that will be pruned count too, because it is through them that features enter the
        // models.
        let importances = feature_importances(&nodes, data.n_features());

        let models = node_models::fit_all(&encoding, &nodes, control)?;
        if self.prunes {
            prune::prune(&mut nodes, &models);
        }
        smooth::set_leaf_equations(&mut nodes, &models, self.smoothing);

        let mut tree = Tree { importances, ..Tree::new(nodes, data.n_features(), data.n_classes) };
        encoding.decode(&mut tree)?;
        Ok(tree)
    }
}
