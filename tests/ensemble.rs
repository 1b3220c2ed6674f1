//! Boosters and mixed sums, built by hand, against answers that follow from the definitions.
//!
//! Each model is first written as plain nested nodes, which one recursive function evaluates.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use quickwood::data::{FeatureOptions, Outputs};
use quickwood::ensemble::{Alignment, Head, Link, Member};
use quickwood::support::rng::Rng;
use quickwood::tree::{LeafKind, Rule, Shape, Summary, TreeBuilder};
use quickwood::{
    Bagging, Control, Criterion, Ensemble, Error, Features, Forest, Matrix, Sampling, Targets, Tree,
    TreeParams, Voting,
};

const N_FEATURES: usize = 4;
/// The last feature is a category, with too many levels for every set of them to fit in a node.
const CATEGORY: usize = 3;
const N_LEVELS: usize = 70;
const SERIAL: Control = Control::SERIAL;

type Row = [f64; N_FEATURES];
/// Which features are known. At a split on any other, a row goes both ways.
type Known = [bool; N_FEATURES];
const ALL_KNOWN: Known = [true; N_FEATURES];

/// A node of a tree, in the plainest form.
struct PlainNode {
    weight: f64,
    impurity: f64,
    values: Vec<f64>,
    split: Option<(Rule, Box<[PlainNode; 2]>)>,
}

impl PlainNode {
    /// A tree of scores. A split's values have nothing to do with its children's, as in a penalised tree.
    fn random(depth: usize, channels: usize, rng: &mut Rng) -> Self {
        let values = (0..channels).map(|_| rng.uniform() - 0.5).collect();
        if depth == 0 {
            return Self { weight: 0.5 + 5.0 * rng.uniform(), impurity: 0.0, values, split: None };
        }
        let rule = match rng.below(N_FEATURES) {
            CATEGORY => {
                let end = if rng.below(2) == 0 { N_LEVELS } else { N_LEVELS / 2 };
                Rule::Levels {
                    feature: CATEGORY,
                    left: (0..end as u32).filter(|_| rng.below(2) == 0).collect(),
                }
            }
            feature => Rule::Threshold { feature, threshold: eighth(rng), missing_left: rng.below(2) == 0 },
        };
        let children = [0, 1].map(|_| {
            let child_depth = if rng.below(5) == 0 { 0 } else { depth - 1 };
            Self::random(child_depth, channels, rng)
        });
        let weight = children[0].weight + children[1].weight;
        Self { weight, impurity: depth as f64, values, split: Some((rule, Box::new(children))) }
    }

    /// A copy of a fitted tree's subtree.
    fn of(tree: &Tree, node: usize) -> Self {
        let channels = tree.shape().outputs.channels();
        let stats = tree.node_stats();
        let children =
            tree.children(node).map(|children| Box::new(children.map(|child| Self::of(tree, child))));
        Self {
            weight: stats.weights[node],
            impurity: stats.impurities[node],
            values: tree.node_values().unwrap()[node * channels..][..channels].to_vec(),
            split: tree.rule(node).zip(children),
        }
    }

    fn to_tree(&self) -> Arc<Tree> {
        let shape = shape_of_scores(Outputs::Numbers(self.values.len()));
        let mut builder = TreeBuilder::new(shape, Criterion::SquaredError);
        self.push_to(&mut builder);
        Arc::new(builder.finish(1.0).unwrap())
    }

    fn push_to(&self, builder: &mut TreeBuilder) {
        let values = (0..).zip(self.values.iter().copied()).collect();
        let summary = Summary { rows: 1, weight: self.weight, impurity: self.impurity, values };
        let Some((rule, children)) = &self.split else { return builder.leaf(&summary) };
        builder.split(rule, Some(&summary));
        children.iter().for_each(|child| child.push_to(builder));
    }

    fn depth_first(&self) -> Vec<&Self> {
        let children = self.split.iter().flat_map(|(_, children)| children.iter());
        std::iter::once(self).chain(children.flat_map(Self::depth_first)).collect()
    }

    /// The mean value of one channel, given the known features of a row.
    fn expected(&self, row: &Row, known: Known, channel: usize) -> f64 {
        let Some((rule, children)) = &self.split else { return self.values[channel] };
        if !known[rule.feature()] {
            let weighted = children.iter().map(|child| child.weight * child.expected(row, known, channel));
            return weighted.sum::<f64>() / self.weight;
        }
        let value = row[rule.feature()];
        let goes_left = match rule {
            Rule::Threshold { missing_left, .. } if value.is_nan() => *missing_left,
            Rule::Threshold { threshold, .. } => value <= *threshold,
            Rule::Levels { left, .. } => left.iter().any(|&level| f64::from(level) == value),
        };
        children[usize::from(!goes_left)].expected(row, known, channel)
    }
}

