//! Decides which features share a byte of each row. Adding up a histogram takes one step for each byte.
//!
//! - Features whose rows outside the default never overlap, such as one-hot columns, form a *bundle*. Its value is 0,
//!   or the one cell that the row has among all of theirs.
//! - Bundles of few values are the *digits* of one byte. Their histograms are the margins of the byte's.
//! - Features that are mostly at their default get no byte. Each row lists the cells that it has in them.
//!
//! All sums are exact, so none of this changes the trees.

use super::feature::{Codes, Feature};
use crate::support::memory::{CollectFallibly, GrowFallibly};

/// The values of a byte.
pub(super) const BYTE_VALUES: usize = 256;
/// A listed cell costs about as much as this many bytes. A bundle that fewer rows than one in so many use is listed.
const BYTES_PER_LISTED_CELL: f64 = 2.5;
/// Having a list at all costs a row as much as this many bytes.
const BYTES_PER_LIST: f64 = 6.0;
/// A feature is tried in this many of the latest bundles. More would find few further bundles, in quadratic time.
const MAX_BUNDLES_TRIED: usize = 32;
/// Taking a byte's margins costs each node a step for each of its values. That pays if the table has this many rows for
/// each value.
const MIN_ROWS_PER_JOINT_VALUE: usize = 48;

/// Features of which each row has at most one outside its default.
#[derive(Debug, Clone, Default)]
pub(super) struct Bundle {
    /// Indices into the list of features.
    pub features: Vec<usize>,
    /// The cells of all its features.
    pub n_cells: usize,
    n_others: usize,
    /// A bitmap of the rows that have a cell, while more features may join.
    others: Vec<u64>,
}

impl Bundle {
    /// The number of its values.
    pub fn radix(&self) -> usize {
        1 + self.n_cells
    }

    fn add(&mut self, index: usize, feature: &Feature) {
        self.features.push(index);
        self.n_cells += feature.cells.len();
        self.n_others += feature.n_others;
    }
}

/// Where each feature goes.
pub(super) struct Plan {
    /// The digits of each byte, with the most significant first.
    pub bytes: Vec<Vec<Bundle>>,
    /// The features whose cells are listed.
    pub listed: Vec<usize>,
}

pub(super) fn plan(features: &[Feature], n_rows: usize) -> Plan {
    let mut listed = (0..features.len())
        .filter(|&index| !matches!(features[index].codes, Codes::Bytes(_)))
        .collect_fallibly();
    let mut bundles = bundle(features, n_rows);
    let cost_if_listed = |bundle: &Bundle| BYTES_PER_LISTED_CELL * bundle.n_others as f64 / n_rows as f64;
    // A bundle of few values takes only part of a byte.
    let max_values = (n_rows / MIN_ROWS_PER_JOINT_VALUE).clamp(2, BYTE_VALUES);
    let cost_in_bytes = |bundle: &Bundle| 1.0 / f64::from(max_values.ilog(bundle.radix().min(max_values)));
    let saving = |bundle: &Bundle| (cost_in_bytes(bundle) - cost_if_listed(bundle)).max(0.0);
    if !listed.is_empty() || bundles.iter().map(saving).sum::<f64>() > BYTES_PER_LIST {
        listed
            .extend(bundles.extract_if(.., |bundle| saving(bundle) > 0.0).flat_map(|bundle| bundle.features));
        listed.sort_unstable();
    }
    Plan { bytes: pack(bundles, max_values), listed }
}

/// Puts each feature that is stored as bytes in the first bundle that can take it.
fn bundle(features: &[Feature], n_rows: usize) -> Vec<Bundle> {
    let mut bundles = Vec::<Bundle>::new();
    for (index, feature) in features.iter().enumerate() {
        let Codes::Bytes(codes) = &feature.codes else { continue };
        let may_join = 2 * feature.n_others <= n_rows && feature.cells.len() < BYTE_VALUES - 1;
        let others = if may_join { feature.cells.others(codes).collect_fallibly() } else { Vec::new() };
        let can_take = |bundle: &&mut Bundle| {
            may_join
                && !bundle.others.is_empty()
                && bundle.radix() + feature.cells.len() <= BYTE_VALUES
                && bundle.others.iter().zip(&others).all(|(taken, wanted)| taken & wanted == 0)
        };
        if let Some(bundle) = bundles.iter_mut().rev().take(MAX_BUNDLES_TRIED).find(can_take) {
            bundle.others.iter_mut().zip(others).for_each(|(taken, wanted)| *taken |= wanted);
            bundle.add(index, feature);
        } else {
            let mut bundle = Bundle { others, ..Bundle::default() };
            bundle.add(index, feature);
            bundles.push_fallibly(bundle);
        }
    }
    bundles.iter_mut().for_each(|bundle| bundle.others = Vec::new());
    bundles
}

/// Fills each byte with the largest bundles that still fit.
fn pack(bundles: Vec<Bundle>, max_values: usize) -> Vec<Vec<Bundle>> {
    let mut by_radix = vec![Vec::new(); BYTE_VALUES + 1];
    bundles.into_iter().for_each(|bundle| by_radix[bundle.radix()].push_fallibly(bundle));
    let mut take_largest = |max_radix: usize| by_radix[..=max_radix].iter_mut().rev().find_map(Vec::pop);
    let mut bytes = Vec::new();
    while let Some(largest) = take_largest(BYTE_VALUES) {
        let mut room = max_values / largest.radix();
        let mut digits = vec![largest];
        while let Some(next) = take_largest(room) {
            room /= next.radix();
            digits.push(next);
        }
        bytes.push_fallibly(digits);
    }
    bytes
}
