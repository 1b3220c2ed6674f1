//! Histogram boosting against a brute-force search, and against itself on other threads, CPUs and layouts.

use quickwood::boost::{
    BoostParams, Booster, Columns, Growth, HistogramParams, Interactions, Limit, Loss, Rows, hold_out,
};
use quickwood::data::Compressed;
use quickwood::support::cpu::Cpu;
use quickwood::support::rng::Rng;
use quickwood::{Ensemble, Matrix, Targets, Tree};

/// The search's sums are rounded to a grid, and it ranks splits in 32-bit floats.
const GAIN_TOLERANCE: f64 = 1e-3;

/// Generated rows, with a kind of column for each way in which features are stored.
struct Table {
    /// By column.
    columns: Vec<Vec<f64>>,
    categorical: Vec<usize>,
    signal: Vec<f64>,
}

impl Table {
    /// Each numeric column has at most 200 values, so each value is a bin. `n_levels` are those of each category.
    fn new(rng: &mut Rng, n_rows: usize, n_sparse: usize, n_levels: &[usize]) -> Self {
        let mut columns: Vec<Vec<f64>> = Vec::new();
        let mut add = |rng: &mut Rng, n_values: usize, zero_share: f64, missing_share: f64| {
            let cell = |_| match rng.uniform() {
                draw if draw < missing_share => f64::NAN,
                draw if draw < missing_share + zero_share => 0.0,
                _ => rng.below(n_values) as f64 - (n_values / 3) as f64,
            };
            columns.push((0..n_rows).map(cell).collect());
        };
        for (n_values, zero_share, missing_share) in [
            (200, 0.0, 0.0),
            (60, 0.0, 0.2),
            (2, 0.0, 0.0),
            (3, 0.0, 0.1),
            (5, 0.6, 0.0),
            (40, 0.7, 0.1),
            (9, 0.0, 0.8),
            (1, 0.0, 0.5),
        ] {
            add(rng, n_values, zero_share, missing_share);
        }
        (0..n_sparse).for_each(|_| add(rng, 20, 0.94, 0.01));
        let hot: Vec<usize> = (0..n_rows).map(|_| rng.below(6)).collect();
        columns.extend((0..6).map(|level| hot.iter().map(|&hot| f64::from(hot == level)).collect()));
        let categorical = (columns.len()..columns.len() + n_levels.len()).collect();
        for &n_levels in n_levels {
            let level = |_| if rng.below(10) == 0 { f64::NAN } else { rng.below(n_levels) as f64 };
            columns.push((0..n_rows).map(level).collect());
        }

        let mut signal: Vec<f64> = (0..n_rows).map(|_| 2.0 * rng.uniform() - 1.0).collect();
        for column in &columns {
            let effects: Vec<f64> = (0..4).map(|_| rng.uniform() - 0.5).collect();
            let effect = |x: f64| if x.is_nan() { 3 } else { x.abs() as usize % 3 };
            signal.iter_mut().zip(column).for_each(|(signal, &x)| *signal += effects[effect(x)]);
        }
        let mean = signal.iter().sum::<f64>() / n_rows as f64;
        Self { columns, categorical, signal: signal.iter().map(|signal| signal - mean).collect() }
    }

    fn targets(&self, n_classes: u32) -> Targets {
        if n_classes == 0 {
            return Targets::numbers(
                &self.signal.iter().map(|signal| signal * signal).collect::<Vec<_>>(),
                1,
            )
            .unwrap();
        }
        let class = |&signal: &f64| ((signal + f64::from(n_classes) / 2.0) as u32).min(n_classes - 1);
        Targets::classes(&self.signal.iter().map(class).collect::<Vec<_>>(), &[n_classes]).unwrap()
    }

    fn fit(
        &self,
        rows: Rows,
        params: &BoostParams,
        n_rounds: usize,
        threads: usize,
        is_sparse: bool,
    ) -> Ensemble {
        let shape = [self.signal.len(), self.columns.len()];
        let by_row: Vec<f64> =
            (0..shape[0]).flat_map(|row| self.columns.iter().map(move |column| column[row])).collect();
        let mut starts = vec![0];
        let (mut indices, mut values) = (Vec::new(), Vec::new());
        for column in &self.columns {
            for (row, &value) in (0..).zip(column).filter(|&(_, &value)| value != 0.0) {
                indices.push(row);
                values.push(value);
            }
            starts.push(indices.len());
        }
        let fit = |control: quickwood::Control| {
            let matrix = match is_sparse {
                true => Matrix::Sparse(Compressed::new(shape, false, &starts, &indices, &values)?),
                false => Matrix::from_rows(&by_row, shape[1])?,
            };
            let columns = Columns { categorical: &self.categorical, ..Columns::default() };
            let mut booster = Booster::new(matrix, &columns, rows, params.clone(), control)?;
            booster.grow(Limit::rounds(n_rounds), None::<Matrix<f64>>, control)?;
            booster.ensemble()
        };
        quickwood::run(threads, fit).unwrap()
    }
}

