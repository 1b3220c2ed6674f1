//! Makes every feature numeric and complete for M5, and translates the fitted tree back.
//!
//! A missing value is replaced by its column's mean, or by its commonest level. The levels of an unordered
//! feature are sorted by their mean target and numbered from 1, and such a number is called a step. If green
//! < red < blue by mean target, they become steps 1, 2 and 3. Splits treat the steps as an ordered feature.
//! The linear models use one indicator for each boundary between steps: here `step > 1` (red or blue) and
//! `step > 2` (blue).
//!
//! The linear models are fitted to the scaled values of numeric features. [`Encoding::decode`] undoes all of
//! this, so that the finished tree reads the original columns.

use crate::classic::model::{Equation, Input, MissingRule, Split, Tree};
use crate::classic::stats::{Moments, argmax, sum};
use crate::classic::training::{Case, Column, Data, MISSING_RANK, Reranking, Scale};
use crate::data::Binning;
use crate::support::error::{Result, ensure};
use crate::support::memory::{CollectFallibly, copied};
use crate::support::parallel::Control;

/// A feature with more levels than this has several in each step. More steps tell more levels apart, but each
/// is an input of the linear models, whose cost for each row grows with the square of their inputs.
const MAX_STEPS: usize = 32;

/// The training data as M5 works on it, and what is needed to translate a tree back.
pub struct Encoding<'a> {
    original: &'a Data,
    /// The encoded data. Every column is ordered and has no missing values. A step is a rank of its column.
    pub data: Data,
    /// For each feature, the encoded rank of each original rank, including the missing rank.
    encoded_ranks: Vec<Vec<u32>>,
    /// The variables that the linear models may use, in ascending order.
    inputs: Vec<EncodedInput>,
}

/// A variable of the linear models. These sort by feature, and then by step.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct EncodedInput {
    feature: usize,
    /// For an unordered feature, the variable is the indicator that the row's step is above this one. For a
    /// numeric feature this is `None`, and the variable is the scaled value.
    above_step: Option<u32>,
}

/// An input of the finished tree, and how it relates to the encoded input:
/// `encoded = factor * input + offset`.
struct DecodedInput {
    input: Input,
    factor: f64,
    offset: f64,
}

impl<'a> Encoding<'a> {
    pub fn new(original: &'a Data, control: Control) -> Result<Self> {
        let encode = |column: &Column| {
            let Reranking { new_ranks, values } = if column.known_values().is_empty() {
                // A column in which every value is missing becomes a constant.
                Reranking { new_ranks: vec![1], values: vec![f64::NAN, 0.0] }
            } else if column.is_unordered {
                levels_to_steps(original, column)
            } else {
                impute_mean(column)
            };
            Ok((column.reranked(&new_ranks, values, &original.cases), new_ranks))
        };
        let (columns, encoded_ranks): (Vec<Column>, Vec<Vec<u32>>) =
            control.map(&original.columns, encode)?.into_iter().unzip();

        let mut inputs = Vec::new();
        for (feature, column) in columns.iter().enumerate() {
            if original.columns[feature].is_unordered {
                let n_steps = column.known_values().len() as u32;
                inputs.extend((1..n_steps).map(|step| EncodedInput { feature, above_step: Some(step) }));
            } else {
                inputs.push(EncodedInput { feature, above_step: None });
            }
        }
        let data = Data {
            columns,
            cases: copied(&original.cases),
            targets: copied(&original.targets),
            n_classes: 0,
        };
        Ok(Self { original, data, encoded_ranks, inputs })
    }

    /// The value of an input for a case.
    #[inline]
    pub fn input_value(&self, input: u32, case: &Case) -> f64 {
        let EncodedInput { feature, above_step } = self.inputs[input as usize];
        let column = &self.data.columns[feature];
        match above_step {
            Some(step) => f64::from(column.rank(case) > step),
            None => column.scaled[column.rank(case) as usize],
        }
    }

    /// The input that a split of the encoded data tests: its numeric feature, or the indicator that it cuts
    /// at.
    pub fn input_tested_by(&self, split: &Split) -> u32 {
        let feature = split.feature;
        let above_step = self.original.columns[feature].is_unordered.then(|| {
            let steps = self.data.columns[feature].known_values();
            steps.partition_point(|&value| split.branch(value) == Some(0)) as u32
        });
        let tested = EncodedInput { feature, above_step };
        let index = self.inputs.partition_point(|&input| input < tested);
        debug_assert_eq!(self.inputs[index], tested);
        index as u32
    }

    /// Restates a tree that was fitted to the encoded data, so that it reads the original features.
    pub fn decode(&self, tree: &mut Tree) -> Result<()> {
        let inputs: Vec<DecodedInput> = self.inputs.iter().map(|&input| self.decode_input(input)).collect();
        for node in &mut tree.nodes {
            if let Some(split) = &mut node.split {
                *split = self.decode_split(split);
            }
            if let Some(equation) = &mut node.equation {
                decode_equation(equation, &inputs)?;
            }
        }
        tree.inputs = inputs.into_iter().map(|decoded| decoded.input).collect();
        Ok(())
    }

    /// The encoded rank that a feature's missing values were given: that of its mean, or of its commonest
    /// level.
    fn imputed_rank(&self, feature: usize) -> u32 {
        self.encoded_ranks[feature][MISSING_RANK as usize]
    }

