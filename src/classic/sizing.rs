//! Cost-complexity pruning by misclassification, with the price of a leaf given or cross-validated.

use super::data::{Case, weight_of};
use super::grow::{Site, grow};
use super::tally::Tally;
use super::tree::parents;
use super::{Data, Limits, Node, Split, Tree};
use crate::support::error::{Result, ensure};
use crate::support::memory::{CollectFallibly, copied, filled, zeros};
use crate::support::parallel::Control;
use crate::train::prune::{Fold, Losses, PruningTable, WeakestLinks};

/// How QUEST and CRUISE choose a tree's size.
#[derive(Debug, Clone)]
pub enum Sizing {
    /// Each leaf costs this share of the rows misclassified. Zero does not prune.
    Alpha(f64),
    /// The smallest tree whose error on these folds is within this many standard errors of the lowest.
    Validated(Vec<Fold>, f64),
}

/// A tree, and how its size was chosen.
#[derive(Debug, Clone)]
pub struct Pruned {
    /// The tree.
    pub tree: Tree,
    /// The price of a leaf.
    pub alpha: f64,
    /// The cross-validated error of every size, if it was measured.
    pub table: Option<PruningTable>,
}

impl Sizing {
    pub(super) fn fit(
        &self,
        data: &Data,
        limits: Limits,
        control: Control,
        choose: impl Fn(&Site, &mut Tally) -> Option<Split> + Sync,
    ) -> Result<Pruned> {
        data.expect(true)?;
        let nodes = grow(data, copied(&data.cases), limits, control, &choose)?;
        let whole = losses(data, &nodes, &data.cases);
        let (alpha, table) = match self {
            Self::Alpha(alpha) => (*alpha, None),
            Self::Validated(folds, std_errors) => {
                let n_rows = whole.weight.round().max(1.0) as usize;
                let table = PruningTable::new(&whole, n_rows, folds, control, |fold| {
                    let train = among(data, &fold.train)?;
                    ensure!(!train.is_empty(), Parameter("folds"), "has a fold with no rows to train on");
                    let nodes = grow(data, train, limits, control.serial(), &choose)?;
                    Ok(losses(data, &nodes, &among(data, &fold.test)?))
                })?;
                (table.choose(*std_errors).alpha, Some(table))
            }
        };
        let (links, prunes) =
            (WeakestLinks::new(&whole.parents, &whole.costs), alpha > 0.0 || table.is_some());
        let tree = Tree::new(nodes, data.shape(), |node| prunes && links.alphas[node] <= alpha);
        Ok(Pruned { tree, alpha, table })
    }
}

/// The cases of some rows, in the data's order, each as heavy as it is often listed.
fn among(data: &Data, rows: &[usize]) -> Result<Vec<Case>> {
    let mut counts = zeros::<f64>(data.targets.len());
    ensure!(
        rows.iter().all(|&row| row < counts.len()),
        Parameter("folds"),
        "names a row beyond the {} of X",
        counts.len()
    );
    rows.iter().for_each(|&row| counts[row] += 1.0);
    let cases =
        data.cases.iter().map(|&case| Case { weight: case.weight * counts[case.row as usize], ..case });
    Ok(cases.filter(|case| case.weight > 0.0).collect_fallibly())
}

/// The weight of `cases` that each node would misclassify as a leaf.
fn losses(data: &Data, nodes: &[Node], cases: &[Case]) -> Losses {
    let majorities: Vec<_> = nodes.iter().map(Node::majority).collect_fallibly();
    let mut sums = filled(nodes.len(), [0.0; 2]);
    for case in cases {
        let mut next = Some(0);
        while let Some(node) = next {
            // A loss of zero or one is its own square.
            let loss = case.weight * f64::from(f64::from(majorities[node].0) != data.target(case));
            sums[node] = [sums[node][0] + loss; 2];
            let branch = |split: &Split| split.branch(data.columns[split.feature].value(case));
            next = nodes[node].split.as_ref().and_then(branch).map(|branch| nodes[node].children[branch]);
        }
    }
    let costs = majorities.iter().map(|majority| majority.1 / nodes[0].weight).collect_fallibly();
    Losses { parents: parents(nodes), costs, sums, weight: weight_of(cases) }
}
