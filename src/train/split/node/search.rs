//! The node that is being searched.

use fearless_simd::Simd;

use super::options::SearchOptions;
use super::state::NodeState;
use crate::data::Outputs;
use crate::support::cpu::vectorised;
use crate::train::criterion::{Medians, NodeSums};
use crate::train::rows::Samples;
use crate::train::split::candidate::{BestSplit, SplitLimits};
use crate::train::split::histogram::{NodeContext, Packing};
use crate::tree::Criterion;

/// The search of one node. Kernels read the node from it, and offer their candidates to `best`.
///
/// Everything but `options` is valid only after [`open`](Self::open) has returned `true`.
pub struct NodeSearch<'a> {
    pub options: SearchOptions<'a>,
    /// The source of the node's randomness.
    pub key: u64,
    pub sums: NodeSums,
    /// The same sums in packed words. They are laid out and packed only once something needs them.
    pub packing: Packing,
    /// The cursor for absolute error. Under other criteria it is unused.
    pub medians: Medians,
    pub limits: SplitLimits,
    pub best: BestSplit,
    /// The node's impurity, if it has been computed.
    known_impurity: Option<f64>,
}

impl<'a> NodeSearch<'a> {
    pub fn new(options: SearchOptions<'a>, outputs: &Outputs) -> Self {
        let criterion = options.params.criterion;
        Self {
            options,
            key: 0,
            sums: NodeSums::new(criterion, outputs),
            packing: Packing::default(),
            medians: Medians::default(),
            limits: SplitLimits::default(),
            best: BestSplit::new(criterion == Criterion::GainRatio),
            known_impurity: None,
        }
    }

    /// Takes up a node of a tree of this weight. Returns `false` if its targets are all alike.
    #[inline(always)]
    pub fn open<S: Simd>(&mut self, simd: S, samples: Samples, state: &NodeState, tree_weight: f64) -> bool {
        if !self.sums.open(simd, samples) {
            return false;
        }
        let params = self.options.params;
        let min_weight = params.min_weight_fraction_leaf * tree_weight;
        self.limits = SplitLimits::new(&self.sums, params.min_samples_leaf, min_weight, state.bounds);
        self.key = state.key;
        self.known_impurity = None;
        if params.criterion == Criterion::AbsoluteError {
            self.medians.open(&self.sums);
            self.known_impurity = Some(self.medians.impurity);
        }
        self.best.clear();
        self.packing.clear();
        true
    }

    #[inline(always)]
    pub fn criterion(&self) -> Criterion {
        self.sums.criterion
    }

    /// Lays out `packing`, unless that is done.
    #[inline(always)]
    pub fn lay_out_packing(&mut self) {
        self.packing.lay_out(&self.sums, self.limits.counts_rows());
    }

    /// Packs all the node's rows, unless that is done. The packing must be laid out.
    #[inline(always)]
    pub fn pack_all_rows<S: Simd>(&mut self, simd: S, samples: Samples) {
        self.packing.pack(simd, &self.sums, samples, 0..samples.len());
    }

    /// The node's impurity, in the units of a gain. With numbers, the first call takes a pass over the rows.
    #[inline(never)]
    pub fn impurity(&mut self) -> f64 {
        let cpu = self.options.params.cpu;
        *self.known_impurity.get_or_insert_with(|| vectorised!(cpu, simd => self.sums.impurity(simd)))
    }

    /// The node's impurity, if that costs nothing.
    #[inline(always)]
    pub fn known_impurity(&self) -> Option<f64> {
        self.known_impurity
    }

    /// The key of a feature's random choices in this node.
    pub fn feature_key(&self, feature: u32) -> u64 {
        self.options.feature_key(self.key, feature)
    }

    /// A view of the node for scoring a table.
    #[inline(always)]
    pub fn context<'s>(&'s self, samples: Samples<'s>) -> NodeContext<'s> {
        NodeContext {
            sums: &self.sums,
            samples,
            packing: &self.packing,
            limits: &self.limits,
            floor: self.best.floor(),
        }
    }
}
