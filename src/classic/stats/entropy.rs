//! Entropy, computed from class weights without first dividing them into shares.
//!
//! For weights `w` that add up to `W`, `W * entropy = W log W - sum(w log w)`. In this form the entropies of
//! a split's branches can simply be added, and moving a row between branches changes few terms.
//!
//! CART computes entropy in two other places, and neither can serve here. Its criterion
//! (`train/criterion/`) rounds every term to an integer, so that its sums are exact in any order. Its node
//! statistics (`tree/`) work from class shares, with a natural logarithm. Both round differently from this
//! formula, so sharing either would change the last bits of every fitted tree's impurities.

/// `x * log2(x)`, with its limit of zero at zero. It is also zero for a weight that rounding made negative.
#[inline]
pub fn x_log_x(x: f64) -> f64 {
    if x > 0.0 { x * x.log2() } else { 0.0 }
}

/// The entropy of some weights in bits, times their sum. For class weights, this is the number of bits that
/// it takes to state the class of every row.
pub fn total_entropy(weights: impl IntoIterator<Item = f64>) -> f64 {
    let mut total = 0.0;
    let mut terms = 0.0;
    for weight in weights {
        total += weight;
        terms += x_log_x(weight);
    }
    (x_log_x(total) - terms).max(0.0)
}
