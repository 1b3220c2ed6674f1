//! The innermost loop of a histogram, which adds each row of a tile to one cell in each lane.
//!
//! Each lane's cell is at a different address, so this is scalar code, unrolled over the lanes.

use std::ops::Range;

use super::packing::Packing;
use super::prefix_sums::CellBuffer;
use crate::train::split::ranks::LANES;

/// Says where the rows of a tile are added.
pub trait RowCells: Copy {
    /// For each row in turn, its cell in each of the first `USED` lanes.
    fn cells<const USED: usize>(self) -> impl Iterator<Item = [usize; USED]>;
}

/// Cells that were worked out in advance from stored ranks.
impl RowCells for &[[u16; LANES]] {
    #[inline(always)]
    fn cells<const USED: usize>(self) -> impl Iterator<Item = [usize; USED]> {
        self.iter().map(|cells| std::array::from_fn(|lane| cells[lane].into()))
    }
}

/// The rows of a streamed node, whose buckets are read from the columns' bytes.
#[derive(Clone, Copy)]
pub struct ColumnBytes<'a> {
    pub columns: &'a [&'a [u8]; LANES],
    pub rows: &'a [u32],
    /// The cells in a row of the table. Being a byte, it lets the compiler prove that every cell is in the buffer.
    pub stride: u8,
}

impl RowCells for ColumnBytes<'_> {
    #[inline(always)]
    fn cells<const USED: usize>(self) -> impl Iterator<Item = [usize; USED]> {
        // With equal lengths, one bounds check serves all the columns.
        let columns: [_; USED] = std::array::from_fn(|lane| &self.columns[lane][..self.columns[0].len()]);
        let stride = usize::from(self.stride);
        self.rows.iter().map(move |&row| {
            std::array::from_fn(|lane| usize::from(columns[lane][row as usize]) * stride + lane)
        })
    }
}

/// Some of a node's rows, which must be packed.
pub struct Tile {
    /// Their positions in the node.
    pub rows: Range<usize>,
    /// What is added to the cells of the even rows, and to those of the odd rows.
    pub offsets: [usize; 2],
    /// Whether their spreads are summed too, in the word after the last plane's.
    pub has_spreads: bool,
}

impl Tile {
    /// Adds each row to its bucket in at least the first `n_used` lanes.
    #[inline(always)]
    pub fn fill(&self, table: &mut CellBuffer, cells: impl RowCells, n_used: usize, packing: &Packing) {
        // Each loop is a copy of the code. With six or seven lanes in use, one of its own would save too little.
        match n_used {
            ..=1 => self.fill_lanes::<1>(table, cells, packing),
            2 => self.fill_lanes::<2>(table, cells, packing),
            3 => self.fill_lanes::<3>(table, cells, packing),
            4 => self.fill_lanes::<4>(table, cells, packing),
            5 => self.fill_lanes::<5>(table, cells, packing),
            _ => self.fill_lanes::<LANES>(table, cells, packing),
        }
    }

    #[inline(never)]
    fn fill_lanes<const USED: usize>(&self, table: &mut CellBuffer, cells: impl RowCells, packing: &Packing) {
        // The last plane goes first, and takes the spreads along. Only numbers have those, and are never scattered.
        let mut spreads = self.has_spreads.then(|| packing.spreads(self.rows.clone()));
        for plane in (0..packing.n_planes).rev() {
            let cells = cells.cells::<USED>();
            let (amounts, destinations) = packing.plane(plane, self.rows.clone());
            match (destinations, spreads.take()) {
                (Some(words), _) => {
                    let additions =
                        words.iter().zip(amounts).map(|(&word, &amount)| (word as usize, [amount]));
                    self.add(table, cells, additions)
                }
                (None, Some(spreads)) => {
                    let additions =
                        amounts.iter().zip(spreads).map(|(&amount, &spread)| (plane, [amount, spread]));
                    self.add(table, cells, additions)
                }
                (None, None) => self.add(table, cells, amounts.iter().map(|&amount| (plane, [amount]))),
            }
        }
    }

    /// `additions` gives for each row a word, and what the row adds to that word and to those that follow it.
    #[inline(always)]
    fn add<const USED: usize, const N: usize>(
        &self,
        table: &mut CellBuffer,
        cells: impl Iterator<Item = [usize; USED]>,
        additions: impl Iterator<Item = (usize, [u64; N])>,
    ) {
        let mut offset = self.offsets[0];
        let toggle = self.offsets[0] ^ self.offsets[1];
        for (cells, (word, amounts)) in cells.zip(additions) {
            // The cast changes no value, but spares the loop its bounds checks.
            let table = &mut table[usize::from((word * LANES + offset) as u16)..];
            for cell in cells {
                amounts.iter().enumerate().for_each(|(next, amount)| table[cell + next * LANES] += amount);
            }
            offset ^= toggle;
        }
    }
}
