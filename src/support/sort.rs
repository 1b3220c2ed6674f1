//! Sorting of `(key, position)` pairs, for ranking columns and for sweeping nodes.
//!
//! A pair is one `u64` with the key in its high half, so comparing pairs compares their keys first.

use crate::support::memory::set_len;

/// Below this many pairs a comparison sort beats clearing and summing the radix tables.
const MIN_RADIX_PAIRS: usize = 256;
/// Wider digits would take fewer passes, but their counts and write positions would outgrow the first-level cache.
const MAX_DIGIT_BITS: u32 = 11;

#[inline(always)]
pub(crate) fn pair(key: u32, position: usize) -> u64 {
    debug_assert!(u32::try_from(position).is_ok(), "the position would spill into the key");
    u64::from(key) << 32 | position as u64
}

#[inline(always)]
pub(crate) fn key(pair: u64) -> u32 {
    (pair >> 32) as u32
}

#[inline(always)]
pub(crate) fn position(pair: u64) -> usize {
    pair as u32 as usize
}

/// A key that rises as a float does.
#[inline(always)]
pub(crate) fn float_key(value: f32) -> u32 {
    // Adding zero turns a negative zero into a positive one.
    let bits = (value + 0.0).to_bits();
    // Flip every bit of a negative number, and the sign bit of any other.
    bits ^ ((bits as i32 >> 31) as u32 | 1 << 31)
}

/// Turns a float's bits into an integer of the same order, which is quicker to compare, and back again.
#[inline(always)]
pub(crate) fn order_key(bits: i64) -> i64 {
    if bits < 0 { bits ^ i64::MAX } else { bits }
}

/// Sorts pairs by key, with a radix sort from the lowest digit up. Pairs with equal keys end in no particular order.
pub(crate) fn sort_pairs(pairs: &mut Vec<u64>, spare: &mut Vec<u64>) {
    if pairs.len() < MIN_RADIX_PAIRS {
        return pairs.sort_unstable();
    }
    // Only the bits in which keys differ need sorting.
    let varying = pairs.iter().fold(0, |bits, &pair| bits | (key(pair) ^ key(pairs[0])));
    if varying == 0 {
        return;
    }
    let lowest_bit = varying.trailing_zeros();
    let n_bits = u32::BITS - varying.leading_zeros() - lowest_bit;
    // A digit should not have more values than there are pairs.
    let n_passes = n_bits.div_ceil(MAX_DIGIT_BITS.min(pairs.len().ilog2()));
    let digit_bits = n_bits.div_ceil(n_passes);

    set_len(spare, pairs.len());
    let mut starts = [0u32; 1 << MAX_DIGIT_BITS];
    for pass in 0..n_passes {
        // The second mask changes nothing, but shows the compiler that no digit is out of bounds.
        let mask = ((1 << digit_bits) - 1) & (starts.len() - 1);
        let digit = |pair: u64| (key(pair) >> (lowest_bit + pass * digit_bits)) as usize & mask;
        // Count each digit, and turn the counts into the position of each digit's first pair.
        starts[..=mask].fill(0);
        pairs.iter().for_each(|&pair| starts[digit(pair)] += 1);
        starts[..=mask].iter_mut().fold(0, |sum, start| sum + std::mem::replace(start, sum));
        for &pair in pairs.iter() {
            let start = &mut starts[digit(pair)];
            spare[*start as usize] = pair;
            *start += 1;
        }
        std::mem::swap(pairs, spare);
    }
}
