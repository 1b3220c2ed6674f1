//! The histogram kernels: search several features at once, one in each vector lane.

use super::buckets::{Batch, Buckets, MOST_CELLS};
use super::gate::{Cut, Gate};
use crate::Kernel;
use crate::criterion::{Cursor, Formula, Ledger, Seek};
use crate::lanes::{Lanes, each, larger};
use crate::sort::{key, pair, position, sort_pairs};

/// What the lanes compete with, which decides the buckets that are worth refining.
#[derive(Debug, Clone, Copy)]
pub(super) struct Rivalry<const L: usize> {
    /// The best gain so far, less its charge; `None` if each lane's own best cut is wanted.
    pub floor: Option<f64>,
    /// What is taken off each lane's gain. Infinite for lanes that do not compete.
    pub charges: Lanes<L>,
}

/// Sums by bucket, then channel, then lane.
pub(super) struct Histogram {
    /// Twice the cells in use, so that a 16-bit cell plus a 16-bit channel offset needs no bounds check.
    sums: Vec<f64>,
    cells: Vec<u16>,
    /// For each bucket: the gain at its edge, and later its bound.
    gains: Vec<f64>,
    is_open: Vec<u8>,
    pairs: Vec<u64>,
    spare: Vec<u64>,
    left: Vec<Lanes<1>>,
}

type Sums = [f64; 2 * MOST_CELLS];

impl Default for Histogram {
    fn default() -> Self {
        Self {
            sums: vec![0.0; 2 * MOST_CELLS + 8],
            cells: Vec::new(),
            gains: Vec::new(),
            is_open: vec![0; MOST_CELLS],
            pairs: Vec::new(),
            spare: Vec::new(),
            left: Vec::new(),
        }
    }
}

/// The first `len` items of a buffer that only ever grows.
#[inline(always)]
pub(super) fn room<T: Copy + Default>(buffer: &mut Vec<T>, len: usize) -> &mut [T] {
    if buffer.len() < len {
        buffer.resize(len, T::default());
    }
    &mut buffer[..len]
}

impl Histogram {
    /// The best cut in each lane that could win. With [`Kernel::Bound`], the ledger must have its spread.
    #[inline(always)]
    pub fn search<F: Formula, const L: usize>(
        &mut self,
        (batch, buckets): (&Batch<L>, &Buckets<L>),
        ledger: &Ledger,
        gate: &Gate,
        rivalry: Rivalry<L>,
    ) -> [Cut; L] {
        let is_bounded = buckets.kernel == Kernel::Bound;
        let summed = ledger.totals.len() + usize::from(is_bounded && !ledger.has_classes());
        let width = summed + usize::from(gate.counts_rows());
        let cells = room(&mut self.cells, batch.ranks.len() * L).as_chunks_mut::<L>().0;
        buckets.locate(batch, width * L, cells);

        let aligned = self.sums.as_ptr().align_offset(64).min(8);
        let sums: &mut Sums = self.sums[aligned..].first_chunk_mut().expect("the buffer has room to align");
        let len = (buckets.count + 1) * width * L;
        sums[..len].fill(0.0);
        fill(sums, cells, batch.used, ledger, summed, gate.counts_rows());
        let table: &mut [Lanes<L>] = bytemuck::cast_slice_mut(&mut sums[..len]);
        for channel in 0..width {
            let (mut sum, mut index) = (Lanes::ZERO, width + channel);
            while let Some(cell) = table.get_mut(index) {
                sum += *cell;
                *cell = sum;
                index += width;
            }
        }

        let gains = bytemuck::cast_slice_mut(room(&mut self.gains, buckets.count * L));
        let (mut cuts, mut is_second) = ([Cut::default(); L], false);
        loop {
            // As filled, the table has the gaps on the left. The second pass is without them.
            let (gain, weight, bucket) = scan::<F, L>(&table[width..], width, ledger, gate, gains);
            let rank = buckets.last_rank(batch, bucket, width * L, cells);
            let missing_left: [bool; L] = each(|l| batch.gaps[l] == 1 && !is_second);
            for l in 0..L {
                let cut = Cut {
                    gain: gain.0[l],
                    weight: weight.0[l],
                    rank: rank[l],
                    missing_left: missing_left[l],
                };
                if is_second { cuts[l].improve(cut) } else { cuts[l] = cut }
            }
            if is_bounded {
                let highest = bound::<F, L>(table, width, ledger, batch, gains);
                for lane in
                    (0..batch.used).filter(|&l| buckets.shift[l] > 0 && (!is_second || batch.gaps[l] == 1))
                {
                    let floor = rivalry.floor_of(lane, &cuts) - ledger.tolerance;
                    if rivalry.charges.0[lane] == f64::INFINITY || highest.0[lane] < floor {
                        continue;
                    }
                    for (bucket, bound) in gains.iter().enumerate() {
                        let is_open = bound.0[lane] >= floor && bound.0[lane] > f64::NEG_INFINITY;
                        self.is_open[(bucket + 1) * width * L + lane] = is_open.into();
                    }
                    collect(&self.is_open, batch.ranks, cells, lane, &mut self.pairs);
                    sort_pairs(&mut self.pairs, &mut self.spare);
                    let open = Open {
                        pairs: &self.pairs,
                        cells,
                        table,
                        width,
                        lane,
                        missing_left: missing_left[lane],
                    };
                    open.refine(F::Cursor::new(ledger, &mut self.left), gate, &mut cuts[lane]);
                }
            }
            if is_second || batch.gaps == [0; L] {
                return cuts;
            }
            is_second = true;
            let has_gaps = Lanes(each(|l| batch.gaps[l].into()));
            for channel in 0..width {
                let gaps = table[width + channel] * has_gaps;
                table[width + channel..].iter_mut().step_by(width).for_each(|cell| *cell = *cell - gaps);
            }
        }
    }
}

