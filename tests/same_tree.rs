//! Whatever affects speed alone leaves every bit of the tree, and of its predictions, as it is.

mod common;

use common::{CRITERIA, KERNELS, Problem, SEED, assert_ran, random_limits};
use quickwood::data::{Compressed, Float};
use quickwood::forest::TreeSeries;
use quickwood::support::cpu::Cpu;
use quickwood::support::rng::Rng;
use quickwood::train::params::Kernel;
use quickwood::tree::Rule;
use quickwood::{Control, Criterion, Forest, Matrix, Tree, TreeParams};

/// Gives `check` problems of every kind, with their options and the tree that those grow.
fn for_each_case(seed: u64, has_categories: bool, mut check: impl FnMut(&Problem, &TreeParams, &Tree)) {
    let mut rng = Rng::new(seed);
    for criterion in CRITERIA.into_iter().chain([Criterion::GainRatio]) {
        for n_rows in [3, 20, 60, 150, 400, 400, 1000, 7000] {
            let mut problem = Problem::new(&mut rng, n_rows, criterion, has_categories);
            divide_levels(&mut problem, &mut rng);
            let mut params = random_limits(&mut rng, criterion);
            params.max_features = [1, 3, 99, 99][rng.below(4)];
            params.random_splits = rng.below(5) == 0;
            if problem.n_outputs == 1 && problem.n_classes <= 2 && !has_categories && rng.below(3) == 0 {
                params.monotonic = (0..problem.width).map(|_| rng.below(3) as i8 - 1).collect();
            }
            check(&problem, &params, &problem.fit(&params));
        }
    }
}

/// Breaks the levels of some categories into many, at random, so that the rules for rare levels apply.
fn divide_levels(problem: &mut Problem, rng: &mut Rng) {
    for &feature in &problem.categorical {
        let n_parts = [1, 1, 5, 60][rng.below(4)];
        for cell in problem.cells[feature..].iter_mut().step_by(problem.width) {
            *cell = *cell * n_parts as f64 + rng.below(n_parts) as f64;
        }
    }
}

/// A problem of numeric features and one output, whose rows all weigh 1.
fn unweighted(width: usize, cells: Vec<f64>, y: Vec<f64>, n_classes: usize) -> Problem {
    let weights = vec![1.0; y.len()];
    Problem { width, cells, categorical: vec![], n_outputs: 1, n_classes, y, weights }
}

/// A matrix in sparse form, with a few explicit zeros.
struct SparseCopy {
    shape: [usize; 2],
    by_row: bool,
    starts: Vec<usize>,
    indices: Vec<u32>,
    values: Vec<f64>,
}

impl SparseCopy {
    fn by_row(dense: Matrix<f64>) -> Self {
        Self::new(dense, true)
    }

    fn by_column(dense: Matrix<f64>) -> Self {
        Self::new(dense, false)
    }

    fn new(dense: Matrix<f64>, by_row: bool) -> Self {
        let shape = dense.shape();
        let [n_lines, line_length] = if by_row { shape } else { [shape[1], shape[0]] };
        let mut copy = Self { shape, by_row, starts: vec![0], indices: Vec::new(), values: Vec::new() };
        for line in 0..n_lines {
            for index in 0..line_length {
                let value = if by_row { dense.get(line, index) } else { dense.get(index, line) };
                if value != 0.0 || index % 200 == 0 {
                    copy.indices.push(index as u32);
                    copy.values.push(value);
                }
            }
            copy.starts.push(copy.indices.len());
        }
        copy
    }

    fn matrix(&self) -> Matrix<'_, f64> {
        Matrix::Sparse(
            Compressed::new(self.shape, self.by_row, &self.starts, &self.indices, &self.values).unwrap(),
        )
    }
}

fn fit_sparse(problem: &Problem, params: &TreeParams) -> Tree {
    problem.fit_from(SparseCopy::by_column(problem.matrix()).matrix(), params, Control::SERIAL)
}

/// Fits by the Sweep kernel, and checks that no other ran.
fn fit_swept(problem: &Problem, params: &TreeParams) -> Tree {
    Kernel::take_counts();
    let tree = problem.fit(&TreeParams { kernel: Some(Kernel::Sweep), ..params.clone() });
    let counts = Kernel::take_counts();
    assert_eq!(counts.random_batches, 0);
    for kernel in KERNELS.into_iter().filter(|&kernel| kernel != Kernel::Sweep) {
        assert_eq!(counts.of_kernel(kernel), 0, "{kernel:?} ran in place of a sweep");
    }
    tree
}

