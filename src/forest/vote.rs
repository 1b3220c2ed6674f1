//! A forest's predictions. Each row sums its trees in order, whatever the number of threads.

use crate::error::{ensure, table};
use crate::memory::GrowFallibly;
use crate::predict::{self, Block};
use crate::tree::Node;
use crate::{Control, Float, Forest, Matrix, Result, Tree};

/// How trees' class predictions are combined.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Voting {
    /// Average the leaves' class shares.
    #[default]
    Soft,
    /// Each tree casts one vote, for its leaf's commonest class.
    Hard,
}

impl Voting {
    /// Adds a leaf's prediction to the sum of each channel.
    #[inline(always)]
    pub(crate) fn add(self, tree: &Tree, leaf: usize, sums: &mut [f64]) {
        self.cast(tree, leaf, |channel, value| sums[channel] += value);
    }

    /// Gives `visit` a leaf's prediction as `(channel, value)` pairs. Other channels are zero.
    #[inline(always)]
    pub(crate) fn cast(self, tree: &Tree, leaf: usize, mut visit: impl FnMut(usize, f64)) {
        if self == Self::Soft || !tree.shape().criterion.is_for_classes() {
            return tree.leaf_values(leaf, visit);
        }
        // A leaf's channels rise, so one pass meets each output's in turn.
        let mut spans = tree.shape().outputs.spans();
        let Some(mut span) = spans.next() else { return };
        let mut best = (0, 0.0);
        tree.leaf_values(leaf, |channel, share| {
            while channel >= span.end
                && let Some(next) = spans.next()
            {
                visit(best.0, 1.0);
                best = (next.start, 0.0);
                span = next;
            }
            if share > best.1 {
                best = (channel, share);
            }
        });
        visit(best.0, 1.0);
        spans.for_each(|span| visit(span.start, 1.0));
    }
}

/// The index of the first of the highest values.
pub(crate) fn first_highest(values: &[f64]) -> usize {
    (0..values.len()).fold(0, |best, index| if values[index] > values[best] { index } else { best })
}

impl Forest {
    /// For each row in turn, the mean over the trees of each channel: numbers, or class probabilities.
    pub fn predict<T: Float>(&self, matrix: Matrix<T>, voting: Voting, control: Control) -> Result<Vec<f64>> {
        let channels = self.shape().outputs.channels();
        self.tabulate(matrix, (channels, channels), control, |block, means| {
            self.average(block, voting, means, control)
        })
    }

    /// For each row in turn, the most probable class of each output.
    pub fn predict_classes<T: Float>(
        &self,
        matrix: Matrix<T>,
        voting: Voting,
        control: Control,
    ) -> Result<Vec<u32>> {
        let (outputs, channels) = (&self.shape().outputs, self.shape().outputs.channels());
        ensure!(self.shape().criterion.is_for_classes(), "this forest predicts numbers, not classes");
        self.tabulate(matrix, (outputs.count(), channels), control, |block, classes: &mut [u32]| {
            let mut means = vec![0.0; block.n_rows() * channels];
            self.average(block, voting, &mut means, control)?;
            for (classes, means) in classes.chunks_mut(outputs.count()).zip(means.chunks(channels)) {
                classes
                    .iter_mut()
                    .zip(outputs.spans())
                    .for_each(|(class, span)| *class = first_highest(&means[span]) as u32);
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
        predict::check(matrix, self.shape())?;
        let tree_bytes = self.n_nodes / self.members.len() * size_of::<Node>();
        Ok(predict::block_rows(matrix, sums * size_of::<f64>(), tree_bytes, control))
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
        predict::for_each_block(
            matrix,
            block_rows,
            results.chunks_mut(block_rows * width),
            control,
            |block, _, out| work(block, out),
        )?;
        Ok(results)
    }

    fn average<T: Float>(
        &self,
        block: &Block<T>,
        voting: Voting,
        sums: &mut [f64],
        control: Control,
    ) -> Result<()> {
        let (n_trees, channels) = (self.members.len(), self.shape().outputs.channels());
        block.walk_all(
            (n_trees, |tree| self.tree(tree)),
            control,
            #[inline(always)]
            |tree, start, leaves| {
                let (tree, sums) = (self.tree(tree), &mut sums[start * channels..]);
                match voting {
                    Voting::Soft => tree.add_leaf_values(leaves, sums, channels),
                    Voting::Hard => leaves
                        .iter()
                        .zip(sums.chunks_mut(channels))
                        .for_each(|(&leaf, sums)| voting.add(tree, leaf as usize, sums)),
                }
            },
        )?;
        sums.iter_mut().for_each(|sum| *sum /= n_trees as f64);
        Ok(())
    }
}
