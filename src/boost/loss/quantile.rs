//! Weighted quantiles, by selection. They are the best constants of the absolute, quantile and Huber losses.

use crate::boost::rows::Weights;
use crate::support::memory::CollectFallibly;
use crate::support::sort::order_key;

/// A share of the weight counts as equal to a level if they differ by no more than the rounding of their product.
const ROUNDING: f64 = 4.0 * f64::EPSILON;

/// What to take when exactly the wanted share of the weight lies at or below a value. Any point from there to the next
/// value has the same loss.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::boost) enum Tie {
    /// That value, as `GradientBoosting*` does.
    Lower,
    /// The midpoint, as the usual median does.
    Midpoint,
}

/// One number for each of some rows.
#[derive(Clone, Copy)]
pub(in crate::boost) struct Sample<'a> {
    pub values: &'a [f64],
    /// The row of each value. It is `None` if the values are those of all the rows.
    pub rows: Option<&'a [u32]>,
    pub weights: &'a Weights,
    pub tie: Tie,
}

impl Sample<'_> {
    fn row(&self, index: usize) -> usize {
        self.rows.map_or(index, |rows| rows[index] as usize)
    }

    /// The weighted mean of a function of the values.
    pub fn mean(&self, function: impl Fn(f64) -> f64) -> f64 {
        let mut sum = 0.0;
        let mut weight = 0.0;
        for (index, &value) in self.values.iter().enumerate() {
            sum += self.weights.of(self.row(index)) * function(value);
            weight += self.weights.of(self.row(index));
        }
        if weight > 0.0 { sum / weight } else { 0.0 }
    }

    /// The lowest value that has at least the share `level` of the weight at or below it.
    pub fn quantile(&self, level: f64) -> f64 {
        let keys = self.values.iter().map(|value| order_key(value.to_bits() as i64));
        let [low, high] = if self.weights.multiples.is_none() {
            select_by_count(&mut keys.collect_fallibly(), level)
        } else {
            let weights = (0..self.values.len()).map(|index| self.weights.as_integer(self.row(index)));
            select_by_weight(&mut keys.zip(weights).collect_fallibly(), level)
        }
        .map(|key| f64::from_bits(order_key(key) as u64));
        if self.tie == Tie::Lower { low } else { low.midpoint(high) }
    }
}

/// The least weight at or below the quantile, and whether having just that much is a tie.
fn weight_needed(total: i64, level: f64) -> (i64, bool) {
    let share = level * total as f64;
    let needed = ((share * (1.0 - ROUNDING)).ceil() as i64).clamp(1, total);
    (needed, needed < total && needed as f64 <= share * (1.0 + ROUNDING))
}

/// The two ends of the quantile's range, which are equal unless there is a tie.
fn select_by_count(keys: &mut [i64], level: f64) -> [i64; 2] {
    let (needed, is_tie) = weight_needed(keys.len() as i64, level);
    let (_, &mut low, above) = keys.select_nth_unstable(needed as usize - 1);
    [low, if is_tie { above.iter().copied().min().unwrap_or(low) } else { low }]
}

/// The same for pairs of a key and a weight.
fn select_by_weight(mut pairs: &mut [(i64, i64)], level: f64) -> [i64; 2] {
    let total_of = |pairs: &[(i64, i64)]| pairs.iter().map(|pair| pair.1).sum::<i64>();
    let (mut needed, is_tie) = weight_needed(total_of(pairs), level);
    // The lowest key that has been set aside as too high.
    let mut next_key = i64::MAX;
    loop {
        let (below, &mut (key, weight), above) =
            pairs.select_nth_unstable_by_key(pairs.len() / 2, |pair| pair.0);
        let weight_below = total_of(below);
        if needed <= weight_below {
            next_key = key;
            pairs = below;
        } else if needed > weight_below + weight {
            needed -= weight_below + weight;
            pairs = above;
        } else if is_tie && needed == weight_below + weight {
            return [key, above.iter().map(|pair| pair.0).fold(next_key, i64::min)];
        } else {
            return [key, key];
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::support::rng::Rng;

    #[test]
    fn selection_agrees_with_sorting_the_repeated_values() {
        let mut rng = Rng::new(0);
        for len in (1..40).cycle().take(400) {
            let mut pairs: Vec<_> =
                (0..len).map(|_| (rng.below(30) as i64 - 9, 1 + rng.below(3) as i64)).collect();
            let mut keys: Vec<_> =
                pairs.iter().flat_map(|&(key, weight)| vec![key; weight as usize]).collect();
            keys.sort_unstable();
            let tenths = rng.below(11);
            let needed = (tenths * keys.len()).div_ceil(10).max(1);
            let is_tie = 10 * needed == tenths * keys.len() && needed < keys.len();
            let expected = [keys[needed - 1], keys[needed - 1 + usize::from(is_tie)]];
            rng.shuffle(&mut keys);
            assert_eq!(select_by_count(&mut keys, tenths as f64 / 10.0), expected);
            assert_eq!(select_by_weight(&mut pairs, tenths as f64 / 10.0), expected);
        }
    }
}
