//! Splits a node of two rows without scoring it. A fully grown tree has very many of those.
//!
//! Every feature that varies separates the two rows, with the same gain. So the feature that wins ties wins.

use fearless_simd::prelude::*;
use fearless_simd::{u32x8, u64x8};

use crate::data::PackedRows;
use crate::support::lanes::each;
use crate::support::real::widen;
use crate::train::rows::Samples;
use crate::train::split::candidate::{Candidate, Cut};
use crate::train::split::features::{DrawnFeatures, priority};
use crate::train::split::ranks::{LANES, RankReader, fill_spare_lanes};

/// The split that any kernel would find, from the features that were drawn. Its gain is left at zero, and its
/// weight is the count of the row on the left.
#[inline(always)]
pub fn split_two_rows<S: Simd>(
    simd: S,
    reader: &RankReader,
    packed: &PackedRows,
    samples: Samples,
    node_key: u64,
    features: DrawnFeatures,
) -> Candidate {
    debug_assert!(samples.len() == 2 && !samples.has_factors() && features.len > 0);
    let mut lowest_key = u64x8::splat(simd, u64::MAX);
    let batches = &features.padded.as_chunks::<LANES>().0[..features.len.div_ceil(LANES)];
    for (index, batch) in batches.iter().enumerate() {
        let batch = fill_spare_lanes(simd, batch, features.len - index * LANES);
        let priorities = u32x8::load_array(simd, each(|lane| priority(node_key, batch[lane])));
        lowest_key = lowest_key.min(widen(priorities) << 32 | widen(batch));
    }
    let feature = lowest_key.reduce_min() as u32;

    // A missing value goes right, so it is wrapped round to the highest rank.
    let wrap = u32::from(reader.column(feature).has_missing());
    let rank_of = packed.rank_in(feature as usize);
    let ranks: [u32; 2] = each(|position| rank_of(samples.rows()[position]));
    let left = usize::from(ranks[1].wrapping_sub(wrap) < ranks[0].wrapping_sub(wrap));
    let cut =
        Cut { gain: 0.0, left_weight: samples.counts()[left].into(), rank: ranks[left], missing_left: false };
    Candidate { feature, cut, ..Candidate::default() }
}