/// Fits on one instruction set, and checks that every node was searched with its vectors.
fn fit_on(cpu: Cpu, problem: &Problem, params: &TreeParams) -> Tree {
    Kernel::take_counts();
    let tree = problem.fit(&TreeParams { cpu, ..params.clone() });
    let counts = Kernel::take_counts();
    for (name, vector_bytes) in [("portable", 16), ("avx2", 32), ("avx512", 64)] {
        let n_nodes = counts.nodes_with_vectors_of(vector_bytes);
        if name != cpu.name() {
            assert_eq!(n_nodes, 0, "{name} ran in place of {}", cpu.name());
        } else if tree.n_nodes() > 1 {
            assert_ran(n_nodes, name);
        }
    }
    tree
}

/// The leaf that a row reaches by following the tree's rules one at a time.
fn leaf_of(tree: &Tree, row: &[f64]) -> u32 {
    tree.path(|feature| row[feature]).last().unwrap() as u32
}

fn apply<T: Float>(forest: &Forest, rows: Matrix<T>) -> Vec<u32> {
    forest.ensemble().apply(rows, Control::SERIAL).unwrap()
}

#[test]
fn on_every_kernel_and_cpu() {
    for has_categories in [false, true] {
        let mut n_runs = [0; KERNELS.len()];
        for_each_case(1, has_categories, |problem, params, tree| {
            for (kernel, n_runs) in KERNELS.into_iter().zip(&mut n_runs) {
                Kernel::take_counts();
                let forced = TreeParams { kernel: Some(kernel), ..params.clone() };
                assert!(problem.fit(&forced) == *tree, "{forced:?}");
                *n_runs += Kernel::take_counts().of_kernel(kernel);
            }
            for cpu in Cpu::available() {
                assert!(fit_on(cpu, problem, params) == *tree, "{cpu:?} {params:?}");
            }
        });
        for (kernel, n_runs) in KERNELS.into_iter().zip(n_runs) {
            assert_ran(n_runs, &format!("{kernel:?}"));
        }
    }
}

#[test]
fn in_every_order_of_growth() {
    for_each_case(2, true, |problem, params, tree| {
        let best_first = TreeParams { max_leaf_nodes: Some(1 << 20), ..params.clone() };
        assert!(problem.fit(&best_first) == *tree, "{params:?}");
        let on_threads = quickwood::run(3, |control| Ok(problem.fit_from(problem.matrix(), params, control)));
        assert!(on_threads.unwrap() == *tree, "{params:?}");
    });
}

#[test]
fn when_growth_hands_back_the_rows_of_each_leaf() {
    for_each_case(12, true, |problem, params, _| {
        let features = problem.features(problem.matrix(), Control::SERIAL);
        let targets = problem.targets();
        let in_bag: Vec<u32> = problem.weights.iter().map(|&weight| (weight > 0.0).into()).collect();
        let best_first = TreeParams { max_leaf_nodes: Some(9), ..params.clone() };
        let pruned = TreeParams { ccp_alpha: 0.002, ..params.clone() };
        for (params, n_threads) in [(params, 1), (params, 3), (&best_first, 1), (&pruned, 1)] {
            let fit = |control: Control| {
                TreeSeries::new(Some(&problem.weights))
                    .fit(&features, &targets, &in_bag, params, SEED, control)
            };
            let (tree, leaf_rows) = quickwood::run(n_threads, fit).unwrap();
            assert!(tree == problem.fit(params), "{params:?}");

            let mut expected = vec![Vec::new(); tree.n_nodes()];
            for (row, cells) in problem.cells.chunks(problem.width).enumerate() {
                if problem.weights[row] > 0.0 {
                    tree.path(|feature| cells[feature]).for_each(|node| expected[node].push(row as u32));
                }
            }
            for (node, expected) in expected.iter().enumerate() {
                let mut rows = leaf_rows.of_node(node).to_vec();
                rows.sort_unstable();
                assert!(rows == *expected, "node {node} on {n_threads} threads: {params:?}");
            }
        }
    });
}

#[test]
fn from_sparse_data() {
    for_each_case(3, false, |problem, params, tree| {
        assert!(fit_sparse(problem, params) == *tree, "{params:?}")
    });
}

#[test]
fn whether_rows_walk_together_or_alone() {
    for has_categories in [false, true] {
        for_each_case(4, has_categories, |problem, _, tree| {
            let forest = Forest::from(tree.clone());
            let leaves: Vec<_> = problem.cells.chunks(problem.width).map(|row| leaf_of(tree, row)).collect();
            let sparse = SparseCopy::by_row(problem.matrix());
            for matrix in [problem.matrix(), sparse.matrix()] {
                assert_eq!(
                    quickwood::run(2, |control| forest.ensemble().apply(matrix, control)).unwrap(),
                    leaves
                );
            }
        });
    }
}

