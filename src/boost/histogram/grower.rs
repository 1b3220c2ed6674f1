//! Grows one tree, best split first, on a team of threads.
//!
//! A split takes two jobs. First each shard divides its rows, and loads those of the smaller child. Then each searcher
//! completes that child's histogram, takes it from the parent's to get the larger child's, and searches both.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use super::allowed::FeatureChooser;
use super::cell::Cell;
use super::feature::{Bins, Feature};
use super::grid::{Grid, Totals};
use super::layout::BinnedTable;
use super::node::{Cut, Limits, OpenNode, Split};
use super::searcher::{Search, Searcher};
use super::shard::{Shard, Use};
use crate::boost::derivatives::Derivatives;
use crate::boost::draft::{Bounds, Draft, DraftNode};
use crate::boost::params::HistogramParams;
use crate::boost::rows::{WORD_ROWS, parts};
use crate::boost::step::{Grower, Round};
use crate::ensemble::Ensemble;
use crate::forest::splits_in_runs;
use crate::support::cpu::{Cpu, vectorised};
use crate::support::error::Result;
use crate::support::memory::{CollectFallibly, GrowFallibly, zeros};
use crate::support::parallel::Control;
use crate::support::rng::derive;
use crate::support::team::Team;
use crate::tree::Rule;

/// Shards have cells of their own only up to this many, which stay in the second-level cache.
const MAX_SHARD_CELLS: usize = 32_768;
/// They fill those for a node that adds to each cell this many times. For a smaller node, it is quicker to pass its rows
/// between the threads than their cells.
const MIN_ADDS_TO_FILL: f64 = 8.0;
/// A histogram is kept for subtraction if filling it took this many steps for each cell. That also bounds the memory of
/// all those kept by the size of the table.
const MIN_ADDS_TO_KEEP: f64 = 1.5;
/// A larger penalty than this many steps is as good as infinite beside the Hessians, and could overflow the scan's floats.
const MAX_PENALTY: f64 = (1u64 << 56) as f64;

/// A node of the tree that is being grown.
struct Node {
    totals: Totals,
    depth: usize,
    key: u64,
    bounds: Bounds,
    /// The different features that are split above it, if that matters.
    path: Vec<usize>,
    /// Where its histogram is kept.
    slot: Option<usize>,
    /// The best split that it could take, and that split's gain.
    best: Option<(Split, f64)>,
    /// Once it has taken that split, its left child. The right one is the next node.
    left: Option<usize>,
}

impl Node {
    fn new(totals: Totals, depth: usize, key: u64, bounds: Bounds, path: Vec<usize>) -> Self {
        Self { totals, depth, key, bounds, path, slot: None, best: None, left: None }
    }
}

/// The independent uses of a node's key. The sides of its split are 0 and 1.
const FEATURES_STREAM: u64 = 2;
const SEARCH_STREAM: u64 = 3;

/// What holds for all the nodes of one tree.
#[derive(Clone, Copy)]
struct TreeFit<'a> {
    round: Round<'a>,
    grid: &'a Grid<'a>,
    limits: Limits<'a>,
}

pub(super) struct HistogramGrower<C: Cell> {
    table: Arc<BinnedTable>,
    params: Arc<HistogramParams>,
    cpu: Cpu,
    shards: Vec<Shard<C>>,
    searchers: Vec<Searcher<C>>,
    /// The fewest rows for which the shards fill their own cells, and for which a histogram is kept.
    min_rows_to_fill: i64,
    min_rows_to_keep: i64,
    chooser: Option<FeatureChooser>,
    allowed: [Vec<bool>; 2],
    nodes: Vec<Node>,
    /// The leaves that have a split, by the bits of its merit. The earliest wins a tie.
    queue: BinaryHeap<(u64, Reverse<usize>)>,
    n_slots: usize,
    free_slots: Vec<usize>,
}

