//! One thread's share of the features: it keeps their histograms, and searches them for each node's best split.

use std::ops::Range;

use fearless_simd::Simd;

use super::category::CategorySearch;
use super::cell::{Aligned, Cell};
use super::cumulative::{Histogram, accumulate, planes_len, subtract};
use super::feature::{Bins, Feature};
use super::fill::{Block, blocks};
use super::layout::{BinnedTable, Group};
use super::node::{OpenNode, Split, beats};
use super::shard::Shard;
use super::threshold::{Scanner, random_split};
use crate::support::cpu::kernel;

/// What a search costs for each cell, beside 1 for adding a row to one. Only the threads' balance depends on it.
const SEARCH_COST: f64 = 1.0;
/// A node in the middle of a tree has about this share of the rows to add.
const USUAL_SHARE: f64 = 0.07;

/// The search of the node whose rows the shards have loaded, and perhaps of its sibling.
pub(super) struct Search<'a> {
    /// The loaded node, unless it is too small to split.
    pub loaded: Option<OpenNode<'a>>,
    /// Where to keep its histogram, if anywhere.
    pub slot: Option<usize>,
    /// The sibling, and the slot of their parent's histogram, which becomes the sibling's.
    pub sibling: Option<(OpenNode<'a>, usize)>,
    /// Whether each shard has added up its own rows already.
    pub is_filled: bool,
}

/// What the leader reads comes first, in one pair of cache lines.
#[repr(C, align(128))]
pub(super) struct Searcher<C: Cell> {
    /// After a search, the best splits among its features of the loaded node and of the sibling.
    pub best: [Option<Split>; 2],
    /// Each is filled, accumulated and searched in one go, while its cells are in cache. With it is where its planes lie in
    /// a slot.
    blocks: Vec<(Block, Range<usize>)>,
    /// One block's cells. They are all zero between searches.
    cells: Aligned<C>,
    /// The histograms that are kept for subtraction.
    slots: Vec<Aligned<C::Sum>>,
    /// One block's planes, for a histogram that is not kept.
    unkept: Aligned<C::Sum>,
    categories: CategorySearch,
}

impl<C: Cell> Searcher<C> {
    /// Divides a table's groups among at most this many searchers, in runs of about equal cost.
    pub fn share_out(table: &BinnedTable, n_searchers: usize) -> Vec<Self> {
        let cost = |group: &Group| {
            group.cells_per_row * USUAL_SHARE * table.n_rows as f64 + SEARCH_COST * group.n_cells as f64
        };
        let mut cost_left: f64 = table.groups.iter().map(cost).sum();
        let mut searchers = Vec::new();
        let mut end = 0;
        while end < table.groups.len() {
            let start = end;
            let n_left = n_searchers - searchers.len();
            let share = cost_left / n_left as f64;
            let mut taken = 0.0;
            while table
                .groups
                .get(end)
                .is_some_and(|group| end == start || n_left == 1 || taken + cost(group) / 2.0 <= share)
            {
                taken += cost(&table.groups[end]);
                end += 1;
            }
            cost_left -= taken;
            searchers.push(Self::new(table, start..end));
        }
        searchers
    }

    fn new(table: &BinnedTable, groups: Range<usize>) -> Self {
        let mut planes = 0..0;
        let place = |block: Block| {
            planes = planes.end..planes.end + planes_len::<C>(&table.groups[block.groups.clone()]);
            (block, planes.clone())
        };
        let blocks: Vec<_> = blocks(table, groups).into_iter().map(place).collect();
        Self {
            cells: Aligned::zeros(blocks.iter().map(|(block, _)| block.space.len()).max().unwrap_or(0)),
            unkept: Aligned::zeros(blocks.iter().map(|(_, planes)| planes.len()).max().unwrap_or(0)),
            slots: Vec::new(),
            categories: CategorySearch::default(),
            best: [None, None],
            blocks,
        }
    }

