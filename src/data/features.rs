//! The ranked columns that all the trees of a fit share.

use super::binning::Binning;
use super::column::{Column, ColumnOptions};
use super::layout::{Layout, PackedRows, SparseRows};
use super::matrix::{Compressed, Dense, Float, Matrix};
use super::rank::Ranker;
use crate::support::error::{Result, ensure};
use crate::support::memory::{CollectFallibly, GrowFallibly};
use crate::support::parallel::Control;

/// The most columns in a matrix. A column's index then fits in 32 bits with room for a few flags.
pub const MAX_FEATURES: usize = 1 << 28;
/// Rows are numbered in 32 bits, and so are a tree's nodes, of which there are twice as many.
const MAX_ROWS: usize = i32::MAX as usize;
/// Each thread copies a strip of columns out of the matrix at a time. A strip is at most this large: a wider one
/// would use more of each cache line of a row-major matrix, but would raise the peak memory of a fit.
const STRIP_BYTES: usize = 32 << 20;
/// A strip may always be this wide, or a very tall matrix would be read through once for every column.
const MIN_STRIP_COLUMNS: usize = 4;

/// How to read the columns of a matrix.
#[derive(Debug, Clone, Default)]
pub struct FeatureOptions<'a> {
    /// The columns that hold the codes of unordered categories.
    pub categorical: &'a [usize],
    /// How many levels each of those has, if later rows may hold levels that these do not.
    pub n_levels: &'a [usize],
    /// Columns that no tree may split, such as identifiers. The trees are those of a table without them.
    pub ignored: &'a [usize],
    /// Cut each other column into at most this many bins, in this way.
    pub bins: Option<(usize, Binning)>,
    /// The rows' weights. Rows of weight zero do not affect the bins or the count of levels.
    pub weights: Option<&'a [f64]>,
}

/// A matrix of features, ranked once and ready to grow any number of trees.
#[derive(Debug, Clone)]
pub struct Features {
    n_rows: usize,
    n_features: usize,
    /// The columns that trees may split, in the matrix's order. There is always one.
    pub(crate) candidates: Vec<Column>,
    /// The candidates' ranks again, by row.
    pub(crate) by_row: Layout,
    ignored: Vec<Column>,
    /// Stands for every column of a sparse matrix that has no entries.
    empty: Column,
}

impl Features {
    /// Ranks the columns of `matrix`.
    pub fn new<T: Float>(matrix: Matrix<T>, options: &FeatureOptions, control: Control) -> Result<Self> {
        let [n_rows, n_features] = matrix.shape();
        options.check(&matrix)?;
        let column_options = options.for_columns(n_rows);
        let mut candidates = match matrix {
            Matrix::Dense(dense) => rank_dense(dense, &column_options, control)?,
            Matrix::Sparse(sparse) => rank_sparse(sparse, n_features, &column_options, control)?,
        };
        for (&feature, &n_levels) in options.categorical.iter().zip(options.n_levels) {
            candidates[feature].has_sets |= n_levels > 2;
        }
        let is_ignored = |column: &mut Column| options.ignored.contains(&(column.feature as usize));
        let ignored = candidates.extract_if(.., is_ignored).collect();
        if candidates.is_empty() {
            // The search expects a column. A constant one gives a tree of one leaf.
            let zeros = (0..n_rows).map(|_| 0f32).collect_fallibly();
            candidates.push(Column::new(&mut Ranker::default(), &zeros, None, 0, &column_options)?);
        }
        let by_row = match matrix {
            Matrix::Dense(_) => Layout::Dense(PackedRows::new(&candidates, n_rows, control)?),
            Matrix::Sparse(_) => Layout::Sparse(SparseRows::new(&candidates, n_rows, n_features)),
        };
        let empty = Column::new(&mut Ranker::default(), &[0f32], Some(&[]), n_features, &column_options)?;
        Ok(Self { n_rows, n_features, candidates, by_row, ignored, empty })
    }

    /// The number of rows.
    pub fn n_rows(&self) -> usize {
        self.n_rows
    }

    /// The number of columns.
    pub fn n_features(&self) -> usize {
        self.n_features
    }

    /// One column of the matrix.
    #[inline]
    pub fn column(&self, feature: usize) -> &Column {
        if self.candidates.len() == self.n_features && self.ignored.is_empty() {
            return &self.candidates[feature];
        }
        let found = [&self.ignored, &self.candidates].into_iter().find_map(|columns| {
            columns.get(columns.binary_search_by_key(&feature, |column| column.feature as usize).ok()?)
        });
        found.unwrap_or(&self.empty)
    }

    /// A checksum of the cells. It depends on the bins and on sparseness, but not on float type or strides.
    /// Saved forests hold it, so it must never change.
    pub fn checksum(&self) -> u32 {
        let mut hasher = crc32fast::Hasher::new();
        match self.by_row {
            Layout::Dense(_) => {
                (0..self.n_features).for_each(|feature| self.column(feature).hash(&mut hasher))
            }
            Layout::Sparse(_) => {
                let mut n_hashed = 0;
                for column in &self.candidates {
                    hash_empty_columns(column.feature as usize - n_hashed, &mut hasher);
                    column.hash(&mut hasher);
                    n_hashed = column.feature as usize + 1;
                }
                hash_empty_columns(self.n_features - n_hashed, &mut hasher);
            }
        }
        hasher.finalize()
    }
}