impl<const L: usize> Rivalry<L> {
    /// The gain that a lane must reach to matter.
    #[inline(always)]
    fn floor_of(&self, lane: usize, cuts: &[Cut; L]) -> f64 {
        let Some(floor) = self.floor else { return cuts[lane].gain };
        (0..L).fold(floor, |floor, l| larger(cuts[l].gain - self.charges.0[l], floor)) + self.charges.0[lane]
    }
}

/// Adds every row to its bucket in each lane: the first `summed` channels, and perhaps a count after them.
fn fill<const L: usize>(
    sums: &mut Sums,
    cells: &[[u16; L]],
    used: usize,
    ledger: &Ledger,
    summed: usize,
    count: bool,
) {
    // An unrolled loop for each number of lanes in use.
    match L - used {
        0 => fill_lanes::<L, 0>(sums, cells, ledger, summed, count),
        1 => fill_lanes::<L, 1>(sums, cells, ledger, summed, count),
        2 => fill_lanes::<L, 2>(sums, cells, ledger, summed, count),
        _ => fill_lanes::<L, 3>(sums, cells, ledger, summed, count),
    }
}

#[inline(always)]
fn fill_lanes<const L: usize, const IDLE: usize>(
    sums: &mut Sums,
    cells: &[[u16; L]],
    ledger: &Ledger,
    summed: usize,
    count: bool,
) {
    let mut add = |cells: &[u16; L], channel: usize, amount: f64| {
        let sums = &mut sums[usize::from((channel * L) as u16)..][..MOST_CELLS];
        cells[..L - IDLE].iter().for_each(|&cell| sums[usize::from(cell)] += amount);
    };
    if ledger.has_classes() {
        for output in 0..ledger.n_outputs {
            let rows = cells.iter().zip(ledger.classes(output)).zip(ledger.plane(0));
            rows.for_each(|((cells, &class), &weight)| add(cells, class as usize, weight));
        }
    } else {
        for ((cells, &weight), &amount) in cells.iter().zip(ledger.plane(0)).zip(ledger.plane(1)) {
            add(cells, 0, weight);
            add(cells, 1, amount);
        }
        for channel in 2..summed {
            cells.iter().zip(ledger.plane(channel)).for_each(|(cells, &amount)| add(cells, channel, amount));
        }
    }
    if count {
        cells.iter().for_each(|cells| add(cells, summed, 1.0));
    }
}

