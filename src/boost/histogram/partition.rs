//! Which of a range of rows are in each node of the tree that is being grown.
//!
//! A large node is a bitmap of the range. Splitting it compares 64 codes at a time, in order, which is many times
//! quicker than looking each row's up. A small node is a list of its rows, so that its cost follows its size.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, mask8x64, mask64x8, u8x16, u8x64, u32x8};

use super::feature::{Codes, Feature};
use super::node::Cut;
use crate::boost::rows::WORD_ROWS;
use crate::support::cpu::kernel;
use crate::support::memory::{GrowFallibly, scratch, zeros};

/// A node becomes a list when it has less than one row in this many. There, both forms cost about the same to split.
const MAX_ROWS_PER_MEMBER: usize = 16;

/// The rows of one node.
#[derive(Debug, Clone)]
enum Members {
    /// The index of its bitmap, and the number of its rows.
    Bitmap(usize, usize),
    /// A range of the lists, in rising order.
    List(Range<usize>),
}

pub(super) struct Partition {
    /// The rows, which start at a multiple of 64.
    pub range: Range<usize>,
    /// By node. Only those of leaves are valid.
    nodes: Vec<Members>,
    bitmaps: Vec<Vec<u64>>,
    free_bitmaps: Vec<usize>,
    /// The rows of all the small nodes.
    lists: Vec<u32>,
    /// Scratch space for the rows that go right.
    right_rows: Vec<u32>,
    /// Scratch space for a sparse column's rows that part from its default. It is all zero between splits.
    flags: Vec<u8>,
}

impl Partition {
    pub fn new(range: Range<usize>) -> Self {
        Self {
            range,
            nodes: Vec::new(),
            bitmaps: Vec::new(),
            free_bitmaps: Vec::new(),
            lists: Vec::new(),
            right_rows: Vec::new(),
            flags: Vec::new(),
        }
    }

    fn n_words(&self) -> usize {
        self.range.len().div_ceil(WORD_ROWS)
    }

    /// Puts all the rows in the root.
    pub fn reset(&mut self) {
        self.lists.clear();
        self.free_bitmaps.clear();
        self.free_bitmaps.extend((0..self.bitmaps.len()).rev());
        let root = self.new_bitmap();
        let words = &mut self.bitmaps[root];
        words.fill(u64::MAX);
        let n_spare_bits = words.len() * WORD_ROWS - self.range.len();
        words[(self.range.len() - 1) / WORD_ROWS] >>= n_spare_bits;
        self.nodes.clear();
        self.nodes.push(Members::Bitmap(root, self.range.len()));
    }

    fn new_bitmap(&mut self) -> usize {
        self.free_bitmaps.pop().unwrap_or_else(|| {
            self.bitmaps.push(zeros(self.n_words()));
            self.bitmaps.len() - 1
        })
    }

    /// Divides a leaf's rows between the next two nodes, the left and the right.
    #[inline(always)]
    pub fn split<S: Simd>(&mut self, simd: S, node: usize, feature: &Feature, cut: &Cut) {
        let first_row = self.range.start;
        let missing = feature.cells.n_bins;
        match (&feature.codes, cut) {
            (Codes::Bytes(codes), &Cut::Threshold { bin, missing_left, .. }) => {
                let test = AtMost {
                    codes: &codes[first_row..],
                    bin: bin as u8,
                    also: if missing_left { missing } else { bin } as u8,
                };
                kernel!(simd, self.split_by(simd, node, test));
            }
            (Codes::Bytes(codes), Cut::Levels { left, .. }) => {
                let mut bits = [0; 32];
                left.iter().for_each(|&code| bits[code as usize / 8] |= 1 << (code % 8));
                kernel!(simd, self.split_by(simd, node, AmongBytes { codes: &codes[first_row..], bits }));
            }
            (Codes::Words(codes), Cut::Levels { left, .. }) => {
                let mut is_left = zeros(missing as usize + 1);
                left.iter().for_each(|&code| is_left[code as usize] = 1);
                kernel!(
                    simd,
                    self.split_by(simd, node, AmongWords { codes: &codes[first_row..], is_left: &is_left })
                );
            }
            (Codes::Sparse { rows, codes }, &Cut::Threshold { bin, missing_left, .. }) => {
                let goes_left = |code: u32| code <= bin || (missing_left && code == missing);
                let is_default_left = goes_left(feature.cells.default);
                let own = rows.partition_point(|&row| (row as usize) < first_row)
                    ..rows.partition_point(|&row| (row as usize) < self.range.end);
                let mut flags = std::mem::take(&mut self.flags);
                scratch(&mut flags, self.n_words() * WORD_ROWS);
                for (&row, &code) in rows[own.clone()].iter().zip(&codes[own.clone()]) {
                    flags[row as usize - first_row] = u8::from(goes_left(code.into()) != is_default_left);
                }
                kernel!(simd, self.split_by(simd, node, AtMost { codes: &flags, bin: 0, also: 0 }));
                rows[own].iter().for_each(|&row| flags[row as usize - first_row] = 0);
                self.flags = flags;
                if !is_default_left {
                    let left = self.nodes.len() - 2;
                    self.nodes.swap(left, left + 1);
                }
            }
            _ => unreachable!("words are always a category's, and sparse codes a number's"),
        }
    }

