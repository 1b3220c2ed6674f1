//! A number for each of the rows that are explained together, in a form that the compiler vectorises.
//!
//! This is not a [`Real`](crate::support::real::Real). That trait lets one formula serve a number and a vector of eight,
//! which carries a token for its CPU and so cannot be stored as plain numbers. A pass has no form for one number, needs
//! only sums and products, and keeps tables of sixteen lanes that are read back as `f64`.

use std::ops::{Add, AddAssign, Mul};

use crate::support::lanes::each;

/// Two of the widest vectors, so that one is worked on while the other waits.
pub(super) const LANES: usize = 16;

#[derive(Debug, Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub(super) struct Rows(pub [f64; LANES]);

impl Rows {
    pub const ZERO: Self = Self([0.0; LANES]);

    #[inline(always)]
    pub fn splat(value: f64) -> Self {
        Self([value; LANES])
    }
}

impl Add for Rows {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self(each(|lane| self.0[lane] + other.0[lane]))
    }
}

impl AddAssign for Rows {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Mul for Rows {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        Self(each(|lane| self.0[lane] * other.0[lane]))
    }
}

impl Mul<f64> for Rows {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: f64) -> Self {
        self * Self::splat(other)
    }
}
