//! What affects speed alone leaves every bit of the tree, and of its predictions, as it is.

mod common;

use common::{CRITERIA, Problem, limits};
use quickwood::data::Compressed;
use quickwood::support::cpu::Cpu;
use quickwood::support::rng::Rng;
use quickwood::train::params::Kernel;
use quickwood::{Control, Criterion, Forest, Matrix, Tree, TreeParams};

/// Gives `check` problems of every kind, with their options and the tree that those grow.
fn for_each_case(seed: u64, has_categories: bool, check: impl Fn(&Problem, &TreeParams, &Tree)) {
    let mut rng = Rng::new(seed);
    for criterion in CRITERIA.into_iter().chain([Criterion::GainRatio]) {
        for n_rows in [3, 20, 60, 150, 400, 400, 1000, 7000] {
            let mut problem = Problem::new(&mut rng, n_rows, criterion, has_categories);
            divide_levels(&mut problem, &mut rng);
            let mut params = limits(&mut rng, criterion);
            (params.max_features, params.random_splits) = ([1, 3, 99, 99][rng.below(4)], rng.below(5) == 0);
            if problem.n_outputs == 1 && problem.n_classes <= 2 && !has_categories && rng.below(3) == 0 {
                params.monotonic = (0..problem.width).map(|_| rng.below(3) as i8 - 1).collect();
            }
            check(&problem, &params, &problem.fit(problem.matrix(), &params, Control::SERIAL));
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

/// The stored entries of a problem's cells, by row or by column.
fn compress(problem: &Problem, by_row: bool) -> (Vec<usize>, Vec<u32>, Vec<f64>) {
    let (mut starts, mut indices, mut values) = (vec![0], Vec::new(), Vec::new());
    let [n_rows, width] = problem.matrix().shape();
    for line in 0..if by_row { n_rows } else { width } {
        for index in 0..if by_row { width } else { n_rows } {
            let value =
                if by_row { problem.matrix().get(line, index) } else { problem.matrix().get(index, line) };
            if value != 0.0 || index % 200 == 0 {
                indices.push(index as u32);
                values.push(value);
            }
        }
        starts.push(indices.len());
    }
    (starts, indices, values)
}

#[test]
fn on_every_kernel_and_cpu() {
    for has_categories in [false, true] {
        for_each_case(1, has_categories, |problem, params, tree| {
            let kernels =
                [Kernel::Count, Kernel::Compare, Kernel::Network, Kernel::Bound, Kernel::Sweep].map(Some);
            let variants = kernels.into_iter().map(|kernel| TreeParams { kernel, ..params.clone() });
            for params in
                variants.chain(Cpu::available().into_iter().map(|cpu| TreeParams { cpu, ..params.clone() }))
            {
                assert!(problem.fit(problem.matrix(), &params, Control::SERIAL) == *tree, "{params:?}");
            }
        });
    }
}

#[test]
fn in_every_order_of_growth() {
    for_each_case(2, true, |problem, params, tree| {
        let best_first = TreeParams { max_leaf_nodes: Some(1 << 20), ..params.clone() };
        assert!(problem.fit(problem.matrix(), &best_first, Control::SERIAL) == *tree, "{params:?}");
        let shared = quickwood::run(3, |control| Ok(problem.fit(problem.matrix(), params, control)));
        assert!(shared.unwrap() == *tree, "{params:?}");
    });
}

#[test]
fn from_sparse_data() {
    for_each_case(3, false, |problem, params, tree| {
        let (starts, indices, values) = compress(problem, false);
        let sparse = Compressed::new(problem.matrix().shape(), false, &starts, &indices, &values).unwrap();
        assert!(problem.fit(Matrix::Sparse(sparse), params, Control::SERIAL) == *tree, "{params:?}");
    });
}

#[test]
fn whether_rows_walk_together_or_alone() {
    for has_categories in [false, true] {
        for_each_case(4, has_categories, |problem, _, tree| {
            let (forest, dense) = (Forest::from(tree.clone()), problem.matrix());
            let leaf = |row: usize| tree.path(|feature| dense.get(row, feature)).last().unwrap() as u32;
            let leaves: Vec<_> = (0..dense.shape()[0]).map(leaf).collect();
            let (starts, indices, values) = compress(problem, true);
            let sparse =
                Matrix::Sparse(Compressed::new(dense.shape(), true, &starts, &indices, &values).unwrap());
            for matrix in [dense, sparse] {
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
    let (mut rng, n_rows, width) = (Rng::new(5), 400, 8200);
    let mut cell = |feature: usize| match rng.below(if feature < 2 { 5 } else { 2000 }) {
        0 => f64::NAN,
        1..4 => rng.uniform() - 0.3,
        _ => 0.0,
    };
    let cells: Vec<_> = (0..n_rows * width).map(|index| cell(index % width)).collect();
    let (y, weights) = ((0..n_rows).map(|row| (row % 3) as f64).collect(), vec![1.0; n_rows]);
    let problem = Problem { width, cells, categorical: vec![], n_outputs: 1, n_classes: 3, y, weights };
    let params = TreeParams { max_features: 30, ..TreeParams::new(Criterion::Gini) };
    let tree = problem.fit(problem.matrix(), &params, Control::SERIAL);
    let (starts, indices, values) = compress(&problem, false);
    let by_column = Compressed::new([n_rows, width], false, &starts, &indices, &values).unwrap();
    assert!(problem.fit(Matrix::Sparse(by_column), &params, Control::SERIAL) == tree);

    let (forest, (starts, indices, values)) = (Forest::from(tree), compress(&problem, true));
    let leaves = forest.ensemble().apply(problem.matrix(), Control::SERIAL).unwrap();
    for n_rows in [1, n_rows] {
        let (starts, stored) = (&starts[..=n_rows], starts[n_rows]);
        let by_row =
            Compressed::new([n_rows, width], true, starts, &indices[..stored], &values[..stored]).unwrap();
        assert_eq!(
            forest.ensemble().apply(Matrix::Sparse(by_row), Control::SERIAL).unwrap(),
            leaves[..n_rows]
        );
    }
}

#[test]
fn when_many_small_trees_are_tried_in_vectors() {
    let mut rng = Rng::new(6);
    for _ in 0..10 {
        let problem = Problem::new(&mut rng, 700, Criterion::SquaredError, false);
        let params = TreeParams { max_depth: 3, ..TreeParams::new(Criterion::SquaredError) };
        let tree = problem.fit(problem.matrix(), &params, Control::SERIAL);
        // Rows on and beside the thresholds, where rounding those to `f32` would show.
        let thresholds = (0..tree.n_nodes()).filter_map(|node| match tree.rule(node)? {
            quickwood::tree::Rule::Threshold { threshold, .. } => Some(threshold as f32),
            quickwood::tree::Rule::Levels { .. } => None,
        });
        let near = thresholds
            .flat_map(|at| [at.next_down(), at, at.next_up()])
            .flat_map(|at| vec![at; problem.width]);
        let singles: Vec<_> = problem.cells.iter().map(|&cell| cell as f32).chain(near).collect();
        let doubles: Vec<_> = singles.iter().map(|&cell| f64::from(cell)).collect();
        let leaf = |row: &[f64]| tree.path(|feature| row[feature]).last().unwrap() as u32;
        let leaves: Vec<_> = doubles.chunks(problem.width).flat_map(|row| [leaf(row); 5]).collect();
        let forest = Forest::new(vec![Forest::from(tree).trees().next().unwrap(); 5]).unwrap();
        assert_eq!(
            forest
                .ensemble()
                .apply(Matrix::from_rows(&singles, problem.width).unwrap(), Control::SERIAL)
                .unwrap(),
            leaves
        );
        assert_eq!(
            forest
                .ensemble()
                .apply(Matrix::from_rows(&doubles, problem.width).unwrap(), Control::SERIAL)
                .unwrap(),
            leaves
        );
    }
}

#[test]
fn when_large_nodes_read_coarse_columns() {
    let (mut rng, n_rows, width) = (Rng::new(7), 40_000, 24);
    let mut cell = |feature: usize| match feature {
        _ if feature.is_multiple_of(3) && rng.below(10) == 0 => f64::NAN,
        0..4 => rng.below([5, 256, 300, 700][feature]) as f64 / 100.0,
        _ => rng.uniform().max(if feature == 6 { 0.5 } else { 0.0 }),
    };
    let cells: Vec<_> = (0..n_rows * width).map(|index| cell(index % width)).collect();
    let y = cells
        .chunks(width)
        .map(|row| f64::from(row[..7].iter().map(|x| x.min(2.0)).sum::<f64>() > 6.0 + rng.uniform()));
    let (y, weights) = (y.collect(), vec![1.0; n_rows]);
    let problem = Problem { width, cells, categorical: vec![], n_outputs: 1, n_classes: 2, y, weights };
    for max_features in [1, 5] {
        let params = TreeParams { max_features, max_depth: 5, ..TreeParams::new(Criterion::Gini) };
        let swept = TreeParams { kernel: Some(Kernel::Sweep), ..params.clone() };
        assert!(
            problem.fit(problem.matrix(), &params, Control::SERIAL)
                == problem.fit(problem.matrix(), &swept, Control::SERIAL)
        );
    }
}

#[test]
fn at_every_width_of_row() {
    let mut rng = Rng::new(8);
    // Rows on either side of the sizes at which they are read, and their features drawn, in another way.
    for (width, distinct) in
        [(31, 200), (33, 200), (64, 2), (64, 200), (65, 2), (65, 200), (40, 900), (130, 900)]
    {
        let mut cell = |feature: usize| match rng.below(if feature.is_multiple_of(5) { 900 } else { 20 }) {
            0 if feature.is_multiple_of(7) => f64::NAN,
            0..19 => rng.below(distinct) as f64,
            _ => 0.0,
        };
        let cells: Vec<_> = (0..2500 * width).map(|index| cell(index % width)).collect();
        let y = cells
            .chunks(width)
            .map(|row| ((row[1] + row[width - 1]) as usize * 2 / distinct + rng.below(5) / 4) as f64);
        let (y, weights) = (y.collect(), vec![1.0; 2500]);
        for (criterion, n_classes, max_features) in
            [(Criterion::Gini, 5, 6), (Criterion::SquaredError, 0, width)]
        {
            let (cells, y, weights) = (cells.clone(), Vec::clone(&y), weights.clone());
            let problem = Problem { width, cells, categorical: vec![], n_outputs: 1, n_classes, y, weights };
            let params = TreeParams { max_features, ..TreeParams::new(criterion) };
            let (starts, indices, values) = compress(&problem, false);
            let sparse = Compressed::new([2500, width], false, &starts, &indices, &values).unwrap();
            let tree = problem.fit(Matrix::Sparse(sparse), &params, Control::SERIAL);
            for cpu in Cpu::available() {
                let params = TreeParams { cpu, ..params.clone() };
                assert!(
                    problem.fit(problem.matrix(), &params, Control::SERIAL) == tree,
                    "{width} {params:?}"
                );
            }
        }
    }
}

#[test]
fn when_one_class_is_rare() {
    let mut rng = Rng::new(9);
    for criterion in [Criterion::Gini, Criterion::Entropy].repeat(4) {
        let mut problem = Problem::new(&mut rng, 9000, criterion, false);
        (problem.n_outputs, problem.n_classes) = (1, 2);
        problem.y = (0..9000).map(|_| f64::from(rng.below(300) == 0)).collect();
        let swept = TreeParams { kernel: Some(Kernel::Sweep), ..TreeParams::new(criterion) };
        let trees = [&TreeParams::new(criterion), &swept]
            .map(|params| problem.fit(problem.matrix(), params, Control::SERIAL));
        assert!(trees[0] == trees[1]);
    }
}

#[test]
fn when_walks_of_several_trees_meet_sets_of_every_size() {
    let (mut rng, n_rows) = (Rng::new(10), 700);
    let mut cell = |levels: usize| if rng.below(9) == 0 { f64::NAN } else { rng.below(levels) as f64 };
    let cells: Vec<_> = (0..n_rows).flat_map(|_| [6, 61, 90, 3000, 50].map(&mut cell)).collect();
    let y = cells.chunks(5).map(|row| row.iter().map(|x| (x * 7.0).sin().max(0.0)).sum()).collect();
    let problem = Problem {
        width: 5,
        cells,
        categorical: vec![0, 1, 2, 3],
        n_outputs: 1,
        n_classes: 0,
        y,
        weights: vec![1.0; n_rows],
    };
    let grow = |max_features: usize| {
        let params = TreeParams { max_features, ..TreeParams::new(Criterion::SquaredError) };
        Forest::from(problem.fit(problem.matrix(), &params, Control::SERIAL))
    };
    let forest = Forest::join([1, 2, 5].map(grow).iter().cycle().take(300)).unwrap();
    let unseen: Vec<_> = problem.cells.iter().map(|cell| cell + rng.below(3) as f64).collect();
    for n_rows in [1, 2, 100, n_rows] {
        let leaves = |row: &[f64]| -> Vec<_> {
            (0..300)
                .map(|tree| forest.tree(tree).path(|feature| row[feature]).last().unwrap() as u32)
                .collect()
        };
        let (rows, expected): (_, Vec<_>) =
            (&unseen[..5 * n_rows], unseen.chunks(5).take(n_rows).flat_map(leaves).collect());
        assert_eq!(
            forest.ensemble().apply(Matrix::from_rows(rows, 5).unwrap(), Control::SERIAL).unwrap(),
            expected
        );
    }
}

#[test]
fn when_random_cuts_fall_among_many_values() {
    let mut rng = Rng::new(11);
    for _ in 0..6 {
        let problem = Problem::new(&mut rng, 5000, Criterion::SquaredError, false);
        let params = TreeParams { random_splits: true, ..TreeParams::new(Criterion::SquaredError) };
        let tree = problem.fit(problem.matrix(), &params, Control::SERIAL);
        // The rows that reach a leaf by their values are those that were put there by their ranks.
        let (leaves, mut rows) = (
            Forest::from(tree.clone()).ensemble().apply(problem.matrix(), Control::SERIAL).unwrap(),
            tree.node_stats().rows,
        );
        leaves
            .iter()
            .zip(&problem.weights)
            .for_each(|(&leaf, &weight)| rows[leaf as usize] -= u32::from(weight > 0.0));
        assert!((0..tree.n_nodes()).all(|node| tree.children(node).is_some() || rows[node] == 0));
        let swept = TreeParams { kernel: Some(Kernel::Sweep), ..params };
        assert!(problem.fit(problem.matrix(), &swept, Control::SERIAL) == tree);
    }
}