    #[inline(always)]
    fn split_by<S: Simd>(&mut self, simd: S, node: usize, test: impl Test) {
        let children = match self.nodes[node].clone() {
            Members::List(range) => {
                let rows = &mut self.lists[range.clone()];
                let right_rows = scratch(&mut self.right_rows, rows.len());
                let first_row = self.range.start;
                let mut n_left = 0;
                // Each row is written to both sides and stays on one, since no branch on its side could be predicted.
                for index in 0..rows.len() {
                    let row = rows[index];
                    rows[n_left] = row;
                    right_rows[index - n_left] = row;
                    n_left += usize::from(test.one(row as usize - first_row));
                }
                rows[n_left..].copy_from_slice(&right_rows[..range.len() - n_left]);
                [
                    Members::List(range.start..range.start + n_left),
                    Members::List(range.start + n_left..range.end),
                ]
            }
            Members::Bitmap(parent, n_rows) => {
                let left = self.new_bitmap();
                let [parent_words, left_words] =
                    self.bitmaps.get_disjoint_mut([parent, left]).expect("the new one was free");
                let mut n_left = 0;
                for (index, (parent, left)) in parent_words.iter_mut().zip(left_words).enumerate() {
                    *left = test.word(simd, index * WORD_ROWS, *parent);
                    *parent ^= *left;
                    n_left += left.count_ones() as usize;
                }
                [self.settle(simd, left, n_left), self.settle(simd, parent, n_rows - n_left)]
            }
        };
        self.nodes.extend_fallibly(children);
    }

    /// The node that has this bitmap, as a list if it is small.
    #[inline(always)]
    fn settle<S: Simd>(&mut self, simd: S, bitmap: usize, n_rows: usize) -> Members {
        if n_rows * MAX_ROWS_PER_MEMBER >= self.range.len() {
            return Members::Bitmap(bitmap, n_rows);
        }
        let start = self.lists.len();
        kernel!(simd, list_bits(simd, &self.bitmaps[bitmap], self.range.start, n_rows, &mut self.lists));
        self.free_bitmaps.push(bitmap);
        Members::List(start..self.lists.len())
    }

    /// Appends a leaf's rows, in rising order.
    #[inline(always)]
    pub fn list<S: Simd>(&self, simd: S, leaf: usize, rows: &mut Vec<u32>) {
        match &self.nodes[leaf] {
            Members::List(range) => rows.extend_fallibly(self.lists[range.clone()].iter().copied()),
            &Members::Bitmap(bitmap, n_rows) => {
                kernel!(simd, list_bits(simd, &self.bitmaps[bitmap], self.range.start, n_rows, rows))
            }
        }
    }

    /// Adds to each row's sum the value of its leaf. `sums` are those of the range, with their padding.
    #[inline(always)]
    pub fn add_values<S: Simd>(&self, simd: S, leaves: &[(usize, f64)], sums: &mut [f64]) {
        let bitmap = |&(leaf, value): &(usize, f64)| match self.nodes[leaf] {
            Members::Bitmap(bitmap, _) => Some((&self.bitmaps[bitmap][..], value)),
            Members::List(_) => None,
        };
        let large: Vec<_> = leaves.iter().filter_map(bitmap).collect();
        for (index, sums) in sums.as_chunks_mut::<WORD_ROWS>().0.iter_mut().enumerate() {
            let mut values = [f64x8::splat(simd, 0.0); WORD_ROWS / 8];
            for &(words, value) in &large {
                let value = f64x8::splat(simd, value);
                for (values, bits) in values.iter_mut().zip(words[index].to_le_bytes()) {
                    *values = mask64x8::from_bitmask(simd, bits.into()).select(value, *values);
                }
            }
            for (sums, values) in sums.as_chunks_mut().0.iter_mut().zip(values) {
                (f64x8::load_array_ref(simd, sums) + values).store_array(sums);
            }
        }
        // The pass above has brought the sums into cache.
        for &(leaf, value) in leaves {
            if let Members::List(range) = &self.nodes[leaf] {
                self.lists[range.clone()]
                    .iter()
                    .for_each(|&row| sums[row as usize - self.range.start] += value);
            }
        }
    }
}

/// For each byte, the places of its set bits, and their number. Not every CPU can count bits in one instruction.
static SET_BITS: [[u32; 8]; 256] = set_bits().0;
static N_SET_BITS: [u8; 256] = set_bits().1;

