//! The boosting loop.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::derivatives::Pass;
use super::loss::Loss;
use super::objective::{Objective, Score, mean_loss};
use super::pace::Pace;
use super::params::{BoostParams, Columns, Growth, Start};
use super::rows::{KeptRows, Rows, TreeSums, first_sums, kept_rows, raw_scores};
use super::sampling::{Bag, Stream};
use super::step::{Learn, Round, Setup};
use super::stopping::Stopping;
use super::validation::Validation;
use super::{exact, histogram};
use crate::data::{FeatureOptions, Float, Matrix};
use crate::ensemble::{Ensemble, Head, Member};
use crate::support::error::{Error, Result, ensure};
use crate::support::memory::{GrowFallibly, copied};
use crate::support::parallel::Control;
use crate::support::rng::derive;
use crate::support::team::Team;
use crate::tree::{LeafKind, Shape};

/// How far one call of [`Booster::grow`] goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Limit {
    /// The most rounds.
    pub rounds: usize,
    /// No round but the first is started after this long.
    pub time: Option<Duration>,
}

impl Limit {
    /// This many rounds, however long they take.
    pub fn rounds(rounds: usize) -> Self {
        Self { rounds, time: None }
    }
}

/// A booster's weighted mean losses, round by round.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Losses {
    /// Of the training rows, before the first round and after each.
    pub training: Vec<f64>,
    /// The same for the validation rows, if there are any.
    pub validation: Vec<f64>,
    /// With [exact growth](Growth::Exact), of the rows that each round learnt from, after that round.
    pub in_bag: Vec<f64>,
    /// With exact growth on samples, of the other rows. The first round's are also measured before it.
    pub out_of_bag: Vec<f64>,
}

/// A boosted model in the making. It can be grown in any number of steps, which does not change the result.
pub struct Booster {
    params: BoostParams,
    objective: Objective,
    /// The scores as the losses are reported. Huber's delta stays the first round's, so that rounds can be compared.
    reported: Vec<Score>,
    rows: KeptRows,
    sums: TreeSums,
    /// The part of the training loss that no score changes.
    constant_loss: f64,
    learner: Box<dyn Learn>,
    team_size: usize,
    pace: Pace,
    validation: Option<Validation>,
    shape: Arc<Shape>,
    members: Vec<Member>,
    losses: Losses,
    state: State,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum State {
    Ready,
    /// The loss is custom, and the next round's derivatives have not been set.
    AwaitsDerivatives,
    /// A round failed halfway, so the sums are not those of the trees.
    Broken,
}

impl Booster {
    /// Prepares the training rows. A sparse matrix must be compressed by column. The matrix is not needed afterwards.
    pub fn new<T: Float>(
        matrix: Matrix<T>,
        columns: &Columns,
        training: Rows,
        mut params: BoostParams,
        control: Control,
    ) -> Result<Self> {
        let [n_rows, n_features] = matrix.shape();
        let Columns { categorical, n_levels, ignored } = *columns;
        let options =
            FeatureOptions { categorical, n_levels, ignored, bins: None, weights: training.weights };
        options.check(&matrix)?;
        params.check()?;
        let n_targets = training.targets.n_rows();
        ensure!(n_targets == n_rows, Data, "X has {n_rows} rows, but y has {n_targets}");
        let kept = kept_rows(n_rows, training.weights)?;
        let rows = KeptRows::new(training, &kept);

        let start = std::mem::replace(&mut params.start, Start::BestConstant);
        let (mut objective, members) = Self::start(start, &params, training, &rows)?;
        let shape =
            Arc::new(Shape { n_features, outputs: objective.outputs.clone(), leaf_kind: LeafKind::Scores });
        objective.adapt(&rows, None);
        let n_scores = objective.scores.len();

        let setup = Setup { kept: &kept, rows: &rows, objective: &objective, params: &params, control };
        let (learner, team_size) = match &params.growth {
            Growth::Histogram(growth) => histogram::learner(matrix, columns, growth, setup)?,
            Growth::Exact(growth) => exact::learner(matrix, &options, growth, setup)?,
        };
        let mut booster = Self {
            sums: first_sums(training, &kept, n_scores)?,
            constant_loss: objective.constant(&rows),
            reported: objective.scores.clone(),
            validation: None,
            losses: Losses::default(),
            state: State::Ready,
            pace: Pace::default(),
            params,
            objective,
            rows,
            learner,
            team_size,
            shape,
            members,
        };
        drop(kept);
        control.with_team(team_size, |team| booster.prepare_round(team));
        Ok(booster)
    }

