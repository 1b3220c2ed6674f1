//! Grows a QUEST or CRUISE tree, and cuts it back by cost-complexity pruning.
//!
//! The pruning itself is in `train/prune/`, and is shared with CART. Here a node's cost is the share of the
//! training rows that it would misclassify as a leaf, whereas CART uses the impurity.

use crate::classic::model::{Node, Split, Tree, parents};
use crate::classic::training::{Case, Data, Limits, NodeSample, TargetTable, grow};
use crate::support::error::{Result, ensure};
use crate::support::memory::{CollectFallibly, copied, zeros};
use crate::support::parallel::Control;
use crate::train::prune::{Fold, Losses, PruningTable};

/// How QUEST and CRUISE choose the size of a tree.
#[derive(Debug, Clone)]
pub enum Sizing {
    /// Prunes with this alpha: a leaf must lower the share of misclassified rows by more than this. Zero does
    /// not prune.
    Alpha(f64),
    /// Cross-validates on these folds, and keeps the smallest tree whose error is within this many standard
    /// errors of the lowest.
    Validated(Vec<Fold>, f64),
}

/// A pruned tree, and how its size was chosen.
#[derive(Debug, Clone)]
pub struct Pruned {
    /// The tree.
    pub tree: Tree,
    /// The alpha that it was pruned with.
    pub alpha: f64,
    /// The errors of every size, if they were cross-validated.
    pub table: Option<PruningTable>,
}

impl Sizing {
    /// Grows a classification tree with the splits that `choose_split` gives, and prunes it.
    pub(super) fn grow_and_prune(
        &self,
        data: &Data,
        limits: Limits,
        control: Control,
        choose_split: impl Fn(&NodeSample, &mut TargetTable) -> Option<Split> + Sync,
    ) -> Result<Pruned> {
        let mut nodes = grow(data, copied(&data.cases), limits, control, &choose_split)?;
        let training_losses = misclassifications(data, &nodes, &data.cases);
        let score_fold = |fold: &Fold| {
            let train = cases_of_rows(data, &fold.train)?;
            ensure!(!train.is_empty(), Parameter("folds"), "has a fold with no rows to train on");
            // The folds run in parallel, so each grows its tree on one thread.
            let fold_nodes = grow(data, train, limits, control.serial(), &choose_split)?;
            Ok(misclassifications(data, &fold_nodes, &cases_of_rows(data, &fold.test)?))
        };
        let (alpha, table) = match self {
            Self::Alpha(alpha) => (*alpha, None),
            Self::Validated(folds, std_errors) => {
                // In these families the weights count rows.
                let n_rows = training_losses.weight.round().max(1.0) as usize;
                let table = PruningTable::new(&training_losses, n_rows, folds, control, score_fold)?;
                (table.choose(*std_errors).alpha, Some(table))
            }
        };
        // A given alpha of zero turns pruning off. A cross-validated one still cuts the splits that save
        // nothing.
        if alpha > 0.0 || table.is_some() {
            for (node, pruned_at) in nodes.iter_mut().zip(training_losses.weakest_links().alphas) {
                if pruned_at <= alpha {
                    node.make_leaf();
                }
            }
        }
        Ok(Pruned { tree: Tree::new(nodes, data.n_features(), data.n_classes), alpha, table })
    }
}

/// The cases of some rows, in the order of the data. A row that is listed twice has twice its weight.
fn cases_of_rows(data: &Data, rows: &[usize]) -> Result<Vec<Case>> {
    let n_rows = data.n_rows();
    let mut counts = zeros::<f64>(n_rows);
    for &row in rows {
        ensure!(row < n_rows, Parameter("folds"), "names a row beyond the {n_rows} of X");
        counts[row] += 1.0;
    }
    let cases =
        data.cases.iter().map(|&case| Case { weight: case.weight * counts[case.row as usize], ..case });
    Ok(cases.filter(|case| case.weight > 0.0).collect_fallibly())
}

/// The weight of `cases` that each node would misclassify as a leaf.
fn misclassifications(data: &Data, nodes: &[Node], cases: &[Case]) -> Losses {
    let costs = nodes.iter().map(|node| node.misclassified_weight() / nodes[0].weight).collect_fallibly();
    let predictions: Vec<u32> = nodes.iter().map(Node::majority_class).collect_fallibly();
    let mut losses = Losses::new(parents(nodes), costs);
    for case in cases {
        // These families give missing values and unlisted levels a branch, so every path ends at a leaf.
        let path = std::iter::successors(Some(0), |&node: &usize| {
            let split = nodes[node].split.as_ref()?;
            let branch = split.branch(data.columns[split.feature].value(case))?;
            Some(nodes[node].children[branch])
        });
        let class = data.class(case);
        losses.add_row(case.weight, path, |node| f64::from(predictions[node] as usize != class));
    }
    losses
}