impl<C: Cell> HistogramGrower<C> {
    pub fn new(table: Arc<BinnedTable>, params: &HistogramParams, cpu: Cpu, team_size: usize) -> Self {
        let rows_per_add = table.n_cells() as f64 / table.cells_per_row();
        let has_cells = table.n_cells() <= MAX_SHARD_CELLS;
        Self {
            shards: parts(table.n_rows, team_size).map(|rows| Shard::new(&table, rows, has_cells)).collect(),
            searchers: Searcher::share_out(&table, team_size),
            min_rows_to_fill: if has_cells { (MIN_ADDS_TO_FILL * rows_per_add) as i64 } else { i64::MAX },
            min_rows_to_keep: (MIN_ADDS_TO_KEEP * rows_per_add) as i64,
            chooser: FeatureChooser::new(&table.features, params),
            allowed: Default::default(),
            nodes: Vec::new(),
            queue: BinaryHeap::new(),
            n_slots: 0,
            free_slots: Vec::new(),
            params: Arc::new(params.clone()),
            table,
            cpu,
        }
    }

    /// How the shards should load a node of this many rows for a search.
    fn purpose(&self, n_rows: i64) -> Use {
        if n_rows >= self.min_rows_to_fill { Use::Fill } else { Use::Keep }
    }

    /// Has the shards load a node, after making the split that it comes from if that is given.
    fn load(
        &mut self,
        tree: TreeFit,
        split: Option<(usize, &Split)>,
        node: usize,
        purpose: Use,
        team: &mut Team,
    ) -> Totals {
        let Self { table, cpu, shards, .. } = self;
        let (table, cpu) = (&**table, *cpu);
        let (grid, bag) = (tree.grid, tree.round.bag);
        let split = split.map(|(parent, split)| (parent, &table.features[split.feature], split.cut.clone()));
        team.for_each(shards, move |shard| {
            vectorised!(cpu, simd => {
                match &split {
                    Some((parent, feature, cut)) => shard.partition.split(simd, *parent, feature, cut),
                    None if node == 0 => shard.partition.reset(),
                    None => {}
                }
                shard.load(simd, table, grid, bag, node, purpose);
            });
        });
        shards.iter().fold(Totals::default(), |totals, shard| totals + shard.totals)
    }

    /// Whether a node of this depth and this many rows could have children.
    fn may_split(&self, depth: usize, n_rows: i64) -> bool {
        depth < self.params.max_depth && n_rows as usize / 2 >= self.params.min_samples_leaf
    }

    /// Searches the node that was last loaded, and any sibling that has its parent's slot. Queues their splits.
    fn search(
        &mut self,
        tree: TreeFit,
        loaded: usize,
        sibling: Option<usize>,
        purpose: Use,
        team: &mut Team,
    ) {
        let n_rows = self.nodes[loaded].totals.coarse.rows;
        let is_open = self.may_split(self.nodes[loaded].depth, n_rows);
        if is_open && n_rows >= self.min_rows_to_keep {
            self.nodes[loaded].slot = self.free_slots.pop().or_else(|| {
                self.n_slots += 1;
                Some(self.n_slots - 1)
            });
        }
        let searched = [is_open.then_some(loaded), sibling];
        if let Some(chooser) = &mut self.chooser {
            for (node, allowed) in searched.iter().zip(&mut self.allowed) {
                node.iter().for_each(|&node| {
                    chooser.choose(
                        &self.nodes[node].path,
                        derive(self.nodes[node].key, FEATURES_STREAM),
                        allowed,
                    )
                });
            }
        }
        let open = [0, 1].map(|which| {
            let node = &self.nodes[searched[which]?];
            let allowed = self.chooser.as_ref().map(|_| &self.allowed[which][..]);
            Some(OpenNode { allowed, ..Self::open(node, tree) })
        });
        let search = Search {
            loaded: open[0],
            slot: self.nodes[loaded].slot,
            sibling: open[1].zip(sibling.and_then(|node| self.nodes[node].slot)),
            is_filled: purpose == Use::Fill,
        };
        let (table, shards, cpu) = (&*self.table, &self.shards[..], self.cpu);
        team.for_each(
            &mut self.searchers,
            move |searcher| vectorised!(cpu, simd => searcher.search(simd, table, shards, &search)),
        );

        for (which, index) in
            searched.into_iter().enumerate().filter_map(|(which, node)| Some((which, node?)))
        {
            let mut best = None;
            self.searchers
                .iter()
                .flat_map(|searcher| searcher.best[which].clone())
                .for_each(|split| split.challenge(&mut best));
            let node = &mut self.nodes[index];
            let open = Self::open(node, tree);
            let direction = |split: &Split| open.direction(table.features[split.feature].column);
            node.best =
                best.and_then(|split| open.gain(split.left, direction(&split)).map(|gain| (split, gain)));
            if let Some((split, gain)) = &node.best {
                let merit = if matches!(split.cut, Cut::Levels { .. }) { split.merit } else { *gain };
                self.queue.push((merit.to_bits(), Reverse(index)));
            }
            if node.best.is_none() || node.totals.coarse.rows < self.min_rows_to_keep {
                self.free_slots.extend(node.slot.take());
            }
        }
    }