    /// The objective with its bias, and the trees of any earlier booster.
    fn start(
        start: Start,
        params: &BoostParams,
        training: Rows,
        rows: &KeptRows,
    ) -> Result<(Objective, Vec<Member>)> {
        let objective = |bias| Objective::new(params, training.targets.outputs(), rows, bias);
        match &start {
            Start::BestConstant => Ok((objective(None)?, Vec::new())),
            Start::Constant(bias) => Ok((objective(Some(bias))?, Vec::new())),
            Start::Earlier(earlier) => {
                let Head { bias, link, .. } = earlier.head();
                let has_two_classes = earlier.shape().has_classes() && bias.len() == 2;
                let objective = objective(Some(&bias[usize::from(has_two_classes)..]))?;
                ensure!(
                    (&earlier.shape().outputs, *link) == (&objective.outputs, objective.link)
                        && earlier.n_trees().is_multiple_of(objective.scores.len()),
                    Parameter("loss"),
                    "and y must give the same kind of prediction as in the earlier fit, in a warm start"
                );
                Ok((objective, copied(earlier.members())))
            }
        }
    }

    /// Sets the rows whose loss decides when to stop. Their features are given to each call of [`grow`](Self::grow).
    pub fn validate_on(&mut self, rows: Rows) -> Result<()> {
        ensure!(self.losses.training.len() == 1, Model, "validation rows must be set before the first round");
        let validation = Validation::new(rows, &self.objective, self.rows.targets.len())?;
        self.losses.validation = vec![validation.loss(&self.reported, self.params.cpu, &mut Team::solo())];
        self.validation = Some(validation);
        Ok(())
    }

    /// Grows rounds up to the limit, unless it stops early, and returns how many. `validation` has the features of
    /// the validation rows, if there are any.
    pub fn grow<T: Float>(
        &mut self,
        limit: Limit,
        validation: Option<Matrix<T>>,
        control: Control,
    ) -> Result<usize> {
        let deadline = limit.time.and_then(|time| Instant::now().checked_add(time));
        ensure!(
            validation.map(|matrix| matrix.shape()[0])
                == self.validation.as_ref().map(Validation::n_all_rows),
            Data,
            "the validation rows' features and targets differ in length"
        );
        // The helpers of a team are not free for other work.
        let spare = if self.team_size > 1 { control.serial() } else { control };
        control.with_team(self.team_size, |whole_team| {
            let mut n_rounds = 0;
            while n_rounds < limit.rounds && !self.is_stopped() {
                let started = Instant::now();
                let mut leader = Team::solo();
                let team = if self.pace.is_alone() { &mut leader } else { &mut *whole_team };
                let first_member = self.members.len();
                self.fit_round(team, spare)?;
                if let Some((rows, matrix)) = self.validation.as_mut().zip(validation) {
                    rows.add_trees(&self.shape, &self.members[first_member..], matrix, control, team)?;
                    self.losses.validation.push_fallibly(rows.loss(&self.reported, self.params.cpu, team));
                }
                self.prepare_round(team);
                let n_leaves = self.members[first_member..].iter().map(|member| member.tree.n_leaves()).sum();
                self.pace.record(started.elapsed(), n_leaves);
                n_rounds += 1;
                if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                    break;
                }
            }
            Ok(n_rounds)
        })
    }

