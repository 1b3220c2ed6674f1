//! Finds the runs of small trees in an ensemble, and chooses for each call how rows will go through them.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use super::costs::Size;
use super::leaves::MAX_LEAVES;
use super::reader::Form;
use super::tables::Tables;
use super::trees::SmallTrees;
use crate::data::{Float, Matrix};
use crate::ensemble::{Member, Voting};
use crate::support::memory::{CollectFallibly, GrowFallibly};
use crate::tree::{LeafKind, Shape};

/// Fewer rows never repay a form that serves only one call, so they skip the estimates.
const MIN_UNKEPT_ROWS: usize = 100;

/// An ensemble's runs of small trees. They are found when they are first needed, and shared by its clones.
///
/// A forest keeps nothing between calls, since its size in memory matters more than a booster's.
#[derive(Debug, Clone)]
pub(in crate::ensemble) struct Runs(Option<Arc<OnceLock<Vec<Run>>>>);

impl PartialEq for Runs {
    /// The runs follow from the trees, so they add nothing to the comparison of two ensembles.
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Runs {
    pub fn new(shape: &Shape) -> Self {
        Self((shape.leaf_kind == LeafKind::Scores).then(Arc::default))
    }

    /// The forms of the runs that this matrix should not walk through, in order.
    pub fn choose<T: Float>(&self, members: &[Member], voting: Voting, matrix: &Matrix<T>) -> Vec<Form> {
        let choose_among = |runs: &Vec<Run>| {
            runs.iter().filter_map(|run| run.choose(members, voting, matrix)).collect_fallibly()
        };
        match &self.0 {
            Some(kept) => choose_among(get_or_make(kept, || find_runs(members))),
            None if matrix.shape()[0] < MIN_UNKEPT_ROWS => Vec::new(),
            None => choose_among(&find_runs(members)),
        }
    }
}

fn find_runs(members: &[Member]) -> Vec<Run> {
    let small_width = |member: &Member| {
        // The kernels read words as bytes, lowest first.
        let is_small = cfg!(target_endian = "little") && member.tree.n_leaves() <= MAX_LEAVES;
        is_small.then(|| member.tree.shape().outputs.channels())
    };
    let mut runs = Vec::new();
    let mut start = 0;
    for alike in members.chunk_by(|a, b| small_width(a) == small_width(b)) {
        if small_width(&alike[0]).is_some() {
            let members = start..start + alike.len();
            runs.push_fallibly(Run {
                members,
                size: Size::of(alike),
                small: Lazy::new(),
                tables: Lazy::new(),
            });
        }
        start += alike.len();
    }
    runs
}

/// Consecutive small trees that have the same number of channels.
#[derive(Debug)]
struct Run {
    members: Range<usize>,
    size: Size,
    small: Lazy<Arc<SmallTrees>>,
    /// Holds `None` if they turned out to be too large.
    tables: Lazy<Option<Arc<Tables>>>,
}

impl Run {
    /// The cheapest form that has been made or is now worth making, unless walking is cheaper.
    fn choose<T: Float>(&self, members: &[Member], voting: Voting, matrix: &Matrix<T>) -> Option<Form> {
        let Self { size, small, tables, .. } = self;
        let walking = size.walking(matrix);
        let by_tiles = size.by_tiles(matrix);
        let listed = || {
            let make = || Arc::new(SmallTrees::new(members, self.members.clone(), voting));
            Arc::clone(get_or_make(&small.value, make))
        };
        if tables.is_worthwhile(walking.min(by_tiles) - size.by_tables(matrix), size.tabulating())
            && let Some(tables) = get_or_make(&tables.value, || Tables::new(listed()).map(Arc::new))
        {
            return Some(Form::Tables(Arc::clone(tables)));
        }
        small.is_worthwhile(walking - by_tiles, size.listing()).then(|| Form::Tiles(listed()))
    }
}

/// Something that is made only once the calls so far would have repaid it. So a single call never pays more than it
/// saves, and many small calls lose at most the cost of making it.
#[derive(Debug)]
struct Lazy<T> {
    value: OnceLock<T>,
    /// What the calls so far would have saved, in nanoseconds.
    forgone: AtomicU64,
}

impl<T> Lazy<T> {
    fn new() -> Self {
        Self { value: OnceLock::new(), forgone: AtomicU64::new(0) }
    }

    /// Whether a call that would save this much should use the value, which may first have to be made at this cost.
    fn is_worthwhile(&self, saving: f64, cost: f64) -> bool {
        saving > 0.0
            && (self.value.get().is_some()
                || self.forgone.fetch_add(saving as u64, Relaxed) as f64 + saving >= cost)
    }
}

/// `OnceLock::get_or_init`, but with no lock held during `make`: a process that forked meanwhile would wait for ever.
fn get_or_make<T>(cell: &OnceLock<T>, make: impl FnOnce() -> T) -> &T {
    cell.get().unwrap_or_else(|| {
        let made = make();
        cell.get_or_init(|| made)
    })
}
