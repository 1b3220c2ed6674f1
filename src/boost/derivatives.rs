//! The pass over the rows that measures the loss, and stores its derivatives for the next round.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{f32x8, f64x8};

use super::loss::{Formula, Pointwise, Terms, with_pointwise};
use super::objective::Score;
use super::rows::{CHUNK_ROWS, KeptRows, TreeSums, WORD_ROWS, part_rows, parts};
use super::sampling::Bag;
use crate::support::cpu::{Cpu, baseline, kernel, vectorised};
use crate::support::error::{Error, Result};
use crate::support::memory::{GrowFallibly, filled, large_zeros};
use crate::support::real::{Abreast, Real};
use crate::support::team::Team;

const LANES: usize = 8;
/// The vectors that go through a loss together. Four are three times as quick as one, and more spill their registers.
const ABREAST: usize = 4;
const STRIDE: usize = ABREAST * LANES;

type Vectors<S> = Abreast<f64x8<S>, ABREAST>;

/// A type in which derivatives are stored.
pub(super) trait Stored: bytemuck::Pod + Send + Sync {
    /// The largest sum of derivatives, in their units, that leaves room to work with.
    const MAX_SUM: f64;

    fn store<S: Simd>(values: f64x8<S>, out: &mut [Self]);
}

impl Stored for f32 {
    const MAX_SUM: f64 = 1e36;

    #[inline(always)]
    fn store<S: Simd>(values: f64x8<S>, out: &mut [Self]) {
        let (low, high) = values.split();
        let narrowed: f32x8<S> = low.narrow(high);
        narrowed.store_slice(out);
    }
}

impl Stored for f64 {
    const MAX_SUM: f64 = 1e300;

    #[inline(always)]
    fn store<S: Simd>(values: f64x8<S>, out: &mut [Self]) {
        values.store_slice(out);
    }
}

/// The derivatives of the loss by one score, for each row. They are not weighted.
#[derive(Debug, Clone)]
pub(super) struct Derivatives<F> {
    /// Each row's gradient and then, unless they are all 1, its Hessian. Side by side, they are fetched together.
    pub values: Vec<F>,
    pub has_hessians: bool,
    /// What a stored gradient of 1, and a stored Hessian of 1, stand for.
    pub units: [f64; 2],
    /// The weighted sums of the stored gradients' absolute values, and of the stored Hessians.
    pub sizes: [f64; 2],
}

impl<F: Stored> Derivatives<F> {
    pub fn new(n_rows: usize, has_unit_hessians: bool, units: [f64; 2]) -> Self {
        let has_hessians = !has_unit_hessians;
        let values = large_zeros(n_rows.next_multiple_of(WORD_ROWS) << usize::from(has_hessians));
        Self { values, has_hessians, units, sizes: [0.0; 2] }
    }

    /// Divides the storage among threads that have this many rows each.
    fn sinks(&mut self, n_rows: usize) -> impl Iterator<Item = Sink<'_, F>> {
        let Self { values, has_hessians, units, .. } = self;
        let parts = values.chunks_mut(n_rows << usize::from(*has_hessians));
        parts.map(|values| Sink { values, has_hessians: *has_hessians, scales: units.map(f64::recip) })
    }

    /// Stores derivatives that the caller has worked out. `of_row` gives a row's gradient and Hessian.
    pub fn set(&mut self, rows: &KeptRows, of_row: impl Fn(usize) -> [f64; 2]) {
        let simd = baseline();
        let mut sink = self.sinks(rows.len.next_multiple_of(WORD_ROWS)).next().expect("there are rows");
        let mut sizes = [f64x8::splat(simd, 0.0); 2];
        for start in (0..rows.len).step_by(LANES) {
            let [mut gradients, mut hessians, mut weights] = [[0.0; LANES]; 3];
            for (lane, row) in (start..rows.len).take(LANES).enumerate() {
                [gradients[lane], hessians[lane]] = of_row(row);
                weights[lane] = rows.weights.of(row);
            }
            let vector = |lanes| f64x8::load_array_ref(simd, lanes);
            sink.put(start, [vector(&gradients), vector(&hessians)], vector(&weights), &mut sizes);
        }
        self.sizes = sizes.map(sum_of_lanes);
    }

    /// Fails if the derivatives have grown beyond all use.
    pub fn check(&self) -> Result<()> {
        if self.sizes.iter().all(|&size| size <= F::MAX_SUM) { Ok(()) } else { Err(divergence()) }
    }
}

