//! Grows one tree: when a node stops, and in what order nodes are split. It holds no formulas.
//!
//! A node's fate depends on its rows and its key alone, so every order of growth gives the same tree.

mod order;

use std::sync::Arc;

pub(crate) use order::grow;

use crate::criterion::{Responses, Sample, Summariser};
use crate::rng::derive;
use crate::split::{Place, Splitter};
use crate::tree::{Rule, Shape, Summary, Tree, TreeBuilder};
use crate::{Control, Criterion, Features, Result, TreeParams};

/// What all the trees of a fit are grown from.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Ground<'a> {
    pub features: &'a Features,
    pub shape: &'a Arc<Shape>,
    pub params: &'a TreeParams,
}

/// What all the nodes of one tree share.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Plot<'a> {
    pub responses: Responses<'a>,
    /// The weight of the root.
    pub weight: f64,
    /// The caller's weight for each unit of that.
    pub weight_unit: f64,
    pub control: Control<'a>,
}

/// A node that is not yet a split or a leaf.
#[derive(Debug)]
struct Bud<'s> {
    samples: &'s mut [Sample],
    place: Place,
    depth: usize,
}

/// A node that was split.
struct Fork<'s> {
    rule: Rule,
    /// The fall in impurity, times the tree's weight.
    improvement: f64,
    children: [Bud<'s>; 2],
}

/// One thread's buffers for growing trees.
pub(crate) struct Grower<'a> {
    params: &'a TreeParams,
    splitter: Splitter<'a>,
    summariser: Summariser,
    builder: TreeBuilder,
}

impl<'a> Grower<'a> {
    pub fn new(Ground { features, shape, params }: Ground<'a>) -> Self {
        Self {
            params,
            splitter: Splitter::new(features, &shape.outputs, params),
            summariser: Summariser::new(params.criterion, &shape.outputs),
            builder: TreeBuilder::new(Arc::clone(shape)),
        }
    }

    /// Splits a node, or gives it back if it is to be a leaf.
    #[inline]
    fn expand<'s>(&mut self, mut bud: Bud<'s>, plot: Plot) -> Result<std::result::Result<Fork<'s>, Bud<'s>>> {
        let (params, rows) = (self.params, bud.samples.len());
        if rows < params.min_samples_split
            || rows / 2 < params.min_samples_leaf
            || bud.depth >= params.max_depth
        {
            return Ok(Err(bud));
        }
        let min_weight = params.min_weight_fraction_leaf * plot.weight;
        let Some(split) =
            self.splitter.search((bud.samples, plot.responses), &mut bud.place, min_weight, plot.control)?
        else {
            return Ok(Err(bud));
        };
        let (improvement, least) =
            (self.splitter.improvement(&split), params.min_impurity_decrease * plot.weight);
        if least > 0.0 && improvement < least * (1.0 - 1e-9) {
            return Ok(Err(bud));
        }
        let (rule, n_left) = self.splitter.partition(&split, bud.samples);
        let (left, right) = bud.samples.split_at_mut(n_left);
        let child = |samples, side| Bud {
            samples,
            place: Place { key: derive(bud.place.key, side), ..bud.place },
            depth: bud.depth + 1,
        };
        let mut children = [child(left, 0), child(right, 1)];
        let direction = params.monotonic.get(rule.feature()).copied().unwrap_or(0);
        if direction != 0 {
            // Neither side may cross the midpoint of their predictions from here on.
            let [left, right] =
                children.each_ref().map(|child| bounded(self.summarise(child, plot), params.criterion));
            let lower = usize::from(direction < 0);
            children[lower].place.bounds[1] = left.midpoint(right);
            children[1 - lower].place.bounds[0] = left.midpoint(right);
        }
        Ok(Ok(Fork { rule, improvement, children }))
    }

    /// What a node would be as a leaf.
    #[inline]
    fn summarise(&mut self, bud: &Bud, plot: Plot) -> &Summary {
        summarise(&mut self.summariser, self.params, bud, plot)
    }

    /// The node's summary, if a split's does not follow from its leaves'.
    #[inline]
    fn kept_summary(&mut self, bud: &Bud, plot: Plot) -> Option<Summary> {
        let is_kept = self.params.criterion == Criterion::AbsoluteError || !self.params.monotonic.is_empty();
        is_kept.then(|| self.summarise(bud, plot).clone())
    }

    /// Grows the whole subtree of a node, depth first.
    fn subtree(&mut self, mut root: Bud, plot: Plot) -> Result<Tree> {
        root.place.known = 0;
        self.builder.clear();
        let mut stack = vec![root];
        while let Some(mut bud) = stack.pop() {
            loop {
                let summary = self.kept_summary(&bud, plot);
                match self.expand(bud, plot)? {
                    Ok(Fork { rule, children: [left, right], .. }) => {
                        self.builder.split(&rule, summary.as_ref());
                        stack.push(right);
                        bud = left;
                    }
                    Err(leaf) => {
                        break self.builder.leaf(summarise(&mut self.summariser, self.params, &leaf, plot));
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

#[inline]
fn summarise<'a>(summariser: &'a mut Summariser, params: &TreeParams, bud: &Bud, plot: Plot) -> &'a Summary {
    let summary = summariser.summarise(bud.samples, plot.responses);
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
