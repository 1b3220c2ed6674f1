//! The ranks again, by row: a node finds all of a row's features in one cache line, or a few.

use super::{Column, with_ranks};
use crate::support::cpu::{Cpu, vectorised};
use crate::support::error::Result;
use crate::support::memory::{large_zeros, prefetch, zeros};
use crate::support::parallel::Control;

#[derive(Debug, Clone)]
pub(crate) enum Layout {
    Dense(PackedRows),
    Sparse(SparseRows),
}

/// Row `i` is zero but for the features and ranks from `starts[i]` up to `starts[i + 1]`.
#[derive(Debug, Clone)]
pub(crate) struct SparseRows {
    pub starts: Vec<usize>,
    /// Both are padded, so that any row can be read in whole vectors.
    pub features: Vec<u32>,
    pub ranks: Vec<u32>,
    /// By feature: one more than its index among the candidates, or 0 if it has no entries.
    places: Vec<u32>,
}

impl SparseRows {
    pub fn n_features(&self) -> usize {
        self.places.len()
    }

    /// A feature's index among the candidates, if there is such a feature and it has entries.
    #[inline(always)]
    pub fn candidate(&self, feature: u32) -> Option<u32> {
        self.places.get(feature as usize)?.checked_sub(1)
    }
}

/// Where a feature's rank lies in a row: within the four bytes from `byte` on, little-endian.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Field {
    pub byte: u32,
    pub shift: u32,
    pub mask: u32,
}

/// What a loop needs to read [`PackedRows`], small enough for registers.
#[derive(Debug, Clone, Copy)]
pub(crate) struct RowView<'a> {
    bytes: &'a [u8],
    stride: usize,
}

impl<'a> RowView<'a> {
    /// Starts loading the first and the last of a row's cache lines.
    #[inline(always)]
    pub fn prefetch(self, row: u32) {
        let start = self.bytes.as_ptr().wrapping_add(row as usize * self.stride);
        prefetch(start);
        prefetch(start.wrapping_add(self.stride - 1));
    }

    /// A whole row, and enough after it to read four bytes from any of its own.
    #[inline(always)]
    pub fn padded(self, row: u32) -> &'a [u8] {
        &self.bytes[row as usize * self.stride..][..self.stride + 4]
    }

    /// `N` bytes of a row, from `offset` on. They may run past its end by up to the padding.
    #[inline(always)]
    pub fn read<const N: usize>(self, row: u32, offset: usize) -> &'a [u8; N] {
        // With the top bit clear the end cannot overflow, which leaves one comparison.
        let start = (row as usize * self.stride + offset) & (usize::MAX >> 1);
        self.bytes[start..start + N].try_into().expect("N bytes were taken")
    }
}

/// Rows in which each rank takes only the bits that its column needs.
#[derive(Debug, Clone)]
pub(crate) struct PackedRows {
    bytes: Vec<u8>,
    /// Where the first row starts: on a cache line.
    start: usize,
    /// The bytes from one row to the next.
    pub stride: usize,
    pub fields: Vec<Field>,
}

impl PackedRows {
    /// Bytes after the last row, so that any row can be read in whole vectors.
    pub const PADDING: usize = 64;

    #[inline(always)]
    pub fn view(&self) -> RowView<'_> {
        RowView { bytes: &self.bytes[self.start..], stride: self.stride }
    }

    /// The function from a row to its rank in one feature.
    #[inline(always)]
    pub fn reader(&self, feature: usize) -> impl Fn(u32) -> u32 {
        let Field { byte, shift, mask } = self.fields[feature];
        let view = RowView { bytes: &self.bytes[self.start + byte as usize..], stride: self.stride };
        move |row| u32::from_le_bytes(*view.read(row, 0)) >> shift & mask
    }

    fn new(columns: &[Column], n_rows: usize, control: Control) -> Result<Self> {
        const BLOCK_ROWS: usize = 256;
        let (mut fields, mut end) = (Vec::with_capacity(columns.len()), 0usize);
        for column in columns {
            let bits = column.n_ranks().next_power_of_two().ilog2() as usize;
            let start = if end % 8 + bits > 32 { end.next_multiple_of(8) } else { end };
            fields.push(Field {
                byte: (start / 8) as u32,
                shift: start as u32 % 8,
                mask: ((1u64 << bits) - 1) as u32,
            });
            end = start + bits;
        }
        // A short row is kept from straddling two cache lines.
        let stride =
            if end <= 8 * 64 { end.div_ceil(8).next_power_of_two().max(4) } else { end.div_ceil(32) * 4 };
        let mut bytes = large_zeros::<u8>(n_rows * stride + 2 * Self::PADDING);
        let start = bytes.as_ptr().align_offset(Self::PADDING).min(Self::PADDING);
        let blocks = bytes[start..][..n_rows * stride].chunks_mut(BLOCK_ROWS * stride).enumerate();
        control.map(blocks, |(index, block)| {
            // The rows' next 64 bits gather side by side, where vectors can add a column to them.
            let (mut pending, mut done, block_rows, cpu) = ([0u64; BLOCK_ROWS], 0, block.len() / stride, Cpu::default());
            let mut flush = |pending: &mut [u64; BLOCK_ROWS], done: &mut usize| {
                for (row, bits) in block.chunks_exact_mut(stride).zip(pending) {
                    row[*done..*done + 4].copy_from_slice(&(*bits as u32).to_le_bytes());
                    *bits >>= 32;
                }
                *done += 4;
            };
            for (column, field) in columns.iter().zip(&fields).filter(|(_, field)| field.mask > 0) {
                while field.byte as usize >= done + 4 {
                    flush(&mut pending, &mut done);
                }
                let shift = 8 * (field.byte - done as u32) + field.shift;
                with_ranks!(&column.ranks, ranks => {
                    let (ranks, later) = ranks[index * BLOCK_ROWS..].split_at(block_rows);
                    later.chunks(64 / size_of_val(&ranks[0])).take(4).for_each(|line| prefetch(line.as_ptr()));
                    vectorised!(cpu, pending.iter_mut().zip(ranks).for_each(|(bits, &rank)| *bits |= u64::from(rank) << shift));
                });
            }
            while 8 * done < end {
                flush(&mut pending, &mut done);
            }
            Ok(())
        })?;
        Ok(Self { bytes, start, stride, fields })
    }
}

impl Layout {
    pub(super) fn dense(columns: &[Column], n_rows: usize, control: Control) -> Result<Self> {
        PackedRows::new(columns, n_rows, control).map(Self::Dense)
    }

    pub(super) fn sparse(columns: &[Column], n_rows: usize, n_features: usize) -> Self {
        let mut places = zeros(n_features);
        let mut starts = zeros(n_rows + 1);
        columns.iter().flat_map(|column| &column.rows).for_each(|&row| starts[row as usize] += 1);
        (1..=n_rows).for_each(|row| starts[row] += starts[row - 1]);
        let (mut features, mut by_row) = (zeros(starts[n_rows] + 16), zeros(starts[n_rows] + 16));
        for (place, column) in (1..).zip(columns) {
            places[column.feature as usize] = place;
            with_ranks!(&column.ranks, ranks => for (&row, &rank) in column.rows.iter().zip(ranks) {
                starts[row as usize] -= 1;
                (features[starts[row as usize]], by_row[starts[row as usize]]) = (column.feature, rank as _);
            });
        }
        Self::Sparse(SparseRows { starts, features, ranks: by_row, places })
    }
}
