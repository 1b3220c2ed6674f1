//! Keyed random streams.
//!
//! Nothing draws from a shared generator. A tree's key is derived from the forest's seed and the tree's index, and
//! a node's from its parent's key and its side. So a model does not depend on threads or on the order of the work.
//!
//! Saved forests regenerate their in-bag rows from these, so the output for a key must never change.

use crate::support::real::Real;

/// The increment of SplitMix64: 2^64 divided by the golden ratio.
const GOLDEN: u64 = 0x9E37_79B9_7F4A_7C15;

/// The key of the `index`th child of `key`: that step of the SplitMix64 sequence started at `key`.
#[inline]
pub(crate) fn derive(key: u64, index: u64) -> u64 {
    let mut z = key.wrapping_add(GOLDEN.wrapping_mul(index.wrapping_add(1)));
    z = (z ^ (z >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    z = (z ^ (z >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    z ^ (z >> 31)
}

/// A stream of random numbers that depends on its key alone, on every platform.
#[derive(Debug, Clone)]
pub struct Rng {
    key: u64,
    drawn: u64,
}

impl Rng {
    /// Starts the stream of `key`.
    pub fn new(key: u64) -> Self {
        Self { key, drawn: 0 }
    }

    /// 64 random bits.
    #[inline]
    pub fn bits(&mut self) -> u64 {
        self.drawn += 1;
        derive(self.key, self.drawn - 1)
    }

    /// An integer in `0..n`.
    #[inline]
    pub fn below(&mut self, n: usize) -> usize {
        ((u128::from(self.bits()) * n as u128) >> 64) as usize
    }

    /// A number strictly between 0 and 1.
    #[inline]
    pub fn uniform(&mut self) -> f64 {
        // The middle of one of 2^52 equal steps, which a float holds exactly.
        ((self.bits() >> 12) as f64 + 0.5) / (1u64 << 52) as f64
    }

    /// A draw from the exponential distribution with mean 1.
    #[inline]
    pub fn exponential(&mut self) -> f64 {
        -self.uniform().portable_ln()
    }

    /// Puts the items in a random order.
    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in (1..items.len()).rev() {
            items.swap(last, self.below(last + 1));
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_stream_is_splitmix64() {
        let mut rng = super::Rng::new(0);
        assert_eq!([rng.bits(), rng.bits()], [0xE220_A839_7B1D_CDAF, 0x6E78_9E6A_A1B9_65F4]);
    }
}
