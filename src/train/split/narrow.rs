//! In a table of few and short columns, one word lists any features, and shuffles stand in for look-ups.

use fearless_simd::prelude::*;
use fearless_simd::{u8x32, u32x8, u32x16};

use super::LANES;
use super::gather::{Picker, SHORT_ROW, SPREAD, WINDOW, pick_bytes};
use super::shuffle::{STEP, Shuffle};
use crate::data::{Column, PackedRows};
use crate::support::lanes::{each, keep};

const MAX_FEATURES: usize = 64;

#[derive(Debug, Clone)]
pub(super) struct Narrow {
    /// By feature: its field's byte and, in the top bit, whether it has gaps; and the field's shift and width.
    bytes: [u8; MAX_FEATURES],
    bits: [u8; MAX_FEATURES],
    /// For each eight features: the bytes of their fields, and the bits of those that are theirs.
    groups: Vec<[[u32; LANES]; 2]>,
    /// The features that vary anywhere.
    pub all: u64,
}

impl Narrow {
    pub fn new(columns: &[Column], rows: &PackedRows) -> Option<Self> {
        let field = |feature: usize| rows.fields.get(feature).copied().unwrap_or_default();
        let gaps = |feature: usize| columns.get(feature).is_some_and(Column::has_missing);
        let group = |first: usize| {
            let fields: [_; LANES] = each(|lane| field(first + lane));
            [fields.map(|field| field.byte * SPREAD + WINDOW), fields.map(|field| field.mask << field.shift)]
        };
        (columns.len() <= MAX_FEATURES && rows.stride <= SHORT_ROW).then(|| Self {
            bytes: each(|feature| field(feature).byte as u8 | u8::from(gaps(feature)) << 7),
            bits: each(|feature| (field(feature).mask.count_ones() << 3 | field(feature).shift) as u8),
            groups: (0..columns.len()).step_by(LANES).map(group).collect(),
            all: (0..MAX_FEATURES).map(|feature| u64::from(field(feature).mask > 0) << feature).sum(),
        })
    }

    /// How to read these features, and 1 for those that may have gaps.
    #[inline(always)]
    pub fn picker<S: Simd>(&self, features: u32x8<S>) -> (Picker<S>, u32x8<S>) {
        let (simd, places) = (features.simd, features.bitcast());
        let (bytes, bits) = (pick_bytes(&self.bytes, places) & 0xFF, pick_bytes(&self.bits, places) & 0xFF);
        (
            Picker {
                starts: bytes & 0x7F,
                shifts: bits & 7,
                masks: (u32x8::splat(simd, 1) << (bits >> 3)) - 1,
            },
            bytes >> 7,
        )
    }

    /// The features in which these rows differ.
    #[inline(always)]
    pub fn varying<S: Simd>(&self, simd: S, packed: &PackedRows, rows: &[u32]) -> u64 {
        let (view, zero) = (packed.view(), u8x32::splat(simd, 0));
        let (mut front, mut back, first) = (zero, zero, view.read::<64>(rows[0], 0));
        let first = (u8x32::from_slice(simd, &first[..32]), u8x32::from_slice(simd, &first[32..]));
        if packed.stride <= SHORT_ROW / 2 {
            for &row in &rows[1..] {
                front |= u8x32::from_slice(simd, view.read::<32>(row, 0)) ^ first.0;
            }
        } else {
            for &row in &rows[1..] {
                let row = view.read::<64>(row, 0);
                front |= u8x32::from_slice(simd, &row[..32]) ^ first.0;
                back |= u8x32::from_slice(simd, &row[32..]) ^ first.1;
            }
        }
        let mut varying = 0;
        for [picks, bits] in self.groups.iter().rev() {
            let windows: u32x8<S> = front
                .concat_swizzle_dyn(back, u32x8::load_array_ref(simd, picks).bitcast::<u8x32<S>>())
                .bitcast();
            varying =
                varying << LANES | (windows & u32x8::load_array_ref(simd, bits)).simd_gt(0).to_bitmask();
        }
        varying
    }
}

/// Lists features of a set in the shuffle's order or, with none, their own, until there are `wanted` or no more.
/// Returns how many.
#[inline(always)]
pub(super) fn list<S: Simd>(
    simd: S,
    set: u64,
    shuffle: Option<Shuffle>,
    wanted: usize,
    chosen: &mut [u32],
) -> usize {
    let (wanted, mut count, mut start) = (wanted.min(set.count_ones() as usize), 0, 0);
    let (low, high) = (u32x16::splat(simd, set as u32), u32x16::splat(simd, (set >> 32) as u32));
    while count < wanted {
        let places: [u32; STEP] = each(|step| start + step as u32);
        let features = u32x16::load_array(
            simd,
            if let Some(shuffle) = shuffle { each(|step| shuffle.feature_at(places[step])) } else { places },
        );
        let is_listed = (features.simd_lt(32).select(low, high) >> (features & 31) & 1).simd_eq(1);
        (count, start) = (count + keep(features, is_listed, &mut chosen[count..]), start + STEP as u32);
    }
    wanted
}