#[test]
fn when_rows_are_wide_and_nearly_empty() {
    const N_ROWS: usize = 400;
    const WIDTH: usize = 8200;
    let mut rng = Rng::new(5);
    let mut cell = |feature: usize| match rng.below(if feature < 2 { 5 } else { 2000 }) {
        0 => f64::NAN,
        1..4 => rng.uniform() - 0.3,
        _ => 0.0,
    };
    let cells = (0..N_ROWS * WIDTH).map(|index| cell(index % WIDTH)).collect();
    let problem = unweighted(WIDTH, cells, (0..N_ROWS).map(|row| (row % 3) as f64).collect(), 3);
    let params = TreeParams { max_features: 30, ..TreeParams::new(Criterion::Gini) };
    let tree = problem.fit(&params);
    assert!(fit_sparse(&problem, &params) == tree);

    let forest = Forest::from(tree);
    let leaves = apply(&forest, problem.matrix());
    for n_rows in [1, N_ROWS] {
        let sparse = SparseCopy::by_row(Matrix::from_rows(&problem.cells[..n_rows * WIDTH], WIDTH).unwrap());
        assert_eq!(apply(&forest, sparse.matrix()), leaves[..n_rows]);
    }
}

#[test]
fn when_many_small_trees_are_tried_in_vectors() {
    const N_COPIES: usize = 5;
    let mut rng = Rng::new(6);
    for _ in 0..10 {
        let problem = Problem::new(&mut rng, 700, Criterion::SquaredError, false);
        let tree = problem.fit(&TreeParams { max_depth: 3, ..TreeParams::new(Criterion::SquaredError) });
        // Add rows on and beside the thresholds, where rounding those to `f32` would show.
        let thresholds = (0..tree.n_nodes()).filter_map(|node| match tree.rule(node)? {
            Rule::Threshold { threshold, .. } => Some(threshold as f32),
            Rule::Levels { .. } => None,
        });
        let near = thresholds
            .flat_map(|at| [at.next_down(), at, at.next_up()])
            .flat_map(|at| vec![at; problem.width]);
        let singles: Vec<_> = problem.cells.iter().map(|&cell| cell as f32).chain(near).collect();
        let doubles: Vec<_> = singles.iter().map(|&cell| f64::from(cell)).collect();
        let leaves: Vec<_> =
            doubles.chunks(problem.width).flat_map(|row| [leaf_of(&tree, row); N_COPIES]).collect();
        let forest = Forest::new(vec![Forest::from(tree).trees().next().unwrap(); N_COPIES]).unwrap();
        assert_eq!(apply(&forest, Matrix::from_rows(&singles, problem.width).unwrap()), leaves);
        assert_eq!(apply(&forest, Matrix::from_rows(&doubles, problem.width).unwrap()), leaves);
    }
}

#[test]
fn when_large_nodes_are_streamed() {
    const N_ROWS: usize = 40_000;
    const WIDTH: usize = 24;
    let mut rng = Rng::new(7);
    let mut cell = |feature: usize| match feature {
        _ if feature.is_multiple_of(3) && rng.below(10) == 0 => f64::NAN,
        0..4 => rng.below([5, 256, 300, 700][feature]) as f64 / 100.0,
        _ => rng.uniform().max(if feature == 6 { 0.5 } else { 0.0 }),
    };
    let cells: Vec<_> = (0..N_ROWS * WIDTH).map(|index| cell(index % WIDTH)).collect();
    let signal = |row: &[f64]| row[..7].iter().map(|x| x.min(2.0)).sum::<f64>();
    let y = cells.chunks(WIDTH).map(|row| f64::from(signal(row) > 6.0 + rng.uniform())).collect();
    let problem = unweighted(WIDTH, cells, y, 2);
    for max_features in [1, 5] {
        let params = TreeParams { max_features, max_depth: 5, ..TreeParams::new(Criterion::Gini) };
        let tree = problem.fit(&params);
        assert_ran(Kernel::take_counts().streamed_batches, "streaming");
        assert!(fit_swept(&problem, &params) == tree);
    }
}

