//! How a split divides rows, in the form that everything but the walks reads.

/// The codes of some of a category's levels, in increasing order.
pub type Levels = Vec<u32>;

/// How a split divides rows.
#[derive(Debug, Clone, PartialEq)]
pub enum Rule {
    /// Values at or below the threshold go left. An infinite threshold separates missing values from the rest.
    Threshold {
        /// The column tested.
        feature: usize,
        /// The highest value that goes left.
        threshold: f64,
        /// Whether missing values go left.
        missing_left: bool,
    },
    /// The listed levels go left. Missing values and all other levels, seen in training or not, go right.
    Levels {
        /// The column tested.
        feature: usize,
        /// The levels that go left.
        left: Levels,
    },
}

impl Rule {
    /// The column tested.
    pub fn feature(&self) -> usize {
        let (Self::Threshold { feature, .. } | Self::Levels { feature, .. }) = *self;
        feature
    }
}
