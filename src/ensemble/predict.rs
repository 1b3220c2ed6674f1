//! An ensemble's predictions. Each row sums its trees in order, whatever the number of threads.

use super::walk::{self, Block};
use super::{Ensemble, Member, Voting, first_highest};
use crate::data::{Float, Matrix};
use crate::support::error::{Result, ensure, table};
use crate::support::memory::GrowFallibly;
use crate::support::parallel::Control;
use crate::tree::Node;

impl Ensemble {
    /// For each row in turn, each channel's prediction: numbers, or class probabilities.
    pub fn predict<T: Float>(&self, matrix: Matrix<T>, control: Control) -> Result<Vec<f64>> {
        let channels = self.shape.outputs.channels();
        self.tabulate(matrix, (channels, channels), control, |block, predictions| {
            self.score(block, predictions, control)?;
            self.head.link.apply(predictions, &self.shape.outputs);
            Ok(())
        })
    }

    /// For each row in turn, each channel's raw score: the prediction before the link.
    pub fn raw_scores<T: Float>(&self, matrix: Matrix<T>, control: Control) -> Result<Vec<f64>> {
        let channels = self.shape.outputs.channels();
        self.tabulate(matrix, (channels, channels), control, |block, scores| {
            self.score(block, scores, control)
        })
    }

    /// For each row in turn, the most probable class of each output.
    pub fn predict_classes<T: Float>(&self, matrix: Matrix<T>, control: Control) -> Result<Vec<u32>> {
        let (outputs, channels) = (&self.shape().outputs, self.shape().outputs.channels());
        ensure!(self.shape.has_classes(), Model, "this model predicts numbers, not classes");
        self.tabulate(matrix, (outputs.count(), channels), control, |block, classes: &mut [u32]| {
            let mut scores = vec![0.0; block.n_rows() * channels];
            // No link changes which class is highest.
            self.score(block, &mut scores, control)?;
            for (classes, scores) in classes.chunks_mut(outputs.count()).zip(scores.chunks(channels)) {
                classes
                    .iter_mut()
                    .zip(outputs.spans())
                    .for_each(|(class, span)| *class = first_highest(&scores[span]) as u32);
            }
            Ok(())
        })
    }

    /// For each row in turn, its leaf in each tree.
    pub fn apply<T: Float>(&self, matrix: Matrix<T>, control: Control) -> Result<Vec<u32>> {
        let n_trees = self.members.len();
        self.tabulate(matrix, (n_trees, 8), control, |block, out| {
            block.walk_all((n_trees, |tree| self.tree(tree)), control, |tree, start, leaves| {
                out[start * n_trees..]
                    .chunks_mut(n_trees)
                    .zip(leaves)
                    .for_each(|(out, &leaf)| out[tree] = leaf);
            })
        })
    }

    /// The nodes that each row passes, as the starts and indices of a compressed sparse row matrix. Each
    /// tree's nodes are numbered on from the last tree's.
    pub fn decision_paths<T: Float>(
        &self,
        matrix: Matrix<T>,
        control: Control,
    ) -> Result<(Vec<usize>, Vec<usize>)> {
        let (leaves, mut starts, mut nodes) = (self.apply(matrix, control)?, vec![0], Vec::new());
        for leaves in leaves.chunks(self.members.len()) {
            control.check()?;
            nodes.reserve_fallibly(self.total_depth + leaves.len());
            let mut first = 0;
            for (member, &leaf) in self.members.iter().zip(leaves) {
                // A left subtree's nodes all come before the right child.
                let towards = |&node: &usize| {
                    member.tree.children(node).map(|pair| pair[usize::from(leaf as usize >= pair[1])])
                };
                nodes.extend(std::iter::successors(Some(0), towards).map(|node| first + node));
                first += member.tree.n_nodes();
            }
            starts.push_fallibly(nodes.len());
        }
        Ok((starts, nodes))
    }

    /// How many rows to predict together, when each has this many sums in use.
    pub(crate) fn block_rows<T: Float>(
        &self,
        matrix: &Matrix<T>,
        sums: usize,
        control: Control,
    ) -> Result<usize> {
        walk::check(matrix, self.shape())?;
        let tree_bytes = self.n_nodes / self.members.len() * size_of::<Node>();
        Ok(walk::block_rows(matrix, sums * size_of::<f64>(), tree_bytes, control))
    }

    /// A table with `width` results for each row, which `work` fills block by block.
    fn tabulate<T: Float, R: Clone + Default + Send>(
        &self,
        matrix: Matrix<T>,
        (width, sums): (usize, usize),
        control: Control,
        work: impl Fn(&Block<T>, &mut [R]) -> Result<()> + Sync,
    ) -> Result<Vec<R>> {
        let block_rows = self.block_rows(&matrix, sums, control)?;
        let mut results = table(matrix.shape()[0], width, R::default())?;
        walk::for_each_block(
            matrix,
            block_rows,
            results.chunks_mut(block_rows * width),
            control,
            |block, _, out| work(block, out),
        )?;
        Ok(results)
    }

    /// Fills `sums`, which start at zero, with the raw scores of a block's rows.
    fn score<T: Float>(&self, block: &Block<T>, sums: &mut [f64], control: Control) -> Result<()> {
        let channels = self.shape.outputs.channels();
        let members = self.members();
        block.walk_all(
            (members.len(), |tree| &*members[tree].tree),
            control,
            #[inline(always)]
            |tree, start, leaves| {
                let Member { tree, first_channel } = &members[tree];
                let sums = &mut sums[start * channels + first_channel..];
                match self.head.voting {
                    Voting::Soft => tree.add_leaf_values(leaves, sums, channels),
                    Voting::Hard => leaves
                        .iter()
                        .zip(sums.chunks_mut(channels))
                        .for_each(|(&leaf, sums)| Voting::Hard.add(tree, leaf as usize, sums)),
                }
            },
        )?;
        self.head.to_raw_scores(sums);
        Ok(())
    }
}