/// An ensemble, and the same trees in plain form.
struct Case {
    name: &'static str,
    ensemble: Ensemble,
    trees: Vec<PlainNode>,
}

impl Case {
    /// Trees of one score each, which add to these channels in turn.
    fn booster(name: &'static str, outputs: Outputs, channels: &[usize], head: Head) -> Self {
        let mut rng = Rng::new(name.len() as u64);
        // The second tree is a lone leaf.
        let depths = [4, 0, 3, 4, 1, 3];
        let trees: Vec<_> = depths.iter().map(|&depth| PlainNode::random(depth, 1, &mut rng)).collect();
        let member = |(tree, &first_channel): (&PlainNode, _)| Member { tree: tree.to_tree(), first_channel };
        let members = trees.iter().zip(channels.iter().cycle()).map(member).collect();
        Self { name, ensemble: Ensemble::new(shape_of_scores(outputs), members, head).unwrap(), trees }
    }

    /// Two outputs, of two classes and three. A forest's trees add their shares to the second, and boosted trees of two
    /// scores each add to either.
    fn mixed() -> Self {
        let mut rng = Rng::new(7);
        let mut members = Vec::new();
        let mut trees = Vec::new();
        for bagged in forest(3).trees().chain(forest(2).trees()) {
            trees.push(PlainNode::of(&bagged.tree, 0));
            members.push(Member { tree: bagged.tree, first_channel: 2 });
        }
        for first_channel in [0, 3] {
            let tree = PlainNode::random(3, 2, &mut rng);
            members.push(Member { tree: tree.to_tree(), first_channel });
            trees.push(tree);
        }
        let head = Head { divisor: 2.5, ..Head::sum(vec![0.1, -0.2, 0.3, 0.0, -0.4], Link::Softmax) };
        let ensemble = Ensemble::new(shape_of_scores(Outputs::Classes(vec![2, 3])), members, head).unwrap();
        Self { name: "mixed", ensemble, trees }
    }

    fn channels(&self) -> usize {
        self.ensemble.shape().outputs.channels()
    }

    fn raw_scores(&self, row: &Row, known: Known) -> Vec<f64> {
        let head = self.ensemble.head();
        let mut scores = head.bias.clone();
        scores.resize(self.channels(), 0.0);
        for (tree, member) in self.trees.iter().zip(self.ensemble.members()) {
            for channel in 0..tree.values.len() {
                scores[member.first_channel + channel] += tree.expected(row, known, channel) / head.divisor;
            }
        }
        scores
    }

    fn prediction(&self, row: &Row) -> Vec<f64> {
        let scores = self.raw_scores(row, ALL_KNOWN);
        let exponentials: Vec<_> = scores.iter().map(|score| score.exp()).collect();
        let shares =
            |classes: &[f64]| classes.iter().map(|own| own / classes.iter().sum::<f64>()).collect::<Vec<_>>();
        match self.ensemble.head().link {
            Link::Identity => scores,
            Link::Exp => exponentials,
            Link::Softmax => {
                self.ensemble.shape().outputs.spans().flat_map(|span| shares(&exponentials[span])).collect()
            }
        }
    }

    /// A row's Shapley values, by feature and channel, from every set of features.
    fn shapley_values(&self, row: &Row) -> Vec<f64> {
        let factorial = |n: usize| (1..=n).product::<usize>() as f64;
        let scores =
            |set: usize| self.raw_scores(row, std::array::from_fn(|feature| set >> feature & 1 == 1));
        let mut values = vec![0.0; N_FEATURES * self.channels()];
        for (feature, values) in values.chunks_mut(self.channels()).enumerate() {
            for others in (0..1usize << N_FEATURES).filter(|set| set >> feature & 1 == 0) {
                let size = others.count_ones() as usize;
                let weight = factorial(size) * factorial(N_FEATURES - size - 1) / factorial(N_FEATURES);
                for ((value, with), without) in
                    values.iter_mut().zip(scores(others | 1 << feature)).zip(scores(others))
                {
                    *value += weight * (with - without);
                }
            }
        }
        values
    }
}

