//! The search of one node, from start to end: open it, draw its features, and give each to the code for its kind.

use fearless_simd::Simd;

use super::apply::{ApplyBuffers, FoundSplit};
use super::candidate::Candidate;
use super::category::CategorySearch;
use super::features::{DenseDraw, SparseDraw};
use super::kernel::{Kernels, count_node, split_two_rows};
use super::node::{MIN_TRUSTED_ROWS, NodeSearch, NodeState, SearchOptions};
use super::ranks::RankReader;
use crate::data::{Layout, Outputs, PackedRows, SparseRows};
use crate::support::error::Result;
use crate::support::parallel::Control;
use crate::train::params::TreeParams;
use crate::train::rows::Samples;
use crate::tree::Rule;

/// One thread's buffers for finding and applying splits.
pub(crate) struct Splitter<'a> {
    node: NodeSearch<'a>,
    dense_draw: DenseDraw,
    sparse_draw: SparseDraw,
    kernels: Kernels,
    categories: CategorySearch,
    apply_buffers: ApplyBuffers,
}

/// A node's best candidate, and what is needed to make sense of its weight and its gain.
struct Winner {
    candidate: Candidate,
    node_weight: f64,
    improvement: Option<f64>,
}

impl<'a> Splitter<'a> {
    /// `is_randomised` says whether the tree is one of many that differ at random, and are meant to be averaged.
    pub fn new(
        reader: &'a RankReader,
        outputs: &Outputs,
        params: &'a TreeParams,
        is_randomised: bool,
    ) -> Self {
        Self {
            node: NodeSearch::new(SearchOptions::new(reader, params, is_randomised), outputs),
            dense_draw: DenseDraw::new(reader, params.max_features),
            sparse_draw: SparseDraw::new(params.max_features, params.cpu),
            kernels: Kernels::default(),
            categories: CategorySearch::new(params.criterion, outputs),
            apply_buffers: ApplyBuffers::default(),
        }
    }

