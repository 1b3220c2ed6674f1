//! The ranked columns that all the trees of a fit share.

use super::column::Census;
use super::rank::Ranker;
use super::{Binning, Column, Compressed, Dense, Float, Layout, Matrix};
use crate::support::error::{Result, ensure};
use crate::support::memory::{CollectFallibly, GrowFallibly};
use crate::support::parallel::Control;
use crate::tree::MAX_FEATURES;

/// Rows are numbered in 32 bits, and so are a tree's nodes, of which there are twice as many.
const MAX_ROWS: usize = i32::MAX as usize;
/// Columns are lifted out of a row-major matrix in strips of this many bytes, or of four columns.
const STRIP_BYTES: usize = 32 << 20;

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
    /// The rows' weights. Rows of weight zero have no say in the bins or the count of levels.
    pub weights: Option<&'a [f64]>,
}

/// A matrix of features, ranked once and ready to grow any number of trees.
#[derive(Debug, Clone)]
pub struct Features {
    n_rows: usize,
    n_features: usize,
    /// The columns that trees may split, in the matrix's order. There is always one.
    pub(crate) candidates: Vec<Column>,
    /// The candidates' ranks again.
    pub(crate) by_row: Layout,
    ignored: Vec<Column>,
    /// Stands for every column of a sparse matrix that has no entries.
    empty: Column,
}

impl Features {
    /// Ranks the columns of `matrix`.
    pub fn new<T: Float>(matrix: Matrix<T>, options: &FeatureOptions, control: Control) -> Result<Self> {
        let [n_rows, n_features] = matrix.shape();
        options.check(n_rows, n_features)?;
        let census = options.census(n_rows);
        let mut candidates = match matrix {
            Matrix::Dense(dense) => rank_dense(dense, &census, control)?,
            Matrix::Sparse(sparse) => {
                ensure!(!sparse.is_by_row(), Data, "fitting takes a sparse matrix compressed by column");
                ensure!(
                    options.categorical.is_empty(),
                    Data,
                    "a sparse matrix cannot have categorical features"
                );
                ensure!(options.ignored.is_empty(), Data, "a sparse matrix cannot have ignored features");
                rank_sparse(sparse, n_features, &census, control)?
            }
        };
        for (&feature, &n_levels) in options.categorical.iter().zip(options.n_levels) {
            candidates[feature].has_sets |= n_levels > 2;
        }
        let is_ignored = |column: &mut Column| options.ignored.contains(&(column.feature as usize));
        let ignored = candidates.extract_if(.., is_ignored).collect();
        if candidates.is_empty() {
            // The search expects a column. A constant one gives a tree of one leaf.
            let zeros = (0..n_rows).map(|_| 0f32).collect_fallibly();
            candidates.push(Column::new(&mut Ranker::default(), &zeros, None, 0, &census)?);
        }
        let by_row = match matrix {
            Matrix::Dense(_) => Layout::dense(&candidates, n_rows, control)?,
            Matrix::Sparse(_) => Layout::sparse(&candidates, n_rows, n_features),
        };
        let empty = Column::new(&mut Ranker::default(), &[0f32], Some(&[]), n_features, &census)?;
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
        let Layout::Sparse(_) = self.by_row else {
            (0..self.n_features).for_each(|feature| self.column(feature).hash(&mut hasher));
            return hasher.finalize();
        };
        // An empty column comes to the bytes of its one value, so a run of them is hashed at once.
        static EMPTIES: [f32; 1024] = [0.0; 1024];
        let mut next = 0;
        for column in self.candidates.iter().map(Some).chain([None]) {
            let end = column.map_or(self.n_features, |column| column.feature as usize);
            for start in (next..end).step_by(EMPTIES.len()) {
                hasher.update(bytemuck::cast_slice(&EMPTIES[..EMPTIES.len().min(end - start)]));
            }
            column.inspect(|column| column.hash(&mut hasher));
            next = end + 1;
        }
        hasher.finalize()
    }
}

impl FeatureOptions<'_> {
    fn check(&self, n_rows: usize, n_features: usize) -> Result<()> {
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
        Ok(())
    }

    fn census(&self, n_rows: usize) -> Census<'_> {
        let mut is_categorical = vec![false; self.categorical.iter().max().map_or(0, |last| last + 1)];
        self.categorical.iter().for_each(|&feature| is_categorical[feature] = true);
        let total = self.weights.map_or(n_rows, |weights| weights.iter().filter(|&&w| w > 0.0).count());
        Census { is_categorical, bins: self.bins, weights: self.weights, total }
    }
}

fn rank_dense<T: Float>(matrix: Dense<T>, census: &Census, control: Control) -> Result<Vec<Column>> {
    let [n_rows, width] = Matrix::Dense(matrix).shape();
    // A strip is one cache line wide, unless that is too much memory or too few strips to share out.
    let most = (STRIP_BYTES / size_of::<T>() / n_rows).clamp(4, 64 / size_of::<T>());
    let strip = most.min(width.div_ceil(2 * control.threads())).max(1);
    let rank_strip = |(ranker, cells): &mut (Ranker, Vec<T>), start: usize| {
        let features = start..width.min(start + strip);
        cells.resize_fallibly(features.len() * n_rows, T::default());
        matrix.transposed().copy_rows(features.clone(), cells, n_rows);
        let rank = |(feature, cells): (usize, &[T])| {
            control.check()?;
            Column::new(ranker, cells, None, feature, census)
        };
        features.zip(cells.chunks(n_rows)).map(rank).collect::<Result<Vec<_>>>()
    };
    let strips = control.map_with((0..width).step_by(strip), Default::default, rank_strip)?;
    Ok(strips.into_iter().flatten().collect_fallibly())
}

/// Ranks the first column, and the others that have entries.
fn rank_sparse<T: Float>(
    matrix: Compressed<T>,
    width: usize,
    census: &Census,
    control: Control,
) -> Result<Vec<Column>> {
    let features = (0..width).filter(|&feature| feature == 0 || !matrix.line(feature).0.is_empty());
    control.map_with(
        features.collect_fallibly(),
        Default::default,
        |(ranker, cells): &mut (Ranker, Vec<T>), feature| {
            let (rows, values) = matrix.line(feature);
            cells.clear();
            cells.extend_fallibly(values.iter().copied().chain([T::default()]));
            Column::new(ranker, cells, Some(rows), feature, census)
        },
    )
}