fn cases() -> Vec<Case> {
    vec![
        Case::booster("regression", Outputs::Numbers(1), &[0], Head::sum(vec![12.5], Link::Identity)),
        Case::booster("counts", Outputs::Numbers(2), &[0, 1], Head::sum(vec![0.7, -1.0], Link::Exp)),
        Case::booster("two_classes", Outputs::Classes(vec![2]), &[1], Head::sum(Vec::new(), Link::Softmax)),
        Case::booster(
            "three_classes",
            Outputs::Classes(vec![3]),
            &[0, 1, 2],
            Head::sum(vec![0.2, 0.0, -0.1], Link::Softmax),
        ),
        Case::mixed(),
    ]
}

fn shape_of_scores(outputs: Outputs) -> Arc<Shape> {
    Arc::new(Shape { n_features: N_FEATURES, outputs, leaf_kind: LeafKind::Scores })
}

/// Values and thresholds are both eighths, so that many values lie exactly on a threshold.
fn eighth(rng: &mut Rng) -> f64 {
    rng.below(9) as f64 / 8.0
}

fn random_rows(n_rows: usize) -> Vec<Row> {
    let mut rng = Rng::new(1);
    let mut cell = |feature: usize| match feature {
        _ if rng.below(8) == 0 => f64::NAN,
        CATEGORY => rng.below(N_LEVELS) as f64,
        _ => eighth(&mut rng),
    };
    (0..n_rows).map(|_| std::array::from_fn(&mut cell)).collect()
}

fn matrix(rows: &[Row]) -> Matrix<'_, f64> {
    Matrix::from_rows(rows.as_flattened(), N_FEATURES).unwrap()
}

/// Two shallow trees, whose leaves hold several classes.
fn forest(n_classes: u32) -> Forest {
    let rows = random_rows(200);
    let label = |row: &Row| {
        (u32::from(row[0] > 0.4) + u32::from(row[1] > 0.6) + row[CATEGORY] as u32 % 2) % n_classes
    };
    let targets = Targets::classes(&rows.iter().map(label).collect::<Vec<_>>(), &[n_classes]).unwrap();
    let options = FeatureOptions { categorical: &[CATEGORY], ..FeatureOptions::default() };
    let features = Features::new(matrix(&rows), &options, SERIAL).unwrap();
    let bagging = Bagging::new(&targets, None, Some(Sampling::default())).unwrap().into();
    let params = TreeParams { max_depth: 3, ..TreeParams::new(Criterion::Gini) };
    Forest::fit((&features, &targets), &bagging, &params, 5, 0..2, SERIAL).unwrap()
}

/// A tree with one split, at which the impurity falls from `impurity` to zero.
fn stump(feature: usize, leaves: [f64; 2], impurity: f64) -> Member {
    let leaves =
        leaves.map(|value| PlainNode { weight: 1.0, impurity: 0.0, values: vec![value], split: None });
    let rule = Rule::Threshold { feature, threshold: 0.5, missing_left: false };
    let root = PlainNode { weight: 2.0, impurity, values: vec![0.0], split: Some((rule, Box::new(leaves))) };
    Member { tree: root.to_tree(), first_channel: 0 }
}

/// The answers here are sums of at most a few hundred numbers of size 20 or less, so rounding stays well within this.
#[track_caller]
fn assert_close(found: &[f64], expected: &[f64], name: &str) {
    assert_eq!(found.len(), expected.len(), "{name}");
    for (index, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert!((found - expected).abs() < 1e-12, "{name}, at {index}: {found} is not {expected}");
    }
}

#[test]
fn predictions_are_those_of_a_plain_walk() {
    for case in cases() {
        // One row, a few rows and many rows each take a path of their own.
        for rows in [1, 20, 700].map(random_rows) {
            let scores: Vec<_> = rows.iter().flat_map(|row| case.raw_scores(row, ALL_KNOWN)).collect();
            assert_close(&case.ensemble.raw_scores(matrix(&rows), SERIAL).unwrap(), &scores, case.name);
            let predictions = case.ensemble.predict(matrix(&rows), SERIAL).unwrap();
            let expected: Vec<_> = rows.iter().flat_map(|row| case.prediction(row)).collect();
            assert_close(&predictions, &expected, case.name);
            let on_threads = quickwood::run(3, |control| case.ensemble.predict(matrix(&rows), control));
            assert_eq!(on_threads.unwrap(), predictions, "{}", case.name);
        }
    }
}

