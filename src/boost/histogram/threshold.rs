//! Finds the best threshold of a numeric feature, a vector of bins at a time.
//!
//! The scan only ranks thresholds, by a *score* in floats as wide as the sums. It keeps no position, just the highest
//! score. The one feature that wins is scanned again to find where that was. Every operation is correctly rounded, so
//! the choice is the same for any width of vector.

use fearless_simd::prelude::*;

use super::cell::{Cell, Sum};
use super::cumulative::Histogram;
use super::grid::Sums;
use super::node::{Cut, OpenNode, Split};
use crate::support::rng::{Rng, derive};

/// A run of cells, each of which ends one side of a split: the side that lacks the default bin.
#[derive(Debug, Clone, Copy)]
pub(super) struct Run {
    /// Whether that is the right side, whose cells are the bins from the highest downwards.
    is_right: bool,
    missing_left: bool,
}

/// A node's constants for the scan.
#[derive(Clone, Copy)]
pub(super) struct Scanner<'a, C: Cell, T: Sum = <C as Cell>::Sum> {
    node: &'a OpenNode<'a>,
    penalty: T::Float,
    /// With monotonic constraints: the node's value, and its bounds as measured from that.
    constrained: Option<[T::Float; 3]>,
    /// A gain is `score * slope + intercept`.
    slope: f64,
    intercept: f64,
    cell: std::marker::PhantomData<C>,
}

impl<'a, T: Sum, C: Cell<Sum = T>> Scanner<'a, C, T> {
    #[inline(always)]
    pub fn new(node: &'a OpenNode<'a>) -> Self {
        let penalty = node.limits.penalty;
        let value = node.value_of(node.total);
        let is_constrained = !node.limits.monotonic.is_empty();
        let curvature = node.total.hessian as f64 + 2.0 * penalty;
        let bounds = [value, node.bounds.low - value, node.bounds.high - value];
        Self {
            node,
            penalty: T::float(penalty),
            cell: std::marker::PhantomData,
            constrained: is_constrained.then(|| bounds.map(T::float)),
            slope: if is_constrained { 1.0 } else { curvature.recip() },
            intercept: -penalty
                * value
                * value
                * if is_constrained { 1.0 } else { 1.0 - penalty / curvature },
        }
    }

    /// About the gain of a score. It never falls as the score rises.
    #[inline(always)]
    pub fn merit(&self, score: T::Float) -> f64 {
        score.into() * self.slope + self.intercept
    }

    /// A feature's highest score and its run, if any is positive. Ties go to missing values on the right, and then to
    /// the lowest threshold.
    #[inline(always)]
    pub fn best_score<S: Simd>(
        &self,
        simd: S,
        histogram: &Histogram<T>,
        direction: i8,
    ) -> Option<(T::Float, Run)> {
        let missing = histogram.missing();
        let mut best = (T::Float::default(), None);
        for variant in 0..if missing.rows > 0 { 4 } else { 2 } {
            let run = Run { is_right: variant % 2 == 1, missing_left: variant >= 2 };
            let side = Side::new(histogram, missing, run, direction);
            if side.len == 0 {
                continue;
            }
            let mut highest = T::Floats::<S>::splat(simd, T::Float::default());
            self.scan(
                simd,
                &side,
                #[inline(always)]
                |_, scores| highest = highest.max(scores),
            );
            if highest.simd_gt(best.0).any_true() {
                best = (highest.reduce_max(), Some(run));
            }
        }
        Some((best.0, best.1?))
    }

    /// The split that has this score in this run.
    #[inline(always)]
    pub fn locate<S: Simd>(
        &self,
        simd: S,
        histogram: &Histogram<T>,
        direction: i8,
        score: T::Float,
        run: Run,
    ) -> (Cut, Sums) {
        let side = Side::new(histogram, histogram.missing(), run, direction);
        let mut first = u32::MAX;
        let mut last = 0;
        self.scan(
            simd,
            &side,
            #[inline(always)]
            |at, scores| {
                let matches = scores.simd_eq(score).to_bitmask();
                if matches != 0 {
                    first = first.min(at as u32 + matches.trailing_zeros());
                    last = at as u32 + matches.ilog2();
                }
            },
        );
        let bin = if run.is_right { histogram.cells.n_bins - 1 - (last + side.n_skipped) } else { first };
        cut_at(histogram, bin, run.missing_left)
    }