    fn open<'a>(node: &Node, tree: TreeFit<'a>) -> OpenNode<'a> {
        OpenNode {
            limits: tree.limits,
            total: node.totals.coarse,
            bounds: node.bounds,
            squared_gradients: tree.grid.squared_gradients(&node.totals),
            allowed: None,
            key: derive(node.key, SEARCH_STREAM),
        }
    }

    /// Splits a leaf, and searches its children unless it `is_last`.
    fn split(&mut self, tree: TreeFit, index: usize, is_last: bool, team: &mut Team) {
        let (split, gain) = self.nodes[index].best.take().expect("only nodes that have a split are queued");
        let parent = Self::open(&self.nodes[index], tree);
        let sides = [split.left, parent.total - split.left];
        let left = self.nodes.len();
        let smaller = usize::from(sides[1].rows < sides[0].rows);
        let depth = self.nodes[index].depth + 1;
        let is_open = sides.map(|side| !is_last && self.may_split(depth, side.rows));
        // The larger child takes over the parent's histogram, if that was kept and the child will be searched.
        let subtracts = is_open[1 - smaller] && self.nodes[index].slot.is_some();
        let purpose =
            if subtracts || is_open[smaller] { self.purpose(sides[smaller].rows) } else { Use::Totals };

        let mut totals = [self.load(tree, Some((index, &split)), left + smaller, purpose, team); 2];
        debug_assert_eq!(totals[0].coarse, sides[smaller]);
        totals[1 - smaller] = self.nodes[index].totals - totals[smaller];
        let direction = parent.direction(self.table.features[split.feature].column);
        let bounds = parent.bounds.divide(direction, sides.map(|side| parent.value_of(side)));
        let path = self
            .chooser
            .as_ref()
            .map_or(Vec::new(), |chooser| chooser.extend_path(&self.nodes[index].path, split.feature));
        let key = self.nodes[index].key;
        let child = |side: usize| {
            Node::new(totals[side], depth, derive(key, side as u64), bounds[side], path.clone())
        };
        self.nodes.extend_fallibly([0, 1].map(child));
        self.nodes[index].left = Some(left);
        self.nodes[index].best = Some((split, gain));

        let larger = left + 1 - smaller;
        let slot = self.nodes[index].slot.take();
        if subtracts {
            self.nodes[larger].slot = slot;
        } else {
            self.free_slots.extend_fallibly(slot);
        }
        if purpose != Use::Totals {
            self.search(tree, left + smaller, subtracts.then_some(larger), purpose, team);
        }
        if is_open[1 - smaller] && !subtracts {
            let purpose = self.purpose(sides[1 - smaller].rows);
            self.load(tree, None, larger, purpose, team);
            self.search(tree, larger, None, purpose, team);
        }
    }

    /// The grown tree. A node's impurity is the gain of the splits below it, for each unit of its weight, so that the
    /// decrease in impurity at a split is its gain.
    fn draft(&self, grid: &Grid, has_bag: bool) -> Draft {
        let mut gains: Vec<f64> = zeros(self.nodes.len());
        let mut nodes = Vec::new();
        nodes.resize_fallibly(self.nodes.len(), DraftNode::default());
        for (index, node) in self.nodes.iter().enumerate().rev() {
            let split = node.left.zip(node.best.as_ref()).map(|(left, (split, gain))| {
                gains[index] = gain + gains[left] + gains[left + 1];
                let feature = &self.table.features[split.feature];
                // Rows outside a bag have already gone the cut's way, so it must stand if any of them could care.
                let is_settled =
                    has_bag && (feature.cells.has_missing || matches!(split.cut, Cut::Levels { .. }));
                let is_left_heavier = (!is_settled).then(|| nodes[left].weight > nodes[left + 1].weight);
                rule(feature, &split.cut, left, is_left_heavier)
            });
            let weight = grid.weight(&node.totals);
            nodes[index] = DraftNode {
                split,
                rows: node.totals.coarse.rows as u32,
                weight,
                impurity: grid.gain_per_weight(gains[index], weight),
                value: grid.step(&node.totals, self.params.l2_regularization),
            };
        }
        Draft { nodes }
    }
}

