//! Draws the features of a node of dense data.
//!
//! The work is in learning which features vary. Most do within the node's first few rows, which are compared whole.
//! A feature that does not is read further only if it is drawn. If it proves constant, that is remembered for the
//! node's descendants.

use fearless_simd::prelude::*;
use fearless_simd::u32x16;

use super::shuffle::{STEP, Shuffle};
use crate::data::{Layout, PackedRows};
use crate::support::lanes::{compress_store, each};
use crate::support::memory::{CollectFallibly, GrowFallibly, zeros};
use crate::train::split::ranks::{LANES, RankReader, SHORT_ROW, ShortRows, differing_bits};

/// The rows that are first compared whole. More would settle more features at once, at a cost to every large node.
const ROWS_COMPARED: usize = 32;

/// The features that an ancestor of a node found to be constant. This affects speed alone, and the default, which
/// knows nothing, is always valid.
#[derive(Debug, Clone, Copy, Default)]
pub struct KnownConstants {
    /// In a table of [`ShortRows`], a bit for each of them.
    mask: u64,
    /// In any other table, how many entries at the bottom of [`DenseDraw::constants`] they are. This holds only
    /// while one `DenseDraw` visits the nodes in depth-first order.
    stack_height: usize,
}

/// Some features that were drawn, in a buffer that has room to read the last of them in a whole vector.
#[derive(Debug, Clone, Copy)]
pub struct DrawnFeatures<'a> {
    pub padded: &'a [u32],
    pub len: usize,
}

/// The bits of a packed row that hold one feature: these bits of the four bytes from `byte` on.
#[derive(Debug, Clone, Copy, Default)]
struct FieldBits {
    byte: u32,
    bits: u32,
}

/// One thread's buffers for drawing features from dense data.
#[derive(Debug, Clone, Default)]
pub struct DenseDraw {
    /// The features that were last drawn, followed by padding.
    pub drawn: Vec<u32>,
    /// Whether a node searches only some of the features. If it searches all, their order does not matter.
    is_shuffled: bool,
    /// A packed row whose bits are set where the rows compared so far differ.
    differences: Vec<u8>,
    /// For each number that a shuffle can give. Those past the last feature have no bits, and so never vary.
    fields: Vec<FieldBits>,
    /// The features found constant on the way down to the current node, as a stack.
    constants: Vec<u32>,
    /// By feature: whether it is on that stack, or is constant in the whole table.
    is_constant: Vec<bool>,
}

/// The node whose features are being drawn.
#[derive(Clone, Copy)]
struct NodeRows<'a> {
    reader: &'a RankReader<'a>,
    packed: &'a PackedRows,
    rows: &'a [u32],
    /// Whether all the rows have been compared whole, rather than only the first [`ROWS_COMPARED`].
    is_fully_compared: bool,
}

impl NodeRows<'_> {
    #[inline(always)]
    fn first_rows(&self) -> &[u32] {
        &self.rows[..self.rows.len().min(ROWS_COMPARED)]
    }

    /// Whether a feature that is constant in the first rows varies in the rest.
    #[inline(always)]
    fn varies_later(&self, feature: u32) -> bool {
        self.reader.varies(feature, &self.rows[ROWS_COMPARED - 1..], self.rows.len())
    }
}

impl DenseDraw {
    pub fn new(reader: &RankReader, max_features: usize) -> Self {
        let Layout::Dense(packed) = reader.by_row else { return Self::default() };
        let n_places = Shuffle::new(0, packed.fields.len()).len() as usize;
        let fields =
            packed.fields.iter().map(|field| FieldBits { byte: field.byte, bits: field.mask << field.shift });
        let mut fields = fields.collect_fallibly();
        fields.resize_fallibly(n_places, FieldBits::default());
        Self {
            drawn: zeros(n_places + STEP),
            is_shuffled: max_features < reader.columns.len(),
            differences: vec![0; packed.stride + PackedRows::PADDING],
            is_constant: fields.iter().map(|field| field.bits == 0).collect_fallibly(),
            fields,
            constants: Vec::new(),
        }
    }