    /// Sets `best`.
    #[inline(always)]
    pub fn search<S: Simd>(&mut self, simd: S, table: &BinnedTable, shards: &[Shard<C>], search: &Search) {
        let Self { blocks, cells, slots, unkept, categories, .. } = self;
        let mut best = [None, None];
        if search.slot == Some(slots.len()) {
            slots.push(Aligned::zeros(blocks[blocks.len() - 1].1.end));
        }
        for (block, place) in blocks.iter() {
            let groups = &table.groups[block.groups.clone()];
            let cells = &mut cells[..block.space.len()];
            for shard in shards {
                if search.is_filled {
                    let sums = cells.iter_mut().zip(&shard.cells()[block.space.clone()]);
                    sums.for_each(|(cell, &more)| *cell = cell.plus(simd, more));
                } else {
                    shard.batch().add_to(simd, table, block.groups.clone(), cells);
                }
            }
            let (own, parent) = match (search.slot, &search.sibling) {
                (Some(slot), Some((_, parent))) => {
                    let [own, parent] =
                        slots.get_disjoint_mut([slot, *parent]).expect("siblings have different slots");
                    (&mut own[place.clone()], Some(parent))
                }
                (Some(slot), None) => (&mut slots[slot][place.clone()], None),
                (None, sibling) => {
                    (&mut unkept[..place.len()], sibling.map(|(_, parent)| &mut slots[parent]))
                }
            };
            kernel!(simd, accumulate(simd, groups, cells, own));
            let mut nodes = [search.loaded.as_ref().map(|node| (node, &*own)), None];
            if let Some(((sibling, _), parent)) = search.sibling.as_ref().zip(parent) {
                let planes = &mut parent[place.clone()];
                subtract(simd, planes, own);
                nodes[1] = Some((sibling, planes));
            }
            for (node, best) in nodes.into_iter().zip(&mut best) {
                if let Some((node, planes)) = node {
                    kernel!(simd, search_block::<S, C>(simd, table, groups, node, planes, categories, best));
                }
            }
        }
        self.best = best;
    }
}

/// Offers the best split of a block's features.
#[inline(always)]
fn search_block<S: Simd, C: Cell>(
    simd: S,
    table: &BinnedTable,
    groups: &[Group],
    node: &OpenNode,
    planes: &[C::Sum],
    categories: &mut CategorySearch,
    best: &mut Option<Split>,
) {
    // Numbers come first: their best split spares most categories their sort.
    let scanner = Scanner::<C>::new(node);
    let mut rank = best.as_ref().map(Split::rank);
    let mut winner = None;
    let mut has_categories = false;
    for_each_feature::<C>(
        table,
        groups,
        node,
        planes,
        #[inline(always)]
        |index, feature, histogram| {
            let direction = node.direction(feature.column);
            if matches!(feature.bins, Bins::Levels { .. }) {
                has_categories = true;
            } else if node.limits.is_random {
                random_split(node, &histogram, index, direction)
                    .into_iter()
                    .for_each(|split| split.challenge(best));
            } else if let Some((score, run)) = scanner.best_score(simd, &histogram, direction)
                && beats(scanner.merit(score), index, rank)
            {
                rank = Some((scanner.merit(score), index));
                winner = Some((index, histogram, direction, score, run));
            }
        },
    );
    if let Some((feature, histogram, direction, score, run)) = winner {
        let (cut, left) = scanner.locate(simd, &histogram, direction, score, run);
        *best = Some(Split { feature, cut, left, merit: scanner.merit(score) });
    }
    if has_categories {
        for_each_feature::<C>(
            table,
            groups,
            node,
            planes,
            #[inline(always)]
            |index, feature, histogram| {
                if let Bins::Levels { is_guarded, .. } = feature.bins {
                    categories.search(node, &histogram, index, is_guarded, best);
                }
            },
        );
    }
}

/// Gives `visit` each of a block's features that a node could split, with its index and its histogram.
#[inline(always)]
fn for_each_feature<'a, C: Cell>(
    table: &BinnedTable,
    groups: &[Group],
    node: &OpenNode,
    planes: &'a [C::Sum],
    mut visit: impl FnMut(usize, &Feature, Histogram<'a, C::Sum>),
) {
    let mut group_start = 0;
    for group in groups {
        for &(index, cells_before) in &group.features {
            let feature = &table.features[index];
            let histogram =
                Histogram::new::<C>(planes, group_start + cells_before, feature.cells, node.total);
            if node.allowed.is_none_or(|allowed| allowed[index])
                && histogram.others().rows >= node.limits.min_rows
            {
                visit(index, feature, histogram);
            }
        }
        group_start += group.n_cells;
    }
}
