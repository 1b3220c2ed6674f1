//! The random order of a node's features, and which of them wins a tie. Both follow from the node's key alone.

use crate::support::lanes::each;
use crate::support::rng::derive;

/// The places that are read at once, in one vector. A shuffle has a multiple of this many.
pub(super) const STEP: usize = 16;

/// One round of mixing: multiply by an odd factor, add a term, and fold the high bits into the low.
#[derive(Debug, Clone, Copy, Default)]
struct Round {
    factor: u32,
    term: u32,
}

/// A random permutation of the numbers below a power of two. It is computed rather than stored, so it takes no
/// time to make however many features there are. It maps a *place* in the order to a feature, and back.
#[derive(Debug, Clone, Copy)]
pub(super) struct Shuffle {
    rounds: [Round; 3],
    mask: u32,
    /// At least half the bits, which makes the fold its own inverse.
    shift: u32,
}

impl Shuffle {
    #[inline(always)]
    pub fn new(key: u64, n_features: usize) -> Self {
        let n_bits = n_features.max(STEP).next_power_of_two().ilog2();
        let rounds = each(|round| {
            let random = derive(!key, round as u64);
            Round { factor: random as u32 | 1, term: (random >> 32) as u32 }
        });
        Self { rounds, mask: (1 << n_bits) - 1, shift: n_bits.div_ceil(2) }
    }

    /// The number of places. Callers skip those that hold a number past the last feature.
    #[inline(always)]
    pub fn len(&self) -> u32 {
        self.mask + 1
    }

    #[inline(always)]
    pub fn feature_at(&self, place: u32) -> u32 {
        self.rounds.iter().fold(place, |x, round| {
            let x = x.wrapping_mul(round.factor).wrapping_add(round.term) & self.mask;
            x ^ x >> self.shift
        })
    }

    /// The inverse of [`feature_at`](Self::feature_at).
    #[inline(always)]
    pub fn place_of(self) -> impl Fn(u32) -> u32 {
        // An odd number is its own inverse in the low three bits, and each of Newton's steps doubles that.
        let invert = |factor: u32| {
            (0..4).fold(factor, |x, _| x.wrapping_mul(2u32.wrapping_sub(factor.wrapping_mul(x))))
        };
        let inverses = self.rounds.map(|round| Round { factor: invert(round.factor), ..round });
        #[inline(always)]
        move |feature| {
            inverses.iter().rev().fold(feature, |x, inverse| {
                (x ^ x >> self.shift).wrapping_sub(inverse.term).wrapping_mul(inverse.factor) & self.mask
            })
        }
    }
}

/// Of two features with equal gains, the one with the lower priority wins. Each step here can be undone, so no two
/// features of a node have the same priority.
#[inline(always)]
pub fn priority(key: u64, feature: u32) -> u32 {
    let x = (feature ^ key as u32).wrapping_mul(0x7FEB_352D);
    let x = (x ^ x >> 15).wrapping_add((key >> 32) as u32).wrapping_mul(0x846C_A68B);
    x ^ x >> 16
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shuffle_is_read_back_and_draws_each_feature_equally_often() {
        const N_TRIALS: u64 = 20_000;
        for (n_features, n_wanted) in [(3, 1), (14, 3), (17, 4), (54, 7), (300, 17)] {
            let mut counts = vec![0.0; n_features];
            for trial in 0..N_TRIALS {
                let shuffle = Shuffle::new(derive(7, trial), n_features);
                let place = trial as u32 % shuffle.len();
                assert_eq!(shuffle.place_of()(shuffle.feature_at(place)), place);
                let order = (0..shuffle.len()).map(|place| shuffle.feature_at(place) as usize);
                for feature in order.filter(|&feature| feature < n_features).take(n_wanted) {
                    counts[feature] += 1.0;
                }
            }
            let expected = N_TRIALS as f64 * n_wanted as f64 / n_features as f64;
            assert!(
                counts.iter().all(|count| (count - expected).abs() < 4.5 * expected.sqrt()),
                "{counts:?}"
            );
        }
    }
}