/// An empty column hashes as the bytes of its one value, zero, so a run of such columns is hashed in bulk.
fn hash_empty_columns(n_columns: usize, hasher: &mut crc32fast::Hasher) {
    static ZEROS: [f32; 1024] = [0.0; 1024];
    for start in (0..n_columns).step_by(ZEROS.len()) {
        hasher.update(bytemuck::cast_slice(&ZEROS[..ZEROS.len().min(n_columns - start)]));
    }
}

impl FeatureOptions<'_> {
    /// Refuses options that do not suit a matrix, and a matrix that no tree can be grown on.
    pub(crate) fn check<T: Float>(&self, matrix: &Matrix<T>) -> Result<()> {
        let [n_rows, n_features] = matrix.shape();
        ensure!((1..=MAX_ROWS).contains(&n_rows), Data, "X has {n_rows} rows; it needs from 1 to {MAX_ROWS}");
        ensure!(
            (1..=MAX_FEATURES).contains(&n_features),
            Data,
            "X has {n_features} columns; it needs from 1 to {MAX_FEATURES}"
        );
        ensure!(
            self.weights.is_none_or(|weights| weights.len() == n_rows),
            Data,
            "X and the weights differ in length"
        );
        ensure!(self.bins.is_none_or(|(bins, _)| bins >= 2), Parameter("max_bins"), "must be at least 2");
        for &feature in self.categorical.iter().chain(self.ignored) {
            ensure!(feature < n_features, Data, "feature {feature} is not among the {n_features} columns");
        }
        if let Matrix::Sparse(sparse) = matrix {
            ensure!(!sparse.is_by_row(), Data, "fitting takes a sparse matrix compressed by column");
            ensure!(self.categorical.is_empty(), Data, "a sparse matrix cannot have categorical features");
            ensure!(self.ignored.is_empty(), Data, "a sparse matrix cannot have ignored features");
        }
        Ok(())
    }

    fn for_columns(&self, n_rows: usize) -> ColumnOptions<'_> {
        let mut is_categorical = vec![false; self.categorical.iter().max().map_or(0, |last| last + 1)];
        self.categorical.iter().for_each(|&feature| is_categorical[feature] = true);
        let n_counted_rows =
            self.weights.map_or(n_rows, |weights| weights.iter().filter(|&&w| w > 0.0).count());
        ColumnOptions { is_categorical, bins: self.bins, weights: self.weights, n_counted_rows }
    }
}

/// One thread's buffers for ranking columns.
#[derive(Default)]
struct RankScratch<T> {
    ranker: Ranker,
    /// A copy of the cells that are being ranked, column after column.
    cells: Vec<T>,
}

fn rank_dense<T: Float>(matrix: Dense<T>, options: &ColumnOptions, control: Control) -> Result<Vec<Column>> {
    let [n_rows, n_features] = Matrix::Dense(matrix).shape();
    // A strip is one cache line wide, unless that takes too much memory or leaves a thread fewer than two strips.
    let columns_per_line = 64 / size_of::<T>();
    let max_width = (STRIP_BYTES / size_of::<T>() / n_rows).clamp(MIN_STRIP_COLUMNS, columns_per_line);
    let strip_width = max_width.min(n_features.div_ceil(2 * control.threads())).max(1);
    let rank_strip = |scratch: &mut RankScratch<T>, start: usize| {
        let features = start..n_features.min(start + strip_width);
        scratch.cells.resize_fallibly(features.len() * n_rows, T::default());
        matrix.transposed().copy_rows(features.clone(), &mut scratch.cells, n_rows);
        let columns = features.zip(scratch.cells.chunks(n_rows)).map(|(feature, cells)| {
            control.check()?;
            Column::new(&mut scratch.ranker, cells, None, feature, options)
        });
        columns.collect::<Result<Vec<_>>>()
    };
    let strips = control.map_with((0..n_features).step_by(strip_width), RankScratch::default, rank_strip)?;
    Ok(strips.into_iter().flatten().collect_fallibly())
}

/// Ranks the columns that have entries, and the first column in any case, so that there is one.
fn rank_sparse<T: Float>(
    matrix: Compressed<T>,
    n_features: usize,
    options: &ColumnOptions,
    control: Control,
) -> Result<Vec<Column>> {
    let features = (0..n_features).filter(|&feature| feature == 0 || !matrix.line(feature).0.is_empty());
    let rank_column = |scratch: &mut RankScratch<T>, feature: usize| {
        let (rows, values) = matrix.line(feature);
        scratch.cells.clear();
        scratch.cells.extend_fallibly(values.iter().copied().chain([T::default()]));
        Column::new(&mut scratch.ranker, &scratch.cells, Some(rows), feature, options)
    };
    control.map_with(features.collect_fallibly(), RankScratch::default, rank_column)
}
