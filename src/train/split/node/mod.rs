//! What every kernel knows: the options of the fit, what a node inherits, and the node that is being searched.

mod options;
mod search;
mod state;

pub(super) use options::SearchOptions;
pub(super) use search::NodeSearch;
pub(crate) use state::NodeState;

/// In a node of fewer rows, chance decides which levels are absent and which splits look good, so the rules for
/// categories are more cautious there. A higher limit would smooth more, and leave more real structure unsplit.
pub(super) const MIN_TRUSTED_ROWS: usize = 32;
