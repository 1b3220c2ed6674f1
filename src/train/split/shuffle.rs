//! The random order of a node's features, and which of them wins a tie. Both follow from its key alone.

use crate::support::lanes::each;
use crate::support::rng::derive;

/// Places that are read at once. A shuffle has a multiple of this many.
pub(super) const STEP: usize = 16;

/// A random permutation of the numbers below a power of two, which can be read from either side.
#[derive(Debug, Clone, Copy)]
pub(super) struct Shuffle {
    /// An odd factor and a term for each round.
    rounds: [(u32, u32); 3],
    mask: u32,
    shift: u32,
}

impl Shuffle {
    #[inline(always)]
    pub fn new(key: u64, n_features: usize) -> Self {
        let bits = n_features.max(STEP).next_power_of_two().ilog2();
        let rounds = each(|round| {
            let bits = derive(!key, round as u64);
            (bits as u32 | 1, (bits >> 32) as u32)
        });
        Self { rounds, mask: (1 << bits) - 1, shift: bits.div_ceil(2) }
    }

    /// The number of places. Those that hold a number past the last feature are skipped.
    #[inline(always)]
    pub fn len(&self) -> u32 {
        self.mask + 1
    }

    #[inline(always)]
    pub fn feature_at(&self, place: u32) -> u32 {
        self.rounds.iter().fold(place, |x, &(factor, term)| {
            let x = x.wrapping_mul(factor).wrapping_add(term) & self.mask;
            x ^ x >> self.shift
        })
    }

    /// The inverse of [`feature_at`](Self::feature_at).
    #[inline(always)]
    pub fn place_of(self) -> impl Fn(u32) -> u32 {
        // Each of Newton's steps doubles the correct low bits of the inverse.
        let invert = |factor: u32| {
            (0..4).fold(factor, |x, _| x.wrapping_mul(2u32.wrapping_sub(factor.wrapping_mul(x))))
        };
        let rounds = self.rounds.map(|(factor, term)| (invert(factor), term));
        #[inline(always)]
        move |feature| {
            let undo = |x: u32, &(inverse, term): &(u32, u32)| {
                (x ^ x >> self.shift).wrapping_sub(term).wrapping_mul(inverse)
            };
            rounds.iter().rev().fold(feature, |x, round| undo(x, round) & self.mask)
        }
    }
}

/// Of two features with equal gains, the one with the lower priority wins. No two have the same.
#[inline(always)]
pub(super) fn priority(key: u64, feature: u32) -> u32 {
    let x = (feature ^ key as u32).wrapping_mul(0x7FEB_352D);
    let x = (x ^ x >> 15).wrapping_add((key >> 32) as u32).wrapping_mul(0x846C_A68B);
    x ^ x >> 16
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shuffle_is_read_back_and_draws_each_feature_equally_often() {
        for (width, wanted) in [(3, 1), (14, 3), (17, 4), (54, 7), (300, 17)] {
            let (mut counts, trials) = (vec![0.0; width], 20_000);
            for trial in 0..trials {
                let shuffle = Shuffle::new(derive(7, trial), width);
                let place = trial as u32 % shuffle.len();
                assert_eq!(shuffle.place_of()(shuffle.feature_at(place)), place);
                let order = (0..shuffle.len()).map(|place| shuffle.feature_at(place) as usize);
                order
                    .filter(|&feature| feature < width)
                    .take(wanted)
                    .for_each(|feature| counts[feature] += 1.0);
            }
            let expected = trials as f64 * wanted as f64 / width as f64;
            assert!(
                counts.iter().all(|count| (count - expected).abs() < 4.5 * expected.sqrt()),
                "{counts:?}"
            );
        }
    }
}
