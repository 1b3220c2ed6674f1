//! Walks many rows down trees in step, eight to a vector and without branches, so that their reads overlap.
#![allow(unsafe_code)]

use std::ptr::with_exposed_provenance as pointer;

use fearless_simd::prelude::*;
use fearless_simd::{mask64x8, u64x2, u64x8};

use crate::data::Float;
use crate::support::cpu::{Cpu, vectorised};
use crate::support::lanes::{each, each_of, keep};
use crate::support::memory::prefetch;
use crate::tree::{Node, Nodes, Tree};

/// Walks in progress at once.
pub(super) const WALKS: usize = 256;
const LANES: usize = 8;
/// The nodes in a cache line.
const LINE: usize = 64 / size_of::<Node>();
/// A walk's tag is the offset of its row, in bytes, above its number.
const NUMBER_BITS: u32 = WALKS.ilog2();
/// This many bytes of nodes fit the second-level cache. With more in play, each node is fetched as it is reached.
const CACHED_BYTES: usize = 1 << 20;

/// A word for each walk, and room for a vector after the last.
#[repr(align(64))]
struct Words([u64; WALKS + LANES]);

impl Words {
    #[inline(always)]
    fn at(&mut self, walk: usize) -> &mut [u64] {
        &mut self.0[walk.min(WALKS)..][..LANES]
    }

    #[inline(always)]
    fn vectors(&mut self) -> &mut [[u64; LANES]] {
        self.0.as_chunks_mut().0
    }
}

/// Walks of rows that each have a NaN, and then a cell for each feature.
pub(super) struct Walks<'a, T> {
    cells: &'a [T],
    slots: usize,
    /// The walks that have not ended, first: the address of the node that each is at, and its tag.
    nodes: Words,
    tags: Words,
    live: usize,
    /// That node's two words, and the address of the cell that it tests.
    payloads: Words,
    links: Words,
    places: Words,
    /// The walks that have ended, in that order: the address of the leaf, above the walk's number.
    ends: Words,
    has_sets: bool,
    has_pools: bool,
    bytes: usize,
    /// What is still to be fetched of the tree that comes next.
    upcoming: &'a [Node],
}

impl<'a, T: Float> Walks<'a, T> {
    #[inline(always)]
    pub fn new(cells: &'a [T], slots: usize) -> Self {
        const ZEROS: Words = Words([0; WALKS + LANES]);
        let (nodes, tags, payloads, links, places, ends) = (ZEROS, ZEROS, ZEROS, ZEROS, ZEROS, ZEROS);
        Self {
            cells,
            slots,
            nodes,
            tags,
            live: 0,
            payloads,
            links,
            places,
            ends,
            has_sets: false,
            has_pools: false,
            bytes: 0,
            upcoming: &[],
        }
    }

    /// Fetches a tree that `n_rows` rows are about to walk, and the `next` while they do. Reading a tree in order
    /// is much faster than meeting its nodes one by one, if the rows will meet most and the cache holds them.
    pub fn expect(&mut self, tree: &Tree, next: Option<&'a Tree>, n_rows: usize) {
        let is_worth =
            |tree: &Tree, most: usize| tree.n_nodes() <= (8 * n_rows).min(most / size_of::<Node>());
        let is_under_way = self.upcoming.as_ptr_range().end == tree.nodes.as_ptr_range().end;
        if is_under_way || is_worth(tree, CACHED_BYTES) {
            let rest = if is_under_way { self.upcoming } else { &tree.nodes };
            rest.chunks(LINE).for_each(|line| prefetch(line.as_ptr()));
        }
        self.upcoming = next.filter(|next| is_worth(next, CACHED_BYTES / 2)).map_or(&[], |next| &next.nodes);
    }

    /// Starts a walk from the root for each of the rows `row(0)` to `row(len - 1)`. They are numbered in turn.
    #[inline(always)]
    pub fn start(&mut self, tree: &'a Tree, len: usize, row: impl Fn(usize) -> usize) {
        let (first, mut last) = (self.live, 0);
        self.live += len;
        self.nodes.0[..WALKS][first..self.live].fill(tree.nodes.as_ptr().expose_provenance() as u64);
        for (index, tag) in self.tags.0[first..self.live].iter_mut().enumerate() {
            last = row(index).max(last);
            *tag =
                ((row(index) * self.slots * size_of::<T>()) as u64) << NUMBER_BITS | (first + index) as u64;
        }
        assert!(
            tree.shape().n_features < self.slots
                && last.saturating_add(1).saturating_mul(self.slots) <= self.cells.len()
        );
        self.has_sets |= tree.has_category_splits;
        self.has_pools |= !tree.sets.is_empty();
        self.bytes += size_of_val(&*tree.nodes);
    }

    /// Takes every walk to its leaf, and writes by its number the place of that in memory, counted in nodes.
    /// `sets` gives the pool of a walk's tree.
    #[inline(never)]
    pub fn finish(&mut self, cpu: Cpu, sets: &dyn Fn(usize) -> &'a [u32], leaves: &mut [u32; WALKS]) {
        let started = self.live;
        vectorised!(cpu, simd => self.descend(simd, sets));
        for &end in &self.ends.0[..started] {
            leaves[end as usize % WALKS] = ((end >> NUMBER_BITS) / size_of::<Node>() as u64) as u32;
        }
        (self.has_sets, self.has_pools, self.bytes) = (false, false, 0);
    }

