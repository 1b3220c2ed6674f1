//! Turns the columns of a matrix into [`Feature`]s.

use std::ops::Range;

use super::coder::{Coder, code_ranks};
use super::edges::Edges;
use super::feature::{Bins, CellMap, Codes, Feature};
use super::guard::MIN_LEVEL_ROWS;
use crate::boost::params::{BoostParams, Columns, HistogramParams};
use crate::boost::rows::{Weights, padded};
use crate::boost::sampling::{Bag, MAX_UNSAMPLED_ROWS, Stream};
use crate::data::{Compressed, Dense, Float, MAX_FREE_LEVELS, Matrix, Ranker};
use crate::support::cpu::{Cpu, vectorised};
use crate::support::error::Result;
use crate::support::memory::{CollectFallibly, GrowFallibly, filled, scratch, zeros};
use crate::support::parallel::Control;

/// The cells that are copied out of the matrix and coded at a time, for each column. They stay in cache meanwhile,
/// and an odd number of cache lines keeps the columns in different sets of it.
const TILE_ROWS: usize = 528;
/// A column of a sparse matrix stays sparse if it stores fewer than one row in this many. An entry takes five bytes.
const MIN_ROWS_PER_ENTRY: usize = 8;

/// What the binning of all the columns shares.
pub(super) struct Binning<'a> {
    columns: &'a Columns<'a>,
    /// The number in the matrix of each row that has any weight.
    kept: &'a [u32],
    weights: &'a Weights,
    /// The kept rows that the bins are learnt from, if not all.
    bag: Option<Bag>,
    growth: &'a HistogramParams,
    cpu: Cpu,
}

/// What a column of the matrix is.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Number,
    /// It may have this many levels in later rows.
    Category {
        n_levels: usize,
    },
    Ignored,
}

/// One thread's buffers.
#[derive(Default)]
struct Scratch<T> {
    ranker: Ranker,
    cells: Vec<T>,
    weights: Vec<f64>,
}

impl<'a> Binning<'a> {
    pub fn new(
        columns: &'a Columns,
        kept: &'a [u32],
        weights: &'a Weights,
        growth: &'a HistogramParams,
        params: &BoostParams,
    ) -> Self {
        let share = MAX_UNSAMPLED_ROWS as f64 / kept.len() as f64;
        let bag = (share < 1.0)
            .then(|| Bag::draw(kept.len(), share, false, Stream::Bins.key(params.seed), params.cpu));
        Self { columns, kept, weights, bag, growth, cpu: params.cpu }
    }

    /// The number of rows that the bins are learnt from, near enough.
    pub fn n_sampled(&self) -> usize {
        self.kept.len().min(MAX_UNSAMPLED_ROWS)
    }

    fn is_sampled(&self, row: usize) -> bool {
        self.bag.as_ref().is_none_or(|bag| bag.holds(row))
    }

    /// The columns that some tree could split, in the matrix's order.
    pub fn features<T: Float>(&self, matrix: Matrix<T>, control: Control) -> Result<Vec<Feature>> {
        let [n_rows, n_columns] = matrix.shape();
        let mut features = match matrix {
            Matrix::Dense(dense) => self.dense_features(dense, n_columns, control)?,
            Matrix::Sparse(sparse) => self.sparse_features(sparse, n_rows, n_columns, control)?,
        };
        // One side of any split lacks the default code.
        features
            .retain(|feature| feature.n_others >= self.growth.min_samples_leaf && feature.cells.len() > 0);
        Ok(features)
    }

