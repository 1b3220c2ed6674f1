//! The rule by which a node sends a row to one of its children.

use crate::classic::stats::SignificanceTest;

/// How a split divides the known values of its feature among its branches.
#[derive(Debug, Clone, PartialEq)]
pub enum Branches {
    /// The thresholds of an ordered feature, in ascending order. With thresholds `[2, 5]`, branch 0 takes
    /// `x <= 2`, branch 1 takes `2 < x <= 5`, and branch 2 takes `x > 5`.
    Thresholds(Vec<f64>),
    /// A `(level code, branch)` pair for each level of an unordered feature that reached the node in
    /// training, sorted by code.
    Levels(Vec<(u32, u32)>),
}

/// What a split does with a missing value, and with a level that [`Branches::Levels`] does not list.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MissingRule {
    /// Both take this branch. It may be an extra, last branch that no known value takes.
    Follow(u32),
    /// A missing value goes down every branch, in proportion to their training weights, as in C4.5. A level
    /// that is not listed gets the node's own prediction.
    Spread,
    /// Both get the node's own prediction.
    Stay,
}

/// The rule of a node that is not a leaf.
#[derive(Debug, Clone, PartialEq)]
pub struct Split {
    /// The column that it reads.
    pub feature: usize,
    /// Where the known values go.
    pub branches: Branches,
    /// Where missing values and unlisted levels go.
    pub missing_rule: MissingRule,
    /// The significance test that chose the feature, in the families that use one.
    pub test: Option<SignificanceTest>,
}

impl Split {
    /// The number of branches, including any that only missing values take.
    pub fn n_branches(&self) -> usize {
        let for_known_values = match &self.branches {
            Branches::Thresholds(cuts) => cuts.len() + 1,
            Branches::Levels(levels) => {
                levels.iter().map(|&(_, branch)| branch as usize + 1).max().unwrap_or(0)
            }
        };
        match self.missing_branch() {
            Some(branch) => for_known_values.max(branch + 1),
            None => for_known_values,
        }
    }

    /// The branch that a value takes. It is `None` if the value stays at the node or is spread over all
    /// branches.
    #[inline]
    pub fn branch(&self, value: f64) -> Option<usize> {
        if value.is_nan() {
            return self.missing_branch();
        }
        match &self.branches {
            Branches::Thresholds(cuts) => Some(cuts.partition_point(|&cut| cut < value)),
            Branches::Levels(levels) => match levels.binary_search_by_key(&(value as u32), |&(code, _)| code)
            {
                Ok(index) => Some(levels[index].1 as usize),
                Err(_) => self.missing_branch(),
            },
        }
    }

    #[inline]
    fn missing_branch(&self) -> Option<usize> {
        match self.missing_rule {
            MissingRule::Follow(branch) => Some(branch as usize),
            MissingRule::Spread | MissingRule::Stay => None,
        }
    }
}