/// The error for derivatives that have grown beyond all use.
pub(super) fn divergence() -> Error {
    let problem = "is too large: the scores have diverged. Choose a smaller one, such as 0.1.";
    Error::Parameter { name: "learning_rate", problem: problem.into() }
}

/// The lanes are added in one order on every CPU.
#[inline(always)]
fn sum_of_lanes<S: Simd>(vector: f64x8<S>) -> f64 {
    let [a, b, c, d, e, f, g, h] = vector.to_array();
    ((a + e) + (c + g)) + ((b + f) + (d + h))
}

/// Where one thread stores one score's derivatives.
struct Sink<'a, F> {
    values: &'a mut [F],
    has_hessians: bool,
    scales: [f64; 2],
}

impl<F: Stored> Sink<'_, F> {
    /// Stores the gradients and Hessians of a vector of rows, and adds them to `sizes`.
    #[inline(always)]
    fn put<S: Simd>(
        &mut self,
        at: usize,
        derivatives: [f64x8<S>; 2],
        weights: f64x8<S>,
        sizes: &mut [f64x8<S>; 2],
    ) {
        let gradients = derivatives[0] * self.scales[0];
        sizes[0] += gradients.abs() * weights;
        if !self.has_hessians {
            return F::store(gradients, &mut self.values[at..][..LANES]);
        }
        let hessians = derivatives[1] * self.scales[1];
        sizes[1] += hessians * weights;
        let (low, high) = gradients.interleave(hessians);
        let out = &mut self.values[2 * at..][..2 * LANES];
        F::store(low, &mut out[..LANES]);
        F::store(high, &mut out[LANES..]);
    }
}

/// Some rows at their present scores.
#[derive(Clone, Copy)]
pub(super) struct Pass<'a> {
    pub scores: &'a [Score],
    pub rows: &'a KeptRows,
    pub sums: &'a TreeSums,
    /// If given, only the rows in this bag count, or with `false` only those outside it.
    pub subset: Option<(&'a Bag, bool)>,
    pub cpu: Cpu,
}

/// One thread's rows.
struct Part<'a, F> {
    rows: Range<usize>,
    /// One for each score, or none if the derivatives are not wanted.
    sinks: Vec<Sink<'a, F>>,
    /// For each chunk in turn, its [`ChunkSums`] for each score.
    results: Vec<ChunkSums>,
}

/// A chunk's weighted sums for one score: of the loss, and of the two derivatives' sizes.
type ChunkSums = [f64; 3];