    fn dense_features<T: Float>(
        &self,
        matrix: Dense<T>,
        n_columns: usize,
        control: Control,
    ) -> Result<Vec<Feature>> {
        let mut sampled: Vec<u32> = (0..self.kept.len() as u32).collect_fallibly();
        self.bag.iter().for_each(|bag| bag.filter(&mut sampled));
        let sample = sampled.iter().map(|&row| self.kept[row as usize]).collect_fallibly();
        let weight = |&row: &u32| self.weights.as_integer(row as usize) as f64;
        let weights = self.weights.multiples.is_some().then(|| sampled.iter().map(weight).collect_fallibly());

        // A strip of columns is one cache line wide, or narrower so that the threads have equal shares.
        let n_strips = n_columns.div_ceil(64 / size_of::<T>()).next_multiple_of(control.threads());
        let width = n_columns.div_ceil(n_strips);
        let strips = (0..n_columns).step_by(width).map(|start| start..n_columns.min(start + width));
        let mut roles = filled(n_columns, Role::Number);
        for (place, &column) in self.columns.categorical.iter().enumerate() {
            roles[column] =
                Role::Category { n_levels: self.columns.n_levels.get(place).copied().unwrap_or(0) };
        }
        self.columns.ignored.iter().for_each(|&column| roles[column] = Role::Ignored);
        let bin_strip = |buffers: &mut Scratch<T>, strip: Range<usize>| {
            let cells = scratch(&mut buffers.cells, strip.len() * sample.len());
            matrix.copy_columns(&sample, strip.clone(), cells);
            let mut features = Vec::new();
            let mut numbers = Vec::new();
            for (column, cells) in strip.clone().zip(cells.chunks(sample.len())) {
                control.check()?;
                if let Role::Category { n_levels } = roles[column] {
                    features.extend(self.category(matrix, column, n_levels, &mut buffers.ranker)?);
                }
                if roles[column] != Role::Number {
                    continue;
                }
                buffers.ranker.rank(cells);
                let edges =
                    Edges::new(&buffers.ranker, weights.as_deref(), sample.len(), self.growth.max_bins);
                let mut codes = padded(self.kept.len());
                if self.bag.is_none() {
                    code_ranks(&buffers.ranker, &edges.edges, &mut codes);
                }
                numbers.push((column, edges, codes));
            }
            if self.bag.is_some() {
                self.code_strip(matrix, strip, &mut numbers, &mut buffers.cells, control)?;
            }
            features
                .extend(numbers.into_iter().map(|(column, edges, codes)| self.number(column, edges, codes)));
            features.sort_by_key(|feature| feature.column);
            Ok(features)
        };
        Ok(control.map_with(strips, Scratch::default, bin_strip)?.into_iter().flatten().collect_fallibly())
    }

    /// Finds the code of every kept row in some of a strip's columns.
    fn code_strip<T: Float>(
        &self,
        matrix: Dense<T>,
        strip: Range<usize>,
        numbers: &mut [(usize, Edges, Vec<u8>)],
        buffer: &mut Vec<T>,
        control: Control,
    ) -> Result<()> {
        let coders: Vec<_> = numbers.iter().map(|(_, edges, _)| Coder::new(&edges.edges)).collect();
        for (start, rows) in (0..).step_by(TILE_ROWS).zip(self.kept.chunks(TILE_ROWS)) {
            control.check()?;
            let cells = scratch(buffer, strip.len() * rows.len());
            matrix.copy_columns(rows, strip.clone(), cells);
            for ((column, _, codes), coder) in numbers.iter_mut().zip(&coders) {
                let cells = &cells[(*column - strip.start) * rows.len()..][..rows.len()];
                vectorised!(self.cpu, simd => coder.code_all(simd, cells, &mut codes[start..]));
            }
        }
        Ok(())
    }

    /// A numeric feature, from the code of each row.
    fn number(&self, column: usize, edges: Edges, codes: Vec<u8>) -> Feature {
        let n_bins = edges.edges.len() + 1;
        let feature = self.of_bytes(column, Bins::Edges(edges.edges), n_bins, edges.majority, codes);
        Feature { merged_runs: edges.merged_runs, ..feature }
    }

    fn of_bytes(
        &self,
        column: usize,
        bins: Bins,
        n_bins: usize,
        majority: Option<usize>,
        mut codes: Vec<u8>,
    ) -> Feature {
        let n_rows = self.kept.len();
        let default = majority.unwrap_or(n_bins - 1) as u8;
        codes[n_rows..].fill(default);
        let has_missing = codes[..n_rows].contains(&(n_bins as u8));
        let cells = CellMap { n_bins: n_bins as u32, default: default.into(), has_missing };
        let n_others = cells.others(&codes).map(|word| word.count_ones() as usize).sum();
        Feature { column, bins, codes: Codes::Bytes(codes), cells, n_others, merged_runs: Vec::new() }
    }

