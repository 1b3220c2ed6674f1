//! The ranks again, by row: a node with few rows finds all its features in a few cache lines.

use super::{Column, Ranks, with_ranks};
use crate::{Control, Result};

#[derive(Debug, Clone)]
pub(crate) enum Layout {
    /// Every rank, row after row, and then [`Layout::PADDING`] zeros.
    Dense(Ranks),
    /// Row `i` is zero but for the `(feature, rank)` pairs `entries[starts[i]..starts[i + 1]]`.
    Sparse { starts: Vec<usize>, entries: Vec<(u32, u32)> },
}

impl Layout {
    /// Lets a row be read in whole vectors.
    pub const PADDING: usize = 64;

    pub(super) fn dense(columns: &[Column], n_rows: usize, control: Control) -> Result<Self> {
        const BLOCK_ROWS: usize = 256;
        let (width, n_ranks) = (columns.len(), columns.iter().map(Column::n_ranks).max().unwrap_or(0));
        let mut all = Ranks::zeros(n_rows * width + Self::PADDING, n_ranks);
        with_ranks!(&mut all, all => {
            control.map(all[..n_rows * width].chunks_mut(BLOCK_ROWS * width).enumerate(), |(index, block)| {
                for (feature, column) in columns.iter().enumerate() {
                    with_ranks!(&column.ranks, ranks => {
                        let rows = block.chunks_exact_mut(width).zip(&ranks[index * BLOCK_ROWS..]);
                        rows.for_each(|(row, &rank)| row[feature] = rank as _);
                    });
                }
                Ok(())
            })?
        });
        Ok(Self::Dense(all))
    }

    pub(super) fn sparse(columns: &[Column], n_rows: usize) -> Self {
        let mut starts = vec![0; n_rows + 1];
        columns.iter().flat_map(|column| &column.rows).for_each(|&row| starts[row as usize] += 1);
        (1..=n_rows).for_each(|row| starts[row] += starts[row - 1]);
        let mut entries = vec![(0, 0); starts[n_rows]];
        for (feature, column) in columns.iter().enumerate() {
            with_ranks!(&column.ranks, ranks => for (&row, &rank) in column.rows.iter().zip(ranks) {
                starts[row as usize] -= 1;
                entries[starts[row as usize]] = (feature as u32, rank as _);
            });
        }
        Self::Sparse { starts, entries }
    }
}
