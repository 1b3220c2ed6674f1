//! An ensemble's predictions. Each row adds its trees in order, so no result depends on the number of threads.

use bytemuck::{Zeroable, fill_zeroes};

use super::bitwise::{Reader, TILE_ROWS, WORD_ROWS};
use super::reading::Reading;
use super::walk::{self, Block};
use super::{Ensemble, first_highest, zero_table};
use crate::data::{Float, Matrix};
use crate::support::cpu::Cpu;
use crate::support::error::{Result, ensure};
use crate::support::memory::{CollectFallibly, GrowFallibly};
use crate::support::parallel::Control;
use crate::tree::Node;

/// While `apply` takes a block through one tree, it writes to one cache line of each row's results.
const APPLY_BYTES_PER_ROW: usize = 64;

impl Ensemble {
    /// For each row in turn, each channel's prediction: numbers, or class probabilities.
    pub fn predict<T: Float>(&self, matrix: Matrix<T>, control: Control) -> Result<Vec<f64>> {
        let channels = self.shape.outputs.channels();
        self.fill_by_block(matrix, channels, channels * size_of::<f64>(), control, |block, predictions| {
            block.score(predictions)?;
            self.head.link.apply(predictions, &self.shape.outputs);
            Ok(())
        })
    }

    /// For each row in turn, each channel's raw score: the prediction before the link.
    pub fn raw_scores<T: Float>(&self, matrix: Matrix<T>, control: Control) -> Result<Vec<f64>> {
        let channels = self.shape.outputs.channels();
        self.fill_by_block(matrix, channels, channels * size_of::<f64>(), control, |block, scores| {
            block.score(scores)
        })
    }

    /// For each row in turn, the most probable class of each output. Of classes with equal raw scores, the first wins.
    pub fn predict_classes<T: Float>(&self, matrix: Matrix<T>, control: Control) -> Result<Vec<u32>> {
        ensure!(self.shape.has_classes(), Model, "this model predicts numbers, not classes");
        let outputs = &self.shape.outputs;
        let channels = outputs.channels();
        self.fill_by_block(matrix, outputs.count(), channels * size_of::<f64>(), control, |block, classes| {
            let mut scores = vec![0.0; block.rows.len() * channels];
            // No link changes which class is highest.
            block.score(&mut scores)?;
            for (classes, scores) in classes.chunks_mut(outputs.count()).zip(scores.chunks(channels)) {
                for (class, span) in classes.iter_mut().zip(outputs.spans()) {
                    *class = first_highest(&scores[span]) as u32;
                }
            }
            Ok(())
        })
    }

    /// For each row in turn, its leaf in each tree.
    pub fn apply<T: Float>(&self, matrix: Matrix<T>, control: Control) -> Result<Vec<u32>> {
        let n_trees = self.n_trees();
        self.fill_by_block(matrix, n_trees, APPLY_BYTES_PER_ROW, control, |block, results| {
            let record = |tree: usize, start: usize, leaves: &[u32]| {
                let rows = results[start * n_trees..].chunks_mut(n_trees);
                rows.zip(leaves).for_each(|(row, &leaf)| row[tree] = leaf);
            };
            block.visit_leaves(record)
        })
    }

    /// The nodes that each row passes, as the starts and indices of a compressed sparse row matrix. Each
    /// tree's nodes are numbered on from the last tree's.
    pub fn decision_paths<T: Float>(
        &self,
        matrix: Matrix<T>,
        control: Control,
    ) -> Result<(Vec<usize>, Vec<usize>)> {
        let leaves = self.apply(matrix, control)?;
        let mut starts = vec![0];
        let mut nodes = Vec::new();
        for leaves in leaves.chunks(self.n_trees()) {
            control.check()?;
            nodes.reserve_fallibly(self.total_depth + leaves.len());
            let mut root = 0;
            for (member, &leaf) in self.members.iter().zip(leaves) {
                // A left subtree's nodes all come before the right child, so the leaf's number shows the way.
                let towards_leaf = |&node: &usize| {
                    member.tree.children(node).map(|pair| pair[usize::from(leaf as usize >= pair[1])])
                };
                nodes.extend(std::iter::successors(Some(0), towards_leaf).map(|node| root + node));
                root += member.tree.n_nodes();
            }
            starts.push_fallibly(nodes.len());
        }
        Ok((starts, nodes))
    }

    /// Checks a matrix, and says how many of its rows to predict together. `busy_bytes` is the size of the results
    /// that each row has in use while its block goes through a tree.
    pub(crate) fn block_rows<T: Float>(
        &self,
        matrix: &Matrix<T>,
        busy_bytes: usize,
        control: Control,
    ) -> Result<usize> {
        walk::check(matrix, self.shape())?;
        let tree_bytes = self.n_nodes / self.n_trees() * size_of::<Node>();
        Ok(walk::block_rows(matrix, busy_bytes, tree_bytes, control))
    }

    /// A table with `width` results for each row, which start at zero and which `work` fills block by block.
    /// `busy_bytes` is as for [`block_rows`](Self::block_rows).
    fn fill_by_block<T: Float, R: Zeroable + Send>(
        &self,
        matrix: Matrix<T>,
        width: usize,
        busy_bytes: usize,
        control: Control,
        work: impl Fn(Reading<T>, &mut [R]) -> Result<()> + Sync,
    ) -> Result<Vec<R>> {
        let [n_rows, n_columns] = matrix.shape();
        let mut block_rows = self.block_rows(&matrix, busy_bytes, control)?;
        let runs = self.runs.choose(&self.members, self.head.voting, &matrix);
        let has_walks = runs.iter().map(|run| run.members().len()).sum::<usize>() < self.n_trees();
        if !has_walks {
            // Large blocks serve only to keep a walked tree in the cache.
            block_rows = walk::even_block_rows(n_rows, TILE_ROWS, control).next_multiple_of(WORD_ROWS);
        }
        let scratch = || {
            let block = has_walks.then(|| Block::new(block_rows, n_columns, walk::is_wide(&matrix)));
            (block, runs.iter().map(|run| Reader::new(run, matrix, Cpu::default())).collect_fallibly())
        };
        let mut results = zero_table(n_rows, width)?;
        let parts = (0..).step_by(block_rows).zip(results.chunks_mut(block_rows * width));
        control.map_with(parts, scratch, |(block, readers), (start, results)| {
            fill_zeroes(results);
            let rows = start..n_rows.min(start + block_rows);
            let mut read = |block: Option<&Block<T>>| {
                work(Reading { ensemble: self, rows: rows.clone(), block, readers, control }, results)
            };
            match block {
                Some(block) => block.with_rows(matrix, rows.clone(), |block| read(Some(block))),
                None => read(None),
            }
        })?;
        Ok(results)
    }
}