/// Each lane's best split between buckets: its gain, left weight and last bucket. Notes every edge's gain.
#[inline(always)]
fn scan<F: Formula, const L: usize>(
    table: &[Lanes<L>],
    width: usize,
    ledger: &Ledger,
    gate: &Gate,
    gains: &mut [Lanes<L>],
) -> (Lanes<L>, Lanes<L>, [u32; L]) {
    let (mut best, mut weight, mut last) = (Lanes::splat(f64::NEG_INFINITY), Lanes::ZERO, [0; L]);
    for (bucket, edge) in gains.iter_mut().enumerate() {
        let left = &table[bucket * width..][..width];
        let score = F::score(ledger, left);
        let gain = gate.admit(score, || left[width - 1]);
        *edge = score.gain;
        weight = Lanes(each(|l| if gain.0[l] > best.0[l] { score.weight.0[l] } else { weight.0[l] }));
        last = each(|l| if gain.0[l] > best.0[l] { bucket as u64 } else { last[l] });
        best = gain.zip(best, larger);
    }
    (best, weight, each(|l| last[l] as u32))
}

/// Replaces each edge's gain by a bound on the gains inside its bucket. Returns each lane's highest.
#[inline(always)]
fn bound<F: Formula, const L: usize>(
    table: &[Lanes<L>],
    width: usize,
    ledger: &Ledger,
    batch: &Batch<L>,
    gains: &mut [Lanes<L>],
) -> Lanes<L> {
    let (mut highest, mut previous) = (Lanes::splat(f64::NEG_INFINITY), Lanes::ZERO);
    for (bucket, gain) in gains.iter_mut().enumerate() {
        let (before, after) = table[bucket * width..][..2 * width].split_at(width);
        // An edge with an empty side has no gain, and an empty bucket no bound: both come as NaN.
        let edge = gain.map(|gain| larger(gain, 0.0));
        let bound = F::bound(ledger, before, after, edge.zip(previous, larger));
        *gain =
            Lanes(each(
                |l| if bucket as u64 > batch.gaps[l].into() { bound.0[l] } else { f64::NEG_INFINITY },
            ));
        (highest, previous) = (gain.zip(highest, larger), edge);
    }
    highest
}

/// Lists the rows of one lane whose buckets are open.
#[inline(always)]
fn collect<const L: usize>(
    is_open: &[u8],
    ranks: &[[u32; L]],
    cells: &[[u16; L]],
    lane: usize,
    pairs: &mut Vec<u64>,
) {
    const STEP: usize = 64;
    let (is_open, lane, mut found) = (&is_open[..MOST_CELLS], lane % L, [0; STEP]);
    pairs.clear();
    for (chunk, cells) in cells.chunks(STEP).enumerate() {
        let mut len = 0;
        for (row, cells) in cells.iter().enumerate() {
            found[len % STEP] = chunk * STEP + row;
            len += usize::from(is_open[usize::from(cells[lane])]);
        }
        pairs.extend(found[..len].iter().map(|&row| pair(ranks[row][lane], row)));
    }
}

/// The sorted rows of one lane's open buckets.
struct Open<'a, const L: usize> {
    pairs: &'a [u64],
    cells: &'a [[u16; L]],
    table: &'a [Lanes<L>],
    width: usize,
    lane: usize,
    missing_left: bool,
}

impl<const L: usize> Open<'_, L> {
    /// Sweeps each bucket, starting from the sums before it.
    #[inline(always)]
    fn refine<'a>(&self, mut cursor: impl Seek<'a>, gate: &Gate, best: &mut Cut) {
        let (mut current, mut previous, mut rows) = (0, 0, 0.0);
        for &pair in self.pairs {
            let cell = usize::from(self.cells[position(pair)][self.lane]);
            if cell != current {
                let before = &self.table[cell / L - self.width..][..self.width];
                cursor.seek(|channel| before[channel].0[self.lane]);
                (current, rows) = (cell, before[self.width - 1].0[self.lane]);
            } else if key(pair) != previous {
                let score = cursor.score();
                let gain = gate.admit(score, || Lanes([rows])).0[0];
                best.improve(Cut {
                    gain,
                    weight: score.weight.0[0],
                    rank: previous,
                    missing_left: self.missing_left,
                });
            }
            Cursor::push(&mut cursor, position(pair));
            (previous, rows) = (key(pair), rows + 1.0);
        }
    }
}