#[test]
fn at_every_width_of_row() {
    const N_ROWS: usize = 2500;
    let mut rng = Rng::new(8);
    // Rows on either side of the sizes at which they are read, and their features drawn, in another way.
    for (width, n_distinct) in
        [(31, 200), (33, 200), (64, 2), (64, 200), (65, 2), (65, 200), (40, 900), (130, 900)]
    {
        let mut cell = |feature: usize| match rng.below(if feature.is_multiple_of(5) { 900 } else { 20 }) {
            0 if feature.is_multiple_of(7) => f64::NAN,
            0..19 => rng.below(n_distinct) as f64,
            _ => 0.0,
        };
        let cells: Vec<_> = (0..N_ROWS * width).map(|index| cell(index % width)).collect();
        let signal = |row: &[f64]| (row[1] + row[width - 1]) as usize * 2 / n_distinct;
        let y: Vec<_> = cells.chunks(width).map(|row| (signal(row) + rng.below(5) / 4) as f64).collect();
        for (criterion, n_classes, max_features) in
            [(Criterion::Gini, 5, 6), (Criterion::SquaredError, 0, width)]
        {
            let problem = unweighted(width, cells.clone(), y.clone(), n_classes);
            let params = TreeParams { max_features, ..TreeParams::new(criterion) };
            let tree = fit_sparse(&problem, &params);
            for cpu in Cpu::available() {
                assert!(fit_on(cpu, &problem, &params) == tree, "{width} {cpu:?} {params:?}");
            }
        }
    }
}

#[test]
fn when_one_class_is_rare() {
    const N_ROWS: usize = 9000;
    let mut rng = Rng::new(9);
    let mut n_refined = 0;
    for criterion in [Criterion::Gini, Criterion::Entropy].repeat(4) {
        let features = Problem::new(&mut rng, N_ROWS, criterion, false);
        let y = (0..N_ROWS).map(|_| f64::from(rng.below(300) == 0)).collect();
        let problem = Problem { n_outputs: 1, n_classes: 2, y, ..features };
        let params = TreeParams::new(criterion);
        let tree = problem.fit(&params);
        n_refined += Kernel::take_counts().refined_features;
        assert!(fit_swept(&problem, &params) == tree);
    }
    assert_ran(n_refined, "refining");
}

#[test]
fn when_walks_of_several_trees_meet_sets_of_every_size() {
    const N_ROWS: usize = 700;
    const N_TREES: usize = 300;
    const N_LEVELS: [usize; 5] = [6, 61, 90, 3000, 50];
    let width = N_LEVELS.len();
    let mut rng = Rng::new(10);
    let mut cell = |n_levels: usize| if rng.below(9) == 0 { f64::NAN } else { rng.below(n_levels) as f64 };
    let cells: Vec<_> = (0..N_ROWS).flat_map(|_| N_LEVELS.map(&mut cell)).collect();
    let y = cells.chunks(width).map(|row| row.iter().map(|x| (x * 7.0).sin().max(0.0)).sum()).collect();
    let problem = Problem { categorical: vec![0, 1, 2, 3], ..unweighted(width, cells, y, 0) };
    let grow = |max_features: usize| {
        Forest::from(problem.fit(&TreeParams { max_features, ..TreeParams::new(Criterion::SquaredError) }))
    };
    let forest = Forest::join([1, 2, 5].map(grow).iter().cycle().take(N_TREES)).unwrap();
    let unseen: Vec<_> = problem.cells.iter().map(|cell| cell + rng.below(3) as f64).collect();
    let leaves =
        |row: &[f64]| -> Vec<_> { (0..N_TREES).map(|tree| leaf_of(forest.tree(tree), row)).collect() };
    for n_rows in [1, 2, 100, N_ROWS] {
        let rows = &unseen[..width * n_rows];
        let expected: Vec<_> = rows.chunks(width).flat_map(leaves).collect();
        assert_eq!(apply(&forest, Matrix::from_rows(rows, width).unwrap()), expected);
    }
}

#[test]
fn when_random_cuts_fall_among_many_values() {
    let mut rng = Rng::new(11);
    let mut n_batches = 0;
    for _ in 0..6 {
        let problem = Problem::new(&mut rng, 5000, Criterion::SquaredError, false);
        let params = TreeParams { random_splits: true, ..TreeParams::new(Criterion::SquaredError) };
        let tree = problem.fit(&params);
        n_batches += Kernel::take_counts().random_batches;
        // The rows that reach a leaf by their values are as many as were put there by their ranks.
        let mut n_unmatched = tree.node_stats().rows;
        for (row, &weight) in problem.cells.chunks(problem.width).zip(&problem.weights) {
            n_unmatched[leaf_of(&tree, row) as usize] -= u32::from(weight > 0.0);
        }
        assert!((0..tree.n_nodes()).all(|node| tree.children(node).is_some() || n_unmatched[node] == 0));
        assert!(fit_swept(&problem, &params) == tree);
    }
    assert_ran(n_batches, "scoring random cuts in batches");
}