    /// Adds a tree for each score.
    fn fit_round(&mut self, team: &mut Team, control: Control) -> Result<()> {
        match std::mem::replace(&mut self.state, State::Broken) {
            State::Broken => return Err(Error::Model("a round failed, so this booster cannot go on".into())),
            State::AwaitsDerivatives => {
                return Err(Error::Model("the custom loss's derivatives are not set".into()));
            }
            State::Ready => {}
        }
        let BoostParams { subsample, seed, cpu, .. } = self.params;
        let is_exact = self.params.is_exact();
        let number = self.n_rounds();
        let key = derive(Stream::Bags.key(seed), number as u64);
        let bag = (subsample < 1.0).then(|| Bag::draw(self.rows.len, subsample, is_exact, key, cpu));
        let bag = bag.as_ref();
        if let Some(bag) = bag.filter(|_| is_exact && self.losses.out_of_bag.is_empty()) {
            self.losses.out_of_bag.push(self.loss_of(Some((bag, false)), team));
        }

        let round = Round {
            number,
            params: &self.params,
            objective: &self.objective,
            rows: &self.rows,
            bag,
            control,
        };
        let trees = self.learner.fit_round(round, &mut self.sums, team)?;
        let members = (self.objective.first_channel()..).zip(trees);
        self.members.extend_fallibly(
            members.map(|(first_channel, tree)| Member { tree: tree.into(), first_channel }),
        );

        if is_exact && !self.is_in_bag_loss_known() {
            self.losses.in_bag.push_fallibly(self.loss_of(bag.map(|bag| (bag, true)), team));
            self.losses.out_of_bag.extend_fallibly(bag.map(|bag| self.loss_of(Some((bag, false)), team)));
        }
        Ok(())
    }

    /// Records the training loss, and works out the next round's derivatives.
    fn prepare_round(&mut self, team: &mut Team) {
        self.objective.adapt(&self.rows, Some(&self.sums));
        let is_custom = self.params.loss == Loss::Custom;
        let pass = Pass {
            scores: &self.objective.scores,
            rows: &self.rows,
            sums: &self.sums,
            subset: None,
            cpu: self.params.cpu,
        };
        let total = (!is_custom).then(|| self.learner.differentiate(pass, team));
        let total = total.filter(|_| !self.objective.is_adaptive());
        let total = total.unwrap_or_else(|| Pass { scores: &self.reported, ..pass }.loss(team));
        self.losses
            .training
            .push_fallibly(mean_loss(&self.reported, total / self.rows.weights.total + self.constant_loss));

        if self.params.is_exact() && self.is_in_bag_loss_known() && self.losses.training.len() > 1 {
            self.losses.in_bag.extend_fallibly(self.losses.training.last().copied());
        }
        self.state = if is_custom { State::AwaitsDerivatives } else { State::Ready };
    }

    /// Whether the loss of a round's own rows is just the training loss.
    fn is_in_bag_loss_known(&self) -> bool {
        self.params.subsample == 1.0 && !self.objective.is_adaptive()
    }

    /// The mean loss of the training rows, or of those inside or outside a bag. It is NaN if there are none.
    fn loss_of(&self, subset: Option<(&Bag, bool)>, team: &mut Team) -> f64 {
        let Self { objective, rows, sums, .. } = self;
        let total = Pass { scores: &objective.scores, rows, sums, subset, cpu: self.params.cpu }.loss(team);
        let weight = subset.map_or(rows.weights.total, |(bag, is_inside)| {
            (0..rows.len).map(|row| rows.weights.of(row) * f64::from(bag.holds(row) == is_inside)).sum()
        });
        mean_loss(&objective.scores, total / weight + self.constant_loss)
    }