    fn decode_input(&self, encoded: EncodedInput) -> DecodedInput {
        let EncodedInput { feature, above_step } = encoded;
        let Some(step) = above_step else {
            let column = &self.data.columns[feature];
            let scale = column.scale;
            let imputed = column.scaled[self.imputed_rank(feature) as usize];
            let stand_ins = [-Scale::INFINITY, imputed, Scale::INFINITY].map(|scaled| scale.invert(scaled));
            let input = Input::Number { feature, stand_ins };
            return DecodedInput { input, factor: 1.0 / scale.unit, offset: scale.zero() };
        };
        // `Input::Indicator` is 0 for a missing value or an unknown level, and those must act as the commonest
        // level does. So it lists the levels on the other side of the step from that one.
        let is_mode_above = self.imputed_rank(feature) > step;
        let codes = self.original.columns[feature].known_values();
        let steps = &self.encoded_ranks[feature][1..];
        let levels = codes
            .iter()
            .zip(steps)
            .filter(|&(_, &level_step)| (level_step > step) != is_mode_above)
            .map(|(&code, _)| code as u32);
        let input = Input::Indicator { feature, levels: levels.collect() };
        if is_mode_above {
            DecodedInput { input, factor: -1.0, offset: 1.0 }
        } else {
            DecodedInput { input, factor: 1.0, offset: 0.0 }
        }
    }

    fn decode_split(&self, split: &Split) -> Split {
        let feature = split.feature;
        let encoded_values = &self.data.columns[feature].values;
        let branch_of = |encoded_rank: u32| {
            let branch = split.branch(encoded_values[encoded_rank as usize]);
            branch.expect("a threshold has a branch for every known value") as u32
        };
        let original = &self.original.columns[feature];
        let branches = if original.is_unordered {
            let level_branches = self.encoded_ranks[feature][1..].iter().map(|&step| branch_of(step));
            original.branches((1..).zip(level_branches))
        } else {
            // The values of a numeric feature were not changed, so its threshold stands.
            split.branches.clone()
        };
        Split {
            feature,
            branches,
            missing_rule: MissingRule::Follow(branch_of(self.imputed_rank(feature))),
            test: None,
        }
    }
}

/// Substitutes `factor * input + offset` for each encoded input of an equation.
fn decode_equation(equation: &mut Equation, inputs: &[DecodedInput]) -> Result<()> {
    for (index, coefficient) in &mut equation.terms {
        let DecodedInput { input, factor, offset } = &inputs[*index as usize];
        equation.intercept += *coefficient * offset;
        *coefficient *= factor;
        ensure!(
            (equation.intercept + *coefficient).is_finite(),
            Data,
            "the slope of y on column {} overflows; rescale one of them",
            input.feature()
        );
    }
    Ok(())
}

/// Gives the missing values of an ordered column the rank of its mean. If no row has exactly that value, a
/// new rank is inserted for it.
fn impute_mean(column: &Column) -> Reranking {
    let weights = column.known_weights();
    let scaled_sum: f64 = column.scaled[1..].iter().zip(weights).map(|(value, weight)| value * weight).sum();
    let mean = column.scale.invert(scaled_sum / sum(weights));
    let mean_rank = 1 + column.known_values().partition_point(|&value| value < mean);

    let mut values = column.values.clone();
    let is_new_value = values.get(mean_rank) != Some(&mean);
    if is_new_value {
        values.insert(mean_rank, mean);
    }
    let known_ranks = (1..column.n_ranks()).map(|rank| rank + usize::from(is_new_value && rank >= mean_rank));
    let new_ranks = std::iter::once(mean_rank).chain(known_ranks).map(|rank| rank as u32).collect_fallibly();
    Reranking { new_ranks, values }
}

/// Gives each level of an unordered column its step, and the missing values the step of the commonest level.
fn levels_to_steps(data: &Data, column: &Column) -> Reranking {
    let mode_rank = 1 + argmax(column.known_weights().iter().copied());
    // Targets are measured from one of them, so that a large common offset does not blur the order of the
    // means.
    let origin = data.target(&data.cases[0]);
    let mut targets = vec![Moments::default(); column.n_ranks()];
    for case in &data.cases {
        let rank = match column.rank(case) {
            MISSING_RANK => mode_rank,
            rank => rank as usize,
        };
        targets[rank] += Moments::of(data.target(case) - origin, case.weight);
    }
    let mut sorted_ranks: Vec<usize> = (1..column.n_ranks()).collect();
    sorted_ranks.sort_by(|&a, &b| targets[a].mean().total_cmp(&targets[b].mean()));

    // The levels' positions in that order are binned like the values of a numeric column. Each bin is a step.
    let positions: Vec<f64> = (0..sorted_ranks.len()).map(|position| position as f64).collect();
    let weights: Vec<f64> = sorted_ranks.iter().map(|&rank| targets[rank].weight).collect();
    let steps = Reranking::binned(&positions, &weights, MAX_STEPS, Binning::Quantile);

    let mut new_ranks = vec![0; column.n_ranks()];
    for (&rank, &step) in sorted_ranks.iter().zip(&steps.new_ranks[1..]) {
        new_ranks[rank] = step;
    }
    new_ranks[MISSING_RANK as usize] = new_ranks[mode_rank];
    Reranking { new_ranks, values: steps.values }
}