#[test]
fn many_rows_get_the_bits_of_single_rows_from_a_mixture_of_small_and_large_trees() {
    let mut rng = Rng::new(3);
    // Runs of small trees, of one score and then of two, lie between trees of more than 256 leaves.
    let kinds = [(30, 4, 1), (2, 14, 1), (30, 5, 1), (20, 4, 2), (1, 14, 2), (30, 3, 1)];
    let mut members = Vec::new();
    for (n_trees, depth, width) in kinds {
        let trees = std::iter::repeat_with(|| PlainNode::random(depth, width, &mut rng).to_tree());
        let trees = trees.filter(|tree| (tree.n_leaves() > 256) == (depth == 14)).take(n_trees);
        members.extend(
            trees.zip([0, 1].repeat(n_trees)).map(|(tree, first_channel)| Member { tree, first_channel }),
        );
    }
    let head = Head::sum(vec![0.1, 0.2, 0.3], Link::Softmax);
    let ensemble = Ensemble::new(shape_of_scores(Outputs::Classes(vec![3])), members, head).unwrap();
    let rows = random_rows(3000);
    let mut predictions = Vec::new();
    let mut leaves = Vec::new();
    for row in rows.chunks(1) {
        predictions.extend(ensemble.predict(matrix(row), SERIAL).unwrap());
        leaves.extend(ensemble.apply(matrix(row), SERIAL).unwrap());
    }
    let first_values = ensemble.shap_values(matrix(&rows[..3]), SERIAL).unwrap();
    for threads in [1, 3] {
        let check = |control: Control| {
            assert!(ensemble.predict(matrix(&rows), control)? == predictions);
            assert!(ensemble.apply(matrix(&rows), control)? == leaves);
            assert!(ensemble.shap_values(matrix(&rows[..70]), control)?.starts_with(&first_values));
            Ok(())
        };
        quickwood::run(threads, check).unwrap();
    }
}

#[test]
fn the_predicted_class_is_the_most_probable() {
    let rows = random_rows(100);
    for case in cases() {
        let classes = case.ensemble.predict_classes(matrix(&rows), SERIAL);
        if !case.ensemble.shape().has_classes() {
            assert!(matches!(classes, Err(Error::Model(_))), "{}", case.name);
            continue;
        }
        let mut classes = classes.unwrap().into_iter();
        for prediction in rows.iter().map(|row| case.prediction(row)) {
            for probabilities in case.ensemble.shape().outputs.spans().map(|span| &prediction[span]) {
                let chosen = probabilities[classes.next().unwrap() as usize];
                assert!(probabilities.iter().all(|&other| other <= chosen + 1e-12), "{}", case.name);
            }
        }
    }
}

#[test]
fn the_softmax_gives_ties_to_the_first_class_and_survives_huge_scores() {
    let member = Member { first_channel: 2, ..stump(0, [0.0, 1000.0], 1.0) };
    let head = Head::sum(vec![-2000.0, 900.0, 900.0], Link::Softmax);
    let ensemble = Ensemble::new(shape_of_scores(Outputs::Classes(vec![3])), vec![member], head).unwrap();
    let rows = [[0.0; N_FEATURES], [1.0; N_FEATURES]];
    assert_eq!(ensemble.predict(matrix(&rows), SERIAL).unwrap(), [0.0, 0.5, 0.5, 0.0, 0.0, 1.0]);
    assert_eq!(ensemble.predict_classes(matrix(&rows), SERIAL).unwrap(), [1, 2]);
}

#[test]
fn shap_values_are_shapley_values_and_add_up_to_the_raw_scores() {
    let rows = random_rows(40);
    for case in cases() {
        let base = case.ensemble.expected_values(SERIAL).unwrap();
        assert_close(&base, &case.raw_scores(&rows[0], [false; N_FEATURES]), case.name);
        let values = quickwood::run(2, |control| case.ensemble.shap_values(matrix(&rows), control)).unwrap();
        for (row, values) in rows.iter().zip(values.chunks(N_FEATURES * case.channels())) {
            assert_close(values, &case.shapley_values(row), case.name);
            let total = |channel: usize| {
                base[channel] + values[channel..].iter().step_by(case.channels()).sum::<f64>()
            };
            let totals: Vec<_> = (0..case.channels()).map(total).collect();
            assert_close(&totals, &case.raw_scores(row, ALL_KNOWN), case.name);
        }
    }
}

