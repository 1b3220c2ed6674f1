//! Finds a node's best split. It knows ranks and gains, and nothing of trees.
//!
//! Every kernel returns the same split: the highest gain, then the feature with the lowest priority, then
//! gaps to the right, then the lowest threshold.

mod batch;
mod buckets;
mod contest;
mod draw;
mod gate;
mod gather;
mod histogram;
mod levels;
mod packing;
mod partition;
mod random;
mod sparse;
mod subsets;
mod sweep;
mod table;

use contest::Contest;
pub(crate) use contest::Split;
use draw::Draw;
use gate::{Cut, Gate};
use histogram::Histogram;
use levels::Levels;
use packing::Packing;
use random::RandomCut;
use sparse::SparseReader;
use sweep::Sorted;

use crate::cpu::vectorised;
use crate::criterion::{Formula, Ledger, Medians, Responses, Sample, Seek, with_formula};
use crate::data::Layout;
use crate::rng::derive;
use crate::sort::{key, pair, position, sort_pairs};
use crate::{Column, Control, Criterion, Features, Kernel, Outputs, Result, TreeParams};

/// Features searched at once.
const LANES: usize = 8;

/// The first `len` items of a buffer that grows as needed.
#[inline(always)]
fn room<T: Copy + Default>(buffer: &mut Vec<T>, len: usize) -> &mut [T] {
    #[cold]
    fn grow<T: Copy + Default>(buffer: &mut Vec<T>, len: usize) {
        buffer.resize(len, T::default());
    }
    if buffer.len() < len {
        grow(buffer, len);
    }
    &mut buffer[..len]
}

/// What a search must know of a node, besides its rows.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Place {
    /// The source of all its randomness.
    pub key: u64,
    /// The lowest and highest prediction that it may make.
    pub bounds: [f64; 2],
    /// How many of the constant features that the splitter remembers hold here.
    pub known: usize,
}

/// One thread's buffers for searching and partitioning nodes.
pub(crate) struct Splitter<'a> {
    features: &'a Features,
    params: &'a TreeParams,
    /// Which features are searched on their own, not in a batch; empty if none is.
    is_lone: Vec<bool>,
    has_gaps: bool,
    /// A node with this many rows spans most of each column, and its ranks would not stay in cache.
    fewest_streamed: usize,
    /// The one kernel to use, if there is no choice.
    kernel: Option<Kernel>,
    ledger: Ledger,
    /// The node's impurity in the ledger's units, once something has needed it.
    impurity: Option<f64>,
    gate: Gate,
    key: u64,
    contest: Contest,
    draw: Draw,
    ranks: Vec<[u32; LANES]>,
    packing: Packing,
    histogram: Histogram,
    levels: Levels,
    sparse: SparseReader,
    medians: Medians,
    pairs: Vec<u64>,
    spare: Vec<u64>,
    left: Vec<f64>,
    partition: partition::Buffers,
}

impl<'a> Splitter<'a> {
    pub fn new(features: &'a Features, outputs: &Outputs, params: &'a TreeParams) -> Self {
        let is_constrained =
            |feature: usize| params.monotonic.get(feature).is_some_and(|&direction| direction != 0);
        let is_lone: Vec<_> = features
            .columns()
            .iter()
            .enumerate()
            .map(|(feature, column)| column.has_sets || is_constrained(feature))
            .collect();
        Self {
            features,
            params,
            is_lone: if is_lone.contains(&true) { is_lone } else { Vec::new() },
            fewest_streamed: if params.kernel == Some(Kernel::Compare) {
                usize::MAX
            } else {
                (features.n_rows() / 64).max(4096)
            },
            has_gaps: features.columns().iter().any(Column::has_missing),
            kernel: if params.criterion == Criterion::AbsoluteError {
                Some(Kernel::Sweep)
            } else {
                params.kernel
            },
            ledger: Ledger::new(params.criterion, outputs),
            impurity: None,
            gate: Gate { rows: [0.0; 2], weight: [0.0; 2], bounds: [0.0; 2] },
            key: 0,
            contest: Contest::new(params.criterion == Criterion::GainRatio),
            draw: Draw::new(features),
            ranks: Vec::new(),
            packing: Packing::default(),
            histogram: Histogram::default(),
            levels: Levels::default(),
            sparse: SparseReader::default(),
            medians: Medians::default(),
            pairs: Vec::new(),
            spare: Vec::new(),
            left: Vec::new(),
            partition: partition::Buffers::default(),
        }
    }