/// The weighted gradients and Hessians of some rows, and their number.
type Sums = [f64; 3];

fn add(sums: impl Iterator<Item = Sums>) -> Sums {
    sums.fold([0.0; 3], |total, more| [0, 1, 2].map(|which| total[which] + more[which]))
}

/// The Newton tree's definition, with no bins, grids or subtraction.
struct Oracle<'a> {
    table: &'a Table,
    params: &'a HistogramParams,
    min_hessian: f64,
    /// By row.
    derivatives: Vec<Sums>,
}

impl Oracle<'_> {
    fn sums(&self, rows: &[usize]) -> Sums {
        add(rows.iter().map(|&row| self.derivatives[row]))
    }

    fn gain(&self, left: Sums, total: Sums) -> f64 {
        let right = [0, 1, 2].map(|which| total[which] - left[which]);
        let score =
            |[gradient, hessian, _]: Sums| gradient * gradient / (hessian + self.params.l2_regularization);
        let is_large =
            |side: Sums| side[2] >= self.params.min_samples_leaf as f64 && side[1] >= self.min_hessian;
        if is_large(left) && is_large(right) {
            score(left) + score(right) - score(total)
        } else {
            f64::NEG_INFINITY
        }
    }

    /// The highest gain of any threshold, with missing values on either side.
    fn best_gain(&self, rows: &[usize]) -> f64 {
        let total = self.sums(rows);
        let mut best = 0.0f64;
        for column in &self.table.columns {
            let (missing, mut present): (Vec<usize>, Vec<usize>) =
                rows.iter().partition(|&&row| column[row].is_nan());
            present.sort_by(|&a, &b| column[a].total_cmp(&column[b]));
            let missing = self.sums(&missing);
            let mut left = [0.0; 3];
            for run in present.chunk_by(|&a, &b| column[a] == column[b]) {
                left = add([left, self.sums(run)].into_iter());
                best =
                    best.max(self.gain(left, total)).max(self.gain(add([left, missing].into_iter()), total));
            }
        }
        best
    }

    /// Checks every split, every value and the order of growth.
    fn check(&self, tree: &Tree, rate: f64) {
        let mut rows = vec![Vec::new(); tree.n_nodes()];
        for row in 0..self.derivatives.len() {
            tree.path(|feature| self.table.columns[feature][row]).for_each(|node| rows[node].push(row));
        }
        let best: Vec<f64> = rows.iter().map(|rows| self.best_gain(rows)).collect();
        let counts = tree.node_stats().rows;
        for (node, value) in tree.node_values().unwrap().into_iter().enumerate() {
            let total = self.sums(&rows[node]);
            assert_eq!(counts[node] as usize, rows[node].len());
            assert!((value + rate * total[0] / (total[1] + self.params.l2_regularization)).abs() < 1e-6);
            if let Some([left, _]) = tree.children(node) {
                let gain = self.gain(self.sums(&rows[left]), total);
                assert!(
                    gain >= best[node] * (1.0 - GAIN_TOLERANCE),
                    "{gain} is below {} in {total:?}",
                    best[node]
                );
            }
        }
        let mut frontier = vec![0];
        for _ in 1..self.params.max_leaf_nodes {
            let highest = frontier.iter().map(|&node| best[node]).fold(0.0, f64::max);
            let splits = (0..frontier.len()).filter(|&place| tree.children(frontier[place]).is_some());
            let Some(place) = splits.max_by(|&a, &b| best[frontier[a]].total_cmp(&best[frontier[b]])) else {
                return assert!(highest < 1e-9, "growth stopped with a gain of {highest} left");
            };
            assert!(best[frontier[place]] >= highest * (1.0 - GAIN_TOLERANCE));
            let split = frontier.swap_remove(place);
            frontier.extend(tree.children(split).unwrap());
        }
        assert_eq!(tree.n_leaves(), self.params.max_leaf_nodes);
    }
}

