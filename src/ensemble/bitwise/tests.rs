//! Every CPU's kernels, on every form of matrix, against a plain walk of each row.

use std::sync::Arc;

use super::reader::Form;
use super::tables::Tables;
use super::trees::SmallTrees;
use super::{Reader, Runs};
use crate::data::{Compressed, Dense, Float, Matrix, Outputs};
use crate::ensemble::{Member, Voting};
use crate::support::cpu::Cpu;
use crate::support::parallel::Control;
use crate::support::rng::Rng;
use crate::tree::{Criterion, LeafKind, Rule, Shape, Summary, Tree, TreeBuilder};

/// More than one vector has lanes.
const N_FEATURES: usize = 21;
/// A tile, a word and a few more.
const N_ROWS: usize = 512 + 64 + 5;
const CHANNELS: usize = 3;
/// This feature has sets of levels, and thresholds too.
const CATEGORY: usize = 2;
/// This one has so many thresholds that it is searched.
const CROWDED: usize = 19;

/// A value or a threshold. They often tie, and half the tenths lie between two values of `f32`.
fn random_number(feature: usize, rng: &mut Rng) -> f64 {
    const EXTREMES: [f64; 6] = [f64::NEG_INFINITY, -1e300, -0.0, 0.0, 1e300, f64::INFINITY];
    match feature {
        CATEGORY => rng.below(90) as f64,
        _ if rng.below(10) == 0 => EXTREMES[rng.below(EXTREMES.len())],
        CROWDED => (rng.below(800) as f64 - 400.0) / 10.0,
        _ => (rng.below(20) as f64 - 10.0) / 10.0,
    }
}

fn random_rule(rng: &mut Rng) -> Rule {
    let feature = [CATEGORY, CROWDED, CROWDED, rng.below(N_FEATURES)][rng.below(4)];
    if feature == CATEGORY && rng.below(4) > 0 {
        let n_levels = [0, 5, 80][rng.below(3)];
        return Rule::Levels { feature, left: (0..n_levels).filter(|_| rng.below(2) == 0).collect() };
    }
    Rule::Threshold { feature, threshold: random_number(feature, rng), missing_left: rng.below(2) == 0 }
}

fn scores(channels: usize) -> Shape {
    Shape { n_features: N_FEATURES, outputs: Outputs::Numbers(channels), leaf_kind: LeafKind::Scores }
}

fn random_tree(n_leaves: usize, width: usize, rng: &mut Rng) -> Arc<Tree> {
    let mut builder = TreeBuilder::new(Arc::new(scores(width)), Criterion::SquaredError);
    let mut waiting = vec![n_leaves];
    while let Some(n_leaves) = waiting.pop() {
        let values = (0..width as u32).map(|channel| (channel, rng.uniform() - 0.5)).collect();
        let summary = Summary { rows: 1, weight: 1.0, impurity: 0.0, values };
        if n_leaves == 1 {
            builder.leaf(&summary);
        } else {
            builder.split(&random_rule(rng), Some(&summary));
            let on_left = 1 + rng.below(n_leaves - 1);
            waiting.extend([n_leaves - on_left, on_left]);
        }
    }
    Arc::new(builder.finish(1.0).unwrap())
}

fn random_members(width: usize, max_leaves: usize) -> Vec<Member> {
    let mut rng = Rng::new(width as u64);
    let sizes = [1, 2, 3, 8, 31, 31, 32, 33, 50, max_leaves - 1, max_leaves]
        .map(|size| max_leaves.min(size))
        .repeat(3);
    let member = |n_leaves| {
        let tree = random_tree(n_leaves, width, &mut rng);
        Member { tree, first_channel: rng.below(CHANNELS + 1 - width) }
    };
    sizes.into_iter().map(member).collect()
}

/// Copies of a tree whose one split sends these levels left.
fn stumps(left: Vec<u32>, n_trees: usize) -> Vec<Member> {
    let summary = |value| Summary { rows: 1, weight: 1.0, impurity: 0.0, values: vec![(0, value)] };
    let mut builder = TreeBuilder::new(Arc::new(scores(1)), Criterion::SquaredError);
    builder.split(&Rule::Levels { feature: CATEGORY, left }, Some(&summary(0.0)));
    builder.leaf(&summary(1.0));
    builder.leaf(&summary(2.0));
    vec![Member { tree: Arc::new(builder.finish(1.0).unwrap()), first_channel: 0 }; n_trees]
}

fn random_cells() -> Vec<f64> {
    let mut rng = Rng::new(5);
    let cell = |index| match rng.below(10) {
        0 => f64::NAN,
        1 | 2 => 0.0,
        _ => random_number(index % N_FEATURES, &mut rng),
    };
    (0..N_ROWS * N_FEATURES).map(cell).collect()
}