#[test]
fn partial_dependence_is_the_mean_score_given_those_features() {
    let scattered = random_rows(60);
    let pairs =
        scattered[..8].iter().flat_map(|a| scattered[..8].iter().map(move |b| [a[0], b[1], b[2], b[3]]));
    let product: Vec<Row> = pairs.collect();
    for case in cases() {
        for rows in [&scattered, &product] {
            for features in [&[1][..], &[CATEGORY], &[0, 2], &[0, CATEGORY], &[CATEGORY, 1], &[0, 3, 2, 1]] {
                let cells: Vec<_> =
                    rows.iter().flat_map(|row| features.iter().map(|&feature| row[feature])).collect();
                let grid = Matrix::from_rows(&cells, features.len()).unwrap();
                let means = case.ensemble.partial_dependence(grid, features, SERIAL).unwrap();
                let known = std::array::from_fn(|feature| features.contains(&feature));
                let expected: Vec<_> = rows.iter().flat_map(|row| case.raw_scores(row, known)).collect();
                assert_close(&means, &expected, case.name);
                let on_threads =
                    quickwood::run(3, |control| case.ensemble.partial_dependence(grid, features, control));
                assert_eq!(on_threads.unwrap(), means, "{}", case.name);
            }
        }
    }
}

#[test]
fn partial_dependence_on_every_feature_is_a_forests_mean_or_vote() {
    let rows = random_rows(50);
    let forest = forest(3);
    for ensemble in [Voting::Soft, Voting::Hard].map(|voting| forest.ensemble().with_voting(voting)) {
        let means = ensemble.partial_dependence(matrix(&rows), &[0, 1, 2, 3], SERIAL).unwrap();
        assert_eq!(means, ensemble.predict(matrix(&rows), SERIAL).unwrap());
    }
}

#[test]
fn partial_dependence_checks_its_grid() {
    let ensemble = Case::mixed().ensemble;
    let grid = Matrix::from_rows(&[0.0, 1.0], 2).unwrap();
    for features in [&[][..], &[0, N_FEATURES]] {
        let result = ensemble.partial_dependence(grid, features, SERIAL);
        assert!(matches!(result, Err(Error::Parameter { name: "features", .. })));
    }
    assert!(matches!(ensemble.partial_dependence(grid, &[0], SERIAL), Err(Error::Data(_))));
    assert!(ensemble.partial_dependence(matrix(&[]), &[0, 1, 2, 3], SERIAL).unwrap().is_empty());
}

#[test]
fn renumbered_levels_leave_every_prediction_as_it_was() {
    let new_code = |old: u32| 2 * (N_LEVELS as u32 - old);
    let rows = random_rows(200);
    let mut recoded = rows.clone();
    for row in recoded.iter_mut().filter(|row| !row[CATEGORY].is_nan()) {
        row[CATEGORY] = new_code(row[CATEGORY] as u32).into();
    }
    for Case { name, ensemble, .. } in cases() {
        let outputs = ensemble.shape().outputs.clone();
        let alignment = Alignment {
            levels: HashMap::from([(
                CATEGORY,
                (0..N_LEVELS as u32).map(|old| (old, new_code(old))).collect(),
            )]),
            channels: (0..outputs.channels() as u32).collect(),
            outputs,
        };
        let aligned = ensemble.aligned(alignment, SERIAL).unwrap();
        assert_eq!(
            aligned.predict(matrix(&recoded), SERIAL),
            ensemble.predict(matrix(&rows), SERIAL),
            "{name}"
        );
    }
}

#[test]
fn a_boosters_classes_cannot_be_renumbered() {
    let ensemble = Case::mixed().ensemble;
    let outputs = ensemble.shape().outputs.clone();
    let alignment = Alignment { levels: HashMap::new(), outputs, channels: vec![1, 0, 2, 3, 4] };
    assert!(matches!(ensemble.aligned(alignment, SERIAL), Err(Error::Model(_))));
}

#[test]
fn a_boosters_trees_count_in_the_importances_by_what_they_gain() {
    let members = vec![stump(0, [-3.0, 3.0], 9.0), stump(2, [-1.0, 1.0], 1.0)];
    let head = Head::sum(Vec::new(), Link::Identity);
    let booster = Ensemble::new(shape_of_scores(Outputs::Numbers(1)), members, head).unwrap();
    assert_eq!(booster.feature_importances(SERIAL).unwrap(), [0.9, 0.0, 0.1, 0.0]);
}

