//! The innermost loop of a histogram: adds each row of a tile to one cell in each lane.

use std::ops::Range;

use super::LANES;
use super::buckets::MAX_CELLS;
use super::packing::Packing;

/// Twice the cells in use, so that a 16-bit cell plus a 16-bit offset needs no bounds check.
pub(super) type Cells = [u64; 2 * MAX_CELLS + LANES];

/// Where the rows of a tile go.
pub(super) trait Places: Copy {
    /// For each row in turn, its cell in the first `USED` lanes.
    fn cells<const USED: usize>(self) -> impl Iterator<Item = [usize; USED]>;
}

impl Places for &[[u16; LANES]] {
    #[inline(always)]
    fn cells<const USED: usize>(self) -> impl Iterator<Item = [usize; USED]> {
        self.iter().map(|cells| std::array::from_fn(|lane| cells[lane].into()))
    }
}

/// Rows whose buckets are the bytes of some columns, in a table whose rows are `stride` cells.
#[derive(Clone, Copy)]
pub(super) struct Coarse<'a> {
    pub columns: &'a [&'a [u8]; LANES],
    pub rows: &'a [u32],
    pub stride: u8,
}

impl Places for Coarse<'_> {
    #[inline(always)]
    fn cells<const USED: usize>(self) -> impl Iterator<Item = [usize; USED]> {
        // With equal lengths, one check serves all the columns.
        let columns: [_; USED] = std::array::from_fn(|lane| &self.columns[lane][..self.columns[0].len()]);
        let stride = usize::from(self.stride);
        self.rows.iter().map(move |&row| {
            std::array::from_fn(|lane| usize::from(columns[lane][row as usize]) * stride + lane)
        })
    }
}

/// Some of a node's rows, which must be packed.
pub(super) struct Tile {
    pub rows: Range<usize>,
    /// What is added to the cells of each row, and then of the next, in turn.
    pub offsets: [usize; 2],
    pub has_spread: bool,
}

impl Tile {
    /// Adds each row to its bucket in the first `used` lanes.
    #[inline(always)]
    pub fn fill(&self, sums: &mut Cells, places: impl Places, used: usize, packing: &Packing) {
        // An unrolled loop for each number of lanes that is worth one.
        match used {
            ..=1 => self.fill_lanes::<1>(sums, places, packing),
            2 => self.fill_lanes::<2>(sums, places, packing),
            3 => self.fill_lanes::<3>(sums, places, packing),
            4 => self.fill_lanes::<4>(sums, places, packing),
            5 => self.fill_lanes::<5>(sums, places, packing),
            _ => self.fill_lanes::<LANES>(sums, places, packing),
        }
    }

    #[inline(never)]
    fn fill_lanes<const USED: usize>(&self, sums: &mut Cells, places: impl Places, packing: &Packing) {
        let mut spreads = self.has_spread.then(|| packing.spreads(self.rows.clone()));
        for plane in (0..packing.planes).rev() {
            let (cells, (amounts, words)) = (places.cells::<USED>(), packing.plane(plane, self.rows.clone()));
            match (words, spreads.take()) {
                (Some(words), _) => self.add(
                    sums,
                    cells,
                    words.iter().zip(amounts).map(|(&word, &amount)| (word as usize, [amount])),
                ),
                (_, Some(spreads)) => self.add(
                    sums,
                    cells,
                    amounts.iter().zip(spreads).map(|(&amount, &spread)| (plane, [amount, spread])),
                ),
                _ => self.add(sums, cells, amounts.iter().map(|&amount| (plane, [amount]))),
            }
        }
    }

    /// `deposits` gives each row's first word, and what it adds to that and the next.
    #[inline(always)]
    fn add<const USED: usize, const N: usize>(
        &self,
        sums: &mut Cells,
        cells: impl Iterator<Item = [usize; USED]>,
        deposits: impl Iterator<Item = (usize, [u64; N])>,
    ) {
        let (mut offset, change) = (self.offsets[0], self.offsets[0] ^ self.offsets[1]);
        for (cells, (word, amounts)) in cells.zip(deposits) {
            let sums = &mut sums[usize::from((word * LANES + offset) as u16)..];
            for cell in cells {
                amounts.iter().enumerate().for_each(|(next, amount)| sums[cell + next * LANES] += amount);
            }
            offset ^= change;
        }
    }
}
