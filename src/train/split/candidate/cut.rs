//! A split of one feature, in terms of its ranks.

/// A place at which one feature's ranks are cut.
#[derive(Debug, Clone, Copy)]
pub struct Cut {
    /// The fall in impurity, in the node's units. It is minus infinity if there is no split.
    pub gain: f64,
    /// The weight on the left, in the node's units.
    pub left_weight: f64,
    /// Ranks up to this one go left, missing values aside. It need not occur in the node. For a category, it
    /// counts along an order of the levels instead.
    pub rank: u32,
    /// Whether the node has missing values that go left.
    pub missing_left: bool,
}

impl Default for Cut {
    /// No split.
    fn default() -> Self {
        Self { gain: f64::NEG_INFINITY, left_weight: 0.0, rank: 0, missing_left: false }
    }
}

impl Cut {
    /// A `rank` that sends every value left, and so separates the values from the missing ones.
    pub const ALL_VALUES: u32 = u32::MAX;

    /// Whether this is a split at all.
    #[inline(always)]
    pub fn exists(&self) -> bool {
        self.gain > f64::NEG_INFINITY
    }

    /// Keeps the better of two cuts of one feature: the higher gain, then the one whose missing values go right,
    /// then the lower rank.
    #[inline(always)]
    pub fn improve(&mut self, other: Self) {
        let wins_tie = || (other.missing_left, other.rank) < (self.missing_left, self.rank);
        if other.gain >= self.gain && (other.gain > self.gain || wins_tie()) {
            *self = other;
        }
    }
}
