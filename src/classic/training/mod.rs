//! What every family needs in order to grow a tree: the data, the rows at a node, a table of their targets by
//! one feature, and the loop that splits node after node.

mod case;
mod column;
mod data;
mod grow;
mod sample;
mod table;

pub(super) use case::{Case, WEIGHT_TOLERANCE};
pub(super) use column::{Column, MISSING_RANK, Reranking, Scale};
pub(super) use data::TargetKind;
pub use data::{Data, MAX_CLASSES};
pub use grow::Limits;
pub(super) use grow::grow;
pub(super) use sample::{NodeSample, partition, summarise};
pub(super) use table::TargetTable;
