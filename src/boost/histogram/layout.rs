//! The binned table: its features by column for dividing rows, and again by row for filling histograms.

use std::ops::Range;

use super::bundles::{BYTE_VALUES, Bundle, plan};
use super::feature::{Codes, Feature};
use crate::support::cpu::{Cpu, vectorised};
use crate::support::error::{Result, ensure};
use crate::support::memory::{CollectFallibly, GrowFallibly, large_zeros};
use crate::support::parallel::Control;

/// Runs of cells start at multiples of this, which is the lanes of the widest vector.
pub(super) const CELL_ALIGNMENT: usize = 16;
/// The cell of a byte's value 0 comes this far into its space, so that cell 1 starts a cache line.
pub(super) const BYTE_LEAD: usize = 7;
/// The space that a byte's cells take while they are filled. A multiple of 256 would put the same value of every byte
/// in one set of the cache.
pub(super) const BYTE_SPACE: usize = BYTE_LEAD + BYTE_VALUES + 1;
/// The most bytes of a row that are stored together. Their cells share the second-level cache with room to spare.
const MAX_STRIPE_BYTES: usize = 32;
/// A list is closed at this many cells, which fill half the second-level cache.
const LIST_CELLS: usize = 32_768;
/// But it first needs this many entries for each row, or passing over the rows would cost more than their entries.
const MIN_ENTRIES_PER_ROW: usize = 2;
/// The rows that are turned from columns into rows at a time.
const TILE_ROWS: usize = 1024;

/// Some bytes of every row.
pub(super) struct Stripe {
    pub width: usize,
    pub bytes: Vec<u8>,
}

/// For every row, the cells that it has in some features.
pub(super) struct CellLists {
    pub starts: Vec<u32>,
    pub cells: Vec<u32>,
}

/// Where the rows' cells in some features are stored.
pub(super) enum Source {
    /// One byte of a stripe, with the radix of each of its digits.
    Byte {
        stripe: usize,
        position: usize,
        radices: Vec<usize>,
    },
    Lists(CellLists),
}

/// Features that are filled together, and whose cells lie together in a histogram.
pub(super) struct Group {
    pub source: Source,
    /// The index of each feature, and the number of the group's cells before its first.
    pub features: Vec<(usize, usize)>,
    /// The number of cells, rounded up to the alignment.
    pub n_cells: usize,
    /// The mean number of cells that a row adds to.
    pub cells_per_row: f64,
}

impl Group {
    fn new(
        source: Source,
        members: impl Iterator<Item = usize>,
        features: &[Feature],
        cells_per_row: f64,
    ) -> Self {
        let mut n_cells = 0;
        let place = |index: usize| {
            n_cells += features[index].cells.len();
            (index, n_cells - features[index].cells.len())
        };
        let features = members.map(place).collect_fallibly();
        Self { source, features, n_cells: n_cells.next_multiple_of(CELL_ALIGNMENT), cells_per_row }
    }

    /// The space that it takes while it is filled.
    pub fn space(&self) -> usize {
        if matches!(self.source, Source::Byte { .. }) { BYTE_SPACE } else { self.n_cells }
    }
}

/// All that a fit knows of the features.
pub(super) struct BinnedTable {
    pub n_rows: usize,
    /// The number of rows that the bins were learnt from.
    pub n_sampled: usize,
    pub features: Vec<Feature>,
    pub stripes: Vec<Stripe>,
    pub groups: Vec<Group>,
}

impl BinnedTable {
    pub fn new(
        features: Vec<Feature>,
        n_rows: usize,
        n_sampled: usize,
        cpu: Cpu,
        control: Control,
    ) -> Result<Self> {
        let plan = plan(&features, n_rows);
        let width = plan.bytes.len().div_ceil(plan.bytes.len().div_ceil(MAX_STRIPE_BYTES).max(1)).max(1);
        let new_stripe =
            |bytes: &[_]| Stripe { width: bytes.len(), bytes: large_zeros(n_rows * bytes.len()) };
        let mut stripes = plan.bytes.chunks(width).map(new_stripe).collect_fallibly();
        let tiles = stripes.iter_mut().zip(plan.bytes.chunks(width)).flat_map(|(stripe, bytes)| {
            let tiles = stripe.bytes.chunks_mut(TILE_ROWS * stripe.width);
            (0..).step_by(TILE_ROWS).zip(tiles).map(move |(first_row, tile)| (bytes, first_row, tile))
        });
        control.map(tiles, |(bytes, first_row, tile)| {
            vectorised!(cpu, write_tile(&features, bytes, first_row, tile));
            Ok(())
        })?;

        let byte_group = |(index, digits): (usize, &Vec<Bundle>)| {
            let radices = digits.iter().map(Bundle::radix).collect();
            let source = Source::Byte { stripe: index / width, position: index % width, radices };
            Group::new(
                source,
                digits.iter().flat_map(|bundle| bundle.features.iter().copied()),
                &features,
                1.0,
            )
        };
        let mut groups = plan.bytes.iter().enumerate().map(byte_group).collect_fallibly();
        let list_group = |members: Range<usize>| {
            let members = &plan.listed[members];
            let lists = CellLists::new(members, &features, n_rows, control)?;
            let cells_per_row = lists.cells.len() as f64 / n_rows as f64;
            Ok(Group::new(Source::Lists(lists), members.iter().copied(), &features, cells_per_row))
        };
        groups.extend_fallibly(control.map(divide_listed(&plan.listed, &features, n_rows), list_group)?);
        Ok(Self { n_rows, n_sampled, features, stripes, groups })
    }

