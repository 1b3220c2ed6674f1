//! Tables of a node's targets by the values of a feature, which every family's search starts from.

use super::data::{Case, Column};
use super::grow::Site;
use crate::support::memory::GrowFallibly;
use crate::support::sort::{key, pair, position, sort_pairs};

/// A table, and the space to make it in.
///
/// A row of it holds the weight of each class in the node or, for numbers, the moments: the weight, and the
/// weighted sums of the targets' distances from the node's mean and of their squares.
#[derive(Debug, Default)]
pub(super) struct Tally {
    /// The keys that occur, rising. Each has a row.
    pub keys: Vec<u32>,
    pub cells: Vec<f64>,
    pub width: usize,
    /// The row of key 0, which stands for gaps and is in neither `keys` nor `cells`.
    pub gaps: Vec<f64>,
    pairs: Vec<u64>,
    spare: Vec<u64>,
}

impl Tally {
    /// Tabulates a node by a column's ranks.
    pub fn by_rank(&mut self, site: &Site, column: &Column) -> &Self {
        self.by_key(site, column.values.len(), |_, case| column.rank(case))
    }

    /// Tabulates a node by a key below `n_keys`, given for each case and its place in the node.
    pub fn by_key(&mut self, site: &Site, n_keys: usize, key_of: impl Fn(usize, &Case) -> usize) -> &Self {
        if site.data.n_classes > 0 {
            self.width = site.node.classes.len();
            self.fill(site.cases, n_keys, key_of, |row, case| row[case.class as usize] += case.weight);
        } else {
            self.width = 3;
            self.fill(site.cases, n_keys, key_of, |row, case| {
                add_moments(row, site.data.target(case) - site.node.mean, case.weight);
            });
        }
        self
    }

    fn fill(
        &mut self,
        cases: &[Case],
        n_keys: usize,
        key_of: impl Fn(usize, &Case) -> usize,
        add: impl Fn(&mut [f64], &Case),
    ) {
        let (width, Self { keys, cells, gaps, pairs, spare, .. }) = (self.width, self);
        keys.clear();
        cells.clear();
        gaps.clear();
        gaps.resize(width, 0.0);
        // Clearing and scanning a row for every key beats sorting unless the node has far fewer cases.
        if n_keys * width <= 6 * cases.len() + 32 {
            cells.resize_fallibly(n_keys * width, 0.0);
            for (place, case) in cases.iter().enumerate() {
                add(&mut cells[key_of(place, case) * width..][..width], case);
            }
            gaps.copy_from_slice(&cells[..width]);
            for key in 1..n_keys {
                if cells[key * width..][..width].iter().any(|&cell| cell > 0.0) {
                    cells.copy_within(key * width..(key + 1) * width, keys.len() * width);
                    keys.push_fallibly(key as u32);
                }
            }
            return cells.truncate(keys.len() * width);
        }
        pairs.clear();
        pairs.extend_fallibly(
            cases.iter().enumerate().map(|(place, case)| pair(key_of(place, case) as u32, place)),
        );
        sort_pairs(pairs, spare);
        for run in pairs.chunk_by(|&a, &b| key(a) == key(b)) {
            let start = cells.len();
            let row = if key(run[0]) == 0 {
                &mut gaps[..]
            } else {
                keys.push_fallibly(key(run[0]));
                cells.resize_fallibly(start + width, 0.0);
                &mut cells[start..]
            };
            run.iter().for_each(|&pair| add(row, &cases[position(pair)]));
        }
    }

    /// The row of each of `keys`.
    pub fn rows(&self) -> std::slice::ChunksExact<'_, f64> {
        self.cells.chunks_exact(self.width)
    }

    /// The sum of the rows, without the gaps.
    pub fn totals(&self) -> Vec<f64> {
        let mut totals = vec![0.0; self.width];
        self.rows().for_each(|row| add(&mut totals, row));
        totals
    }

    pub fn has_gaps(&self) -> bool {
        self.gaps.iter().any(|&cell| cell > 0.0)
    }
}

#[inline]
pub(super) fn add(sums: &mut [f64], row: &[f64]) {
    sums.iter_mut().zip(row).for_each(|(sum, cell)| *sum += cell);
}

#[inline]
pub(super) fn add_moments(moments: &mut [f64], value: f64, weight: f64) {
    add(moments, &[weight, weight * value, weight * value * value]);
}

#[inline]
pub(super) fn sum(row: &[f64]) -> f64 {
    row.iter().sum()
}

/// The weighted sum of squares about the mean, from moments.
#[inline]
pub(super) fn squares(moments: &[f64]) -> f64 {
    if moments[0] > 0.0 { (moments[2] - moments[1] * (moments[1] / moments[0])).max(0.0) } else { 0.0 }
}

#[inline]
pub(super) fn x_log_x(x: f64) -> f64 {
    if x > 0.0 { x * x.log2() } else { 0.0 }
}

/// The entropy of some weights, in bits, times their sum.
pub(super) fn information(weights: impl IntoIterator<Item = f64>) -> f64 {
    let (total, parts) =
        weights.into_iter().fold((0.0, 0.0), |(total, parts), w| (total + w, parts + x_log_x(w)));
    (x_log_x(total) - parts).max(0.0)
}
