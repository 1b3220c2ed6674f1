//! Steps on all the lanes of a vector that the SIMD library lacks, or has only slowly on some CPUs.

use fearless_simd::prelude::*;

use crate::support::cpu::can_shuffle;

/// `std::array::from_fn`, but always inlined, so that it takes on the caller's CPU features.
#[inline(always)]
pub(crate) fn each<T: Copy + Default, const L: usize>(f: impl FnMut(usize) -> T) -> [T; L] {
    each_of(T::default(), f)
}

/// The same, for a type that has no default: `any` is overwritten.
#[inline(always)]
pub(crate) fn each_of<T: Copy, const L: usize>(any: T, mut f: impl FnMut(usize) -> T) -> [T; L] {
    let mut out = [any; L];
    let mut lane = 0;
    while lane < L {
        out[lane] = f(lane);
        lane += 1;
    }
    out
}

/// The most lanes that a vector of floats has.
pub(crate) const MAX_FLOAT_LANES: usize = 16;

/// The lanes of the CPU's own vectors of this type.
#[inline(always)]
pub(crate) fn native_lanes<S: Simd, T>(_: S) -> usize {
    S::u8s::LEN / size_of::<T>()
}

/// Transposes the square that the first `V::LEN` vectors make.
#[inline(always)]
pub(crate) fn transpose<S: Simd, V: SimdBase<S>>(square: &mut [V; MAX_FLOAT_LANES]) {
    // Shuffling the two halves together rotates the bits of each cell's position by one.
    for _ in 0..V::LEN.ilog2() {
        let before = *square;
        for row in 0..V::LEN / 2 {
            (square[2 * row], square[2 * row + 1]) = before[row].interleave(before[row + V::LEN / 2]);
        }
    }
}

/// Writes the lanes that the mask picks to the front of `out`, which has room for all. Returns how many.
#[inline(always)]
pub(crate) fn compress_store<S: Simd, V: SimdBase<S>>(
    values: V,
    mask: V::Mask,
    out: &mut [V::Element],
) -> usize {
    let bits = mask.to_bitmask();
    let out = &mut out[..V::LEN];
    if can_shuffle::<S>() {
        values.compress(mask).store_slice(out);
        return bits.count_ones() as usize;
    }
    // Every lane is written, and the next overwrites it unless it was picked. So there is no branch to mispredict.
    (0..V::LEN).fold(0, |len, lane| {
        out[len % V::LEN] = values[lane];
        len + (bits >> lane & 1) as usize
    })
}
