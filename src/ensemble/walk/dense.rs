//! Walks many rows down trees in step, eight to a vector and without branches, so that their reads overlap.
//!
//! A *walk* is one row on its way down one tree. Alone it is slow: each step waits for a node to arrive from memory,
//! then for the cell that the node tests, and then takes a branch that the CPU cannot predict. So up to 256 walks
//! move in rounds, and each round has two passes over all of them:
//!
//! 1. [`read_nodes`](Walks::read_nodes) loads each walk's node, and works out the address of the cell that it tests.
//! 2. [`step`](Walks::step) loads those cells, and moves each walk to a child by arithmetic alone.
//!
//! Within a pass no read depends on another, so the CPU has many in flight. A walk on a leaf steps by zero, and can
//! simply stay in the rounds. When enough have ended, a step also drops them, and packs the rest together.
//!
//! A walk holds the *address* of its node rather than an index, so that walks in different trees can share a vector.
//! That is why this file has `unsafe` reads.
#![allow(unsafe_code)]

use std::ptr::with_exposed_provenance as pointer;

use fearless_simd::prelude::*;
use fearless_simd::{mask64x8, u64x2, u64x8};

use crate::data::Float;
use crate::support::cpu::{Cpu, vectorised};
use crate::support::lanes::{compress_store, each, each_of};
use crate::support::memory::prefetch;
use crate::tree::{Node, NodeLanes, Tree};

/// Walks in progress at once. More overlap more reads, but their state should stay in the first-level cache.
pub(super) const MAX_WALKS: usize = 256;
/// A walk's number takes this many low bits of a word, below an address or an offset.
const NUMBER_BITS: u32 = MAX_WALKS.ilog2();
const _: () = assert!(MAX_WALKS.is_power_of_two() && MAX_WALKS.is_multiple_of(LANES));
const LANES: usize = 8;
const NODES_PER_CACHE_LINE: usize = 64 / size_of::<Node>();
/// This many bytes of nodes fit the second-level cache. With more in play, each node is fetched as it is reached.
const CACHED_BYTES: usize = 1 << 20;
/// A whole tree is fetched ahead if it has at most this many nodes for each row. The rows would never meet most of a
/// larger one.
const MAX_PREFETCHED_NODES_PER_ROW: usize = 8;
/// Ended walks are dropped once they are one in this many. Dropping costs as much as a step, so doing it more often
/// wastes passes, and doing it less often wastes lanes.
const DROP_AT_ONE_IN: usize = 3;
/// This few walks wait for each other to end, since a step of so few takes as long as a step of one.
const FEW_WALKS: usize = 2 * LANES;
/// A step prefetches the nodes that it stored this many vectors ago. Reading back newer ones would wait on the store.
const PREFETCH_LAG: usize = 2;

/// A node's address, counted in nodes and cut to 32 bits. Subtracting that of the root, with wrapping, gives the
/// node's index in its tree.
#[inline(always)]
pub(super) fn node_index(address: u64) -> u32 {
    (address / size_of::<Node>() as u64) as u32
}

/// A word for each walk, and space for a whole vector after the last.
#[repr(align(64))]
struct PerWalk([u64; MAX_WALKS + LANES]);

impl PerWalk {
    /// A vector's worth of words, from this walk on.
    #[inline(always)]
    fn at(&mut self, walk: usize) -> &mut [u64] {
        // The minimum changes nothing, but lets the compiler drop the bounds check.
        &mut self.0[walk.min(MAX_WALKS)..][..LANES]
    }

    #[inline(always)]
    fn vectors(&mut self) -> &mut [[u64; LANES]] {
        self.0.as_chunks_mut().0
    }
}

/// The walks in progress, of the rows of a [`Block`](super::Block). Those that have not ended are *live*.
pub(super) struct Walks<'a, T> {
    cells: &'a [T],
    /// The number of cells in a row.
    slots: usize,
    /// For each live walk, the address of its node.
    nodes: PerWalk,
    /// For each live walk, the offset in bytes of its row, above its number.
    tags: PerWalk,
    n_live: usize,
    /// What the first pass leaves for the second: each node's two words, and the address of the cell that it tests.
    payloads: PerWalk,
    links: PerWalk,
    cell_addresses: PerWalk,
    /// For each walk that has ended, in the order of ending: the address of its leaf, above its number.
    ends: PerWalk,
    /// Whether any tree in play has a category split.
    has_sets: bool,
    /// Whether any has a set that does not fit in its node.
    has_pooled_sets: bool,
    /// The size of the trees in play.
    tree_bytes: usize,
    /// What is still to be fetched of the tree that comes next.
    upcoming: &'a [Node],
}

impl<'a, T: Float> Walks<'a, T> {
    #[inline(always)]
    pub fn new(cells: &'a [T], slots: usize) -> Self {
        const ZEROS: PerWalk = PerWalk([0; MAX_WALKS + LANES]);
        Self {
            cells,
            slots,
            nodes: ZEROS,
            tags: ZEROS,
            n_live: 0,
            payloads: ZEROS,
            links: ZEROS,
            cell_addresses: ZEROS,
            ends: ZEROS,
            has_sets: false,
            has_pooled_sets: false,
            tree_bytes: 0,
            upcoming: &[],
        }
    }