    /// A category, unless it has no level to split off.
    fn category<T: Float>(
        &self,
        matrix: Dense<T>,
        column: usize,
        n_levels: usize,
        ranker: &mut Ranker,
    ) -> Result<Option<Feature>> {
        let n_rows = self.kept.len();
        let mut cells = zeros(n_rows);
        matrix.copy_columns(self.kept, column..column + 1, &mut cells);
        ranker.rank(&cells);
        ranker.check_codes()?;
        let first_level = usize::from(ranker.has_missing());
        let counts = ranker.counts().into_iter().map(|count| count as usize).collect_fallibly();

        // A level that would be pooled with the missing values in every node needs no bin.
        let is_guarded = counts.len() - first_level > MAX_FREE_LEVELS;
        let min_rows = if is_guarded { MIN_LEVEL_ROWS[0] as usize } else { 1 };
        let ranks = (first_level..counts.len()).filter(|&rank| counts[rank] >= min_rows).collect_fallibly();
        let levels = ranks.iter().map(|&rank| ranker.values[rank] as u32).collect_fallibly();
        let n_bins = levels.len();
        let mut code_of_rank = filled(counts.len(), n_bins as u32);
        (0..).zip(&ranks).for_each(|(code, &rank)| code_of_rank[rank] = code);
        let n_missing = n_rows - ranks.iter().map(|&rank| counts[rank]).sum::<usize>();
        let rows_by_code = ranks.iter().map(|&rank| counts[rank]).chain([n_missing]);
        let Some((default, n_default)) =
            rows_by_code.enumerate().max_by_key(|entry| entry.1).filter(|_| n_bins > 0)
        else {
            return Ok(None);
        };

        // For two levels and no missing values, a threshold does what a set would.
        let bins = match levels[..] {
            [low, high] if n_missing == 0 && n_levels <= 2 => {
                Bins::Edges(vec![f64::from(low).midpoint(high.into())])
            }
            _ => Bins::Levels { levels, is_guarded },
        };
        let codes = ranker.ranks.iter().map(|&rank| code_of_rank[rank as usize]);
        if n_bins <= u8::MAX.into() {
            let mut bytes = padded(n_rows);
            bytes.iter_mut().zip(codes).for_each(|(byte, code)| *byte = code as u8);
            return Ok(Some(self.of_bytes(column, bins, n_bins, Some(default), bytes)));
        }
        let mut words = padded(n_rows);
        words.iter_mut().zip(codes).for_each(|(word, code)| *word = code);
        let cells = CellMap { n_bins: n_bins as u32, default: default as u32, has_missing: n_missing > 0 };
        let n_others = n_rows - n_default;
        Ok(Some(Feature {
            column,
            bins,
            codes: Codes::Words(words),
            cells,
            n_others,
            merged_runs: Vec::new(),
        }))
    }

    fn sparse_features<T: Float>(
        &self,
        matrix: Compressed<T>,
        n_rows: usize,
        n_columns: usize,
        control: Control,
    ) -> Result<Vec<Feature>> {
        const DROPPED: u32 = u32::MAX;
        let mut kept_number = filled(n_rows, DROPPED);
        (0..).zip(self.kept).for_each(|(number, &row)| kept_number[row as usize] = number);
        let sampled = || (0..self.kept.len()).filter(|&row| self.is_sampled(row));
        let n_sampled = sampled().count();
        let sampled_weight: f64 = sampled().map(|row| self.weights.as_integer(row) as f64).sum();

        let bin_column = |buffers: &mut Scratch<T>, column: usize| {
            let (rows, values) = matrix.line(column);
            let rows = rows.iter().map(|&row| kept_number[row as usize]);
            let entries = rows.zip(values.iter().copied()).filter(|&(row, _)| row != DROPPED);
            let Scratch { ranker, cells, weights } = buffers;
            cells.clear();
            weights.clear();
            for (row, value) in entries.clone().filter(|&(row, _)| self.is_sampled(row as usize)) {
                cells.push_fallibly(value);
                weights.push_fallibly(self.weights.as_integer(row as usize) as f64);
            }
            if cells.len() < n_sampled {
                // One zero stands for all the rows that are not stored.
                cells.push_fallibly(T::default());
                weights.push_fallibly(sampled_weight - weights.iter().sum::<f64>());
            }
            ranker.rank(cells);
            let edges = Edges::new(ranker, Some(weights), n_sampled, self.growth.max_bins);
            let coder = Coder::new(&edges.edges);
            let zero = coder.code(T::default());
            let entries =
                entries.map(|(row, value)| (row, coder.code(value))).filter(|&(_, code)| code != zero);
            if values.len() * MIN_ROWS_PER_ENTRY >= self.kept.len() {
                let mut codes = padded(self.kept.len());
                codes.fill(zero);
                entries.for_each(|(row, code)| codes[row as usize] = code);
                return Ok(self.number(column, edges, codes));
            }
            let entries = entries.collect_fallibly();
            let rows = entries.iter().map(|entry| entry.0).collect_fallibly();
            let codes = entries.iter().map(|entry| entry.1).collect_fallibly();
            let n_bins = edges.edges.len() as u32 + 1;
            Ok(Feature {
                column,
                cells: CellMap { n_bins, default: zero.into(), has_missing: codes.contains(&(n_bins as u8)) },
                n_others: rows.len(),
                bins: Bins::Edges(edges.edges),
                codes: Codes::Sparse { rows, codes },
                merged_runs: edges.merged_runs,
            })
        };
        let has_enough = |&column: &usize| matrix.line(column).0.len() >= self.growth.min_samples_leaf;
        control.map_with((0..n_columns).filter(has_enough).collect_fallibly(), Scratch::default, bin_column)
    }
}