    /// Sets the next round's derivatives of a [custom loss](Loss::Custom), which are laid out as
    /// [`raw_scores`](Self::raw_scores) are. They must not be weighted.
    pub fn set_derivatives(&mut self, gradients: &[f64], hessians: &[f64]) -> Result<()> {
        let n_scores = self.sums.len();
        ensure!(self.params.loss == Loss::Custom, Parameter("loss"), "has derivatives of its own");
        ensure!(
            gradients.len() == self.rows.len * n_scores && hessians.len() == gradients.len(),
            Parameter("loss"),
            "must give a gradient and a Hessian for each of {} rows and {n_scores} scores",
            self.rows.len
        );
        ensure!(
            gradients.iter().chain(hessians).all(|value| value.is_finite()),
            Parameter("loss"),
            "gave a gradient or a Hessian that is NaN or infinite"
        );
        ensure!(hessians.iter().all(|&hessian| hessian >= 0.0), Parameter("loss"), "gave a negative Hessian");
        for score in 0..n_scores {
            let largest = |values: &[f64]| {
                values[score..].iter().step_by(n_scores).fold(0.0, |most, x| x.abs().max(most))
            };
            let units = [gradients, hessians].map(largest).map(unit_for);
            let of_row = |row: usize| [gradients, hessians].map(|values| values[row * n_scores + score]);
            self.learner.set_derivatives(score, &self.rows, units, &of_row);
        }
        if self.state == State::AwaitsDerivatives {
            self.state = State::Ready;
        }
        Ok(())
    }

    /// Drops the [earlier losses](Stopping::earlier_losses), for a warm start whose first loss shows that they were
    /// of other rows.
    pub fn forget_earlier_losses(&mut self) {
        if let Some(stopping) = &mut self.params.stopping {
            stopping.earlier_losses.clear();
        }
    }

    /// Whether early stopping has ended the fit.
    pub fn is_stopped(&self) -> bool {
        let latest = if self.validation.is_some() { &self.losses.validation } else { &self.losses.training };
        let should_stop = if self.params.is_exact() { Stopping::has_turned } else { Stopping::has_stalled };
        self.params.stopping.as_ref().is_some_and(|stopping| should_stop(stopping, latest))
    }

    /// The number of rounds, with those of any earlier booster.
    pub fn n_rounds(&self) -> usize {
        self.members.len() / self.n_scores()
    }

    /// The number of raw scores, and so of trees in a round.
    pub fn n_scores(&self) -> usize {
        self.sums.len()
    }

    /// The losses so far.
    pub fn losses(&self) -> &Losses {
        &self.losses
    }

    /// For each training row that has any weight in turn, each raw score.
    pub fn raw_scores(&self) -> Result<Vec<f64>> {
        raw_scores(&self.sums, &self.objective.bias(), self.rows.len)
    }

    /// The same for the validation rows.
    pub fn validation_scores(&self) -> Result<Vec<f64>> {
        self.validation.as_ref().map_or(Ok(Vec::new()), |rows| rows.raw_scores(&self.objective.bias()))
    }

    /// Ends the fit, and returns the raw scores of the validation rows if there are any, or else of the training rows.
    /// The binned or ranked table is freed first.
    pub fn into_scores(self) -> Result<Vec<f64>> {
        let Self { learner, validation, sums, objective, rows, .. } = self;
        drop(learner);
        validation.map_or_else(
            || raw_scores(&sums, &objective.bias(), rows.len),
            |rows| rows.raw_scores(&objective.bias()),
        )
    }

    /// The model so far, which needs at least one round.
    pub fn ensemble(&self) -> Result<Ensemble> {
        let mut bias = vec![0.0; self.objective.first_channel()];
        bias.extend(self.objective.bias());
        Ensemble::new(Arc::clone(&self.shape), copied(&self.members), Head::sum(bias, self.objective.link))
    }

    /// The splits of an ensemble, grown on these rows, that [`f32` cannot follow](crate::forest::merged_splits).
    pub fn merged_splits(&self, ensemble: &Ensemble, control: Control) -> Result<Vec<(usize, f64)>> {
        self.learner.merged_splits(ensemble, control)
    }
}

/// The unit for a custom loss's derivatives, of which this is the largest. Those of an ordinary size need none, and
/// then count just as a built-in loss's do.
fn unit_for(largest: f64) -> f64 {
    if (1e-3..1e3).contains(&largest) || !largest.is_normal() { 1.0 } else { largest }
}
