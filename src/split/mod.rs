//! Finds a node's best split. It knows ranks and gains, and nothing of trees.
//!
//! Every kernel returns the same split: the highest gain, then the feature with the lowest priority, then
//! gaps to the right, then the lowest threshold.

mod buckets;
mod contest;
mod draw;
mod gate;
mod gather;
mod histogram;
mod levels;
mod partition;
mod random;
mod sparse;
mod sweep;

use buckets::{Batch, Buckets};
use contest::Contest;
pub(crate) use contest::Split;
use draw::Draw;
use gate::{Cut, Gate};
use histogram::{Histogram, Rivalry, room};
use levels::{LevelOrders, Purpose};
use random::RandomCut;
use sparse::SparseReader;
use sweep::Sorted;

use crate::cpu::vectorised;
use crate::criterion::{Formula, Ledger, Medians, Responses, Sample, Seek, with_formula};
use crate::data::{Layout, Ranks};
use crate::lanes::{Lanes, each};
use crate::rng::derive;
use crate::sort::{key, pair, position, sort_pairs};
use crate::{Column, Control, Criterion, Features, Kernel, Outputs, Result, TreeParams};

/// A category with more levels than this is charged for the subsets that it searches.
const MOST_FREE_LEVELS: u32 = 8;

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
    /// Whether every feature goes to the kernels as it is.
    is_plain: bool,
    ledger: Ledger,
    /// The node's impurity in the ledger's units, once something has needed it.
    impurity: Option<f64>,
    gate: Gate,
    key: u64,
    contest: Contest,
    draw: Draw,
    ranks: Vec<u32>,
    histogram: Histogram,
    levels: LevelOrders,
    sparse: SparseReader,
    medians: Medians,
    pairs: Vec<u64>,
    spare: Vec<u64>,
    left: Vec<Lanes<1>>,
    partition: partition::Buffers,
}

/// Whether a column is split by sets of levels. For two levels, a threshold does the same.
fn has_sets(column: &Column) -> bool {
    column.levels().is_some() && (column.n_ranks() > 2 || column.has_missing())
}