#[test]
fn each_tree_is_the_newton_tree() {
    let mut rng = Rng::new(1);
    for case in 0..36 {
        let n_rows = [40, 700, 5000][case % 3];
        let table = Table::new(&mut rng, n_rows, [0, 60][case % 2], &[]);
        let (loss, n_classes) =
            [(Loss::SquaredError, 0), (Loss::LogLoss, 2), (Loss::Poisson, 0)][case / 3 % 3].clone();
        let targets = table.targets(n_classes);
        // No weights, whole ones, fractions, and a spread that needs wide sums.
        let weight = |row: usize| {
            [1.0, 1.0 + (row % 3) as f64, 0.5 + rng.uniform(), if row < 3 { 1e3 } else { 1e-5 }][case / 9]
        };
        let weights: Vec<f64> = (0..n_rows).map(weight).collect();
        let growth = HistogramParams {
            max_leaf_nodes: 2 + rng.below(30),
            min_samples_leaf: [1, 5, 20][rng.below(3)],
            l2_regularization: if case >= 27 { 0.01 } else { [0.0, 3.0][rng.below(2)] },
            ..HistogramParams::default()
        };
        let params =
            BoostParams { growth: Growth::Histogram(growth.clone()), ..BoostParams::new(loss.clone()) };
        let rows = Rows { weights: Some(&weights), ..Rows::new(&targets) };
        let model = table.fit(rows, &params, 3, 2, rng.below(2) == 0);

        let mut raw = vec![*model.head().bias.last().unwrap(); n_rows];
        for member in model.members() {
            let derivatives = |row: usize| {
                let (mean, hessian) = match (&loss, raw[row].exp()) {
                    (Loss::SquaredError, _) => (raw[row], 1.0),
                    (Loss::Poisson, mean) => (mean, mean),
                    (_, odds) => (odds / (1.0 + odds), odds / (1.0 + odds).powi(2)),
                };
                [weights[row] * (mean - targets.row(row)[0]), weights[row] * hessian, 1.0]
            };
            let oracle = Oracle {
                table: &table,
                params: &growth,
                min_hessian: 1e-3 * (weights.iter().sum::<f64>() / n_rows as f64).min(1.0),
                derivatives: (0..n_rows).map(derivatives).collect(),
            };
            oracle.check(&member.tree, params.learning_rate);
            for (row, raw) in raw.iter_mut().enumerate() {
                let leaf = member.tree.path(|feature| table.columns[feature][row]).last().unwrap();
                member.tree.leaf_values(leaf, |_, value| *raw += value);
            }
        }
    }
}

/// Options that between them take every path of the search, each with its number of classes.
fn varied_options(n_features: usize) -> Vec<(BoostParams, u32)> {
    let plain = HistogramParams::default;
    let with = |loss, subsample, growth| BoostParams {
        subsample,
        growth: Growth::Histogram(growth),
        ..BoostParams::new(loss)
    };
    let monotonic =
        (0..n_features).map(|feature| [1, -1, 0, 0, 0, 1].get(feature).copied().unwrap_or(0)).collect();
    let interactions = Interactions::Groups(vec![vec![0, 1, 5], vec![1, 2, 3]]);
    vec![
        (
            with(
                Loss::SquaredError,
                1.0,
                HistogramParams { max_leaf_nodes: 300, min_samples_leaf: 2, ..plain() },
            ),
            0,
        ),
        (
            with(
                Loss::LogLoss,
                0.6,
                HistogramParams { max_features: 0.5, l2_regularization: 1.0, ..plain() },
            ),
            2,
        ),
        (with(Loss::LogLoss, 1.0, HistogramParams { max_bins: 16, ..plain() }), 4),
        (with(Loss::Quantiles(vec![0.1, 0.9]), 0.8, HistogramParams { monotonic, ..plain() }), 0),
        (with(Loss::Huber(0.9), 1.0, HistogramParams { random_splits: true, ..plain() }), 0),
        (with(Loss::Tweedie(1.5), 1.0, HistogramParams { interactions, max_depth: 4, ..plain() }), 0),
    ]
}

/// The CRC-32 of the node values of each of the varied options' models, as recorded on x86-64 Linux. `make test-arm` holds
/// 64-bit Arm to them. A change that is meant to alter seeded models must record them again.
const RECORDED: [u32; 6] = [605488174, 1725238376, 694061940, 2647648832, 3014678308, 2777978643];

