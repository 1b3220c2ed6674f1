//! Takes many rows, one in each lane, round one tree. The [parent module](super) defines `s`, `z`, `u` and `g`.
//!
//! On the way down, each edge changes its feature's `u`, and so multiplies the product of every `u` by the new value
//! over the old. A leaf multiplies that product by its value. On the way up, those terms are summed over the leaves
//! below each edge, and the edge credits its feature with that sum times the change that it made to `g`. Along a path
//! a feature's changes add up to its last `g`, which is the one that the leaf calls for.
//!
//! At an edge a row is in one of three cases, and only the choice among them depends on the row:
//!
//! | Case | `s` before and after | Factor on the product | New `g` |
//! |---|---|---|---|
//! | It follows this edge and the feature's earlier ones | 1, 1 | `(t + z (1 - t)) / old u` | `(1 - z) / u` |
//! | It strays here | 1, 0 | `z (1 - t) / old u` | `-1 / (1 - t)` |
//! | It strayed at an earlier edge on the feature | 0, 0 | The edge's share | Unchanged |

use std::ops::Range;

use super::plan::{Edge, Plan, Stop};
use super::rows::{LANES, Rows};
use crate::data::{Float, Matrix};
use crate::support::cpu::{Cpu, vectorised};
use crate::support::error::{Result, table};
use crate::support::lanes::each;
use crate::support::parallel::Control;

/// What an edge does at one quadrature point, to a row that has followed the feature's earlier edges.
#[derive(Clone, Copy, Default)]
struct Effect {
    /// The factor on the product if the row follows this edge too, and if it strays here.
    factors: [f64; 2],
    /// The change in `g` in the same two cases, times the point's weight.
    credits: [f64; 2],
    /// `1 / u` if the row follows, for the feature's next edge.
    reciprocal_u: f64,
    /// `g` if the row follows, for the same.
    g: f64,
}

/// An edge of the current path.
#[derive(Clone, Copy)]
struct PathEdge {
    edge: Edge,
    z: f64,
}

/// For each row of a vector, its feature's `s` before an edge and after it.
struct Following {
    before: Rows,
    after: Rows,
}

impl Following {
    /// In each lane, the choice for that row's case.
    #[inline(always)]
    fn choose(&self, follows: Rows, strays_here: Rows, strayed_earlier: f64) -> Rows {
        Rows(each(|lane| {
            let strays = if self.before.0[lane] > 0.0 { strays_here.0[lane] } else { strayed_earlier };
            if self.after.0[lane] > 0.0 { follows.0[lane] } else { strays }
        }))
    }
}

/// The state at each depth of the current path. Depth 0, the root, also stands for a feature not yet tested, for
/// which `s`, `z` and `u` are 1 and `g` is 0.
struct Pass<'a> {
    plan: &'a Plan<'a>,
    n_vectors: usize,
    /// The rows' values, by column and vector.
    cells: Vec<Rows>,
    /// By depth.
    path: Vec<PathEdge>,
    /// By depth and point.
    effects: Vec<Effect>,
    /// `s`, by depth and vector.
    follows: Vec<Rows>,
    /// The product of every `u`, by depth, vector and point.
    products: Vec<Rows>,
    /// The sum of the terms of the leaves that have been visited below, by depth, vector and point.
    sums: Vec<Rows>,
}

