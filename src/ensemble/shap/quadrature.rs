//! Gauss-Legendre quadrature on the interval from 0 to 1.
//!
//! A weighted sum of a polynomial's values at `m` well chosen points is exactly its integral, if its degree is below
//! `2 m`. The points are the roots of the Legendre polynomial of degree `m`, moved from `-1..1` to `0..1`.

/// The first guess at a root is good to a few digits, and each step of Newton's method doubles them. A fixed number of
/// steps, with some to spare, needs no tolerance.
const NEWTON_STEPS: usize = 6;
/// The first guess is rounded to a multiple of one over this, so that the last bits of the platform's cosine do not
/// reach the result.
const GUESS_GRID: f64 = 1e10;

/// The points that a pass carries at once, which fill a vector. A tree that needs more takes several passes.
pub(super) const MAX_POINTS: usize = 8;

/// Some points at which to read the integrand. Only the first `len` of each array count.
#[derive(Debug, Clone, Copy)]
pub(super) struct Points {
    pub len: usize,
    pub t: [f64; MAX_POINTS],
    /// `1 - t`.
    pub complements: [f64; MAX_POINTS],
    pub weights: [f64; MAX_POINTS],
}

/// The points that integrate a product of fewer than `factors` linear functions, each between 0 and 1.
///
/// `factors / 2` points are exact. The error of `m` points is also below about `exp(-4 m^2 / factors)`, by the
/// product's bound on a Bernstein ellipse. So `4 sqrt(factors)` points reach `exp(-64)`, or about 1e-28, which is far
/// below rounding. From about 64 factors on, that is fewer.
pub(super) fn points(factors: usize) -> Vec<Points> {
    let n_points = factors.div_ceil(2).min((16 * factors).isqrt() + 1);
    let unfilled = Points { len: 0, t: [0.5; _], complements: [0.5; _], weights: [0.0; _] };
    let mut batches = vec![unfilled; n_points.div_ceil(MAX_POINTS)];
    for index in 0..n_points {
        let root = legendre_root(n_points, index);
        let (_, slope) = legendre(n_points, root);
        let t = (1.0 + root) / 2.0;
        let complement = (1.0 - root) / 2.0;
        let points = &mut batches[index / MAX_POINTS];
        points.t[points.len] = t;
        points.complements[points.len] = complement;
        points.weights[points.len] = 1.0 / (4.0 * t * complement * slope * slope);
        points.len += 1;
    }
    batches
}

/// A root of the Legendre polynomial, counting from the highest.
fn legendre_root(degree: usize, index: usize) -> f64 {
    let guess = (std::f64::consts::PI * (index as f64 + 0.75) / (degree as f64 + 0.5)).cos();
    let mut root = (guess * GUESS_GRID).round() / GUESS_GRID;
    for _ in 0..NEWTON_STEPS {
        let (value, slope) = legendre(degree, root);
        root -= value / slope;
    }
    root
}

/// The Legendre polynomial's value and slope at `x`, by Bonnet's recurrence.
fn legendre(degree: usize, x: f64) -> (f64, f64) {
    let mut value = 1.0;
    let mut previous = 0.0;
    for n in (0..degree).map(|n| n as f64) {
        let next = ((2.0 * n + 1.0) * x * value - n * previous) / (n + 1.0);
        previous = value;
        value = next;
    }
    (value, degree as f64 * (x * value - previous) / (x * x - 1.0))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_steepest_products_are_integrated_to_rounding() {
        for factors in [1, 2, 3, 10, 63, 64, 65, 100, 1000, 20_000] {
            let batches = super::points(factors);
            let points =
                batches.iter().flat_map(|points| points.t.iter().zip(&points.weights).take(points.len));
            let integral: f64 = points.map(|(t, weight)| weight * t.powi(factors as i32 - 1)).sum();
            // The power multiplies the rounding error of a point by its exponent.
            let tolerance = 1e-14 * factors as f64;
            assert!((integral * factors as f64 - 1.0).abs() < tolerance, "{factors}: {integral}");
        }
    }
}
