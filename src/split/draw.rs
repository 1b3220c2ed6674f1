//! Picks the features that a node searches: the first that vary in it, in an order given by its key alone.

use crate::Column;
use crate::criterion::Sample;
use crate::data::{Layout, Ranks, with_ranks};
use crate::lanes::each;
use crate::rng::derive;

/// Whole rows are compared, in vectors, for this many of a node's rows; single features after that.
const ROWS_COMPARED: usize = 32;
const STEP: usize = 16;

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

/// The draw for dense data. What it remembers affects speed alone.
#[derive(Debug, Clone)]
pub(super) struct Draw {
    /// 1 for the features that vary among the rows compared.
    varies: Vec<u8>,
    /// The features found constant on the way down to the current node, and the same as flags.
    constants: Vec<u32>,
    is_constant: Vec<bool>,
    chosen: Vec<u32>,
}

impl Draw {
    pub fn new(n_features: usize) -> Self {
        let places = n_features.next_power_of_two() + Layout::PADDING;
        Self {
            varies: vec![0; places],
            constants: Vec::new(),
            is_constant: vec![false; n_features],
            chosen: vec![0; places],
        }
    }

    /// How many features are known to be constant in the node last drawn for, and so in its descendants.
    #[inline(always)]
    pub fn known(&self) -> usize {
        self.constants.len()
    }

    #[inline(always)]
    pub fn chosen(&self, index: usize) -> u32 {
        self.chosen[index]
    }

    /// Chooses up to `wanted` features, and returns how many. `known` is what the parent knew, or 0.
    #[inline(always)]
    pub fn choose(
        &mut self,
        (columns, rows): (&[Column], &Ranks),
        samples: &[Sample],
        key: u64,
        wanted: usize,
        known: usize,
    ) -> usize {
        while self.constants.len() > known {
            self.constants.pop().into_iter().for_each(|feature| self.is_constant[feature as usize] = false);
        }
        let (width, mut count) = (columns.len(), 0);
        let (first, rest) = samples.split_at(samples.len().min(ROWS_COMPARED));
        match rows {
            Ranks::U8(rows) => compare::<_, 64>(rows, width, first, &mut self.varies),
            Ranks::U16(rows) => compare::<_, 32>(rows, width, first, &mut self.varies),
            Ranks::U32(rows) => compare::<_, 32>(rows, width, first, &mut self.varies),
        }
        let varying = || self.varies[..width].iter().map(|&varies| u32::from(varies)).sum::<u32>() as usize;
        if wanted >= width || (rest.is_empty() && varying() <= wanted) {
            for feature in 0..width as u32 {
                self.chosen[count] = feature;
                count += self.test(feature, (columns, rows), samples, rest);
            }
            return count;
        }
        let shuffle = Shuffle::new(key, width);
        for start in (0..shuffle.len()).step_by(STEP) {
            for feature in each::<_, STEP>(|place| shuffle.feature_at(start + place as u32)) {
                self.chosen[count] = feature;
                count +=
                    self.test(feature, (columns, rows), samples, if count < wanted { rest } else { &[] });
            }
            if count >= wanted {
                return wanted;
            }
        }
        count
    }

    /// 1 if the feature varies among the rows compared or `rest`, and otherwise 0.
    #[inline(always)]
    fn test(
        &mut self,
        feature: u32,
        (columns, rows): (&[Column], &Ranks),
        samples: &[Sample],
        rest: &[Sample],
    ) -> usize {
        let (varies, index) = (usize::from(self.varies[feature as usize]), feature as usize);
        if rest.is_empty()
            || varies == 1
            || self.is_constant.get(index).is_none_or(|&is_constant| is_constant)
        {
            return varies;
        }
        let (ranks, stride, offset) = super::gather::source(columns, rows, index, samples.len());
        let varies = with_ranks!(ranks, ranks => {
            let rank = |sample: &Sample| ranks[sample.row as usize * stride + offset];
            rest.iter().any(|sample| rank(sample) != rank(&samples[0]))
        });
        if !varies {
            self.constants.push(feature);
            self.is_constant[index] = true;
        }
        varies.into()
    }
}

/// Marks the features that differ among the samples, `N` at a time.
#[inline(always)]
fn compare<T, const N: usize>(rows: &[T], width: usize, samples: &[Sample], varies: &mut [u8])
where
    T: Copy + Default + Eq + std::ops::BitXor<Output = T> + std::ops::BitOr<Output = T>,
{
    for (chunk, varies) in varies.as_chunks_mut::<N>().0[..width.div_ceil(N)].iter_mut().enumerate() {
        let read = |sample: &Sample| -> [T; N] {
            *rows[sample.row as usize * width + chunk * N..].first_chunk().expect("the rows are padded")
        };
        let (first, mut differences) = (read(&samples[0]), [T::default(); N]);
        for sample in &samples[1..] {
            let row = read(sample);
            differences = each(|l| differences[l] | (row[l] ^ first[l]));
        }
        let inside = (width - chunk * N).min(N) as u8;
        *varies = each(|l| u8::from((differences[l] != T::default()) & ((l as u8) < inside)));
    }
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
