//! Finds a node's best split. It knows ranks and gains, and nothing of trees.
//!
//! Every kernel returns the same split: the highest gain, then the feature with the lowest priority, then
//! gaps to the right, then the lowest threshold.

mod anova;
mod batch;
mod best;
mod buckets;
mod category;
mod chance;
mod compare;
mod draw;
mod fill;
mod gather;
mod histogram;
mod levels;
mod limits;
mod narrow;
mod network;
mod packing;
mod partition;
mod random;
mod shuffle;
mod sparse;
mod subsets;
mod sweep;
mod table;

use std::ops::Range;

use best::{BestSplit, Split};
use chance::Chance;
use draw::Draw;
use fearless_simd::Simd;
pub(crate) use gather::Reader;
use histogram::Histogram;
use levels::Levels;
use limits::{Cut, SplitLimits};
use packing::Packing;
use random::RandomCut;
use sparse::SparseReader;
use sweep::Sorted;

use crate::data::{Column, Layout, Outputs, SparseRows};
use crate::support::cpu::vectorised;
use crate::support::error::Result;
use crate::support::parallel::Control;
use crate::support::rng::derive;
use crate::support::sort::{key, pair, position, sort_pairs};
use crate::train::criterion::{Formula, Medians, NodeSums, Seek, with_formula};
use crate::train::params::{Kernel, TreeParams};
use crate::train::rows::{RowPartition, Samples};
use crate::tree::{Criterion, Rule};

/// Features searched at once.
const LANES: usize = 8;

/// In a node of fewer rows, chance decides which levels are absent and which splits look good. The rules for
/// categories are more cautious there. A higher limit would smooth more, and leave more real structure unsplit.
const MIN_TRUSTED_ROWS: usize = 32;

/// What a search must know of a node, besides its rows.
#[derive(Debug, Clone, Copy)]
pub(crate) struct NodeState {
    /// The source of all its randomness.
    pub key: u64,
    /// The lowest and highest prediction that it may make.
    pub bounds: [f64; 2],
    /// What the splitter knows of the features that are constant here; zero for nothing.
    pub known: u64,
    /// The source of the random choices that must agree throughout the tree.
    pub tree_key: u32,
    /// The categories that an ancestor split with their single rows [trusted](Split::trusts_single_rows), as a
    /// bit for each feature number modulo 32. Sharing a bit only makes a category pool fewer of its levels.
    pub trusted: u32,
}

impl NodeState {
    /// The root of the tree that has this key.
    pub fn root(key: u64) -> Self {
        let bounds = [f64::NEG_INFINITY, f64::INFINITY];
        Self { key, bounds, known: 0, tree_key: key as u32, trusted: 0 }
    }

    fn trusted_bit(feature: u32) -> u32 {
        1 << (feature % u32::BITS)
    }
}

/// A node that was split.
pub(crate) struct AppliedSplit {
    pub rule: Rule,
    /// The fall in impurity, times the tree's weight. For two rows it is known only if a limit or the order of growth needs it.
    pub improvement: f64,
    pub n_left: usize,
    /// Whether the rows of the right now come first.
    pub is_swapped: bool,
}

/// One thread's buffers for searching and partitioning nodes.
pub(crate) struct Splitter<'a> {
    reader: &'a Reader<'a>,
    params: &'a TreeParams,
    /// Which features are searched on their own, not in a batch; empty if none is.
    is_lone: Vec<bool>,
    /// Whether the options let tiny nodes use [`Kernel::Compare`].
    may_compare: bool,
    /// Whether they also let any split of two rows stand, whatever it gains.
    may_part_two: bool,
    /// Whether the tree is one of many that differ at random.
    is_randomised: bool,
    /// Whether several categories have many levels, and so could matter together though neither does alone.
    may_interact: bool,
    /// The one kernel to use, if there is no choice.
    kernel: Option<Kernel>,
    ledger: NodeSums,
    /// The node's impurity in the ledger's units, once something has needed it.
    impurity: Option<f64>,
    chance: Chance,
    gate: SplitLimits,
    key: u64,
    contest: BestSplit,
    draw: Draw,
    tiny: compare::Tiny,
    /// Each row's ranks in a batch, and in a feature that is searched alone.
    batch_ranks: Vec<[u32; LANES]>,
    ranks: Vec<u32>,
    /// The features of that batch, if it is of this node.
    stored: Option<[u32; LANES]>,
    packing: Packing,
    histogram: Histogram,
    levels: Levels,
    subsets: subsets::Scratch,
    sparse: SparseReader,
    medians: Medians,
    pairs: Vec<u64>,
    spare: Vec<u64>,
    left: Vec<f64>,
    partition: partition::Buffers,
    /// The last node that was split.
    pub division: AppliedSplit,
}