const fn set_bits() -> ([[u32; 8]; 256], [u8; 256]) {
    let mut places = [[0; 8]; 256];
    let mut counts = [0; 256];
    let mut step = 0;
    while step < 256 * 8 {
        let (byte, place) = (step / 8, step % 8);
        if byte >> place & 1 == 1 {
            places[byte][counts[byte] as usize] = place as u32;
            counts[byte] += 1;
        }
        step += 1;
    }
    (places, counts)
}

/// Appends the rows of a bitmap that has this many.
#[inline(always)]
fn list_bits<S: Simd>(simd: S, words: &[u64], first_row: usize, n_rows: usize, rows: &mut Vec<u32>) {
    let start = rows.len();
    rows.resize_fallibly(start + n_rows + 16, 0);
    let out = &mut rows[start..];
    let mut n_listed = 0;
    for (first, &word) in (first_row as u32..).step_by(WORD_ROWS).zip(words) {
        if S::u8s::LEN == WORD_ROWS {
            // One instruction lists a word's rows as bytes. Few words have more than 16.
            let mut places = u8x64::from_fn(
                simd,
                #[inline(always)]
                |lane| lane as u8,
            )
            .compress(mask8x64::from_bitmask(simd, word));
            let end = n_listed + word.count_ones() as usize;
            loop {
                let (low, high) = places.split().0.split().0.widen();
                let (low, high) = low.combine(high).widen();
                (low.combine(high) + first).store_slice(&mut out[n_listed..][..16]);
                n_listed = end.min(n_listed + 16);
                if n_listed == end {
                    break;
                }
                places = places.rotate_elements_left::<16>();
            }
        } else {
            for (first, byte) in (first..).step_by(8).zip(word.to_le_bytes()) {
                (u32x8::load_array_ref(simd, &SET_BITS[usize::from(byte)]) + first)
                    .store_slice(&mut out[n_listed..][..8]);
                n_listed += usize::from(N_SET_BITS[usize::from(byte)]);
            }
        }
    }
    rows.truncate(start + n_rows);
}

/// Says which rows go left. Rows are numbered from the start of the range.
trait Test: Copy {
    fn one(self, row: usize) -> bool;

    /// Those of the 64 rows from `first` on that are among `members` and go left.
    fn word<S: Simd>(self, simd: S, first: usize, members: u64) -> u64;
}

/// The codes up to `bin`, and one more.
#[derive(Clone, Copy)]
struct AtMost<'a> {
    codes: &'a [u8],
    bin: u8,
    also: u8,
}

impl Test for AtMost<'_> {
    #[inline(always)]
    fn one(self, row: usize) -> bool {
        (self.codes[row] <= self.bin) | (self.codes[row] == self.also)
    }

    #[inline(always)]
    fn word<S: Simd>(self, simd: S, first: usize, members: u64) -> u64 {
        let codes = u8x64::from_slice(simd, &self.codes[first..][..WORD_ROWS]);
        (codes.simd_le(self.bin) | codes.simd_eq(self.also)).to_bitmask() & members
    }
}

/// The codes whose bits are set.
#[derive(Clone, Copy)]
struct AmongBytes<'a> {
    codes: &'a [u8],
    bits: [u8; 32],
}

impl Test for AmongBytes<'_> {
    #[inline(always)]
    fn one(self, row: usize) -> bool {
        let code = self.codes[row];
        self.bits[usize::from(code / 8)] >> (code % 8) & 1 == 1
    }

    #[inline(always)]
    fn word<S: Simd>(self, simd: S, first: usize, members: u64) -> u64 {
        let codes = u8x64::from_slice(simd, &self.codes[first..][..WORD_ROWS]);
        let index = codes >> 3 & 15;
        let byte =
            codes.simd_lt(128).select(look_up(&self.bits[..16], index), look_up(&self.bits[16..], index));
        let bit = look_up(&[1, 2, 4, 8, 16, 32, 64, 128, 0, 0, 0, 0, 0, 0, 0, 0], codes & 7);
        (byte & bit).simd_eq(bit).to_bitmask() & members
    }
}

/// Picks from a table of 16 bytes.
#[inline(always)]
fn look_up<S: Simd>(table: &[u8], indices: u8x64<S>) -> u8x64<S> {
    u8x64::block_splat(u8x16::from_slice(indices.simd, table)).swizzle_dyn_within_blocks(indices)
}

/// The codes that are marked with 1.
#[derive(Clone, Copy)]
struct AmongWords<'a> {
    codes: &'a [u32],
    is_left: &'a [u8],
}

impl Test for AmongWords<'_> {
    #[inline(always)]
    fn one(self, row: usize) -> bool {
        self.is_left[self.codes[row] as usize] == 1
    }

    #[inline(always)]
    fn word<S: Simd>(self, simd: S, first: usize, members: u64) -> u64 {
        let mut sides = [0; WORD_ROWS];
        sides
            .iter_mut()
            .zip(&self.codes[first..])
            .for_each(|(side, &code)| *side = self.is_left[code as usize]);
        u8x64::load_array(simd, sides).simd_eq(1).to_bitmask() & members
    }
}
