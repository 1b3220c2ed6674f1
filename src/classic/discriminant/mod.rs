//! QUEST and CRUISE, the two families that split by discriminant analysis.
//!
//! An exhaustive search favours features with many values, because those offer more splits to choose from.
//! These two families avoid that bias by working in separate steps:
//!
//! 1. Significance tests choose the feature, without looking at any split (`selection.rs`).
//! 2. The feature's values become points on a line. Unordered levels get scores for this (`projection.rs`).
//! 3. A normal distribution is fitted to each class on that line, and the line is cut where the most probable
//!    class changes (`quest.rs`, `cruise/`).
//! 4. The grown tree is pruned by cost-complexity (`sizing.rs`).

mod cruise;
mod projection;
mod quest;
mod selection;
mod sizing;

pub use cruise::Cruise;
pub use quest::Quest;
pub use sizing::{Pruned, Sizing};