impl<'a> Splitter<'a> {
    pub fn new(reader: &'a Reader, outputs: &Outputs, params: &'a TreeParams, is_randomised: bool) -> Self {
        let is_constrained =
            |column: &Column| params.monotonic.get(column.feature as usize).is_some_and(|&sign| sign != 0);
        let is_lone: Vec<_> =
            reader.columns.iter().map(|column| column.has_sets || is_constrained(column)).collect();
        let may_compare = !params.random_splits
            && params.kernel.is_none_or(|kernel| kernel == Kernel::Compare)
            && !matches!(params.criterion, Criterion::AbsoluteError | Criterion::GainRatio);
        let may_part_two = may_compare
            && !is_lone.contains(&true)
            && params.criterion != Criterion::Poisson
            && params.min_weight_fraction_leaf + params.min_impurity_decrease == 0.0
            && params.max_leaf_nodes.is_none()
            && params.max_time.is_none();
        Self {
            reader,
            params,
            is_lone: if is_lone.contains(&true) { is_lone } else { Vec::new() },
            may_compare,
            may_part_two,
            is_randomised,
            may_interact: reader.columns.iter().filter(|column| column.has_many_levels()).count() > 1,
            kernel: if params.criterion == Criterion::AbsoluteError {
                Some(Kernel::Sweep)
            } else {
                params.kernel
            },
            ledger: NodeSums::new(params.criterion, outputs),
            impurity: None,
            chance: Chance::new(params.criterion, outputs),
            gate: SplitLimits { rows: [0.0; 2], weight: [0.0; 2], bounds: [0.0; 2] },
            key: 0,
            contest: BestSplit::new(params.criterion == Criterion::GainRatio),
            draw: Draw::new(reader, params.max_features),
            tiny: compare::Tiny::default(),
            batch_ranks: Vec::new(),
            stored: None,
            ranks: Vec::new(),
            packing: Packing::default(),
            histogram: Histogram::default(),
            levels: Levels::default(),
            subsets: subsets::Scratch::default(),
            sparse: SparseReader::default(),
            medians: Medians::default(),
            pairs: Vec::new(),
            spare: Vec::new(),
            left: Vec::new(),
            partition: partition::Buffers::default(),
            division: AppliedSplit {
                rule: Rule::Levels { feature: 0, left: Vec::new() },
                improvement: 0.0,
                n_left: 0,
                is_swapped: false,
            },
        }
    }

    /// Divides a node by its best split, if there is one within the limits for a tree of this weight. Returns
    /// whether it did, and then has set `division`. Updates `place` for the children.
    pub fn split(
        &mut self,
        (stock, node): (&mut RowPartition, &Range<usize>),
        place: &mut NodeState,
        tree_weight: f64,
        control: &Control,
    ) -> Result<bool> {
        let min_weight = self.params.min_weight_fraction_leaf * tree_weight;
        vectorised!(self.params.cpu, simd => {
            if !self.search(simd, stock.node(node.clone()), place, min_weight, *control)? {
                return Ok(false);
            }
            let NodeSums { gain_unit, weight_scale, n_outputs, .. } = self.ledger;
            self.division.improvement = self.contest.best.cut.gain * gain_unit / (weight_scale * n_outputs as f64);
            let least = self.params.min_impurity_decrease * tree_weight;
            if least > 0.0 && self.division.improvement < least * (1.0 - 1e-9) {
                return Ok(false);
            }
            if self.contest.best.trusts_single_rows {
                place.trusted |= NodeState::trusted_bit(self.contest.best.feature);
            }
            self.partition(simd, stock, node.clone());
            Ok(true)
        })
    }

    /// Holds the contest of the splits whose sides each weigh at least `min_weight`. Returns whether one won.
    #[inline(always)]
    fn search<S: Simd>(
        &mut self,
        simd: S,
        samples: Samples,
        place: &mut NodeState,
        min_weight: f64,
        control: Control,
    ) -> Result<bool> {
        if let Layout::Dense(rows) = self.reader.by_row
            && samples.len() == 2
            && self.may_part_two
            && !samples.has_factors()
        {
            return Ok(self.part_two(simd, rows, samples, place));
        }
        if !self.ledger.open(simd, samples) {
            return Ok(false);
        }
        // The least weight is below any row's. Weights that were rounded to the grid get the benefit of that.
        let slack = if self.ledger.is_whole { 0.0 } else { 1e-13 };
        let least = (min_weight * self.ledger.weight_scale * (1.0 - slack)).max(0.5);
        let fewest = self.params.min_samples_leaf as f64;
        self.gate = SplitLimits {
            rows: [fewest, samples.len() as f64 - fewest],
            weight: [least, self.ledger.weight - least],
            bounds: place.bounds,
        };
        self.key = place.key;
        self.impurity = None;
        self.chance.clear();
        self.stored = None;
        if self.params.criterion == Criterion::AbsoluteError {
            self.medians.open(&self.ledger);
            self.impurity = Some(self.medians.impurity);
        }
        self.contest.clear();
        self.levels.orders.clear();
        self.packing.clear();
        match self.reader.by_row {
            Layout::Dense(rows) => self.search_dense(simd, rows, samples, place, control)?,
            Layout::Sparse(rows) => self.search_sparse(rows, samples, control)?,
        }
        Ok(self.contest.decide(self.ledger.weight))
    }

