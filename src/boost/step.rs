//! One round's trees: each is grown, given its values, and added to the rows' scores.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use super::derivatives::{Derivatives, Pass, Stored, divergence};
use super::draft::Draft;
use super::loss::{Formula, Pointwise, Sample, with_pointwise};
use super::objective::Objective;
use super::params::{BoostParams, Growth};
use super::rows::{KeptRows, TreeSums};
use super::sampling::{Bag, Stream};
use crate::data::Outputs;
use crate::ensemble::Ensemble;
use crate::support::error::Result;
use crate::support::memory::{CollectFallibly, GrowFallibly};
use crate::support::parallel::Control;
use crate::support::rng::derive;
use crate::support::team::Team;
use crate::tree::{Criterion, LeafKind, Shape, Tree, TreeBuilder};

/// A leaf beyond this has diverged: it is far above any target, and squaring it would soon overflow.
const MAX_VALUE: f64 = 1e150;

/// What a learner is made from, however it grows its trees.
pub(super) struct Setup<'a> {
    /// The number in the matrix of each of `rows`.
    pub kept: &'a [u32],
    pub rows: &'a KeptRows,
    pub objective: &'a Objective,
    pub params: &'a BoostParams,
    pub control: Control<'a>,
}

/// What all the trees of a round share.
#[derive(Clone, Copy)]
pub(super) struct Round<'a> {
    /// The round's number, counted over any warm starts.
    pub number: usize,
    pub params: &'a BoostParams,
    pub objective: &'a Objective,
    pub rows: &'a KeptRows,
    /// The rows to learn from, if not all.
    pub bag: Option<&'a Bag>,
    pub control: Control<'a>,
}

/// A way to grow trees, with the buffers for one at a time.
pub(super) trait Grower: Send + Sync {
    /// The precision in which it needs the derivatives.
    type Float: Stored;

    /// Grows a tree whose nodes have their Newton steps as values. `key` is the source of its randomness.
    fn grow(
        &mut self,
        round: Round,
        derivatives: &Derivatives<Self::Float>,
        key: u64,
        team: &mut Team,
    ) -> Result<Draft>;

    /// Appends, in rising order, the rows in a leaf of the last tree, whether they are in the bag or not.
    fn list_rows(&self, leaf: usize, rows: &mut Vec<u32>);

    /// Adds to each row's sum the value of its leaf in the last tree.
    fn add_values(&mut self, draft: &Draft, sums: &mut [f64], team: &mut Team);

    /// See [`Booster::merged_splits`](super::Booster::merged_splits).
    fn merged_splits(&self, ensemble: &Ensemble, control: Control) -> Result<Vec<(usize, f64)>>;
}

/// A [`Learner`] of any grower.
pub(super) trait Learn: Send {
    /// Sets the derivatives from the loss, and returns the pass's [loss](Pass::loss).
    fn differentiate(&mut self, pass: Pass, team: &mut Team) -> f64;

    /// Sets one score's derivatives from each row's gradient and Hessian, whose usual sizes are `units`.
    fn set_derivatives(
        &mut self,
        score: usize,
        rows: &KeptRows,
        units: [f64; 2],
        of_row: &dyn Fn(usize) -> [f64; 2],
    );

    /// Grows a tree for each score, and adds them to the sums.
    fn fit_round(&mut self, round: Round, sums: &mut TreeSums, team: &mut Team) -> Result<Vec<Tree>>;

    fn merged_splits(&self, ensemble: &Ensemble, control: Control) -> Result<Vec<(usize, f64)>>;
}

/// The derivatives of every score, and the growers that fit trees to them.
///
/// A thread that has a tree to itself never waits for another, so as many scores as divide evenly among the threads
/// are fitted in that way. The whole team shares each of the rest.
pub(super) struct Learner<G: Grower> {
    derivatives: Vec<Derivatives<G::Float>>,
    /// One for each thread, or just one if there are fewer scores than threads.
    solo: Vec<Fitter<G>>,
    /// For the scores that are left over, if any are.
    shared: Option<Fitter<G>>,
}

impl<G: Grower> Learner<G> {
    /// `grower` makes a grower for a team of the given size.
    pub fn new(
        derivatives: Vec<Derivatives<G::Float>>,
        n_features: usize,
        threads: usize,
        grower: impl Fn(usize) -> G,
    ) -> Self {
        let shape = Arc::new(Shape { n_features, outputs: Outputs::Numbers(1), leaf_kind: LeafKind::Scores });
        let builder = TreeBuilder::new(shape, Criterion::SquaredError);
        let fitter = |team_size| Fitter { grower: grower(team_size), builder: builder.clone() };
        let n_solo = if derivatives.len() >= threads { threads } else { 1 };
        Self {
            solo: (0..n_solo).map(|_| fitter(1)).collect(),
            shared: (!derivatives.len().is_multiple_of(threads)).then(|| fitter(threads)),
            derivatives,
        }
    }
}

impl<G: Grower> Learn for Learner<G> {
    fn differentiate(&mut self, pass: Pass, team: &mut Team) -> f64 {
        pass.differentiate(&mut self.derivatives, team)
    }

