//! The ranks again, by row, so that a small node finds all of a row's features in one cache line, or a few.
//!
//! Here a *feature* of dense rows is an index into the columns that trees may split.

use super::column::{Column, with_ranks};
use crate::support::cpu::{Cpu, vectorised};
use crate::support::error::Result;
use crate::support::memory::{large_zeros, prefetch, zeros};
use crate::support::parallel::Control;

const CACHE_LINE: usize = 64;
/// Rows that are packed together. Their pending bits take 2 KiB, and so stay in the first cache.
const BLOCK_ROWS: usize = 256;

/// All the ranks, by row.
#[derive(Debug, Clone)]
pub(crate) enum Layout {
    Dense(PackedRows),
    Sparse(SparseRows),
}

/// Compressed sparse rows: row `i` is zero but for the entries from `starts[i]` up to `starts[i + 1]`.
#[derive(Debug, Clone)]
pub(crate) struct SparseRows {
    pub starts: Vec<usize>,
    /// Each entry's column in the matrix, followed by [`PADDING`](Self::PADDING).
    pub features: Vec<u32>,
    /// Each entry's rank, followed by the same padding.
    pub ranks: Vec<u32>,
    /// By column of the matrix: one more than its index among the candidates, or 0 if it has no entries.
    candidate_numbers: Vec<u32>,
}

impl SparseRows {
    /// Entries after the last, so that any row can be read in whole vectors.
    pub const PADDING: usize = 16;

    /// Transposes the columns, by a counting sort.
    pub(super) fn new(columns: &[Column], n_rows: usize, n_features: usize) -> Self {
        // Each start begins as its row's end, and moves down as the row is filled.
        let mut starts: Vec<usize> = zeros(n_rows + 1);
        columns.iter().flat_map(|column| &column.rows).for_each(|&row| starts[row as usize] += 1);
        (1..=n_rows).for_each(|row| starts[row] += starts[row - 1]);

        let mut features = zeros(starts[n_rows] + Self::PADDING);
        let mut ranks = zeros(starts[n_rows] + Self::PADDING);
        let mut candidate_numbers = zeros(n_features);
        for (number, column) in (1..).zip(columns) {
            candidate_numbers[column.feature as usize] = number;
            with_ranks!(&column.ranks, stored => for (&row, &rank) in column.rows.iter().zip(stored) {
                let entry = &mut starts[row as usize];
                *entry -= 1;
                features[*entry] = column.feature;
                ranks[*entry] = rank as _;
            });
        }
        Self { starts, features, ranks, candidate_numbers }
    }

    /// The number of columns in the matrix, including the empty ones.
    pub fn n_features(&self) -> usize {
        self.candidate_numbers.len()
    }

    /// The index among the candidates of a column of the matrix, if there is such a column and it has entries.
    #[inline(always)]
    pub fn candidate(&self, feature: u32) -> Option<u32> {
        self.candidate_numbers.get(feature as usize)?.checked_sub(1)
    }
}

/// Where a feature's rank lies in a packed row. Read four bytes from `byte` on as a little-endian integer, shift
/// that right by `shift`, and apply `mask`.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Field {
    pub byte: u32,
    /// Less than 8.
    pub shift: u32,
    /// Zero for a column that has only one rank.
    pub mask: u32,
}

/// What a loop needs to read [`PackedRows`], small enough to stay in registers.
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

    /// `N` bytes of a row, from `offset` on. They may run past its end by up to [`PackedRows::PADDING`].
    #[inline(always)]
    pub fn read<const N: usize>(self, row: u32, offset: usize) -> &'a [u8; N] {
        // With the top bit clear the end cannot overflow, so the bounds check is one comparison.
        let start = (row as usize * self.stride + offset) & (usize::MAX >> 1);
        self.bytes[start..start + N].try_into().expect("N bytes were taken")
    }
}

/// Dense rows in which each rank takes only the bits that its column needs.
#[derive(Debug, Clone)]
pub(crate) struct PackedRows {
    bytes: Vec<u8>,
    /// Where in `bytes` the first row starts, which is at the start of a cache line.
    start: usize,
    /// The bytes from one row to the next.
    pub stride: usize,
    /// Where each feature lies in a row.
    pub fields: Vec<Field>,
}

impl PackedRows {
    /// Bytes after the last row, so that any row can be read in whole vectors.
    pub const PADDING: usize = 64;