impl Pass<'_> {
    /// The weighted sum of the loss, over the rows and the scores, without its constant part.
    pub fn loss(self, team: &mut Team) -> f64 {
        self.differentiate::<f32>(&mut [], team)
    }

    /// The same. It also sets the derivatives of each score, unless there are none to set.
    pub fn differentiate<F: Stored>(self, derivatives: &mut [Derivatives<F>], team: &mut Team) -> f64 {
        let part = |rows| Part { rows, sinks: Vec::with_capacity(derivatives.len()), results: Vec::new() };
        let mut parts: Vec<Part<F>> = parts(self.rows.len, team.size()).map(part).collect();
        let len = part_rows(self.rows.len, team.size());
        for derivatives in derivatives.iter_mut() {
            parts.iter_mut().zip(derivatives.sinks(len)).for_each(|(part, sink)| part.sinks.push(sink));
        }
        team.for_each(&mut parts, |part| vectorised!(self.cpu, simd => self.work_through(simd, part)));

        let mut totals = filled(self.scores.len(), [0.0; 3]);
        for results in parts.iter().flat_map(|part| part.results.chunks(self.scores.len())) {
            for (total, result) in totals.iter_mut().zip(results) {
                (0..3).for_each(|term| total[term] += result[term]);
            }
        }
        for (derivatives, &[_, gradients, hessians]) in derivatives.iter_mut().zip(&totals) {
            derivatives.sizes = [gradients, hessians];
        }
        totals.iter().map(|total| total[0]).sum()
    }

    #[inline(always)]
    fn work_through<S: Simd, F: Stored>(self, simd: S, part: &mut Part<F>) {
        let is_softmax = matches!(self.scores[0].formula, Formula::Softmax);
        let mut softmax = Softmax::new(if is_softmax { self.scores.len() } else { 0 });
        let mut classes = [0.0; CHUNK_ROWS];
        let mut spare_weights = [0.0; CHUNK_ROWS];
        part.results.reserve_fallibly(part.rows.len().div_ceil(CHUNK_ROWS) * self.scores.len());
        for start in part.rows.clone().step_by(CHUNK_ROWS) {
            let weights = self.weights(start..part.rows.end.min(start + CHUNK_ROWS), &mut spare_weights);
            let own_classes = self.rows.classes.get(start..).unwrap_or_default();
            classes.iter_mut().zip(own_classes).for_each(|(target, &class)| *target = class.into());
            if is_softmax {
                kernel!(simd, softmax.prepare(simd, self, start, weights.len()));
            }
            for (index, score) in self.scores.iter().enumerate() {
                let chunk = Chunk {
                    targets: &self.rows.targets.get(score.output).map_or(&classes[..], |all| &all[start..])
                        [..weights.len()],
                    sums: &self.sums[index][start..][..weights.len()],
                    bias: score.bias,
                    weights,
                    sink: part.sinks.get_mut(index).map(|sink| (sink, start - part.rows.start)),
                };
                part.results.push(with_pointwise!(
                    score.formula,
                    loss => kernel!(simd, chunk.add_up(simd, #[inline(always)] |_, y, raw| loss.terms(y, raw))),
                    kernel!(simd, chunk.add_up(simd, #[inline(always)] |at, y, raw| softmax.terms(index, at, y, raw)))
                ));
            }
        }
    }

    /// The weights of a chunk, in whole vectors. Rows that do not count, or do not exist, have none.
    #[inline(always)]
    fn weights<'s>(&'s self, rows: Range<usize>, spare: &'s mut [f64; CHUNK_ROWS]) -> &'s [f64] {
        let len = rows.len().next_multiple_of(STRIDE);
        match (&self.rows.weights.multiples, self.subset) {
            (Some(multiples), None) => &multiples[rows.start..][..len],
            (None, None) if rows.len() == CHUNK_ROWS => &[1.0; CHUNK_ROWS],
            _ => {
                let counts = |row| self.subset.is_none_or(|(bag, is_inside)| bag.holds(row) == is_inside);
                spare.fill(0.0);
                spare
                    .iter_mut()
                    .zip(rows)
                    .for_each(|(weight, row)| *weight = self.rows.weights.of(row) * f64::from(counts(row)));
                &spare[..len]
            }
        }
    }
}

/// One score of a chunk of rows.
struct Chunk<'a, 's, F> {
    targets: &'a [f64],
    sums: &'a [f64],
    bias: f64,
    weights: &'a [f64],
    /// Where the derivatives go, and the place of the chunk's first row there.
    sink: Option<(&'a mut Sink<'s, F>, usize)>,
}

impl<F: Stored> Chunk<'_, '_, F> {
    /// `terms` is given a vector's place in the chunk, its targets and its raw scores.
    #[inline(always)]
    fn add_up<S: Simd>(
        self,
        simd: S,
        terms: impl Fn(usize, Vectors<S>, Vectors<S>) -> Terms<Vectors<S>>,
    ) -> ChunkSums {
        // A local sink's fields stay in registers.
        let mut sink = self.sink.map(|(sink, start)| (Sink { values: &mut *sink.values, ..*sink }, start));
        let mut loss = f64x8::splat(simd, 0.0);
        let mut sizes = [loss; 2];
        for at in (0..self.weights.len()).step_by(STRIDE) {
            let Terms { loss: losses, gradient, hessian } =
                terms(at, load(simd, self.targets, at), load(simd, self.sums, at) + self.bias);
            for (index, weights) in load(simd, self.weights, at).0.into_iter().enumerate() {
                loss += losses.0[index] * weights;
                if let Some((sink, start)) = &mut sink {
                    sink.put(
                        *start + at + index * LANES,
                        [gradient.0[index], hessian.0[index]],
                        weights,
                        &mut sizes,
                    );
                }
            }
        }
        [sum_of_lanes(loss), sum_of_lanes(sizes[0]), sum_of_lanes(sizes[1])]
    }
}

#[inline(always)]
fn load<S: Simd>(simd: S, values: &[f64], at: usize) -> Vectors<S> {
    let vectors = values[at..][..STRIDE].as_chunks().0;
    Abreast([f64x8::splat(simd, 0.0); ABREAST]).map(
        #[inline(always)]
        |_, index| f64x8::load_array_ref(simd, &vectors[index]),
    )
}

#[inline(always)]
fn store<S: Simd>(vectors: Vectors<S>, values: &mut [f64], at: usize) {
    for (out, vector) in values[at..][..STRIDE].as_chunks_mut().0.iter_mut().zip(vectors.0) {
        vector.store_array(out);
    }
}

/// What the classes of a chunk share in the log loss of more than two.
struct Softmax {
    /// For each class, each row's `exp(raw - highest)`.
    exponentials: Vec<[f64; CHUNK_ROWS]>,
    /// One over each row's sum of those.
    scales: [f64; CHUNK_ROWS],
    /// Each row's `ln(sum(exp(raw)))`.
    log_totals: [f64; CHUNK_ROWS],
}

impl Softmax {
    fn new(n_classes: usize) -> Self {
        let zeros = [0.0; CHUNK_ROWS];
        Self { exponentials: filled(n_classes, zeros), scales: zeros, log_totals: zeros }
    }

    #[inline(always)]
    fn prepare<S: Simd>(&mut self, simd: S, pass: Pass, start: usize, len: usize) {
        let vectors = (0..len).step_by(STRIDE);
        let mut highest = [f64::NEG_INFINITY; CHUNK_ROWS];
        let mut totals = [0.0; CHUNK_ROWS];
        for (score, sums) in pass.scores.iter().zip(pass.sums) {
            for (highest, sum) in highest.iter_mut().zip(&sums[start..][..len]) {
                *highest = highest.larger(sum + score.bias);
            }
        }
        for ((score, sums), exponentials) in pass.scores.iter().zip(pass.sums).zip(&mut self.exponentials) {
            for at in vectors.clone() {
                let exponential =
                    (load(simd, sums, start + at) + score.bias - load(simd, &highest, at)).portable_exp();
                store(exponential, exponentials, at);
                store(load(simd, &totals, at) + exponential, &mut totals, at);
            }
        }
        for at in vectors {
            let total = load(simd, &totals, at);
            store(total.splat_like(1.0) / total, &mut self.scales, at);
            store(total.portable_ln() + load(simd, &highest, at), &mut self.log_totals, at);
        }
    }

    /// One class's terms. A row's loss is counted with its own class.
    #[inline(always)]
    fn terms<S: Simd>(&self, class: usize, at: usize, y: Vectors<S>, raw: Vectors<S>) -> Terms<Vectors<S>> {
        let simd = y.0[0].simd;
        let probability = load(simd, &self.exponentials[class], at) * load(simd, &self.scales, at);
        let is_own = y.map(
            #[inline(always)]
            |y, _| y.simd_eq(class as f64).select(y.splat_like(1.0), y.splat_like(0.0)),
        );
        Terms {
            loss: is_own * (load(simd, &self.log_totals, at) - raw),
            gradient: probability - is_own,
            hessian: probability * probability.out_of(1.0),
        }
    }
}