    /// The mean number of cells that a row adds to.
    pub fn cells_per_row(&self) -> f64 {
        self.groups.iter().map(|group| group.cells_per_row).sum()
    }

    /// The number of cells in a histogram.
    pub fn n_cells(&self) -> usize {
        self.groups.iter().map(|group| group.n_cells).sum()
    }
}

/// Writes some rows of a stripe, whose bytes have these digits.
#[inline(always)]
fn write_tile(features: &[Feature], bytes: &[Vec<Bundle>], first_row: usize, tile: &mut [u8]) {
    let n_rows = tile.len() / bytes.len();
    for (position, digits) in bytes.iter().enumerate() {
        let mut values = [0u8; TILE_ROWS];
        for bundle in digits {
            // A radix of 256 becomes 0, but it is then the only digit.
            values.iter_mut().for_each(|value| *value = value.wrapping_mul(bundle.radix() as u8));
            let mut cells_before = 0;
            for feature in bundle.features.iter().map(|&index| &features[index]) {
                let Codes::Bytes(codes) = &feature.codes else { unreachable!("only bytes are bundled") };
                let cells = feature.cells;
                for (value, &code) in values.iter_mut().zip(&codes[first_row..][..n_rows]) {
                    let cell = cells.of_code(code.into());
                    *value = value.wrapping_add(if cell == 0 { 0 } else { (cell + cells_before) as u8 });
                }
                cells_before += cells.len() as u32;
            }
        }
        tile.chunks_exact_mut(bytes.len()).zip(values).for_each(|(row, value)| row[position] = value);
    }
}

/// Divides the listed features into the groups that share a list.
fn divide_listed(listed: &[usize], features: &[Feature], n_rows: usize) -> Vec<Range<usize>> {
    let mut groups = Vec::new();
    let mut start = 0;
    let mut n_cells = 0;
    let mut n_entries = 0;
    for (end, feature) in (1..).zip(listed.iter().map(|&index| &features[index])) {
        n_cells += feature.cells.len();
        n_entries += feature.n_others;
        let is_full = n_cells >= LIST_CELLS && n_entries >= MIN_ENTRIES_PER_ROW * n_rows;
        // No feature has more than 2^31 entries, so one more still leaves the count within 32 bits.
        if is_full || n_entries > i32::MAX as usize || end == listed.len() {
            groups.push(start..end);
            (start, n_cells, n_entries) = (end, 0, 0);
        }
    }
    groups
}

impl CellLists {
    fn new(members: &[usize], features: &[Feature], n_rows: usize, control: Control) -> Result<Self> {
        let members = members.iter().map(|&index| &features[index]);
        let n_cells: usize = members.clone().map(|feature| feature.cells.len()).sum();
        ensure!(u32::try_from(n_cells).is_ok(), Data, "X has too many distinct values in its sparse columns");
        // Each row's count is kept two places on, so that summing and then filling leaves each start in its place.
        let mut starts: Vec<u32> = large_zeros(n_rows + 2);
        members.clone().for_each(|feature| feature.for_each_other(n_rows, |row, _| starts[row + 2] += 1));
        (1..starts.len()).for_each(|row| starts[row] += starts[row - 1]);
        let mut cells = large_zeros(starts[n_rows + 1] as usize);
        let mut cells_before = 0;
        for feature in members {
            control.check()?;
            feature.for_each_other(n_rows, |row, cell| {
                cells[starts[row + 1] as usize] = cells_before + cell - 1;
                starts[row + 1] += 1;
            });
            cells_before += feature.cells.len() as u32;
        }
        Ok(Self { starts, cells })
    }
}