    fn set_derivatives(
        &mut self,
        score: usize,
        rows: &KeptRows,
        units: [f64; 2],
        of_row: &dyn Fn(usize) -> [f64; 2],
    ) {
        self.derivatives[score].units = units;
        self.derivatives[score].set(rows, of_row);
    }

    fn fit_round(&mut self, round: Round, sums: &mut TreeSums, team: &mut Team) -> Result<Vec<Tree>> {
        let n_scores = sums.len();
        let n_solo_scores = if self.shared.is_some() { n_scores - n_scores % team.size() } else { n_scores };
        let n_solo_fitters = self.solo.len().min(team.size());
        let mut trees = (0..n_scores).map(|_| None).collect_fallibly();
        let mut tasks = (0..).zip(sums.iter_mut().zip(&mut trees));

        let queue = Mutex::new(tasks.by_ref().take(n_solo_scores));
        team.for_each(&mut self.solo[..n_solo_fitters], |fitter| {
            while let Some((score, (sums, tree))) = queue.lock().ok().and_then(|mut queue| queue.next()) {
                let derivatives = &self.derivatives[score];
                *tree = Some(fitter.fit(round, score, derivatives, sums, &mut Team::solo()));
            }
        });
        if let Some(fitter) = &mut self.shared {
            for (score, (sums, tree)) in tasks {
                *tree = Some(fitter.fit(round, score, &self.derivatives[score], sums, team));
            }
        }
        trees.into_iter().flatten().collect()
    }

    fn merged_splits(&self, ensemble: &Ensemble, control: Control) -> Result<Vec<(usize, f64)>> {
        self.solo[0].grower.merged_splits(ensemble, control)
    }
}

/// Fits one tree after another.
#[repr(align(128))]
struct Fitter<G> {
    grower: G,
    builder: TreeBuilder,
}

impl<G: Grower> Fitter<G> {
    fn fit(
        &mut self,
        round: Round,
        score: usize,
        derivatives: &Derivatives<G::Float>,
        sums: &mut [f64],
        team: &mut Team,
    ) -> Result<Tree> {
        let Round { params, objective, .. } = round;
        round.control.check()?;
        derivatives.check()?;
        let key = derive(derive(Stream::Trees.key(params.seed), round.number as u64), score as u64);
        let mut draft = self.grower.grow(round, derivatives, key, team)?;

        let formula = objective.scores[score].formula;
        if formula.refits_leaves() {
            self.refit(&mut draft, round, score, sums, team);
        }
        let mut rate = params.learning_rate;
        match &params.growth {
            Growth::Histogram(growth) if !growth.monotonic.is_empty() => {
                draft.make_monotonic(&growth.monotonic)
            }
            // Friedman's factor, which allows for the classes' scores having one degree of freedom fewer.
            Growth::Exact(_) if matches!(formula, Formula::Softmax) => {
                rate *= 1.0 - 1.0 / objective.scores.len() as f64
            }
            _ => {}
        }
        let max_step = objective.max_step();
        draft.nodes.iter_mut().for_each(|node| node.value = (node.value * rate).clamp(-max_step, max_step));

        if !draft.nodes.iter().all(|node| node.value.abs() <= MAX_VALUE) {
            return Err(divergence());
        }
        self.grower.add_values(&draft, sums, team);
        draft.build(&mut self.builder)
    }

    /// Gives each leaf the step that is best for its rows' residuals.
    fn refit(&self, draft: &mut Draft, round: Round, score: usize, sums: &[f64], team: &mut Team) {
        let score = round.objective.scores[score];
        let targets = &round.rows.targets[score.output];
        let mut leaves =
            (0..draft.nodes.len()).filter(|&node| draft.children(node).is_none()).collect_fallibly();
        // The threads finish closest together if the largest leaves start first.
        leaves.sort_unstable_by_key(|&leaf| std::cmp::Reverse(draft.nodes[leaf].rows));
        let n_started = AtomicUsize::new(0);
        let mut steps = vec![Vec::new(); team.size()];
        team.for_each(&mut steps, |steps| {
            let mut rows = Vec::new();
            let mut residuals = Vec::new();
            while let Some(&leaf) = leaves.get(n_started.fetch_add(1, Relaxed)) {
                rows.clear();
                self.grower.list_rows(leaf, &mut rows);
                round.bag.iter().for_each(|bag| bag.filter(&mut rows));
                residuals.clear();
                residuals.extend_fallibly(
                    rows.iter().map(|&row| targets[row as usize] - (sums[row as usize] + score.bias)),
                );
                let weights = &round.rows.weights;
                let sample =
                    Sample { values: &residuals, rows: Some(&rows), weights, tie: round.objective.tie };
                let step = with_pointwise!(score.formula, loss => loss.refit(sample), None);
                steps.extend_fallibly(step.map(|step| (leaf, step)));
            }
        });
        steps.into_iter().flatten().for_each(|(leaf, step)| draft.nodes[leaf].value = step);
        draft.average_upwards();
    }
}
