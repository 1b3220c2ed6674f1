//! Gauss-Legendre quadrature on the interval from 0 to 1.

/// A place at which to read the integrand.
#[derive(Debug, Clone, Copy)]
pub(super) struct Point {
    pub t: f64,
    /// `1 - t`, and its reciprocal.
    pub rest: f64,
    pub over_rest: f64,
    pub weight: f64,
}

/// The points that integrate a product of fewer than `factors` lines, each between 0 and 1.
///
/// `factors / 2` points are exact. The error of `m` points is also below about `exp(-4 m^2 / factors)`, by
/// the product's bound on a Bernstein ellipse, so from 64 factors on fewer reach 1e-27, far below rounding.
pub(super) fn points(factors: usize) -> Vec<Point> {
    let count = factors.div_ceil(2).min((16 * factors).isqrt() + 1);
    let m = count as f64;
    // The Legendre polynomial of that degree and its slope, by Bonnet's recurrence.
    let legendre = |x: f64| {
        let next = |(p, before): (f64, f64), n: f64| (((2.0 * n + 1.0) * x * p - n * before) / (n + 1.0), p);
        let (p, before) = (0..count).map(|n| n as f64).fold((1.0, 0.0), next);
        (p, m * (x * p - before) / (x * x - 1.0))
    };
    let point = |index: usize| {
        // Rounding the guess keeps the platform's cosine out of the result.
        let guess = (std::f64::consts::PI * (index as f64 + 0.75) / (m + 0.5)).cos();
        let newton = |x: f64, _| {
            let (p, slope) = legendre(x);
            x - p / slope
        };
        let x = (0..6).fold((guess * 1e10).round() / 1e10, newton);
        let (slope, t, rest) = (legendre(x).1, (1.0 + x) / 2.0, (1.0 - x) / 2.0);
        Point { t, rest, over_rest: 1.0 / rest, weight: 1.0 / (4.0 * t * rest * slope * slope) }
    };
    (0..count).map(point).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_steepest_products_are_integrated_to_rounding() {
        for factors in [1, 2, 3, 10, 63, 64, 65, 100, 1000, 20_000] {
            let points = super::points(factors);
            let integral: f64 = points.iter().map(|p| p.weight * p.t.powi(factors as i32 - 1)).sum();
            assert!(
                (integral * factors as f64 - 1.0).abs() < 1e-14 * factors as f64,
                "{factors}: {integral}"
            );
        }
    }
}