    /// Fetches a tree that `n_rows` rows are about to walk, and the `next` while they do. Reading a tree in order
    /// is much faster than meeting its nodes one by one, if the rows will meet most and the cache holds them.
    pub fn prefetch_trees(&mut self, tree: &Tree, next: Option<&'a Tree>, n_rows: usize) {
        let is_worth_fetching = |tree: &Tree, max_bytes: usize| {
            tree.n_nodes() <= (MAX_PREFETCHED_NODES_PER_ROW * n_rows).min(max_bytes / size_of::<Node>())
        };
        let is_under_way = self.upcoming.as_ptr_range().end == tree.nodes.as_ptr_range().end;
        if is_under_way || is_worth_fetching(tree, CACHED_BYTES) {
            let rest = if is_under_way { self.upcoming } else { &tree.nodes };
            rest.chunks(NODES_PER_CACHE_LINE).for_each(|line| prefetch(line.as_ptr()));
        }
        // The next tree has to share the cache with this one.
        let next = next.filter(|next| is_worth_fetching(next, CACHED_BYTES / 2));
        self.upcoming = next.map_or(&[], |next| &next.nodes);
    }

    /// Starts a walk from the root for each of the rows `row(0)` to `row(len - 1)`. Walks are numbered in the order
    /// in which they start, from 0 after each [`finish`](Self::finish).
    #[inline(always)]
    pub fn start(&mut self, tree: &'a Tree, len: usize, row: impl Fn(usize) -> usize) {
        let first = self.n_live;
        let mut last_row = 0;
        self.n_live += len;
        self.nodes.0[..MAX_WALKS][first..self.n_live].fill(tree.nodes.as_ptr().expose_provenance() as u64);
        for (index, tag) in self.tags.0[first..self.n_live].iter_mut().enumerate() {
            last_row = row(index).max(last_row);
            let row_offset = (row(index) * self.slots * size_of::<T>()) as u64;
            *tag = row_offset << NUMBER_BITS | (first + index) as u64;
        }
        // The unchecked read in `value` rests on this.
        assert!(
            tree.shape().n_features < self.slots
                && last_row.saturating_add(1).saturating_mul(self.slots) <= self.cells.len()
        );
        self.has_sets |= tree.has_category_splits;
        self.has_pooled_sets |= !tree.sets.is_empty();
        self.tree_bytes += size_of_val(&*tree.nodes);
    }

    /// Takes every walk to its leaf, and writes that leaf's [`node_index`] at the walk's number in `leaves`.
    /// `sets` gives the pool of sets of the tree that a walk is in, by the walk's number.
    #[inline(never)]
    pub fn finish(&mut self, cpu: Cpu, sets: &dyn Fn(usize) -> &'a [u32], leaves: &mut [u32; MAX_WALKS]) {
        let n_started = self.n_live;
        vectorised!(cpu, simd => self.descend(simd, sets));
        for &end in &self.ends.0[..n_started] {
            leaves[end as usize % MAX_WALKS] = node_index(end >> NUMBER_BITS);
        }
        self.has_sets = false;
        self.has_pooled_sets = false;
        self.tree_bytes = 0;
    }

    /// Runs rounds until every walk has ended.
    #[inline(always)]
    fn descend<S: Simd>(&mut self, simd: S, sets: &dyn Fn(usize) -> &'a [u32]) {
        let mut n_ended = 0;
        while self.n_live > 0 {
            let at_leaves = self.read_nodes(simd);
            if self.has_pooled_sets {
                self.answer_pooled_sets(simd, sets);
            }
            let is_worth_dropping = DROP_AT_ONE_IN * at_leaves >= self.n_live
                && (self.n_live > FEW_WALKS || at_leaves >= self.n_live);
            if is_worth_dropping {
                self.step::<_, true>(simd, &mut n_ended);
            } else {
                self.step::<_, false>(simd, &mut n_ended);
            }
        }
    }

    /// The number of vectors that the live walks take.
    #[inline(always)]
    fn n_vectors(&self) -> usize {
        // The minimum changes nothing, but lets the compiler drop the bounds checks.
        self.n_live.div_ceil(LANES).min(MAX_WALKS / LANES)
    }