fn check<T: Float>(members: &[Member], matrix: Matrix<T>) {
    // Neither the run nor the rows start at the beginning.
    let run = 1..members.len();
    let rows = 2..N_ROWS;
    let mut expected_leaves = vec![vec![0; rows.len()]; members.len()];
    let mut expected_sums = vec![0.25; rows.len() * CHANNELS];
    for index in run.clone() {
        let Member { tree, first_channel } = &members[index];
        for (position, row) in rows.clone().enumerate() {
            let leaf = tree.path(|feature| matrix.get(row, feature)).last().unwrap();
            expected_leaves[index][position] = leaf as u32;
            Voting::Soft.add(tree, leaf, &mut expected_sums[position * CHANNELS + first_channel..]);
        }
    }
    let small = Arc::new(SmallTrees::new(members, run, Voting::Soft));
    let mut forms = vec![Form::Tiles(Arc::clone(&small))];
    if members.iter().all(|member| member.tree.n_leaves() <= 64) {
        forms.push(Form::Tables(Arc::new(Tables::new(small).unwrap())));
    }
    for (form, cpu) in forms.iter().flat_map(|form| Cpu::available().into_iter().map(move |cpu| (form, cpu)))
    {
        let mut reader = Reader::new(form, matrix, cpu);
        let mut sums = vec![0.25; expected_sums.len()];
        reader.add_values(rows.clone(), &mut sums, CHANNELS, Control::SERIAL).unwrap();
        assert!(sums == expected_sums, "{}", cpu.name());
        let mut leaves = vec![vec![0; rows.len()]; members.len()];
        let record = |index: usize, start: usize, found: &[u32]| {
            leaves[index][start..][..found.len()].copy_from_slice(found);
        };
        reader.visit_leaves(rows.clone(), Control::SERIAL, record).unwrap();
        assert!(leaves == expected_leaves, "{}", cpu.name());
    }
}

fn check_every_layout<T: Float>(members: &[Member], cells: &[T]) {
    let shape = [N_ROWS, N_FEATURES];
    let by_column: Vec<_> =
        (0..cells.len()).map(|at| cells[at % N_ROWS * N_FEATURES + at / N_ROWS]).collect();
    let upside_down = Dense::new(cells, cells.len() - N_FEATURES, shape, [-(N_FEATURES as isize), 1]);
    check(members, Matrix::from_rows(cells, N_FEATURES).unwrap());
    check(members, Matrix::Dense(Dense::new(&by_column, 0, shape, [1, N_ROWS as isize]).unwrap()));
    check(members, Matrix::Dense(upside_down.unwrap()));
    let mut starts = vec![0];
    let mut indices = Vec::new();
    let mut values = Vec::new();
    for row in cells.chunks(N_FEATURES) {
        // The zeros of the first feature are stored.
        for (feature, &value) in
            (0..).zip(row).filter(|&(feature, &value)| feature == 0 || value != T::default())
        {
            indices.push(feature);
            values.push(value);
        }
        starts.push(values.len());
    }
    check(members, Matrix::Sparse(Compressed::new(shape, true, &starts, &indices, &values).unwrap()));
}

#[test]
fn the_leaves_and_sums_are_those_of_a_plain_walk() {
    let cells = random_cells();
    let narrow: Vec<_> = cells.iter().map(|&cell| cell as f32).collect();
    for (width, max_leaves) in [(1, 256), (1, 64), (2, 32)] {
        let members = random_members(width, max_leaves);
        check_every_layout(&members, &cells);
        check_every_layout(&members, &narrow);
    }
}

#[test]
fn a_form_is_made_once_calls_have_repaid_it_and_a_forest_never_keeps_it() {
    let mut rng = Rng::new(1);
    let members: Vec<_> =
        (0..100).map(|_| Member { tree: random_tree(31, 1, &mut rng), first_channel: 0 }).collect();
    let cells = random_cells().repeat(8);
    let choose = |runs: &Runs, n_rows: usize| {
        let matrix = Matrix::from_rows(&cells[..n_rows * N_FEATURES], N_FEATURES).unwrap();
        runs.choose(&members, Voting::Soft, &matrix).pop()
    };
    let booster = Runs::new(&scores(1));
    assert!(choose(&booster, 64).is_none());
    let Some(Form::Tiles(made)) = (0..1000).find_map(|_| choose(&booster, 64)) else { panic!("no tiles") };
    assert!(matches!(choose(&booster.clone(), 512), Some(Form::Tiles(kept)) if Arc::ptr_eq(&made, &kept)));
    assert!(choose(&booster, 1).is_none());
    assert!(matches!((0..100_000).find_map(|_| choose(&booster, 1)), Some(Form::Tables(_))));

    let forest = Runs::new(&Shape::of_targets(N_FEATURES, Outputs::Numbers(1)));
    assert!(matches!(choose(&forest, 8 * N_ROWS), Some(Form::Tiles(made)) if Arc::strong_count(&made) == 1));
}

#[test]
fn trees_that_are_lone_leaves_need_no_column() {
    let members = vec![Member { tree: random_tree(1, 1, &mut Rng::new(1)), first_channel: 1 }; 3];
    check_every_layout(&members, &random_cells());
}

#[test]
fn empty_sets_send_every_row_right() {
    check_every_layout(&stumps(Vec::new(), 3), &random_cells());
}

#[test]
fn tables_that_would_be_too_large_are_not_made() {
    let members = stumps(vec![50_000], 400);
    assert!(Tables::new(Arc::new(SmallTrees::new(&members, 0..400, Voting::Soft))).is_none());
}

#[test]
fn a_set_with_a_huge_level_is_left_to_the_walk() {
    let members = stumps(vec![u32::MAX], 100);
    let cells = random_cells();
    let matrix = Matrix::from_rows(&cells, N_FEATURES).unwrap();
    assert!(Runs::new(&scores(1)).choose(&members, Voting::Soft, &matrix).is_empty());
}