    /// The best split whose sides each weigh at least `min_weight`, if there is any. Updates `place.known`.
    pub fn search(
        &mut self,
        (samples, responses): (&[Sample], Responses),
        place: &mut Place,
        min_weight: f64,
        control: Control,
    ) -> Result<Option<Split>> {
        let (cpu, columns, wanted) = (self.params.cpu, self.features.columns(), self.params.max_features);
        if !self.ledger.open(samples, responses) {
            return Ok(None);
        }
        // The least weight is below any row's. Weights that were rounded to the grid get the benefit of that.
        let slack = if self.ledger.is_whole { 0.0 } else { 1e-13 };
        let least = (min_weight * self.ledger.weight_scale * (1.0 - slack)).max(0.5);
        let fewest = self.params.min_samples_leaf as f64;
        self.gate = Gate {
            rows: [fewest, samples.len() as f64 - fewest],
            weight: [least, self.ledger.weight - least],
            bounds: place.bounds,
        };
        (self.key, self.impurity) = (place.key, None);
        if self.params.criterion == Criterion::AbsoluteError {
            self.medians.open(&self.ledger);
            self.impurity = Some(self.medians.impurity);
        }
        self.contest.clear();
        self.levels.orders.clear();
        match &self.features.by_row {
            Layout::Dense(rows) => {
                vectorised!(cpu, simd => self.search_dense(simd, rows, samples, place, control))?
            }
            Layout::Sparse { starts, entries } => {
                let mut reader = std::mem::take(&mut self.sparse);
                reader.draw(
                    (columns, (starts, entries)),
                    samples,
                    (place.key, wanted),
                    |feature, pairs| {
                        std::mem::swap(&mut self.pairs, pairs);
                        self.search_pairs(feature);
                        control.check()
                    },
                )?;
                self.sparse = reader;
            }
        }
        Ok(self.contest.winner(self.ledger.weight))
    }

    /// The fall in impurity, times the tree's weight, of the split just found.
    pub fn improvement(&self, split: &Split) -> f64 {
        split.cut.gain * self.ledger.gain_unit / (self.ledger.weight_scale * self.ledger.n_outputs as f64)
    }

    fn direction(&self, feature: u32) -> i8 {
        self.params.monotonic.get(feature as usize).copied().unwrap_or(0)
    }

    #[inline(never)]
    fn impurity(&mut self) -> f64 {
        *self.impurity.get_or_insert_with(|| vectorised!(self.params.cpu, self.ledger.add_spread()))
    }

    /// The key of a feature's random choices in this node.
    fn key_of(&self, feature: u32) -> u64 {
        derive(self.key, 2 + u64::from(feature))
    }

    /// Sweeps a feature whose ranks are in `pairs`: all of them, or in sparse data those that are not zero.
    fn search_pairs(&mut self, feature: u32) {
        let column = &self.features.columns()[feature as usize];
        let mut implicit = (self.pairs.len() < self.ledger.n_rows).then_some(column.zero_rank);
        let gaps = u32::from(column.has_missing());
        let random = self.params.random_splits.then(|| {
            let present =
                self.pairs.iter().map(|&pair| key(pair)).chain(implicit).filter(|&rank| rank >= gaps);
            let range = present.fold([u32::MAX, 0], |[low, high], rank| [low.min(rank), high.max(rank)]);
            RandomCut::new(column, range, self.key_of(feature))
        });
        if let Some(RandomCut { rank, .. }) = random {
            self.pairs
                .iter_mut()
                .for_each(|entry| *entry = pair(RandomCut::side(key(*entry), rank, gaps), position(*entry)));
            implicit = implicit.map(|zero| RandomCut::side(zero, rank, gaps));
            self.pairs.retain(|&entry| Some(key(entry)) != implicit);
        }
        let cut = self.sweep(feature, gaps == 1, implicit);
        let mut split =
            Split { feature, priority: draw::priority(self.key, feature), cut, ..Split::default() };
        random.inspect(|random| random.restore(&mut split));
        self.contest.enter(split);
    }

    /// Sorts and sweeps the `(rank, row)` pairs in `pairs`.
    fn sweep(&mut self, feature: u32, has_missing: bool, implicit: Option<u32>) -> Cut {
        sort_pairs(&mut self.pairs, &mut self.spare);
        let sorted = Sorted { pairs: &self.pairs, has_missing, implicit, direction: self.direction(feature) };
        let (ledger, gate) = (&self.ledger, &self.gate);
        with_formula!(self.params.criterion, F => {
            sweep::sweep(<F as Formula>::Cursor::new(ledger, &mut self.left), ledger, gate, sorted)
        }, _ => sweep::sweep(&mut self.medians, ledger, gate, sorted))
    }
}
