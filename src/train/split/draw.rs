//! Picks the features that a node searches: the first that vary in it, in an order given by its key alone.

use fearless_simd::prelude::*;
use fearless_simd::u8x32;

use super::NodeState;
use super::gather::{self, Reader};
use super::narrow;
use super::shuffle::{STEP, Shuffle};
use crate::data::{Layout, PackedRows};
use crate::support::lanes::each;
use crate::support::memory::{CollectFallibly, GrowFallibly, zeros};

/// Whole rows are compared, in vectors, for this many of a node's rows; single features after that.
const ROWS_COMPARED: usize = 32;

/// The draw for dense data. What it remembers affects speed alone.
#[derive(Debug, Clone, Default)]
pub(super) struct Draw {
    /// A packed row, whose bits are set where the rows compared differ.
    differences: Vec<u8>,
    /// For each place of a shuffle's range: the byte, and the bits from it on, that hold that feature.
    fields: Vec<(u32, u32)>,
    /// The features found constant on the way down to the current node, and the same as flags.
    constants: Vec<u32>,
    is_constant: Vec<bool>,
    /// Whether a node searches only some of the features. If not, their order does not matter.
    is_shuffled: bool,
    pub chosen: Vec<u32>,
}

impl Draw {
    pub fn new(reader: &Reader, max_features: usize) -> Self {
        let Layout::Dense(rows) = reader.by_row else { return Self::default() };
        let places = Shuffle::new(0, rows.fields.len()).len() as usize;
        let mut fields: Vec<_> =
            rows.fields.iter().map(|field| (field.byte, field.mask << field.shift)).collect_fallibly();
        fields.resize_fallibly(places, (0, 0));
        Self {
            differences: vec![0; rows.stride + PackedRows::PADDING],
            is_constant: fields.iter().map(|field| field.1 == 0).collect_fallibly(),
            fields,
            constants: Vec::new(),
            is_shuffled: max_features < reader.columns.len(),
            chosen: zeros(places + STEP),
        }
    }

    /// Chooses up to `wanted` features, and returns how many. Wanting more adds to the end of the same list.
    /// Updates `place.known`.
    #[inline(always)]
    pub fn choose<S: Simd>(
        &mut self,
        simd: S,
        (reader, rows): (&Reader, &PackedRows),
        samples: &[u32],
        place: &mut NodeState,
        wanted: usize,
    ) -> usize {
        let (first, rest) = samples.split_at(samples.len().min(ROWS_COMPARED));
        let shuffle = self.is_shuffled.then(|| Shuffle::new(place.key, reader.columns.len()));
        if let Some(table) = &reader.narrow {
            let mut varying = table.varying(simd, rows, first);
            let mut unknown = if rest.is_empty() { 0 } else { table.all & !varying & !place.known };
            // The features that may vary in the rest are taken to, until one is drawn.
            loop {
                let count = narrow::list(simd, varying | unknown, shuffle, wanted, &mut self.chosen);
                let mut drawn = self.chosen[..if unknown == 0 { 0 } else { count }].iter();
                let Some(&feature) = drawn.find(|&feature| unknown >> feature & 1 == 1) else { return count };
                if samples.len() < reader.fewest_streamed {
                    // One pass settles every feature at once.
                    (varying, unknown) = (table.varying(simd, rows, samples), 0);
                    place.known = !varying;
                } else {
                    match reader.varies(feature as usize, unread(samples)) {
                        true => varying |= 1 << feature,
                        false => place.known |= 1 << feature,
                    }
                    unknown ^= 1 << feature;
                }
            }
        }
        while self.constants.len() as u64 > place.known {
            self.constants.pop().into_iter().for_each(|feature| self.is_constant[feature as usize] = false);
        }
        let (columns, mut node) = (reader.columns, Node { reader, rows, samples, rest });
        self.compare(simd, rows, first);
        let mut count = 0;
        if let Some(shuffle) = shuffle {
            let mut start = 0;
            while start < shuffle.len() && count < wanted {
                for feature in each::<_, STEP>(|step| shuffle.feature_at(start + step as u32)) {
                    self.chosen[count] = feature;
                    count += self.test(simd, feature, &mut node, count < wanted);
                }
                start += STEP as u32;
            }
        } else {
            for feature in 0..columns.len() as u32 {
                self.chosen[count] = feature;
                count += self.test(simd, feature, &mut node, true);
            }
        }
        place.known = self.constants.len() as u64;
        count.min(wanted)
    }

    /// Finds the bits in which these samples' rows differ from the first's.
    #[inline(always)]
    fn compare<S: Simd>(&mut self, simd: S, rows: &PackedRows, samples: &[u32]) {
        let (view, stride) = (rows.view(), rows.stride);
        for (chunk, out) in
            self.differences.as_chunks_mut::<32>().0[..stride.div_ceil(32)].iter_mut().enumerate()
        {
            let first = u8x32::from_slice(simd, view.read::<32>(samples[0], 32 * chunk));
            let mut differences = u8x32::splat(simd, 0);
            for &sample in &samples[1..] {
                differences |= u8x32::from_slice(simd, view.read::<32>(sample, 32 * chunk)) ^ first;
            }
            *out = differences.to_array();
        }
    }

    #[inline(always)]
    fn differs(&self, feature: usize) -> bool {
        let (byte, bits) = self.fields[feature];
        let window =
            self.differences[byte as usize..byte as usize + 4].try_into().expect("four bytes were taken");
        u32::from_le_bytes(window) & bits != 0
    }

    /// 1 if the feature varies in the node, and otherwise 0. Unless `is_needed`, it may miss that it does.
    #[inline(always)]
    fn test<S: Simd>(&mut self, simd: S, feature: u32, node: &mut Node, is_needed: bool) -> usize {
        let (index, mut varies) = (feature as usize, self.differs(feature as usize));
        if !node.rest.is_empty() && !(varies | self.is_constant[index] | !is_needed) {
            let Node { reader, rows, samples, .. } = *node;
            if rows.stride <= gather::SHORT_ROW {
                // One pass settles every feature at once.
                self.compare(simd, rows, samples);
                (node.rest, varies) = (&[], self.differs(index));
            } else {
                varies = reader.varies(index, unread(samples));
            }
            if !varies {
                self.constants.push(feature);
                self.is_constant[index] = true;
            }
        }
        varies.into()
    }
}

/// The last of a node's rows that were compared whole and those after it, and the size of the node.
fn unread(samples: &[u32]) -> (&[u32], usize) {
    (&samples[ROWS_COMPARED - 1..], samples.len())
}

#[derive(Clone, Copy)]
struct Node<'a> {
    reader: &'a Reader<'a>,
    rows: &'a PackedRows,
    samples: &'a [u32],
    /// The samples that have not been compared.
    rest: &'a [u32],
}
