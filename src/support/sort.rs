//! Sorting of `(key, position)` pairs, for ranking columns and for sweeping nodes.

use crate::support::memory::set_len;

/// Below this many pairs a comparison sort beats clearing and summing the radix tables.
const FEW: usize = 256;
const DIGIT_BITS: u32 = 11;

#[inline(always)]
pub(crate) fn pair(key: u32, position: usize) -> u64 {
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

/// Sorts pairs by key. Pairs with equal keys end in no particular order.
pub(crate) fn sort_pairs(pairs: &mut Vec<u64>, spare: &mut Vec<u64>) {
    if pairs.len() < FEW {
        return pairs.sort_unstable();
    }
    // Only the bits in which keys differ need sorting.
    let varying = pairs.iter().fold(0, |bits, &pair| bits | (key(pair) ^ key(pairs[0])));
    if varying == 0 {
        return;
    }
    let lowest = varying.trailing_zeros();
    let bits = 32 - varying.leading_zeros() - lowest;
    let passes = bits.div_ceil(DIGIT_BITS.min(pairs.len().ilog2()));
    let width = bits.div_ceil(passes);
    set_len(spare, pairs.len());
    let mut starts = [0u32; 1 << DIGIT_BITS];
    for pass in 0..passes {
        let mask = ((1 << width) - 1) & (starts.len() - 1);
        let digit = |pair: u64| (key(pair) >> (lowest + pass * width)) as usize & mask;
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
