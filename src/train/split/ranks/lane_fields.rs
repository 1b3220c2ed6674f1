//! Picks the ranks of eight features out of a packed row, with one shuffle of its bytes.

use fearless_simd::prelude::*;
use fearless_simd::{u8x32, u32x8};

use super::LANES;

/// A byte's index, times `EACH_BYTE` plus `NEXT_BYTES`, is a lane that lists that index and the next three. A
/// shuffle by such lanes reads the *window* of four bytes that holds a [`Field`](crate::data::Field).
pub(super) const EACH_BYTE: u32 = 0x0101_0101;
pub(super) const NEXT_BYTES: u32 = 0x0302_0100;

/// A [`Field`](crate::data::Field) for each lane.
pub(super) struct LaneFields<S: Simd> {
    pub bytes: u32x8<S>,
    pub shifts: u32x8<S>,
    pub masks: u32x8<S>,
}

impl<S: Simd> LaneFields<S> {
    /// The rank in each lane's window.
    #[inline(always)]
    pub fn ranks(&self, windows: u32x8<S>) -> [u32; LANES] {
        (windows >> self.shifts & self.masks).to_array()
    }
}

/// The bytes at these indices, four to a lane.
#[inline(always)]
pub(super) fn pick_bytes<S: Simd>(bytes: &[u8; 64], indices: u8x32<S>) -> u32x8<S> {
    let front = u8x32::from_slice(indices.simd, &bytes[..32]);
    let back = u8x32::from_slice(indices.simd, &bytes[32..]);
    front.concat_swizzle_dyn(back, indices).bitcast()
}
