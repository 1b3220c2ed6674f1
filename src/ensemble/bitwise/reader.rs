//! Takes rows through a run of small trees, by tiles or by tables.

use std::ops::Range;
use std::sync::Arc;

use super::tables::{Lookup, Tables};
use super::tiles::Tiles;
use super::trees::SmallTrees;
use crate::data::{Float, Matrix};
use crate::support::cpu::Cpu;
use crate::support::error::Result;
use crate::support::parallel::Control;

/// A run of small trees, in the form that suits a call. Threads share it.
#[derive(Debug)]
pub(in crate::ensemble) enum Form {
    /// For many rows.
    Tiles(Arc<SmallTrees>),
    /// For few.
    Tables(Arc<Tables>),
}

impl Form {
    /// The trees' indices in the ensemble.
    pub fn members(&self) -> &Range<usize> {
        match self {
            Self::Tiles(small) => &small.members,
            Self::Tables(tables) => &tables.small.members,
        }
    }
}

/// One thread's means of taking the rows of a matrix through a [`Form`].
pub(in crate::ensemble) struct Reader<'a, T> {
    pub members: Range<usize>,
    method: Method<'a, T>,
}

enum Method<'a, T> {
    Tiles(Box<Tiles<'a, T>>),
    Tables(Lookup<'a, T>),
}

impl<'a, T: Float> Reader<'a, T> {
    pub fn new(form: &'a Form, matrix: Matrix<'a, T>, cpu: Cpu) -> Self {
        let method = match form {
            Form::Tiles(small) => Method::Tiles(Box::new(Tiles::new(small, matrix, cpu))),
            Form::Tables(tables) => Method::Tables(Lookup { tables, matrix, cpu }),
        };
        Self { members: form.members().clone(), method }
    }

    /// Adds the trees' values to `sums`, which has `channels` for each of these rows in turn.
    pub fn add_values(
        &mut self,
        rows: Range<usize>,
        sums: &mut [f64],
        channels: usize,
        control: Control,
    ) -> Result<()> {
        match &mut self.method {
            Method::Tiles(tiles) => tiles.add_values(rows, sums, channels, control),
            Method::Tables(lookup) => lookup.add_values(rows, sums, channels, control),
        }
    }

    /// Calls `visit(member, start, leaves)` with the node numbers of the leaves of some rows, the first of which is
    /// `start` after the first of `rows`.
    pub fn visit_leaves(
        &mut self,
        rows: Range<usize>,
        control: Control,
        visit: impl FnMut(usize, usize, &[u32]),
    ) -> Result<()> {
        match &mut self.method {
            Method::Tiles(tiles) => tiles.visit_leaves(rows, control, visit),
            Method::Tables(lookup) => lookup.visit_leaves(rows, control, visit),
        }
    }
}