    /// Reads each live walk's node, and finds the cell that it tests. Returns about how many are leaves: the spare
    /// lanes of the last vector count too.
    #[inline(always)]
    fn read_nodes<S: Simd>(&mut self, simd: S) -> usize {
        let n_live = self.n_live;
        let first_cell = self.cells.as_ptr().expose_provenance() as u64;
        let mut at_leaves = 0;
        let mut upcoming = self.upcoming;
        // Spare lanes repeat the first walk, so that every address in a vector can be read.
        for words in [&mut self.nodes, &mut self.tags] {
            let first = words.0[0];
            words.at(n_live).fill(first);
        }
        for vector in 0..self.n_vectors() {
            if let Some((line, later)) = upcoming.split_first_chunk::<NODES_PER_CACHE_LINE>() {
                prefetch(line);
                upcoming = later;
            }
            let addresses = &self.nodes.vectors()[vector];
            // SAFETY: each walk starts at the root of a borrowed tree and moves only to children, which
            // `TreeBuilder` has checked to exist. A leaf has none, and moves by zero.
            let node = |lane: usize| unsafe { *pointer::<[u64; 2]>(addresses[lane] as usize) };
            let nodes = NodeLanes::load(each_of(
                u64x2::splat(simd, 0),
                #[inline(always)]
                |lane| u64x2::load_array(simd, node(lane)),
            ));
            let rows = (u64x8::load_array(simd, self.tags.vectors()[vector]) >> NUMBER_BITS) + first_cell;
            self.cell_addresses.vectors()[vector] =
                (rows + (nodes.slots() << size_of::<T>().ilog2())).to_array();
            self.payloads.vectors()[vector] = nodes.payloads.to_array();
            self.links.vectors()[vector] = nodes.links.to_array();
            at_leaves += nodes.are_leaves().to_bitmask().count_ones() as usize;
        }
        self.upcoming = upcoming;
        at_leaves
    }

    /// Moves each live walk to a child. With `DROPS`, those that are on a leaf go to `ends` instead.
    #[inline(always)]
    fn step<S: Simd, const DROPS: bool>(&mut self, simd: S, n_ended: &mut usize) {
        // Local copies stay in registers while the arrays are written.
        let n_live = self.n_live;
        let n_vectors = self.n_vectors();
        let has_sets = self.has_sets;
        let is_cached = self.tree_bytes <= CACHED_BYTES;
        let mut n_kept = 0usize;
        let mut n_done = *n_ended;
        for vector in 0..n_vectors {
            let payloads = self.payloads.vectors()[vector];
            let links = self.links.vectors()[vector];
            let nodes = NodeLanes {
                payloads: u64x8::load_array(simd, payloads),
                links: u64x8::load_array(simd, links),
            };
            let values = T::widen(
                simd,
                each(
                    #[inline(always)]
                    |lane| self.value(vector * LANES + lane),
                ),
            );
            let here = u64x8::load_array(simd, self.nodes.vectors()[vector]);
            let next = here + (nodes.steps(values, has_sets) << size_of::<Node>().ilog2());
            if !is_cached && vector >= PREFETCH_LAG {
                let earlier = if DROPS {
                    n_kept.saturating_sub(PREFETCH_LAG * LANES)
                } else {
                    (vector - PREFETCH_LAG) * LANES
                };
                self.nodes.at(earlier).iter().for_each(|&node| prefetch(pointer::<Node>(node as usize)));
            }
            if !DROPS {
                self.nodes.vectors()[vector] = next.to_array();
                continue;
            }
            let tags = u64x8::load_array(simd, self.tags.vectors()[vector]);
            let is_leaf = nodes.are_leaves();
            let is_live = mask64x8::from_bitmask(simd, !(u64::MAX << (n_live - vector * LANES).min(LANES)));
            compress_store(next, is_live & !is_leaf, self.nodes.at(n_kept));
            n_kept += compress_store(tags, is_live & !is_leaf, self.tags.at(n_kept));
            let ends = here << NUMBER_BITS | tags & (MAX_WALKS as u64 - 1);
            n_done += compress_store(ends, is_live & is_leaf, self.ends.at(n_done));
        }
        if DROPS {
            self.n_live = n_kept;
            *n_ended = n_done;
        }
    }

    /// The cell that a walk's node tests, once [`read_nodes`](Self::read_nodes) has found it.
    #[inline(always)]
    fn value(&self, walk: usize) -> T {
        // SAFETY: `start` checked that the row is whole and has a cell for each of the tree's features, and
        // `TreeBuilder` that no split tests another. Checked reads would double the instructions of a step.
        unsafe { *pointer::<T>(self.cell_addresses.0[walk] as usize) }
    }

    /// Replaces each node whose set is in a pool by one that gives its walk the same answer. A vector cannot search
    /// a pool, so these walks are found 64 at a time, as the bits of a word, and then answered one by one.
    #[inline(always)]
    fn answer_pooled_sets<S: Simd>(&mut self, simd: S, sets: &dyn Fn(usize) -> &'a [u32]) {
        for first in (0..self.n_live).step_by(64) {
            let mut waiting = 0;
            for start in (first..self.n_live.min(first + 64)).step_by(LANES) {
                let links = u64x8::from_slice(simd, self.links.at(start));
                waiting |= NodeLanes::have_pooled_sets(links).to_bitmask() << (start - first);
            }
            while waiting != 0 {
                let walk = first + waiting.trailing_zeros() as usize;
                let node = Node { payload: self.payloads.0[walk], link: self.links.0[walk] };
                let node =
                    node.answered(self.value(walk).into(), sets(self.tags.0[walk] as usize % MAX_WALKS));
                self.payloads.0[walk] = node.payload;
                self.links.0[walk] = node.link;
                waiting &= waiting - 1;
            }
        }
    }
}
