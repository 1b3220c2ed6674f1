//! Grows one tree: when a node stops, and in what order nodes are split. It holds no formulas.
//!
//! A node's fate depends on its rows and its key alone, so every order of growth gives the same tree.

mod order;

use std::ops::Range;
use std::sync::Arc;

pub(crate) use order::grow;

use crate::support::error::Result;
use crate::support::parallel::Control;
use crate::support::rng::derive;
use crate::train::criterion::Summariser;
use crate::train::params::TreeParams;
use crate::train::rows::RowPartition;
use crate::train::split::{AppliedSplit, NodeState, Reader, Splitter};
use crate::tree::{Criterion, Shape, Summary, Tree, TreeBuilder};

/// What all the trees of a fit are grown from.
#[derive(Debug, Clone, Copy)]
pub(crate) struct FitContext<'a> {
    pub reader: &'a Reader<'a>,
    pub shape: &'a Arc<Shape>,
    pub params: &'a TreeParams,
    /// Whether the trees draw their rows or their cuts at random, and so are meant to be averaged.
    pub is_randomised: bool,
}

/// What all the nodes of one tree share.
#[derive(Debug, Clone, Copy)]
pub(crate) struct TreeContext<'a> {
    /// The weight of the root.
    pub weight: f64,
    /// The caller's weight for each unit of that.
    pub weight_unit: f64,
    pub control: Control<'a>,
}

/// A node that is not yet a split or a leaf.
#[derive(Debug, Clone)]
struct OpenNode {
    /// Where its rows are in the stock.
    rows: Range<usize>,
    place: NodeState,
    depth: usize,
}

/// One thread's buffers for growing trees.
pub(crate) struct Grower<'a> {
    params: &'a TreeParams,
    splitter: Splitter<'a>,
    summariser: Summariser,
    builder: TreeBuilder,
}

impl<'a> Grower<'a> {
    pub fn new(FitContext { reader, shape, params, is_randomised }: FitContext<'a>) -> Self {
        Self {
            params,
            splitter: Splitter::new(reader, &shape.outputs, params, is_randomised),
            summariser: Summariser::new(params.criterion, &shape.outputs),
            builder: TreeBuilder::new(Arc::clone(shape), params.criterion),
        }
    }

    /// Splits a node and gives its children, unless it is to be a leaf. The splitter then has the division.
    #[inline(always)]
    fn expand(
        &mut self,
        stock: &mut RowPartition,
        bud: &mut OpenNode,
        plot: &TreeContext,
    ) -> Result<Option<[OpenNode; 2]>> {
        let (params, Range { start, end }) = (self.params, bud.rows.clone());
        let rows = end - start;
        if rows < params.min_samples_split
            || rows / 2 < params.min_samples_leaf
            || bud.depth >= params.max_depth
            || !self.splitter.split((stock, &bud.rows), &mut bud.place, plot.weight, &plot.control)?
        {
            return Ok(None);
        }
        let AppliedSplit { ref rule, n_left, is_swapped, .. } = self.splitter.division;
        let (left, right) = if is_swapped { (end - n_left, start) } else { (start, start + n_left) };
        let child = |rows, side| OpenNode {
            rows,
            place: NodeState { key: derive(bud.place.key, side), ..bud.place },
            depth: bud.depth + 1,
        };
        let mut children = [child(left..left + n_left, 0), child(right..right + rows - n_left, 1)];
        let direction = params.monotonic.get(rule.feature()).copied().unwrap_or(0);
        if direction != 0 {
            // Neither side may cross the midpoint of their predictions from here on.
            let [left, right] =
                children.clone().map(|child| bounded(self.summarise(stock, &child), params.criterion));
            let lower = usize::from(direction < 0);
            for (side, child) in children.iter_mut().enumerate() {
                let [low, high] = child.place.bounds;
                child.place.bounds =
                    if side == lower { [low, left.midpoint(right)] } else { [left.midpoint(right), high] };
            }
        }
        Ok(Some(children))
    }

    /// What a node would be as a leaf.
    #[inline]
    fn summarise(&mut self, stock: &RowPartition, bud: &OpenNode) -> &Summary {
        summarise(&mut self.summariser, self.params, stock, bud)
    }

    /// The node's summary, if a split's does not follow from its leaves'.
    #[inline]
    fn kept_summary(&mut self, stock: &RowPartition, bud: &OpenNode) -> Option<Summary> {
        let is_kept = self.params.criterion == Criterion::AbsoluteError || !self.params.monotonic.is_empty();
        is_kept.then(|| self.summarise(stock, bud).clone())
    }

    /// Grows the whole subtree of a node, depth first.
    fn subtree(&mut self, stock: &mut RowPartition, mut root: OpenNode, plot: TreeContext) -> Result<Tree> {
        root.place.known = 0;
        self.builder.clear();
        let mut stack = vec![root];
        while let Some(mut bud) = stack.pop() {
            loop {
                let summary = self.kept_summary(stock, &bud);
                match self.expand(stock, &mut bud, &plot)? {
                    Some([left, right]) => {
                        self.builder.split(&self.splitter.division.rule, summary.as_ref());
                        stack.push(right);
                        bud = left;
                    }
                    None => {
                        break self.builder.leaf(summarise(&mut self.summariser, self.params, stock, &bud));
                    }
                }
            }
        }
        self.builder.finish(plot.weight_unit)
    }
}

/// The prediction that monotonic constraints apply to: the number, or the share of class 1.
fn bounded(summary: &Summary, criterion: Criterion) -> f64 {
    let channel = u32::from(criterion.is_for_classes());
    summary.values.iter().find(|entry| entry.0 == channel).map_or(0.0, |entry| entry.1)
}

#[inline(always)]
fn summarise<'a>(
    summariser: &'a mut Summariser,
    params: &TreeParams,
    stock: &RowPartition,
    bud: &OpenNode,
) -> &'a Summary {
    let summary = summariser.summarise(stock.node(bud.rows.clone()));
    if !params.monotonic.is_empty() {
        let value = bounded(summary, params.criterion);
        let allowed = value.clamp(bud.place.bounds[0], bud.place.bounds[1]);
        if allowed != value {
            let is_share = params.criterion.is_for_classes();
            summary.values =
                if is_share { vec![(0, 1.0 - allowed), (1, allowed)] } else { vec![(0, allowed)] };
        }
    }
    summary
}
