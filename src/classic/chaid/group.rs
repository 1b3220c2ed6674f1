//! A group of one feature's categories, and the test of whether such groups differ.

use crate::classic::stats::{Moments, SignificanceTest, add_to, sum};
use crate::classic::training::{MISSING_RANK, TargetKind, TargetTable};

/// Kass's three types of predictor, which differ in the categories that may be merged.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PredictorKind {
    /// The categories have an order, and only neighbours may be merged.
    Ordinal,
    /// The categories have no order, and any two may be merged.
    Nominal,
    /// An ordinal feature with missing values. These "float": they may be merged with any category.
    Floating,
}

/// Categories that will share a branch.
pub struct Group {
    /// The rank of each category.
    pub ranks: Vec<u32>,
    /// The sum of the categories' rows of the [`TargetTable`].
    pub row: Vec<f64>,
}

impl Group {
    /// A group for each category in the table, in order. The missing values, if there are any, come last.
    pub fn one_per_category(table: &TargetTable) -> Vec<Self> {
        let alone = |rank: u32, row: &[f64]| Self { ranks: vec![rank], row: row.to_vec() };
        let known = table.keys.iter().zip(table.rows()).map(|(&rank, row)| alone(rank, row));
        let missing = table.has_missing().then(|| alone(MISSING_RANK, &table.missing_row));
        known.chain(missing).collect()
    }

    pub fn absorb(&mut self, other: Self) {
        self.ranks.extend(other.ranks);
        add_to(&mut self.row, &other.row);
    }

    pub fn has_only_missing_values(&self) -> bool {
        self.ranks == [MISSING_RANK]
    }

    pub fn weight(&self, target_kind: TargetKind) -> f64 {
        match target_kind {
            TargetKind::Classes => sum(&self.row),
            TargetKind::Numbers => Moments::from_row(&self.row).weight,
        }
    }
}

/// Tests whether the targets differ between the groups. It is `None` if there is only one group, or the
/// targets cannot show a difference.
pub fn test_groups<'a>(
    groups: impl Iterator<Item = &'a Group> + Clone,
    target_kind: TargetKind,
) -> Option<SignificanceTest> {
    let rows = groups.map(|group| &group.row[..]);
    match target_kind {
        TargetKind::Classes => SignificanceTest::chi_square(rows),
        TargetKind::Numbers => SignificanceTest::anova(rows.map(Moments::from_row)),
    }
}