/// A cut as a rule on the matrix's own values, with the children in the rule's order. What the node has not seen goes to
/// the heavier child, if `is_left_heavier` says which that is.
fn rule(
    feature: &Feature,
    cut: &Cut,
    left_child: usize,
    is_left_heavier: Option<bool>,
) -> (Rule, [usize; 2]) {
    match (&feature.bins, cut) {
        (Bins::Edges(edges), &Cut::Threshold { bin, missing_left, has_missing }) => {
            let threshold = edges.get(bin as usize).copied().unwrap_or(f64::INFINITY);
            let missing_left = is_left_heavier.filter(|_| !has_missing).unwrap_or(missing_left);
            (
                Rule::Threshold { feature: feature.column, threshold, missing_left },
                [left_child, left_child + 1],
            )
        }
        (Bins::Levels { levels, .. }, Cut::Levels { left, right }) => {
            let is_swapped = !right.is_empty() && is_left_heavier == Some(true);
            let (codes, children) = if is_swapped {
                (right, [left_child + 1, left_child])
            } else {
                (left, [left_child, left_child + 1])
            };
            let mut left = codes.iter().map(|&code| levels[code as usize]).collect_fallibly();
            left.sort_unstable();
            (Rule::Levels { feature: feature.column, left }, children)
        }
        _ => unreachable!("a feature is cut as its bins are"),
    }
}

impl<C: Cell> Grower for HistogramGrower<C> {
    type Float = f32;

    fn grow(
        &mut self,
        round: Round,
        derivatives: &Derivatives<f32>,
        key: u64,
        team: &mut Team,
    ) -> Result<Draft> {
        let params = Arc::clone(&self.params);
        let grid = Grid::new::<C>(derivatives, &round.rows.weights);
        let limits = Limits {
            penalty: grid.hessian_steps(params.l2_regularization).min(MAX_PENALTY),
            min_rows: params.min_samples_leaf.min(round.rows.len) as i64,
            min_hessian: grid.min_hessian(round.rows.len),
            monotonic: &params.monotonic,
            is_random: params.random_splits,
            is_noisy: !round.rows.weights.are_whole,
        };
        let tree = TreeFit { round, grid: &grid, limits };
        self.queue.clear();
        self.free_slots.clear();
        self.free_slots.extend((0..self.n_slots).rev());

        let purpose = self.purpose(round.rows.len as i64);
        let totals = self.load(tree, None, 0, purpose, team);
        self.nodes.clear();
        self.nodes.push(Node::new(totals, 0, key, Bounds::NONE, Vec::new()));
        if totals.coarse.hessian / 2 >= limits.min_hessian {
            self.search(tree, 0, None, purpose, team);
        }
        for n_leaves in 2..=params.max_leaf_nodes {
            let Some((_, Reverse(node))) = self.queue.pop() else { break };
            round.control.check()?;
            self.split(tree, node, n_leaves == params.max_leaf_nodes, team);
        }
        Ok(self.draft(&grid, round.bag.is_some()))
    }

    fn list_rows(&self, leaf: usize, rows: &mut Vec<u32>) {
        self.shards
            .iter()
            .for_each(|shard| vectorised!(self.cpu, simd => shard.partition.list(simd, leaf, rows)));
    }

    fn add_values(&mut self, draft: &Draft, sums: &mut [f64], team: &mut Team) {
        let leaves = draft.nodes.iter().enumerate().filter(|(_, node)| node.split.is_none());
        let leaves = leaves.map(|(leaf, node)| (leaf, node.value)).collect_fallibly();
        let shard_rows = self.shards[0].partition.range.len().next_multiple_of(WORD_ROWS);
        let mut parts: Vec<_> = self.shards.iter().zip(sums.chunks_mut(shard_rows)).collect();
        team.for_each(
            &mut parts,
            |(shard, sums)| vectorised!(self.cpu, simd => shard.partition.add_values(simd, &leaves, sums)),
        );
    }

    fn merged_splits(&self, ensemble: &Ensemble, control: Control) -> Result<Vec<(usize, f64)>> {
        let runs = self.table.features.iter().map(|feature| (feature.column, feature.merged_runs.clone()));
        splits_in_runs(ensemble, runs, self.table.n_sampled, control)
    }
}