impl Plan<'_> {
    /// The bytes that a pass needs for each vector of rows.
    pub fn bytes_per_vector(&self) -> usize {
        (self.tree.depth() + 1) * (2 * self.points.len() + 1) * size_of::<Rows>()
    }

    /// The SHAP values of these rows: by tour, then column, then vector.
    pub fn explain<T: Float>(
        &self,
        matrix: Matrix<T>,
        rows: Range<usize>,
        control: Control,
    ) -> Result<Vec<Rows>> {
        let n_vectors = rows.len().div_ceil(LANES);
        let n_depths = self.tree.depth() + 1;
        let n_points = self.points.len();
        // The spare lanes of the last vector repeat the last row.
        let vector = |feature: usize, start: usize| {
            Rows(each(|lane| matrix.get((start + lane).min(rows.end - 1), feature)))
        };
        let column = |&feature: &usize| rows.clone().step_by(LANES).map(move |start| vector(feature, start));
        let mut pass = Pass {
            plan: self,
            n_vectors,
            cells: self.features.iter().flat_map(column).collect(),
            path: vec![PathEdge { edge: Edge::default(), z: 1.0 }; n_depths],
            effects: table(n_depths, n_points, Effect { reciprocal_u: 1.0, ..Effect::default() })?,
            follows: table(n_depths, n_vectors, Rows::splat(1.0))?,
            products: table(n_depths, n_vectors * n_points, Rows::splat(1.0))?,
            sums: table(n_depths, n_vectors * n_points, Rows::ZERO)?,
        };
        let width = self.features.len() * n_vectors;
        let mut values = table(self.tours.len(), width, Rows::ZERO)?;
        for (tour, values) in self.tours.iter().zip(values.chunks_mut(width.max(1))) {
            if self.tree.has_category_splits {
                vectorised!(Cpu::default(), pass.tour::<true>(&tour.stops, values, control))?;
            } else {
                vectorised!(Cpu::default(), pass.tour::<false>(&tour.stops, values, control))?;
            }
        }
        Ok(values)
    }
}