    pub(super) fn new(columns: &[Column], n_rows: usize, control: Control) -> Result<Self> {
        let (fields, n_bits) = lay_out(columns);
        // A stride that is a power of two keeps a short row from straddling two cache lines.
        let stride = if n_bits <= 8 * CACHE_LINE {
            n_bits.div_ceil(8).next_power_of_two().max(4)
        } else {
            n_bits.div_ceil(32) * 4
        };
        let mut bytes = large_zeros::<u8>(CACHE_LINE + n_rows * stride + Self::PADDING);
        let start = bytes.as_ptr().align_offset(CACHE_LINE).min(CACHE_LINE);
        let blocks = bytes[start..][..n_rows * stride].chunks_mut(BLOCK_ROWS * stride).enumerate();
        control.map(blocks, |(index, block)| {
            let mut packer = BlockPacker::new(block, stride, index * BLOCK_ROWS);
            for (column, &field) in columns.iter().zip(&fields).filter(|(_, field)| field.mask > 0) {
                packer.add(column, field);
            }
            while 8 * packer.n_written < n_bits {
                packer.write_four_bytes();
            }
            Ok(())
        })?;
        Ok(Self { bytes, start, stride, fields })
    }

    #[inline(always)]
    pub fn view(&self) -> RowView<'_> {
        RowView { bytes: &self.bytes[self.start..], stride: self.stride }
    }

    /// The function from a row to its rank in one feature.
    #[inline(always)]
    pub fn rank_in(&self, feature: usize) -> impl Fn(u32) -> u32 {
        let Field { byte, shift, mask } = self.fields[feature];
        let view = RowView { bytes: &self.bytes[self.start + byte as usize..], stride: self.stride };
        move |row| u32::from_le_bytes(*view.read(row, 0)) >> shift & mask
    }
}

/// Each column's field, and the number of bits in a row.
fn lay_out(columns: &[Column]) -> (Vec<Field>, usize) {
    let mut fields = Vec::with_capacity(columns.len());
    let mut end = 0usize;
    for column in columns {
        let bits = column.n_ranks().next_power_of_two().ilog2() as usize;
        // A field must lie within four bytes, so one that would not starts on the next byte.
        let start = if end % 8 + bits > 32 { end.next_multiple_of(8) } else { end };
        fields.push(Field {
            byte: (start / 8) as u32,
            shift: start as u32 % 8,
            mask: ((1u64 << bits) - 1) as u32,
        });
        end = start + bits;
    }
    (fields, end)
}

/// Packs a block of rows, one column after another.
struct BlockPacker<'a> {
    block: &'a mut [u8],
    stride: usize,
    first_row: usize,
    n_rows: usize,
    /// Each row's next 64 bits. They lie side by side, so that vectors can add a column to them.
    pending: [u64; BLOCK_ROWS],
    /// The bytes of each row that are already in the block.
    n_written: usize,
    cpu: Cpu,
}

impl<'a> BlockPacker<'a> {
    #[inline(always)]
    fn new(block: &'a mut [u8], stride: usize, first_row: usize) -> Self {
        let n_rows = block.len() / stride;
        Self { block, stride, first_row, n_rows, pending: [0; BLOCK_ROWS], n_written: 0, cpu: Cpu::default() }
    }

    /// Adds a column, whose field must follow those added so far.
    #[inline(always)]
    fn add(&mut self, column: &Column, field: Field) {
        while field.byte as usize >= self.n_written + 4 {
            self.write_four_bytes();
        }
        let shift = 8 * (field.byte - self.n_written as u32) + field.shift;
        with_ranks!(&column.ranks, ranks => {
            let (ranks, later) = ranks[self.first_row..].split_at(self.n_rows);
            let next_lines = later.chunks(CACHE_LINE / size_of_val(&ranks[0])).take(4);
            next_lines.for_each(|line| prefetch(line.as_ptr()));
            let pending = &mut self.pending;
            vectorised!(
                self.cpu,
                pending.iter_mut().zip(ranks).for_each(|(bits, &rank)| *bits |= u64::from(rank) << shift)
            );
        });
    }

    fn write_four_bytes(&mut self) {
        let start = self.n_written;
        for (row, bits) in self.block.chunks_exact_mut(self.stride).zip(&mut self.pending) {
            row[start..start + 4].copy_from_slice(&(*bits as u32).to_le_bytes());
            *bits >>= 32;
        }
        self.n_written += 4;
    }
}