    /// Gives `visit` the place and the scores of each vector of a run. A split that breaks a limit scores zero.
    #[inline(always)]
    fn scan<S: Simd>(&self, simd: S, side: &Side<T>, mut visit: impl FnMut(usize, T::Floats<S>)) {
        let Some([value, low, high]) = self.constrained else {
            // With a = H + λ on each side, the gain is (G a' - G' a)² / (a a' (a + a')) and a constant.
            return self.scan_by(
                simd,
                side,
                &mut visit,
                #[inline(always)]
                |[gradient, other_gradient], [curvature, other_curvature]| {
                    let contrast = gradient * other_curvature - other_gradient * curvature;
                    contrast / (curvature * other_curvature) * contrast
                },
            );
        };
        self.scan_by(
            simd,
            side,
            &mut visit,
            #[inline(always)]
            |gradients, curvatures| {
                let zero = T::Floats::<S>::splat(simd, T::Float::default());
                let mut steps = [zero; 2];
                let mut gains = [zero; 2];
                for which in 0..2 {
                    let descent = zero - (gradients[which] + curvatures[which] * value);
                    steps[which] = (descent / curvatures[which]).max(low).min(high);
                    gains[which] = steps[which] * (descent + descent - curvatures[which] * steps[which]);
                }
                ((steps[1] - steps[0]) * T::Float::from(side.direction))
                    .simd_ge(zero)
                    .select(gains[0] + gains[1], zero)
            },
        );
    }

    #[inline(always)]
    fn scan_by<S: Simd>(
        &self,
        simd: S,
        side: &Side<T>,
        visit: &mut impl FnMut(usize, T::Floats<S>),
        score: impl Fn([T::Floats<S>; 2], [T::Floats<S>; 2]) -> T::Floats<S>,
    ) {
        let lanes = T::Ints::<S>::LEN;
        let OpenNode { total, limits, .. } = self.node;
        let zero = T::Floats::<S>::splat(simd, T::Float::default());
        let mut remaining = T::Ints::<S>::splat(simd, T::wrap(side.len as i64))
            - T::Ints::<S>::from_fn(
                simd,
                #[inline(always)]
                |lane| T::wrap(lane as i64),
            );
        let padded_len = side.len.next_multiple_of(lanes);
        let [hessians, gradients, rows] = side.planes;
        let vectors =
            hessians[..padded_len].chunks_exact(lanes).zip(gradients[..padded_len].chunks_exact(lanes));
        for (index, ((hessians, gradients), rows)) in
            vectors.zip(rows[..padded_len].chunks_exact(lanes)).enumerate()
        {
            let hessians = both_sides::<S, T>(simd, hessians, side.bases[0], total.hessian);
            let gradients = both_sides::<S, T>(simd, gradients, side.bases[1], total.gradient);
            let mut is_valid = remaining.simd_gt(T::default());
            if C::IS_COUNTED {
                let rows = both_sides::<S, T>(simd, rows, side.bases[2], total.rows);
                is_valid &= rows[0].min(rows[1]).simd_gt(T::wrap(limits.min_rows - 1));
                is_valid &= hessians[0].min(hessians[1]).simd_gt(T::wrap(limits.min_hessian - 1));
            } else {
                is_valid &= hessians[0].min(hessians[1]).simd_gt(T::wrap(limits.min_rows - 1));
            }
            let scores = score(
                [T::to_floats::<S>(gradients[0]), T::to_floats::<S>(gradients[1])],
                [
                    T::to_floats::<S>(hessians[0]) + self.penalty,
                    T::to_floats::<S>(hessians[1]) + self.penalty,
                ],
            );
            visit(index * lanes, is_valid.select(scores, zero));
            remaining -= T::wrap(lanes as i64);
        }
    }
}

/// The sums of a run's side and of the other side, from a vector of running sums.
#[inline(always)]
fn both_sides<S: Simd, T: Sum>(simd: S, running: &[T], base: T, total: i64) -> [T::Ints<S>; 2] {
    let side = T::Ints::<S>::from_slice(simd, running) - base;
    [side, T::Ints::<S>::splat(simd, T::wrap(total)) - side]
}