    fn search_sparse(&mut self, rows: &SparseRows, samples: Samples, control: Control) -> Result<()> {
        let (mut reader, draw) = (std::mem::take(&mut self.sparse), (self.key, self.params.max_features));
        reader.draw(
            (self.reader.columns, rows, self.params.cpu),
            samples.rows(),
            draw,
            |feature, pairs| {
                std::mem::swap(&mut self.pairs, pairs);
                self.search_pairs(samples, feature, control)
            },
        )?;
        self.sparse = reader;
        Ok(())
    }

    fn direction(&self, feature: u32) -> i8 {
        let in_matrix = self.reader.columns[feature as usize].feature;
        self.params.monotonic.get(in_matrix as usize).copied().unwrap_or(0)
    }

    /// The number by which a feature is drawn and breaks ties. Ignored columns have none, so that they change
    /// nothing. The empty columns of a sparse matrix keep theirs, so that it gives the dense matrix's tree.
    #[inline(always)]
    fn draw_number(&self, feature: u32) -> u32 {
        match self.reader.by_row {
            Layout::Dense(_) => feature,
            Layout::Sparse(_) => self.reader.columns[feature as usize].feature,
        }
    }

    #[inline(never)]
    fn impurity(&mut self) -> f64 {
        *self.impurity.get_or_insert_with(|| vectorised!(self.params.cpu, simd => self.ledger.impurity(simd)))
    }

    /// The key of a feature's random choices in this node.
    fn key_of(&self, feature: u32) -> u64 {
        derive(self.key, 2 + u64::from(self.draw_number(feature)))
    }

    /// Sweeps a feature whose ranks are in `pairs`: all of them, or in sparse data those that are not zero.
    fn search_pairs(&mut self, samples: Samples, feature: u32, control: Control) -> Result<()> {
        control.check()?;
        let column = &self.reader.columns[feature as usize];
        let mut implicit = (self.pairs.len() < self.ledger.n_rows).then_some(column.zero_rank);
        let gaps = u32::from(column.has_missing());
        let random = self.params.random_splits.then(|| {
            let present =
                self.pairs.iter().map(|&pair| key(pair)).chain(implicit).filter(|&rank| rank >= gaps);
            let range = present.fold([u32::MAX, 0], |[low, high], rank| [low.min(rank), high.max(rank)]);
            let mut cut =
                RandomCut::new(column, range, range.map(|rank| column.value(rank)), self.key_of(feature));
            while cut.halve(column) {}
            cut
        });
        if let Some(RandomCut { rank, .. }) = random {
            self.pairs
                .iter_mut()
                .for_each(|entry| *entry = pair(RandomCut::side(key(*entry), rank, gaps), position(*entry)));
            implicit = implicit.map(|zero| RandomCut::side(zero, rank, gaps));
            self.pairs.retain(|&entry| Some(key(entry)) != implicit);
        }
        let cut = self.sweep(samples, feature, (gaps == 1, implicit), control)?;
        let mut split = Split {
            feature,
            priority: shuffle::priority(self.key, self.draw_number(feature)),
            cut,
            ..Split::default()
        };
        random.inspect(|random| random.restore(column, &mut split));
        self.contest.enter(split);
        Ok(())
    }

    /// Sorts and sweeps the `(rank, row)` pairs in `pairs`.
    fn sweep(
        &mut self,
        samples: Samples,
        feature: u32,
        (has_missing, implicit): (bool, Option<u32>),
        control: Control,
    ) -> Result<Cut> {
        sort_pairs(&mut self.pairs, &mut self.spare);
        let sorted = Sorted { pairs: &self.pairs, has_missing, implicit, direction: self.direction(feature) };
        let (ledger, gate) = (&self.ledger, &self.gate);
        with_formula!(self.params.criterion, F => {
            sweep::sweep(<F as Formula>::Cursor::new(ledger, samples, &mut self.left), ledger, gate, sorted, control)
        }, _ => sweep::sweep(&mut self.medians, ledger, gate, sorted, control))
    }
}