    #[inline(always)]
    fn descend<S: Simd>(&mut self, simd: S, sets: &dyn Fn(usize) -> &'a [u32]) {
        let mut ended = 0;
        while self.live > 0 {
            let at_leaves = self.read_nodes(simd);
            if self.has_pools {
                self.answer_pools(simd, sets);
            }
            // Dropping the walks that have ended costs as much as a step, and they can wait on their leaves.
            // The last few wait for each other: a step of so few takes as long as one.
            match 3 * at_leaves >= self.live && (self.live > 2 * LANES || at_leaves >= self.live) {
                true => self.step::<_, true>(simd, &mut ended),
                false => self.step::<_, false>(simd, &mut ended),
            }
        }
    }

    #[inline(always)]
    fn vectors(&self) -> usize {
        self.live.div_ceil(LANES).min(WALKS / LANES)
    }

    /// Reads each live walk's node, and finds the cell that it tests. Returns about how many are leaves.
    #[inline(always)]
    fn read_nodes<S: Simd>(&mut self, simd: S) -> usize {
        let (live, first_cell) = (self.live, self.cells.as_ptr().expose_provenance() as u64);
        let (mut at_leaves, mut upcoming) = (0, self.upcoming);
        // Spare lanes repeat the first walk.
        for words in [&mut self.nodes, &mut self.tags] {
            let first = words.0[0];
            words.at(live).fill(first);
        }
        for vector in 0..self.vectors() {
            if let Some((line, later)) = upcoming.split_first_chunk::<LINE>() {
                prefetch(line);
                upcoming = later;
            }
            let addresses = &self.nodes.vectors()[vector];
            // SAFETY: each walk starts at the root of a borrowed tree and moves only to children, which
            // `TreeBuilder` has checked to exist. A leaf has none, and moves by zero.
            let node = |lane: usize| unsafe { *pointer::<[u64; 2]>(addresses[lane] as usize) };
            let nodes = Nodes::load(each_of(
                u64x2::splat(simd, 0),
                #[inline(always)]
                |lane| u64x2::load_array(simd, node(lane)),
            ));
            let rows = (u64x8::load_array(simd, self.tags.vectors()[vector]) >> NUMBER_BITS) + first_cell;
            self.places.vectors()[vector] = (rows + (nodes.slots() << size_of::<T>().ilog2())).to_array();
            self.payloads.vectors()[vector] = nodes.payloads.to_array();
            self.links.vectors()[vector] = nodes.links.to_array();
            at_leaves += nodes.are_leaves().to_bitmask().count_ones() as usize;
        }
        self.upcoming = upcoming;
        at_leaves
    }

    /// Moves each live walk to a child. With `DROPS`, those that are on a leaf go to `ends`.
    #[inline(always)]
    fn step<S: Simd, const DROPS: bool>(&mut self, simd: S, ended: &mut usize) {
        let (live, vectors, has_sets, is_cached) =
            (self.live, self.vectors(), self.has_sets, self.bytes <= CACHED_BYTES);
        let (mut kept, mut done) = (0usize, *ended);
        for vector in 0..vectors {
            let (payloads, links) = (self.payloads.vectors()[vector], self.links.vectors()[vector]);
            let nodes =
                Nodes { payloads: u64x8::load_array(simd, payloads), links: u64x8::load_array(simd, links) };
            let values = T::widen(
                simd,
                each(
                    #[inline(always)]
                    |lane| self.value(vector * LANES + lane),
                ),
            );
            let here = u64x8::load_array(simd, self.nodes.vectors()[vector]);
            let next = here + (nodes.steps(values, has_sets) << size_of::<Node>().ilog2());
            if !is_cached && vector >= 2 {
                // These were stored a while ago, so reading them back does not wait.
                let moved =
                    self.nodes.at(if DROPS { kept.saturating_sub(2 * LANES) } else { (vector - 2) * LANES });
                moved.iter().for_each(|&node| prefetch(pointer::<Node>(node as usize)));
            }
            if !DROPS {
                self.nodes.vectors()[vector] = next.to_array();
                continue;
            }
            let (tags, is_leaf) = (u64x8::load_array(simd, self.tags.vectors()[vector]), nodes.are_leaves());
            let is_live = mask64x8::from_bitmask(simd, !(u64::MAX << (live - vector * LANES).min(LANES)));
            keep(next, is_live & !is_leaf, self.nodes.at(kept));
            kept += keep(tags, is_live & !is_leaf, self.tags.at(kept));
            done +=
                keep(here << NUMBER_BITS | tags & (WALKS as u64 - 1), is_live & is_leaf, self.ends.at(done));
        }
        if DROPS {
            (self.live, *ended) = (kept, done);
        }
    }

    /// The cell that a walk's node tests, once the step has found its place.
    #[inline(always)]
    fn value(&self, walk: usize) -> T {
        // SAFETY: `start` checked that the row is whole and has a cell for each of the tree's features, and
        // `TreeBuilder` that no split tests another. Checked reads would double the instructions of a step.
        unsafe { *pointer::<T>(self.places.0[walk] as usize) }
    }

    /// Replaces each node whose set is in a pool by one that gives the walk the same answer.
    #[inline(always)]
    fn answer_pools<S: Simd>(&mut self, simd: S, sets: &dyn Fn(usize) -> &'a [u32]) {
        for first in (0..self.live).step_by(64) {
            let mut waiting = 0;
            for start in (first..self.live.min(first + 64)).step_by(LANES) {
                let links = u64x8::from_slice(simd, self.links.at(start));
                waiting |=
                    Nodes { payloads: links, links }.have_pooled_sets().to_bitmask() << (start - first);
            }
            while waiting != 0 {
                let walk = first + waiting.trailing_zeros() as usize;
                let node = Node { payload: self.payloads.0[walk], link: self.links.0[walk] };
                let node = node.answered(self.value(walk).into(), sets(self.tags.0[walk] as usize % WALKS));
                (self.payloads.0[walk], self.links.0[walk], waiting) =
                    (node.payload, node.link, waiting & (waiting - 1));
            }
        }
    }
}
