//! Takes many rows, one in each lane, round some trees. The [parent module](super) defines `s`, `z`, `u` and `g`.
//!
//! An edge changes its feature's `u`, and so multiplies the product of every `u` by a *factor*: the new value over the
//! old. It credits the feature with the change that it makes to `g`, times the terms of all the leaves below it. Along
//! a path a feature's changes add up to its last `g`, which is the one that the leaf calls for.
//!
//! Both edges of a split are handled together. Take `s`, `z` and `u` from before the split, and let a row's *lean* be
//!
//! ```text
//! lean = s * (1 if the row goes left, and otherwise 0, less the left share)
//! ```
//!
//! Then the formulas have no cases, and only the lean depends on the row's value:
//!
//! ```text
//! left factor  = left share  + lean * t / u
//! right factor = right share - lean * t / u
//! product      = the parent's product * the factor of the edge between them    (1 at the root)
//! mean         = left factor * left mean + right factor * right mean           (the value, at a leaf)
//! credit       = lean * integral of  z / u^2 * product * (left mean - right mean)  dt
//! ```
//!
//! Products are found on the way down, and means and credits on the way up.

use std::ops::Range;

use fearless_simd::f64x8;
use fearless_simd::prelude::*;

use super::plan::{Plan, Stop, Tour, TreePlan};
use super::quadrature::{MAX_POINTS, Points};
use crate::data::{Float, Matrix};
use crate::support::cpu::{Cpu, vectorised};
use crate::support::error::{Result, table};
use crate::support::memory::with_capacity;
use crate::support::parallel::Control;

/// More vectors of rows share the work on each split. Fewer keep the top of the path in the fastest cache.
const VECTORS: usize = 4;
/// The rows that are explained together.
pub(super) const BLOCK_ROWS: usize = 8 * VECTORS;

/// A number for each row of a block, as it is stored between passes.
pub(super) type ByRow = [[f64; 8]; VECTORS];
/// The same, within a pass.
type Rows<S> = [f64x8<S>; VECTORS];

/// What is known of the split at one depth of the current path.
#[derive(Clone, Copy)]
struct Level<S: Simd> {
    stop: Stop,
    /// 0 if the split is a left child, and 1 if a right.
    side: usize,
    /// `s` and `z` after the edge into the split. At the root they are 1, so it also stands for an untested feature.
    s: Rows<S>,
    z: f64,
    /// For the left child and the right, its share of the weight, and `s` after the edge into it.
    shares: [f64; 2],
    child_s: [Rows<S>; 2],
    leans: Rows<S>,
    /// By point, `t / u`.
    slopes: [f64; MAX_POINTS],
    /// By point, `z / u^2` times the point's weight.
    weights: [f64; MAX_POINTS],
    /// By point.
    products: [Rows<S>; MAX_POINTS],
    /// By side and point, the means of the last splits at this depth.
    means: [[Rows<S>; MAX_POINTS]; 2],
}

impl Plan<'_> {
    /// The SHAP values of at most [`BLOCK_ROWS`] rows, for each of the plan's cells.
    pub fn explain<T: Float>(
        &self,
        matrix: Matrix<T>,
        rows: Range<usize>,
        control: Control,
    ) -> Result<Vec<ByRow>> {
        let mut columns = table(self.features.len(), 1, ByRow::default())?;
        for (lane, row) in rows.enumerate() {
            for (column, &feature) in columns.iter_mut().zip(&self.features) {
                column.as_flattened_mut()[lane] = matrix.get(row, feature);
            }
        }
        let mut values = table(self.cells.len(), 1, ByRow::default())?;
        vectorised!(Cpu::default(), simd => self.add_values(simd, &columns, &mut values, control))?;
        Ok(values)
    }

    #[inline(always)]
    fn add_values<S: Simd>(
        &self,
        simd: S,
        columns: &[ByRow],
        values: &mut [ByRow],
        control: Control,
    ) -> Result<()> {
        let ones = [f64x8::splat(simd, 1.0); VECTORS];
        let root = Level {
            stop: Stop::default(),
            side: 0,
            s: ones,
            z: 1.0,
            shares: [0.0; 2],
            child_s: [ones; 2],
            leans: ones,
            slopes: [0.0; _],
            weights: [0.0; _],
            products: [ones; _],
            means: [[ones; _]; 2],
        };
        let n_levels = self.trees.iter().map(|plan| plan.tree.depth() + 1).fold(0, usize::max);
        let mut path = with_capacity(n_levels);
        // Copying is several times faster than the cloning that `table` would do.
        (0..n_levels).for_each(|_| path.push(root));
        for plan in &self.trees {
            for tour in &plan.tours {
                for points in plan.points.iter() {
                    Pass { simd, plan, points, columns, path: &mut path, values }.go_round(tour, control)?;
                }
            }
        }
        Ok(())
    }
}

/// A block of rows on its way round one tree, at some of the quadrature's points.
struct Pass<'a, S: Simd> {
    simd: S,
    plan: &'a TreePlan<'a>,
    points: &'a Points,
    columns: &'a [ByRow],
    /// By depth.
    path: &'a mut [Level<S>],
    values: &'a mut [ByRow],
}

