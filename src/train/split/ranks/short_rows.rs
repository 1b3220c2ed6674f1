//! Faster reading for a table of up to 64 features whose packed rows fit in one cache line, as most do.
//!
//! One 64-bit mask can then list any set of features, and a byte shuffle can stand in for eight look-ups.

use fearless_simd::prelude::*;
use fearless_simd::{u8x32, u32x8};

use super::LANES;
use super::lane_fields::{EACH_BYTE, LaneFields, NEXT_BYTES, pick_bytes};
use crate::data::{Column, PackedRows, RowView};
use crate::support::lanes::each;

/// A row of up to this many bytes is one cache line, and one shuffle picks any ranks out of it.
pub const SHORT_ROW: usize = 64;

const MAX_FEATURES: usize = u64::BITS as usize;

/// Where eight consecutive features lie in a row.
#[derive(Debug, Clone)]
struct FieldGroup {
    /// The shuffle that reads each one's window of four bytes.
    windows: [u32; LANES],
    /// The bits of that window that are the feature's own.
    bits: [u32; LANES],
}

/// The fields of a table of short rows, in forms that shuffles can read.
#[derive(Debug, Clone)]
pub struct ShortRows {
    /// By feature: its field's first byte, and in the top bit whether it has missing values.
    bytes: [u8; MAX_FEATURES],
    /// By feature: its field's shift in the low three bits, and its width above those.
    shapes: [u8; MAX_FEATURES],
    groups: Vec<FieldGroup>,
    /// A bit for each feature that varies anywhere in the table.
    pub ever_varying: u64,
}

impl ShortRows {
    /// Returns `None` if the table has too many features, or its rows are too long.
    pub(super) fn new(columns: &[Column], packed: &PackedRows) -> Option<Self> {
        let field = |feature: usize| packed.fields.get(feature).copied().unwrap_or_default();
        let has_missing = |feature: usize| columns.get(feature).is_some_and(Column::has_missing);
        let group = |first: usize| {
            let fields: [_; LANES] = each(|lane| field(first + lane));
            FieldGroup {
                windows: fields.map(|field| field.byte * EACH_BYTE + NEXT_BYTES),
                bits: fields.map(|field| field.mask << field.shift),
            }
        };
        (columns.len() <= MAX_FEATURES && packed.stride <= SHORT_ROW).then(|| Self {
            bytes: each(|feature| field(feature).byte as u8 | u8::from(has_missing(feature)) << 7),
            shapes: each(|feature| (field(feature).mask.count_ones() << 3 | field(feature).shift) as u8),
            groups: (0..columns.len()).step_by(LANES).map(group).collect(),
            ever_varying: (0..MAX_FEATURES)
                .map(|feature| u64::from(field(feature).mask > 0) << feature)
                .sum(),
        })
    }

    /// The fields of these features, and 1 in the lanes whose columns have missing values.
    #[inline(always)]
    pub(super) fn fields<S: Simd>(&self, features: u32x8<S>) -> (LaneFields<S>, u32x8<S>) {
        let indices = features.bitcast();
        let bytes = pick_bytes(&self.bytes, indices) & 0xFF;
        let shapes = pick_bytes(&self.shapes, indices) & 0xFF;
        let masks = (u32x8::splat(features.simd, 1) << (shapes >> 3)) - 1;
        (LaneFields { bytes: bytes & 0x7F, shifts: shapes & 7, masks }, bytes >> 7)
    }

    /// A bit for each feature in which these rows differ.
    #[inline(always)]
    pub fn varying<S: Simd>(&self, simd: S, packed: &PackedRows, rows: &[u32]) -> u64 {
        let [front, back] = if packed.stride <= 32 {
            differing_bits::<S, 32>(simd, packed.view(), rows, 0)
        } else {
            differing_bits::<S, 64>(simd, packed.view(), rows, 0)
        };
        let mut varying = 0;
        for group in self.groups.iter().rev() {
            let indices = u32x8::load_array_ref(simd, &group.windows).bitcast::<u8x32<S>>();
            let windows: u32x8<S> = front.concat_swizzle_dyn(back, indices).bitcast();
            let differences = windows & u32x8::load_array_ref(simd, &group.bits);
            varying = varying << LANES | differences.simd_gt(0).to_bitmask();
        }
        varying
    }
}

/// The bits in which any of these packed rows differs from the first, in the `BYTES` bytes from `offset` on.
/// `BYTES` is 32 or 64. With 32, the second vector is zero.
#[inline(always)]
pub fn differing_bits<S: Simd, const BYTES: usize>(
    simd: S,
    view: RowView,
    rows: &[u32],
    offset: usize,
) -> [u8x32<S>; 2] {
    let first = view.read::<BYTES>(rows[0], offset);
    let first_front = u8x32::from_slice(simd, &first[..32]);
    let first_back = u8x32::from_slice(simd, &first[BYTES - 32..]);
    let mut front = u8x32::splat(simd, 0);
    let mut back = front;
    for &row in &rows[1..] {
        let row = view.read::<BYTES>(row, offset);
        front |= u8x32::from_slice(simd, &row[..32]) ^ first_front;
        if BYTES > 32 {
            back |= u8x32::from_slice(simd, &row[BYTES - 32..]) ^ first_back;
        }
    }
    [front, back]
}
