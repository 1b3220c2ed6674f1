//! Decides how nodes of each size read the features, and reads one feature at a time.

use super::short_rows::{SHORT_ROW, ShortRows};
use crate::data::{Column, Features, Layout, MIN_COARSE_ROWS, with_ranks};

/// Long rows are read by row while a node's rows take at most this many bytes. They then stay in cache for the
/// node's whole subtree. A larger node would load a cache line for each rank that it uses.
const MAX_BYTES_BY_ROW: usize = 1 << 20;

/// A node is streamed if it has at least one in this many of the table's rows. Streaming reads a cache line of a
/// column for every few rows, so it pays only for a dense enough share of them. Rows of up to two cache lines are
/// cheap to read whole, so they need a larger share.
const STREAMED_ONE_IN_SHORT_ROWS: usize = 8;
const STREAMED_ONE_IN_LONG_ROWS: usize = 100;

/// A node that has under one row for this many entries of a sparse column looks each row up in the column. A
/// larger one walks the column, and looks each entry up in the node.
const ENTRIES_PER_LOOKUP: usize = 8;

/// The features, and how nodes of each size read them. All the trees of a fit share one.
#[derive(Debug, Clone)]
pub(crate) struct RankReader<'a> {
    /// The columns that trees may split.
    pub(in crate::train::split) columns: &'a [Column],
    pub(in crate::train::split) by_row: &'a Layout,
    /// Faster ways to read a table of few features in short rows.
    pub(in crate::train::split) short_rows: Option<ShortRows>,
    /// From this many rows on, a node may be *streamed*: its histograms are filled straight from the columns'
    /// bytes, and its ranks are never stored.
    pub(in crate::train::split) min_rows_streamed: usize,
    /// From this many rows on, a node reads columns rather than packed rows.
    pub(super) min_rows_by_column: usize,
    /// Whether any column has missing values.
    pub(super) has_missing: bool,
}

impl<'a> RankReader<'a> {
    pub fn new(features: &'a Features) -> Self {
        let columns = &features.candidates[..];
        let packed = match &features.by_row {
            Layout::Dense(packed) => Some(packed),
            Layout::Sparse(_) => None,
        };
        let stride = packed.map_or(0, |packed| packed.stride);
        let is_short = stride <= 2 * SHORT_ROW;
        let streamed_one_in = if is_short { STREAMED_ONE_IN_SHORT_ROWS } else { STREAMED_ONE_IN_LONG_ROWS };
        let min_rows_streamed = (features.n_rows() / streamed_one_in).max(MIN_COARSE_ROWS);
        Self {
            columns,
            by_row: &features.by_row,
            short_rows: packed.and_then(|packed| ShortRows::new(columns, packed)),
            min_rows_streamed,
            min_rows_by_column: if is_short { min_rows_streamed } else { MAX_BYTES_BY_ROW / stride },
            has_missing: columns.iter().any(Column::has_missing),
        }
    }

    #[inline(always)]
    pub fn column(&self, feature: u32) -> &'a Column {
        &self.columns[feature as usize]
    }

    /// Writes one feature's rank in each of `rows`, which are part of a node of `n_node_rows`.
    #[inline(never)]
    pub fn read(&self, feature: u32, rows: &[u32], n_node_rows: usize, out: &mut [u32]) {
        let column = self.column(feature);
        match self.by_row {
            Layout::Sparse(_) => read_sparse(column, rows, out),
            Layout::Dense(packed) if n_node_rows < self.min_rows_by_column => {
                let rank_of = packed.rank_in(feature as usize);
                out.iter_mut().zip(rows).for_each(|(out, &row)| *out = rank_of(row));
            }
            Layout::Dense(_) => with_ranks!(&column.ranks, ranks => {
                out.iter_mut().zip(rows).for_each(|(out, &row)| *out = ranks[row as usize] as _)
            }),
        }
    }

    /// Whether a feature has more than one rank in `rows`, which are part of a node of `n_node_rows`. It stops
    /// reading as soon as it knows.
    pub fn varies(&self, feature: u32, rows: &[u32], n_node_rows: usize) -> bool {
        let mut ranks = [0; 32];
        let mut first = None;
        rows.chunks(ranks.len()).any(|rows| {
            self.read(feature, rows, n_node_rows, &mut ranks);
            let first = *first.get_or_insert(ranks[0]);
            ranks[..rows.len()].iter().fold(0, |bits, rank| bits | (rank ^ first)) != 0
        })
    }
}

/// Writes the ranks of some rows in a sparse column.
fn read_sparse(column: &Column, rows: &[u32], out: &mut [u32]) {
    debug_assert!(rows.is_sorted());
    if rows.len() < column.rows.len() / ENTRIES_PER_LOOKUP {
        return out.iter_mut().zip(rows).for_each(|(rank, &row)| *rank = column.rank(row as usize));
    }
    out.fill(column.zero_rank);
    let first_entry = column.rows.partition_point(|&row| row < rows[0]);
    let last_row = rows[rows.len() - 1];
    with_ranks!(&column.ranks, ranks => {
        let entries = column.rows[first_entry..].iter().zip(&ranks[first_entry..]);
        for (row, &rank) in entries.take_while(|&(&row, _)| row <= last_row) {
            if let Ok(position) = rows.binary_search(row) {
                out[position] = rank as _;
            }
        }
    });
}