impl Pass<'_> {
    /// Adds one channel's SHAP values to `values`, which are by column and vector.
    #[inline(always)]
    fn tour<const HAS_SETS: bool>(
        &mut self,
        stops: &[Stop],
        values: &mut [Rows],
        control: Control,
    ) -> Result<()> {
        // The depth of the deepest split that the tour is inside.
        let mut open_depth = 0;
        for (index, &Stop { node, value }) in stops.iter().enumerate() {
            control.check()?;
            let edge = self.plan.edges[node as usize];
            debug_assert_eq!(
                edge.depth as usize,
                open_depth + 1,
                "a tour lists every ancestor of its leaves"
            );
            self.enter::<HAS_SETS>(node, edge);
            if self.plan.tree.children(node as usize).is_some() {
                self.descend(edge);
                open_depth += 1;
                continue;
            }
            self.visit_leaf(edge, value, values);
            let next_depth =
                stops.get(index + 1).map_or(1, |next| self.plan.edges[next.node as usize].depth as usize);
            while open_depth >= next_depth {
                self.ascend(self.path[open_depth].edge, values);
                open_depth -= 1;
            }
        }
        Ok(())
    }

    /// Finds the effects of the edge into a node, and which rows follow it.
    #[inline(always)]
    fn enter<const HAS_SETS: bool>(&mut self, node: u32, edge: Edge) {
        let depth = edge.depth as usize;
        let earlier = edge.earlier_depth as usize;
        let n_points = self.plan.points.len();
        let z = self.path[earlier].z * edge.share;
        self.path[depth] = PathEdge { edge, z };
        let (above, own) = self.effects.split_at_mut(depth * n_points);
        for ((effect, old), point) in own.iter_mut().zip(&above[earlier * n_points..]).zip(&self.plan.points)
        {
            let u_if_strays = z * point.complement;
            let u = point.t + u_if_strays;
            let reciprocal_u = 1.0 / u;
            let g = (1.0 - z) * reciprocal_u;
            let g_if_strays = -point.reciprocal_complement;
            *effect = Effect {
                factors: [u * old.reciprocal_u, u_if_strays * old.reciprocal_u],
                credits: [(g - old.g) * point.weight, (g_if_strays - old.g) * point.weight],
                reciprocal_u,
                g,
            };
        }
        let tree = self.plan.tree;
        let is_left = node == edge.split + 1;
        let split = tree.nodes[edge.split as usize];
        let (above, own) = self.follows.split_at_mut(depth * self.n_vectors);
        let cells = &self.cells[edge.column as usize * self.n_vectors..][..self.n_vectors];
        for ((after, before), cells) in own.iter_mut().zip(&above[earlier * self.n_vectors..]).zip(cells) {
            *after = Rows(each(
                #[inline(always)]
                |lane| {
                    let takes_edge = split.goes_left::<HAS_SETS>(cells.0[lane], &tree.sets) == is_left;
                    if takes_edge { before.0[lane] } else { 0.0 }
                },
            ));
        }
    }

    #[inline(always)]
    fn following(&self, edge: Edge, vector: usize) -> Following {
        let at = |depth: u32| self.follows[depth as usize * self.n_vectors + vector];
        Following { after: at(edge.depth), before: at(edge.earlier_depth) }
    }

    /// Extends the products down an edge to a split.
    #[inline(always)]
    fn descend(&mut self, edge: Edge) {
        let depth = edge.depth as usize;
        let n_points = self.plan.points.len();
        let n_vectors = self.n_vectors;
        for vector in 0..n_vectors {
            let following = self.following(edge, vector);
            let start = (depth * n_vectors + vector) * n_points;
            let (above, own) = self.products.split_at_mut(start);
            let pairs = own.iter_mut().zip(&above[start - n_vectors * n_points..]);
            for ((product, parent), effect) in pairs.zip(&self.effects[depth * n_points..][..n_points]) {
                let [follows, strays] = effect.factors;
                *product = *parent * following.choose(Rows::splat(follows), Rows::splat(strays), edge.share);
            }
        }
    }

    /// Goes down an edge to a leaf, and back up.
    #[inline(always)]
    fn visit_leaf(&mut self, edge: Edge, value: f64, values: &mut [Rows]) {
        let depth = edge.depth as usize;
        let n_points = self.plan.points.len();
        let n_vectors = self.n_vectors;
        for vector in 0..n_vectors {
            let following = self.following(edge, vector);
            let parent_start = ((depth - 1) * n_vectors + vector) * n_points;
            let mut credits = [Rows::ZERO; 2];
            let pairs = self.sums[parent_start..].iter_mut().zip(&self.products[parent_start..]);
            for ((sum, product), effect) in pairs.zip(&self.effects[depth * n_points..][..n_points]) {
                let follows = Rows::splat(effect.factors[0] * value);
                let strays = Rows::splat(effect.factors[1] * value);
                let term = *product * following.choose(follows, strays, edge.share * value);
                credits = [credits[0] + term * effect.credits[0], credits[1] + term * effect.credits[1]];
                *sum += term;
            }
            values[edge.column as usize * n_vectors + vector] +=
                following.choose(credits[0], credits[1], 0.0);
        }
    }

    /// Goes back up an edge from a split, and leaves that depth's sums at zero for the next split there.
    #[inline(always)]
    fn ascend(&mut self, edge: Edge, values: &mut [Rows]) {
        let depth = edge.depth as usize;
        let n_points = self.plan.points.len();
        let n_vectors = self.n_vectors;
        for vector in 0..n_vectors {
            let following = self.following(edge, vector);
            let start = (depth * n_vectors + vector) * n_points;
            let mut credits = [Rows::ZERO; 2];
            let (above, own) = self.sums.split_at_mut(start);
            let pairs = own.iter_mut().zip(&mut above[start - n_vectors * n_points..]);
            for ((sum, parent), effect) in pairs.zip(&self.effects[depth * n_points..][..n_points]) {
                let terms = std::mem::replace(sum, Rows::ZERO);
                credits = [credits[0] + terms * effect.credits[0], credits[1] + terms * effect.credits[1]];
                *parent += terms;
            }
            values[edge.column as usize * n_vectors + vector] +=
                following.choose(credits[0], credits[1], 0.0);
        }
    }
}