/// A run as the scan reads it.
///
/// Take the six bins and the default 2 of `feature.rs`. The left run ends after cell 1 or 2, which are the splits after
/// bins 0 and 1. The right run starts from cell 2, and ends after cell 3, 4 or 5: the splits after bins 4, 3 and 2. If it
/// takes the missing values, it may also end where it starts, which splits them from all the bins.
struct Side<'a, T> {
    /// The running sums at each of its splits.
    planes: [&'a [T]; 3],
    /// What to take from those to get the side's own sums.
    bases: [T; 3],
    len: usize,
    /// 1 if it leaves out the split that has no bin on this side, and otherwise 0.
    n_skipped: u32,
    /// The monotonic direction from this side to the other.
    direction: i8,
}

impl<'a, T: Sum> Side<'a, T> {
    #[inline(always)]
    fn new(histogram: &Histogram<'a, T>, missing: Sums, run: Run, direction: i8) -> Self {
        let cells = histogram.cells;
        let has_missing = missing.rows > 0 && run.is_right != run.missing_left;
        // The right side may be the missing values alone.
        let n_skipped = u32::from(!(run.is_right && has_missing));
        let (start, end) = if run.is_right { (cells.default, cells.n_bins - 1) } else { (0, cells.default) };
        let extra = if has_missing { missing } else { Sums::default() };
        let base = |plane: usize, extra: i64| {
            T::wrap(histogram.planes[plane][start as usize].into().wrapping_sub(extra))
        };
        let plane = |plane: usize| &histogram.planes[plane][(start + n_skipped) as usize..];
        Self {
            planes: [plane(0), plane(1), plane(2)],
            bases: [base(0, extra.hessian), base(1, extra.gradient), base(2, extra.rows)],
            len: (end + 1).saturating_sub(start + n_skipped) as usize,
            n_skipped,
            direction: if run.is_right { -direction } else { direction },
        }
    }
}

/// The cut after a bin, and the sums on its left.
fn cut_at<T: Sum>(histogram: &Histogram<T>, bin: u32, missing_left: bool) -> (Cut, Sums) {
    let missing = histogram.missing();
    let left = histogram.up_to(bin);
    let n_right = histogram.total.rows - missing.rows - left.rows;
    if n_right == 0 {
        // Only missing values go right, so every value should go left, whatever the node happens to hold.
        return (
            Cut::Threshold { bin: histogram.cells.n_bins - 1, missing_left: false, has_missing: true },
            left,
        );
    }
    // Missing values that the node has not seen follow the larger child.
    let missing_left = if missing.rows == 0 { left.rows > n_right } else { missing_left };
    (
        Cut::Threshold { bin, missing_left, has_missing: missing.rows > 0 },
        if missing_left { left + missing } else { left },
    )
}

/// One threshold, drawn from those that leave both sides large enough.
pub(super) fn random_split<T: Sum>(
    node: &OpenNode,
    histogram: &Histogram<T>,
    feature: usize,
    direction: i8,
) -> Option<Split> {
    let mut rng = Rng::new(derive(node.key, feature as u64));
    let missing = histogram.missing();
    let draw = |missing_left: bool, rng: &mut Rng| {
        let left =
            |bin: u32| if missing_left { histogram.up_to(bin) + missing } else { histogram.up_to(bin) };
        let first = first_bin(histogram.cells.n_bins, |bin| node.is_large_enough(left(bin)));
        let end = first_bin(histogram.cells.n_bins, |bin| !node.is_large_enough(node.total - left(bin)));
        (first < end)
            .then(|| cut_at(histogram, first + rng.below((end - first) as usize) as u32, missing_left))
    };
    let missing_left = missing.rows > 0 && rng.below(2) == 1;
    let (cut, left) = draw(missing_left, &mut rng).or_else(|| draw(!missing_left, &mut rng))?;
    Some(Split { feature, cut, left, merit: node.gain(left, direction)? })
}

/// The first bin that passes a test which all later bins pass too, or `n_bins` if none does.
fn first_bin(n_bins: u32, passes: impl Fn(u32) -> bool) -> u32 {
    let mut range = 0..n_bins;
    while !range.is_empty() {
        let middle = range.start.midpoint(range.end);
        range = if passes(middle) { range.start..middle } else { middle + 1..range.end };
    }
    range.start
}