    /// The best split of a node whose sides meet the limits for a tree of this weight, if there is one. No row is
    /// moved. `state` is updated with what the node's children inherit if the split is applied.
    ///
    /// It must be called inside `vectorised!`, which provides `simd`.
    #[inline(always)]
    pub fn find<S: Simd>(
        &mut self,
        simd: S,
        samples: Samples,
        state: &mut NodeState,
        tree_weight: f64,
        control: &Control,
    ) -> Result<Option<FoundSplit<'_>>> {
        count_node::<S>();
        let winner = if let Layout::Dense(packed) = self.node.options.reader.by_row
            && samples.len() == 2
            && self.node.options.may_split_two_rows_unscored
            && !samples.has_factors()
        {
            self.split_unscored(simd, packed, samples, state)
        } else {
            self.search(simd, samples, state, tree_weight, *control)?
        };
        let Some(Winner { candidate, node_weight, improvement }) = winner else { return Ok(None) };
        if candidate.trusts_single_rows {
            state.trust_single_rows(candidate.feature);
        }
        Ok(Some(FoundSplit {
            improvement,
            candidate,
            node_weight,
            node_key: state.key,
            options: &self.node.options,
            stored_ranks: &self.kernels.stored_ranks,
            categories: &self.categories,
            buffers: &mut self.apply_buffers,
        }))
    }

    /// Takes back a rule that is no longer needed, so that the next split of a category can reuse its memory.
    #[inline(always)]
    pub fn recycle(&mut self, rule: Rule) {
        if let Rule::Levels { left, .. } = rule {
            self.apply_buffers.spare_levels = left;
        }
    }

    /// The shortcut for two rows, which never opens the node.
    #[inline(always)]
    fn split_unscored<S: Simd>(
        &mut self,
        simd: S,
        packed: &PackedRows,
        samples: Samples,
        state: &mut NodeState,
    ) -> Option<Winner> {
        if !self.node.sums.do_two_targets_differ(samples) {
            return None;
        }
        let SearchOptions { reader, params, .. } = self.node.options;
        let n_drawn = self.dense_draw.draw(
            simd,
            reader,
            samples.rows(),
            state.key,
            &mut state.constants,
            params.max_features,
        );
        if n_drawn == 0 {
            return None;
        }
        let counts = samples.counts();
        Some(Winner {
            candidate: split_two_rows(
                simd,
                reader,
                packed,
                samples,
                state.key,
                self.dense_draw.first(n_drawn),
            ),
            node_weight: f64::from(counts[0]) + f64::from(counts[1]),
            improvement: None,
        })
    }

    #[inline(always)]
    fn search<S: Simd>(
        &mut self,
        simd: S,
        samples: Samples,
        state: &mut NodeState,
        tree_weight: f64,
        control: Control,
    ) -> Result<Option<Winner>> {
        if !self.node.open(simd, samples, state, tree_weight) {
            return Ok(None);
        }
        self.kernels.stored_ranks.clear();
        self.categories.clear();
        match self.node.options.reader.by_row {
            Layout::Dense(packed) => self.search_dense(simd, packed, samples, state, control)?,
            Layout::Sparse(matrix) => self.search_sparse(matrix, samples, control)?,
        }
        let node_weight = self.node.sums.weight;
        let Some(candidate) = self.node.best.winner(node_weight) else { return Ok(None) };
        let improvement = self.node.sums.improvement(candidate.cut.gain);
        Ok(Some(Winner { candidate, node_weight, improvement: Some(improvement) }))
    }

    fn search_sparse(&mut self, matrix: &SparseRows, samples: Samples, control: Control) -> Result<()> {
        let node = &mut self.node;
        let sweep = &mut self.kernels.sweep;
        self.sparse_draw.draw(
            node.options.reader.columns,
            matrix,
            samples.rows(),
            node.key,
            |feature, pairs| {
                std::mem::swap(&mut sweep.pairs, pairs);
                sweep.search_pairs(node, samples, feature, control)
            },
        )
    }

    /// Draws `max_features` features and searches them. In one case, it then draws as many again.
    #[inline(always)]
    fn search_dense<S: Simd>(
        &mut self,
        simd: S,
        packed: &PackedRows,
        samples: Samples,
        state: &mut NodeState,
        control: Control,
    ) -> Result<()> {
        let SearchOptions { reader, params, .. } = self.node.options;
        let mut n_searched = 0;
        loop {
            let n_wanted = params.max_features.saturating_add(n_searched);
            let n_drawn =
                self.dense_draw.draw(simd, reader, samples.rows(), state.key, &mut state.constants, n_wanted);
            if n_searched > 0 {
                self.dense_draw.drawn.copy_within(n_searched..n_drawn, 0);
            }
            let n_new = n_drawn - n_searched;
            self.search_drawn(simd, packed, samples, state, n_new, control)?;
            // A category that fails to beat chance must not end a branch that other features could go on with. In
            // a small node it may: drawing again there mostly finds noise, and probabilities of 0 and 1.
            let draws_again = self.node.best.is_empty()
                && samples.len() >= MIN_TRUSTED_ROWS
                && n_drawn == n_wanted
                && self.dense_draw.drawn[..n_new]
                    .iter()
                    .any(|&feature| reader.column(feature).has_many_levels());
            if !draws_again {
                return Ok(());
            }
            n_searched = n_drawn;
        }
    }

    /// Searches the first `n_features` of the draw.
    #[inline(always)]
    fn search_drawn<S: Simd>(
        &mut self,
        simd: S,
        packed: &PackedRows,
        samples: Samples,
        state: &NodeState,
        n_features: usize,
        control: Control,
    ) -> Result<()> {
        let node = &mut self.node;
        // Categories and constrained features go last, when there is most to beat and they may be skipped.
        let mut n_batched = n_features;
        if let Some(is_searched_alone) = &node.options.is_searched_alone {
            let drawn = &mut self.dense_draw.drawn[..n_features];
            n_batched = 0;
            for index in 0..n_features {
                let is_batched = !is_searched_alone[drawn[index] as usize];
                drawn.swap(index, n_batched);
                n_batched += usize::from(is_batched);
            }
        }
        self.kernels.search(simd, node, packed, samples, self.dense_draw.first(n_batched), control)?;

        for &feature in &self.dense_draw.drawn[n_batched..n_features] {
            control.check()?;
            if !node.options.reader.column(feature).has_sets {
                self.kernels.sweep.search_dense(node, samples, feature, control)?;
            } else if self.categories.could_win(node, feature) {
                node.lay_out_packing();
                node.pack_all_rows(simd, samples);
                self.categories.search(node, &mut self.kernels.sweep, samples, state, feature, control)?;
            }
        }
        Ok(())
    }
}