#[test]
fn the_model_is_the_same_on_any_threads_and_any_cpu() {
    let mut rng = Rng::new(2);
    let table = Table::new(&mut rng, 9000, 50, &[5, 40, 700]);
    let weights: Vec<f64> = (0..9000).map(|_| rng.uniform()).collect();
    let mut checksums = Vec::new();
    for (case, (params, n_classes)) in varied_options(table.columns.len()).into_iter().enumerate() {
        let targets = table.targets(n_classes);
        let rows = Rows { weights: (case % 3 == 2).then_some(&weights), ..Rows::new(&targets) };
        let expected = table.fit(rows, &params, 4, 1, false);
        for (cpu, threads) in Cpu::available().into_iter().cycle().zip([2, 3, 5]) {
            let found = table.fit(rows, &BoostParams { cpu, ..params.clone() }, 4, threads, false);
            assert!(found == expected, "case {case} differs on {threads} threads with {}", cpu.name());
        }
        let values = expected.members().iter().flat_map(|member| member.tree.node_values().unwrap());
        checksums.push(crc32fast::hash(&values.flat_map(f64::to_le_bytes).collect::<Vec<_>>()));
    }
    assert_eq!(checksums, RECORDED);
}

#[test]
fn a_sparse_matrix_gives_the_model_of_the_dense_one() {
    // The larger table has too many rows for all of them to set the bins.
    for (n_rows, n_sparse, n_cases) in [(3000, 80, 6), (110_000, 3, 1)] {
        let table = Table::new(&mut Rng::new(3), n_rows, n_sparse, &[]);
        let weights: Vec<f64> = (0..n_rows).map(|row| (row % 23) as f64).collect();
        for (params, n_classes) in varied_options(table.columns.len()).into_iter().take(n_cases) {
            let targets = table.targets(n_classes);
            let rows = Rows { weights: Some(&weights), ..Rows::new(&targets) };
            assert!(table.fit(rows, &params, 2, 2, true) == table.fit(rows, &params, 2, 2, false));
        }
    }
}

#[test]
fn a_tall_table_whose_rows_are_squeezed_gives_the_newton_tree() {
    // With more threads, batches start at other rows, and so fit or fail to fit differently.
    let mut rng = Rng::new(4);
    let table = Table::new(&mut rng, 60_000, 0, &[]);
    let targets = table.targets(2);
    let weights: Vec<f64> = (0..60_000).map(|row| if row % 9000 == 0 { 3000.0 } else { 1.0 }).collect();
    let rows = Rows { weights: Some(&weights), ..Rows::new(&targets) };
    let growth = HistogramParams { max_leaf_nodes: 6, ..HistogramParams::default() };
    let params = BoostParams { growth: Growth::Histogram(growth.clone()), ..BoostParams::new(Loss::LogLoss) };
    let model = table.fit(rows, &params, 1, 1, false);
    assert!(model == table.fit(rows, &params, 1, 3, false));

    let mean = 1.0 / (1.0 + (-model.head().bias[1]).exp());
    let derivatives =
        |row: usize| [weights[row] * (mean - targets.row(row)[0]), weights[row] * mean * (1.0 - mean), 1.0];
    let derivatives = (0..weights.len()).map(derivatives).collect();
    Oracle { table: &table, params: &growth, min_hessian: 1e-3, derivatives }
        .check(model.tree(0), params.learning_rate);
}

#[test]
fn validation_rows_are_a_share_of_each_class_and_leave_it_a_row() {
    let labels: Vec<u32> =
        (0..1001).map(|row| if row == 1000 { 2 } else { u32::from(row % 10 == 0) }).collect();
    let targets = Targets::classes(&labels, &[3]).unwrap();
    let is_held = hold_out(&targets, None, None, 200, 0).unwrap();
    let n_held =
        |class| labels.iter().zip(&is_held).filter(|&(&label, &is_held)| label == class && is_held).count();
    assert_eq!([0, 1, 2].map(n_held), [180, 20, 0]);

    let groups: Vec<u32> = (0..1001).map(|row| row / 7).collect();
    for seed in 0..20 {
        let is_held = hold_out(&targets, None, Some(&groups), 700, seed).unwrap();
        assert!(is_held.chunks(7).all(|group| group.iter().all(|&row| row == group[0])));
        assert_eq!((is_held.iter().filter(|&&is_held| is_held).count(), is_held[1000]), (700, false));
        // A count's only positive row is kept too.
        assert!(!hold_out(&Targets::numbers(&[0.0, 3.0, 0.0], 1).unwrap(), None, None, 2, seed).unwrap()[1]);
    }
}