#[test]
fn the_splits_of_a_tree_of_scores_keep_their_own_values() {
    let plain = PlainNode::random(4, 2, &mut Rng::new(3));
    let nodes = plain.depth_first();
    let tree = plain.to_tree();
    assert_eq!(
        tree.node_values().unwrap(),
        nodes.iter().flat_map(|node| node.values.clone()).collect::<Vec<_>>()
    );
    assert_eq!(tree.node_stats().impurities, nodes.iter().map(|node| node.impurity).collect::<Vec<_>>());
    assert_eq!(tree.node_weights(), nodes.iter().map(|node| node.weight).collect::<Vec<_>>());
    assert_eq!(tree.collapsed(|node| node == 0).unwrap().node_values().unwrap(), plain.values);
}

#[test]
fn a_tree_of_scores_needs_a_value_for_each_split() {
    let mut builder = TreeBuilder::new(shape_of_scores(Outputs::Numbers(1)), Criterion::SquaredError);
    let leaf = Summary { rows: 1, weight: 1.0, impurity: 0.0, values: vec![(0, 1.0)] };
    builder.split(&Rule::Threshold { feature: 0, threshold: 0.5, missing_left: false }, None);
    builder.leaf(&leaf);
    builder.leaf(&leaf);
    assert!(matches!(builder.finish(1.0), Err(Error::Model(_))));
}

#[test]
fn a_tree_must_add_to_channels_that_exist() {
    let tree = PlainNode::random(2, 2, &mut Rng::new(1)).to_tree();
    let with_first_channel = |first_channel: usize| {
        let members = vec![Member { tree: Arc::clone(&tree), first_channel }];
        Ensemble::new(shape_of_scores(Outputs::Numbers(3)), members, Head::sum(Vec::new(), Link::Identity))
    };
    assert!(with_first_channel(1).is_ok());
    assert!(matches!(with_first_channel(2), Err(Error::Model(_))));
    assert!(matches!(with_first_channel(usize::MAX), Err(Error::Model(_))));
}

#[test]
fn a_head_must_suit_the_shape() {
    let numbers = || Outputs::Numbers(2);
    let sum = |link: Link| Head::sum(Vec::new(), link);
    let unsuitable = [
        (numbers(), sum(Link::Softmax)),
        (Outputs::Classes(vec![2]), sum(Link::Exp)),
        (Outputs::Classes(vec![2, 0]), sum(Link::Softmax)),
        (numbers(), Head::sum(vec![1.0], Link::Identity)),
        (numbers(), Head::sum(vec![1.0, f64::NAN], Link::Identity)),
        (numbers(), Head { divisor: 0.0, ..sum(Link::Identity) }),
        (Outputs::Classes(vec![2]), Head { voting: Voting::Hard, ..sum(Link::Softmax) }),
    ];
    for (outputs, head) in unsuitable {
        let result = Ensemble::new(shape_of_scores(outputs), vec![stump(0, [0.0, 1.0], 1.0)], head.clone());
        assert!(matches!(result, Err(Error::Model(_))), "{head:?}");
    }
}

#[test]
fn shares_can_only_be_averaged() {
    let forest = forest(2);
    let shape = Arc::new(forest.shape().clone());
    let members = forest.ensemble().members();
    let rebuilt = |members: &[Member], head: Head| Ensemble::new(Arc::clone(&shape), members.to_vec(), head);
    assert_eq!(rebuilt(members, Head::mean_of(2)).as_ref(), Ok(forest.ensemble()));
    assert!(rebuilt(members, Head::sum(Vec::new(), Link::Identity)).is_err());
    assert!(rebuilt(&[Member { first_channel: 1, ..members[0].clone() }], Head::mean_of(1)).is_err());
    assert!(rebuilt(&[], Head::mean_of(0)).is_err());
}

/// `tests/interop/test_boosted_ensembles.py` reads these files, since Python cannot build such models. If the cases
/// change, write them again with `QUICKWOOD_WRITE_ENSEMBLES=1 cargo test --test ensemble`.
#[test]
fn the_files_for_the_python_tests_hold_these_ensembles() {
    for Case { name, ensemble, .. } in cases() {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/ensembles/{name}.bin"));
        if std::env::var_os("QUICKWOOD_WRITE_ENSEMBLES").is_some() {
            std::fs::write(&path, ensemble.to_bytes(SERIAL).unwrap()).unwrap();
        }
        assert_eq!(Ensemble::from_bytes(&std::fs::read(path).unwrap(), SERIAL).unwrap(), ensemble, "{name}");
    }
}