    /// The first `len` features of the last draw.
    #[inline(always)]
    pub fn first(&self, len: usize) -> DrawnFeatures<'_> {
        debug_assert!(len.next_multiple_of(LANES) <= self.drawn.len());
        DrawnFeatures { padded: &self.drawn, len }
    }

    /// Writes to `drawn` up to `n_wanted` features that vary in the node, and returns how many. Wanting more gives
    /// a longer list with the same start. Adds to `known` what it learns for the node's children.
    #[inline(always)]
    pub fn draw<S: Simd>(
        &mut self,
        simd: S,
        reader: &RankReader,
        rows: &[u32],
        key: u64,
        known: &mut KnownConstants,
        n_wanted: usize,
    ) -> usize {
        let Layout::Dense(packed) = reader.by_row else { unreachable!("sparse data has a draw of its own") };
        let node = NodeRows { reader, packed, rows, is_fully_compared: rows.len() <= ROWS_COMPARED };
        let shuffle = self.is_shuffled.then(|| Shuffle::new(key, reader.columns.len()));
        match &reader.short_rows {
            Some(short_rows) => self.draw_by_mask(simd, short_rows, node, shuffle, &mut known.mask, n_wanted),
            None => self.draw_one_by_one(simd, node, shuffle, &mut known.stack_height, n_wanted),
        }
    }

    /// The draw for a table in which a set of features is one mask.
    #[inline(always)]
    fn draw_by_mask<S: Simd>(
        &mut self,
        simd: S,
        short_rows: &ShortRows,
        node: NodeRows,
        shuffle: Option<Shuffle>,
        constant: &mut u64,
        n_wanted: usize,
    ) -> usize {
        let mut varying = short_rows.varying(simd, node.packed, node.first_rows());
        let mut unknown =
            if node.is_fully_compared { 0 } else { short_rows.ever_varying & !varying & !*constant };
        // An unknown feature is taken to vary. If one is drawn, it is settled, and the list is made again.
        loop {
            let n_drawn = list_features(simd, varying | unknown, shuffle, n_wanted, &mut self.drawn);
            let to_check = &self.drawn[..if unknown == 0 { 0 } else { n_drawn }];
            let Some(&feature) = to_check.iter().find(|&feature| unknown >> feature & 1 == 1) else {
                return n_drawn;
            };
            if node.rows.len() < node.reader.min_rows_streamed {
                // The node will be read by row anyway, and one such pass settles every feature.
                varying = short_rows.varying(simd, node.packed, node.rows);
                unknown = 0;
                *constant = !varying;
            } else {
                if node.varies_later(feature) {
                    varying |= 1 << feature;
                } else {
                    *constant |= 1 << feature;
                }
                unknown ^= 1 << feature;
            }
        }
    }

    /// The draw for any table, which tests the features in turn.
    #[inline(always)]
    fn draw_one_by_one<S: Simd>(
        &mut self,
        simd: S,
        mut node: NodeRows,
        shuffle: Option<Shuffle>,
        stack_height: &mut usize,
        n_wanted: usize,
    ) -> usize {
        debug_assert!(
            *stack_height <= self.constants.len(),
            "known constants hold only in depth-first order"
        );
        // What lies above the node's height was found in another branch.
        while self.constants.len() > *stack_height {
            if let Some(feature) = self.constants.pop() {
                self.is_constant[feature as usize] = false;
            }
        }
        self.compare_rows(simd, node.packed, node.first_rows());
        // Every feature is written, and only one that varies is kept. A branch on that could not be predicted.
        let mut n_drawn = 0;
        if let Some(shuffle) = shuffle {
            let mut start = 0;
            while start < shuffle.len() && n_drawn < n_wanted {
                for feature in each::<_, STEP>(|step| shuffle.feature_at(start + step as u32)) {
                    self.drawn[n_drawn] = feature;
                    n_drawn += usize::from(self.varies(simd, feature, &mut node, n_drawn < n_wanted));
                }
                start += STEP as u32;
            }
        } else {
            for feature in 0..node.reader.columns.len() as u32 {
                self.drawn[n_drawn] = feature;
                n_drawn += usize::from(self.varies(simd, feature, &mut node, true));
            }
        }
        *stack_height = self.constants.len();
        n_drawn.min(n_wanted)
    }

    /// Sets `differences` from these rows.
    #[inline(always)]
    fn compare_rows<S: Simd>(&mut self, simd: S, packed: &PackedRows, rows: &[u32]) {
        let view = packed.view();
        let chunks = &mut self.differences.as_chunks_mut::<32>().0[..packed.stride.div_ceil(32)];
        for (index, chunk) in chunks.iter_mut().enumerate() {
            let [differences, _] = differing_bits::<S, 32>(simd, view, rows, 32 * index);
            *chunk = differences.to_array();
        }
    }

    /// Whether a feature varies among the rows that were compared.
    #[inline(always)]
    fn differs(&self, feature: u32) -> bool {
        let FieldBits { byte, bits } = self.fields[feature as usize];
        let window =
            self.differences[byte as usize..byte as usize + 4].try_into().expect("four bytes were taken");
        u32::from_le_bytes(window) & bits != 0
    }

    /// Whether a feature varies in the node. Unless `is_needed`, it reads no more rows, and may miss that it does.
    #[inline(always)]
    fn varies<S: Simd>(&mut self, simd: S, feature: u32, node: &mut NodeRows, is_needed: bool) -> bool {
        let mut varies = self.differs(feature);
        if !node.is_fully_compared && !(varies | self.is_constant[feature as usize] | !is_needed) {
            if node.packed.stride <= SHORT_ROW {
                // One pass over such short rows settles every feature.
                self.compare_rows(simd, node.packed, node.rows);
                node.is_fully_compared = true;
                varies = self.differs(feature);
            } else {
                varies = node.varies_later(feature);
            }
            if !varies {
                self.constants.push(feature);
                self.is_constant[feature as usize] = true;
            }
        }
        varies
    }
}

/// Lists up to `n_wanted` of the features in a mask, in the shuffle's order if there is one. Returns how many.
#[inline(always)]
fn list_features<S: Simd>(
    simd: S,
    mask: u64,
    shuffle: Option<Shuffle>,
    n_wanted: usize,
    out: &mut [u32],
) -> usize {
    let n_wanted = n_wanted.min(mask.count_ones() as usize);
    let low_half = u32x16::splat(simd, mask as u32);
    let high_half = u32x16::splat(simd, (mask >> 32) as u32);
    let mut n_listed = 0;
    let mut start = 0;
    while n_listed < n_wanted {
        let places: [u32; STEP] = each(|step| start + step as u32);
        let features =
            if let Some(shuffle) = shuffle { each(|step| shuffle.feature_at(places[step])) } else { places };
        let features = u32x16::load_array(simd, features);
        let is_in_mask = (features.simd_lt(32).select(low_half, high_half) >> (features & 31) & 1).simd_eq(1);
        n_listed += compress_store(features, is_in_mask, &mut out[n_listed..]);
        start += STEP as u32;
    }
    n_wanted
}
