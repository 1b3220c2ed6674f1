//! What any numerical program needs: threads, memory, vectors, random numbers and errors. It knows no trees.

pub(crate) mod affinity;
pub mod cpu;
pub mod error;
pub(crate) mod lanes;
pub(crate) mod memory;
pub mod parallel;
pub(crate) mod real;
pub mod rng;
pub(crate) mod sort;
pub(crate) mod team;
