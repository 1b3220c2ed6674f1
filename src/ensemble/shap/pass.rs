//! Takes many rows, one in each lane, round one tree.
//!
//! On a path, let `z` be the product of the ratios of a feature's edges, and `s` be 1 if the row follows them
//! all and otherwise 0. With `u(t) = s t + z (1 - t)` and `g(t) = (s - z) / u(t)` for each feature, a leaf
//! gives a feature its value times the integral from 0 to 1 of that feature's `g` times every feature's `u`.
//! The product is built on the way down. The leaves' sum is built on the way up, where each edge credits its
//! feature with the change that it made to `g`.

use std::ops::Range;

use super::plan::{Edge, Plan};
use super::rows::{LANES, Rows};
use crate::data::{Float, Matrix};
use crate::support::cpu::{Cpu, vectorised};
use crate::support::error::{Result, table};
use crate::support::lanes::each;
use crate::support::parallel::Control;

/// What an edge does at one point, to a row that has followed the feature's earlier edges.
#[derive(Clone, Copy, Default)]
struct Effect {
    /// The factors on the product if the row follows this edge too, and if it strays.
    factors: [f64; 2],
    /// The changes in `g` in those cases, times the point's weight.
    credits: [f64; 2],
    /// `1 / u` and `g` if it follows.
    over_u: f64,
    g: f64,
}

/// The state at each level of the path in hand. Level 0, the root, also stands for a feature not yet tested.
struct Pass<'a> {
    plan: &'a Plan<'a>,
    vectors: usize,
    /// By column and vector.
    cells: Vec<Rows>,
    /// By level: the edge and its `z`.
    path: Vec<(Edge, f64)>,
    /// By level and point.
    effects: Vec<Effect>,
    /// By level and vector: `s`.
    follows: Vec<Rows>,
    /// By level, vector and point: the product of every `u`, and the sum over the leaves so far below.
    products: Vec<Rows>,
    sums: Vec<Rows>,
}

/// In each lane: the first choice if the row follows, the second if it strays here, or else `otherwise`.
#[inline(always)]
fn choose(follows: &Rows, followed: &Rows, choices: [Rows; 2], otherwise: f64) -> Rows {
    Rows(each(|lane| {
        let strays = if followed.0[lane] > 0.0 { choices[1].0[lane] } else { otherwise };
        if follows.0[lane] > 0.0 { choices[0].0[lane] } else { strays }
    }))
}

impl Plan<'_> {
    /// The bytes that a pass needs for each vector of rows.
    pub fn vector_bytes(&self) -> usize {
        (self.tree.depth() + 1) * (2 * self.points.len() + 1) * size_of::<Rows>()
    }

    /// The SHAP values of these rows: by tour, then column, then vector.
    pub fn explain<T: Float>(
        &self,
        matrix: Matrix<T>,
        rows: Range<usize>,
        control: Control,
    ) -> Result<Vec<Rows>> {
        let (vectors, levels, m) = (rows.len().div_ceil(LANES), self.tree.depth() + 1, self.points.len());
        let vector = |feature: usize, start: usize| {
            Rows(each(|lane| matrix.get((start + lane).min(rows.end - 1), feature)))
        };
        let column = |&feature: &usize| rows.clone().step_by(LANES).map(move |start| vector(feature, start));
        let mut pass = Pass {
            plan: self,
            vectors,
            cells: self.features.iter().flat_map(column).collect(),
            path: vec![(Edge::default(), 1.0); levels],
            effects: table(levels, m, Effect { over_u: 1.0, ..Effect::default() })?,
            follows: table(levels, vectors, Rows::splat(1.0))?,
            products: table(levels, vectors * m, Rows::splat(1.0))?,
            sums: table(levels, vectors * m, Rows::ZERO)?,
        };
        let width = self.features.len() * vectors;
        let mut values = table(self.tours.len(), width, Rows::ZERO)?;
        for (tour, values) in self.tours.iter().zip(values.chunks_mut(width.max(1))) {
            match self.tree.has_category_splits {
                true => vectorised!(Cpu::default(), pass.tour::<true>(&tour.stops, values, control)),
                false => {
                    vectorised!(Cpu::default(), pass.tour::<false>(&tour.stops, values, control))
                }
            }?;
        }
        Ok(values)
    }
}