impl<'a> Splitter<'a> {
    pub fn new(features: &'a Features, outputs: &Outputs, params: &'a TreeParams) -> Self {
        Self {
            features,
            params,
            is_plain: !params.random_splits
                && params.monotonic.is_empty()
                && !features.columns().iter().any(has_sets),
            ledger: Ledger::new(params.criterion, outputs),
            impurity: None,
            gate: Gate { rows: [0.0; 2], weight: [0.0; 2], bounds: [0.0; 2] },
            key: 0,
            contest: Contest::new(params.criterion == Criterion::GainRatio),
            draw: Draw::new(features.columns().len()),
            ranks: Vec::new(),
            histogram: Histogram::default(),
            levels: LevelOrders::default(),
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
        if !vectorised!(cpu, self.ledger.open(samples, responses)) {
            return Ok(None);
        }
        // The least weight is below any row's, and a little below the limit so that rounding rejects nothing.
        let least = (min_weight * self.ledger.weight_scale * (1.0 - 1e-9)).max(0.5f64.powi(25));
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
                let count = vectorised!(
                    cpu,
                    self.draw.choose((columns, rows), samples, place.key, wanted, place.known)
                );
                place.known = self.draw.known();
                for start in (0..count).step_by(8) {
                    control.check()?;
                    match (count - start).min(8) {
                        used @ ..=4 => self.search_batch::<4>(rows, start, used, samples),
                        used => self.search_batch::<8>(rows, start, used, samples),
                    }
                }
            }
            Layout::Sparse { starts, entries } => {
                let mut reader = std::mem::take(&mut self.sparse);
                reader.draw(
                    (columns, (starts, entries)),
                    samples,
                    (place.key, wanted),
                    |feature, pairs| {
                        std::mem::swap(&mut self.pairs, pairs);
                        self.search_sparse(feature);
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

    fn impurity(&mut self) -> f64 {
        *self.impurity.get_or_insert_with(|| vectorised!(self.params.cpu, self.ledger.add_spread()))
    }

    /// Searches the `used` drawn features from the `start`th on.
    fn search_batch<const L: usize>(&mut self, rows: &Ranks, start: usize, used: usize, samples: &[Sample]) {
        let (cpu, columns) = (self.params.cpu, self.features.columns());
        let features: [u32; L] = each(|l| self.draw.chosen(if l < used { start + l } else { start }));
        let mut buffer = std::mem::take(&mut self.ranks);
        let ranks = room(&mut buffer, samples.len() * L).as_chunks_mut::<L>().0;
        gather::gather((columns, rows), (features, used), samples, ranks);
        let mut may_have_gaps = each(|l| columns[features[l] as usize].has_missing().into());
        let mut entrants = [Split::default(); L];
        let mut charges = Lanes(each(|l| if l < used { 0.0 } else { f64::INFINITY }));
        let mut random = [None; L];
        if !self.is_plain {
            for lane in 0..used {
                let (feature, column) = (features[lane], &columns[features[lane] as usize]);
                if has_sets(column) {
                    self.order_levels((ranks, lane), feature, &mut entrants[lane]);
                    (may_have_gaps[lane], charges.0[lane]) = (0, entrants[lane].charge);
                } else if self.direction(feature) != 0 {
                    charges.0[lane] = f64::INFINITY;
                }
            }
            if self.params.random_splits {
                let batch = vectorised!(cpu, Batch::new(ranks, used, may_have_gaps));
                let (low, high) = (batch.low, batch.high);
                for lane in 0..used {
                    let column = Some(&columns[features[lane] as usize]).filter(|column| !has_sets(column));
                    random[lane] =
                        Some(RandomCut::new(column, [low[lane], high[lane]], self.key_of(features[lane])));
                }
                let cuts: [u32; L] = each(|l| random[l].map_or(0, |cut| cut.rank));
                vectorised!(cpu, {
                    for row in &mut *ranks {
                        *row = each(|l| RandomCut::side(row[l], cuts[l], may_have_gaps[l]));
                    }
                });
            }
            if used < L {
                ranks.iter_mut().for_each(|row| *row = each(|l| if l < used { row[l] } else { row[0] }));
                may_have_gaps = each(|l| may_have_gaps[if l < used { l } else { 0 }]);
            }
        }

        let rivalry = Rivalry { floor: self.contest.floor(), charges };
        let found = with_formula!(self.params.criterion, F => {
            vectorised!(cpu, self.search_histogram::<F, L>(Batch::new(ranks, used, may_have_gaps), rivalry))
        }, _ => None);
        let mut cuts = found.unwrap_or([Cut::default(); L]);
        if found.is_none() || !self.is_plain {
            for lane in 0..used {
                if found.is_none() || self.direction(features[lane]) != 0 {
                    self.pairs.clear();
                    self.pairs.extend(ranks.iter().enumerate().map(|(row, ranks)| pair(ranks[lane], row)));
                    cuts[lane] = self.sweep(features[lane], may_have_gaps[lane] == 1, None);
                }
            }
        }
        self.ranks = buffer;
        for lane in 0..used {
            let priority = draw::priority(self.key, features[lane]);
            let mut split = Split { feature: features[lane], priority, cut: cuts[lane], ..entrants[lane] };
            random[lane].inspect(|random| random.restore(&mut split));
            self.contest.enter(split);
        }
    }

    #[inline(always)]
    fn search_histogram<F: Formula, const L: usize>(
        &mut self,
        batch: Batch<L>,
        rivalry: Rivalry<L>,
    ) -> Option<[Cut; L]> {
        let channels = self.ledger.totals.len() + usize::from(self.gate.counts_rows());
        let buckets = Buckets::choose(&batch, channels, self.params.kernel)?;
        if buckets.kernel == Kernel::Bound {
            self.impurity();
        }
        Some(self.histogram.search::<F, L>((&batch, &buckets), &self.ledger, &self.gate, rivalry))
    }

    /// The key of a feature's random choices in this node.
    fn key_of(&self, feature: u32) -> u64 {
        derive(self.key, 2 + u64::from(feature))
    }

    /// Relabels a category's lane, and notes its order and its charge in `split`.
    fn order_levels<const L: usize>(
        &mut self,
        lane: (&mut [[u32; L]], usize),
        feature: u32,
        split: &mut Split,
    ) {
        let (column, is_random) = (&self.features.columns()[feature as usize], self.params.random_splits);
        let purpose = if is_random {
            Purpose::Random(self.key_of(feature))
        } else {
            Purpose::Best(&self.gate, &self.medians)
        };
        let order =
            vectorised!(self.params.cpu, self.levels.relabel(lane, column.n_ranks(), &self.ledger, purpose));
        split.order = [order.start as u32, order.end as u32];
        if !is_random && column.levels() > Some(MOST_FREE_LEVELS) {
            // Parting k levels of pure noise is expected to remove (k - 1) / (n - 1) of the impurity.
            split.charge = self.impurity() * (order.len() - 1) as f64 / (self.ledger.n_rows - 1) as f64;
        }
    }

    /// Searches a feature whose non-zero entries are in `pairs`.
    fn search_sparse(&mut self, feature: u32) {
        let column = &self.features.columns()[feature as usize];
        let mut implicit = (self.pairs.len() < self.ledger.n_rows).then_some(column.zero_rank);
        let gaps = u32::from(column.has_missing());
        let random = self.params.random_splits.then(|| {
            let present =
                self.pairs.iter().map(|&pair| key(pair)).chain(implicit).filter(|&rank| rank >= gaps);
            let range = present.fold([u32::MAX, 0], |[low, high], rank| [low.min(rank), high.max(rank)]);
            RandomCut::new(Some(column), range, self.key_of(feature))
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