impl<S: Simd> Pass<'_, S> {
    /// Adds one channel's SHAP values.
    #[inline(always)]
    fn go_round(&mut self, tour: &Tour, control: Control) -> Result<()> {
        for (index, &stop) in tour.iter().enumerate() {
            control.check()?;
            let depth_of = |stop: &Stop| self.plan.edges[stop.node as usize].depth as usize;
            let depth = depth_of(&stop);
            let next_depth = tour.get(index + 1).map_or(0, depth_of);
            if depth > 0 {
                self.descend(stop.node as usize, depth);
            }
            self.enter(stop, depth);
            for finished in (next_depth..depth + 1).rev() {
                self.ascend(finished);
            }
        }
        Ok(())
    }

    /// Goes down the edge into a split.
    #[inline(always)]
    fn descend(&mut self, node: usize, depth: usize) {
        let edge = &self.plan.edges[node];
        let (above, below) = self.path.split_at_mut(depth);
        let parent = &above[depth - 1];
        let level = &mut below[0];
        level.side = usize::from(node != edge.split as usize + 1);
        level.s = parent.child_s[level.side];
        level.z = above[edge.earlier_depth as usize].z * edge.share;
        let sign = [1.0, -1.0][level.side];
        let leans = parent.leans;
        for point in 0..self.points.len.min(MAX_POINTS) {
            let slope = sign * parent.slopes[point];
            for (vector, product) in level.products[point].iter_mut().enumerate() {
                let factor = leans[vector] * slope + edge.share;
                *product = parent.products[point][vector] * factor;
            }
        }
    }

    /// Finds which way the rows go at a split, and what the split does at each point.
    #[inline(always)]
    fn enter(&mut self, stop: Stop, depth: usize) {
        let simd = self.simd;
        let tree = self.plan.tree;
        let node = stop.node as usize;
        let split = &tree.nodes[node];
        let left = &self.plan.edges[node + 1];
        let shares = [left.share, self.plan.edges[node + split.jump()].share];
        let Level { s, z, .. } = self.path[left.earlier_depth as usize];
        let level = &mut self.path[depth];
        level.stop = stop;
        level.shares = shares;
        let zero = f64x8::splat(simd, 0.0);
        let column = &self.columns[left.column as usize];
        for vector in 0..VECTORS {
            let goes_left = split.go_left(f64x8::load_array(simd, column[vector]), &tree.sets);
            let left_s = goes_left.select(s[vector], zero);
            let right_s = s[vector] - left_s;
            level.child_s[0][vector] = left_s;
            level.child_s[1][vector] = right_s;
            // The right share is one less the left, without the loss of digits.
            level.leans[vector] = left_s * shares[1] - right_s * shares[0];
        }
        let t = f64x8::load_array(simd, self.points.t);
        let u = t + f64x8::load_array(simd, self.points.complements) * z;
        let reciprocal = f64x8::splat(simd, 1.0) / u;
        level.slopes = (t * reciprocal).to_array();
        level.weights =
            (f64x8::load_array(simd, self.points.weights) * z * reciprocal * reciprocal).to_array();
    }

    /// Leaves a split, once the tour has left its children.
    #[inline(always)]
    fn ascend(&mut self, depth: usize) {
        let simd = self.simd;
        let n_points = self.points.len.min(MAX_POINTS);
        let (above, below) = self.path.split_at_mut(depth + 1);
        let level = &mut above[depth];
        let [left_means, right_means] = &below[0].means;
        let left_value = f64x8::splat(simd, level.stop.values[0]);
        let right_value = f64x8::splat(simd, level.stop.values[1]);
        let credits = match level.stop.visits {
            [false, false] => level.combine(n_points, left_value, right_value),
            [false, true] => level.combine(n_points, left_value, right_means),
            [true, false] => level.combine(n_points, left_means, right_value),
            [true, true] => level.combine(n_points, left_means, right_means),
        };
        let sums = &mut self.values[level.stop.cell as usize];
        for vector in 0..VECTORS {
            sums[vector] = (f64x8::load_array(simd, sums[vector]) + credits[vector]).to_array();
        }
    }
}

impl<S: Simd> Level<S> {
    /// Finds the split's means from its children's, and returns its credits.
    #[inline(always)]
    fn combine(&mut self, n_points: usize, left: impl Means<S>, right: impl Means<S>) -> Rows<S> {
        let leans = self.leans;
        let [left_share, right_share] = self.shares;
        let simd = leans[0].simd;
        let mut integrals = [f64x8::splat(simd, 0.0); VECTORS];
        for point in 0..n_points {
            let slope = self.slopes[point];
            let weight = self.weights[point];
            for vector in 0..VECTORS {
                let left = left.at(point, vector);
                let right = right.at(point, vector);
                let shift = leans[vector] * slope;
                let mean = (shift + left_share) * left - (shift - right_share) * right;
                integrals[vector] += self.products[point][vector] * weight * (left - right);
                self.means[self.side % 2][point][vector] = mean;
            }
        }
        for vector in 0..VECTORS {
            integrals[vector] *= leans[vector];
        }
        integrals
    }
}

/// A child's means: a leaf's one value, or a split's table.
trait Means<S: Simd> {
    fn at(&self, point: usize, vector: usize) -> f64x8<S>;
}

impl<S: Simd> Means<S> for f64x8<S> {
    #[inline(always)]
    fn at(&self, _: usize, _: usize) -> f64x8<S> {
        *self
    }
}

impl<S: Simd> Means<S> for &[Rows<S>; MAX_POINTS] {
    #[inline(always)]
    fn at(&self, point: usize, vector: usize) -> f64x8<S> {
        self[point][vector]
    }
}
