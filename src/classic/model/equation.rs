//! The linear models in the leaves of an M5 tree.

/// A variable of the linear models. It turns a cell of one column into a finite number.
#[derive(Debug, Clone, PartialEq)]
pub enum Input {
    /// The value of a numeric feature.
    Number {
        /// Its column.
        feature: usize,
        /// The numbers that replace minus infinity, a missing value and infinity, in that order.
        stand_ins: [f64; 3],
    },
    /// An indicator: 1 if an unordered feature has one of some levels. It is 0 for any other level, and for a
    /// missing value.
    Indicator {
        /// Its column.
        feature: usize,
        /// The codes of those levels, in ascending order.
        levels: Vec<u32>,
    },
}

impl Input {
    /// The column that it reads.
    pub fn feature(&self) -> usize {
        let (Self::Number { feature, .. } | Self::Indicator { feature, .. }) = self;
        *feature
    }

    /// Its value for a cell of that column.
    pub fn of(&self, cell: f64) -> f64 {
        match self {
            Self::Number { .. } if cell.is_finite() => cell,
            Self::Number { stand_ins: [lowest, missing, highest], .. } => match cell {
                f64::NEG_INFINITY => *lowest,
                f64::INFINITY => *highest,
                _ => *missing,
            },
            Self::Indicator { levels, .. } => {
                f64::from(!cell.is_nan() && levels.binary_search(&(cell as u32)).is_ok())
            }
        }
    }
}

/// A linear model: `intercept + sum(coefficient * input)`.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Equation {
    /// Its value where every input is zero.
    pub intercept: f64,
    /// The `(index among the tree's inputs, coefficient)` of each term, sorted by index.
    pub terms: Vec<(u32, f64)>,
}

impl Equation {
    /// The model's value for the row whose features `cell` reads.
    pub(super) fn evaluate(&self, inputs: &[Input], cell: impl Fn(usize) -> f64) -> f64 {
        let terms = self.terms.iter().map(|&(index, coefficient)| {
            let input = &inputs[index as usize];
            coefficient * input.of(cell(input.feature()))
        });
        self.intercept + terms.sum::<f64>()
    }
}