impl Pass<'_> {
    #[inline(always)]
    fn tour<const SETS: bool>(
        &mut self,
        stops: &[(u32, f64)],
        values: &mut [Rows],
        control: Control,
    ) -> Result<()> {
        let mut open = 0;
        for (index, &(node, value)) in stops.iter().enumerate() {
            control.check()?;
            let edge = self.plan.edges[node as usize];
            self.enter::<SETS>(node, edge);
            if self.plan.tree.children(node as usize).is_some() {
                self.descend(edge);
                open += 1;
                continue;
            }
            self.visit_leaf(edge, value, values);
            let next = stops.get(index + 1).map_or(1, |stop| self.plan.edges[stop.0 as usize].level as usize);
            while open >= next {
                self.ascend(self.path[open].0, values);
                open -= 1;
            }
        }
        Ok(())
    }

    /// Finds an edge's effects, and which rows follow it.
    #[inline(always)]
    fn enter<const SETS: bool>(&mut self, node: u32, edge: Edge) {
        let (level, earlier, m) = (edge.level as usize, edge.earlier as usize, self.plan.points.len());
        let z = self.path[earlier].1 * edge.ratio;
        self.path[level] = (edge, z);
        let (above, own) = self.effects.split_at_mut(level * m);
        for ((effect, before), point) in own.iter_mut().zip(&above[earlier * m..]).zip(&self.plan.points) {
            let (strayed, u) = (z * point.rest, point.t + z * point.rest);
            let (over_u, g) = (1.0 / u, (1.0 - z) * (1.0 / u));
            let credits = [(g - before.g) * point.weight, (-point.over_rest - before.g) * point.weight];
            *effect = Effect { factors: [u * before.over_u, strayed * before.over_u], credits, over_u, g };
        }
        let (tree, is_left) = (self.plan.tree, node == edge.split + 1);
        let split = tree.nodes[edge.split as usize];
        let (above, own) = self.follows.split_at_mut(level * self.vectors);
        let cells = &self.cells[edge.column as usize * self.vectors..][..self.vectors];
        for ((follows, followed), cells) in own.iter_mut().zip(&above[earlier * self.vectors..]).zip(cells) {
            *follows = Rows(each(
                #[inline(always)]
                |lane| {
                    let takes = split.goes_left::<SETS>(cells.0[lane], &tree.sets) == is_left;
                    if takes { followed.0[lane] } else { 0.0 }
                },
            ));
        }
    }

    /// A vector's `s` after an edge, and before it.
    #[inline(always)]
    fn marks(&self, edge: Edge, vector: usize) -> (Rows, Rows) {
        let at = |level: u32| self.follows[level as usize * self.vectors + vector];
        (at(edge.level), at(edge.earlier))
    }

    /// Extends the products to a split.
    #[inline(always)]
    fn descend(&mut self, edge: Edge) {
        let (level, m, vectors) = (edge.level as usize, self.plan.points.len(), self.vectors);
        for vector in 0..vectors {
            let ((follows, followed), start) = (self.marks(edge, vector), (level * vectors + vector) * m);
            let (above, own) = self.products.split_at_mut(start);
            let pairs = own.iter_mut().zip(&above[start - vectors * m..]);
            for ((product, parent), effect) in pairs.zip(&self.effects[level * m..][..m]) {
                let [kept, lost] = effect.factors;
                *product =
                    *parent * choose(&follows, &followed, [Rows::splat(kept), Rows::splat(lost)], edge.ratio);
            }
        }
    }

    /// Goes down to a leaf and back.
    #[inline(always)]
    fn visit_leaf(&mut self, edge: Edge, value: f64, values: &mut [Rows]) {
        let (level, m, vectors) = (edge.level as usize, self.plan.points.len(), self.vectors);
        for vector in 0..vectors {
            let ((follows, followed), start) =
                (self.marks(edge, vector), ((level - 1) * vectors + vector) * m);
            let mut credits = [Rows::ZERO; 2];
            let pairs = self.sums[start..].iter_mut().zip(&self.products[start..]);
            for ((sum, parent), effect) in pairs.zip(&self.effects[level * m..][..m]) {
                let factors =
                    [Rows::splat(effect.factors[0] * value), Rows::splat(effect.factors[1] * value)];
                let own = *parent * choose(&follows, &followed, factors, edge.ratio * value);
                credits = [credits[0] + own * effect.credits[0], credits[1] + own * effect.credits[1]];
                *sum += own;
            }
            values[edge.column as usize * vectors + vector] += choose(&follows, &followed, credits, 0.0);
        }
    }

    /// Goes back up from a split, and leaves its sums at zero for the next.
    #[inline(always)]
    fn ascend(&mut self, edge: Edge, values: &mut [Rows]) {
        let (level, m, vectors) = (edge.level as usize, self.plan.points.len(), self.vectors);
        for vector in 0..vectors {
            let ((follows, followed), start) = (self.marks(edge, vector), (level * vectors + vector) * m);
            let mut credits = [Rows::ZERO; 2];
            let (above, own) = self.sums.split_at_mut(start);
            let pairs = own.iter_mut().zip(&mut above[start - vectors * m..]);
            for ((sum, parent), effect) in pairs.zip(&self.effects[level * m..][..m]) {
                let own = std::mem::replace(sum, Rows::ZERO);
                credits = [credits[0] + own * effect.credits[0], credits[1] + own * effect.credits[1]];
                *parent += own;
            }
            values[edge.column as usize * vectors + vector] += choose(&follows, &followed, credits, 0.0);
        }
    }
}
