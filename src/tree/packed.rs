//! A list of numbers in the narrowest type that holds them exactly.

use crate::support::memory::{CollectFallibly, copied};

/// Most leaves have few rows, a weight that is a small integer, and no impurity, so this saves much of a tree's memory.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Packed {
    U8(Box<[u8]>),
    F32(Box<[f32]>),
    F64(Box<[f64]>),
}

impl Packed {
    pub fn new(values: &[f64]) -> Self {
        if values.iter().all(|&value| f64::from(value as u8) == value) {
            Self::U8(values.iter().map(|&value| value as u8).collect_fallibly().into())
        } else if values.iter().all(|&value| f64::from(value as f32) == value) {
            Self::F32(values.iter().map(|&value| value as f32).collect_fallibly().into())
        } else {
            Self::F64(copied(values).into())
        }
    }

    pub fn get(&self, index: usize) -> f64 {
        match self {
            Self::U8(values) => values[index].into(),
            Self::F32(values) => values[index].into(),
            Self::F64(values) => values[index],
        }
    }
}
