//! M5 (Quinlan, 1992; Wang and Witten, 1997), in the variant that Weka calls M5P: a binary tree with a linear
//! model in every node, pruned by the models' errors and smoothed along each path.

use std::collections::BTreeMap;

use super::data::{Case, Column, bin};
use super::grow::{SLACK, Site, grow, partition, split_ranks, summarise};
use super::least_squares::regress;
use super::tally::{Tally, add, squares, sum};
use super::tree::{heaviest, importances};
use super::{Branches, Data, Equation, Gaps, Input, Limits, Node, Split, Tree};
use crate::data::Binning;
use crate::support::error::{Result, ensure};
use crate::support::memory::{CollectFallibly, copied};
use crate::support::parallel::Control;

/// Each step between levels is an input of the equations, so more levels than this share steps.
const MAX_STEPS: usize = 32;

/// The options of M5.
#[derive(Debug, Clone, Copy)]
pub struct M5 {
    /// Whether a subtree gives way to its root's model where that is expected to do as well.
    pub prunes: bool,
    /// How many rows a parent's model counts as, when blended with its child's. Zero does not smooth.
    pub smoothing: f64,
}

impl M5 {
    /// Grows a tree, fits its models, prunes it and smooths it.
    pub fn fit(self, given: &Data, limits: Limits, control: Control) -> Result<Tree> {
        given.expect(false)?;
        // Pruning weighs errors that are all but equal, so the last bit of a sum can decide a whole subtree.
        let given = &given.in_fixed_order();
        let filled = Filled::new(given, control)?;
        let data = &filled.data;
        let variance = summarise(data, &mut copied(&data.cases)).impurity;
        // A node whose standard deviation is under 5% of the root's is not split.
        let choose = |site: &Site, tally: &mut Tally| {
            (site.node.impurity >= 0.0025 * variance).then(|| choose(site, tally))?
        };
        let mut nodes = grow(data, copied(&data.cases), limits, control, choose)?;
        // Pruned splits count, since it is through them that features enter the equations.
        let importances = importances(&nodes, data.columns.len());
        let models = filled.models(&nodes, control)?;
        let is_leaf = if self.prunes {
            prune(&nodes, &models)
        } else {
            nodes.iter().map(|node| node.split.is_none()).collect()
        };
        self.smooth(&mut nodes, &models, &is_leaf);
        let mut tree = Tree { importances, ..Tree::new(nodes, data.shape(), |node| is_leaf[node]) };
        filled.restore(&mut tree, given)?;
        Ok(tree)
    }

    /// Gives each leaf the equation that results from blending, at each step up to the root, the prediction
    /// `p` from a child of `n` rows with the parent's own `q`, as `(n p + k q) / (n + k)`.
    fn smooth(self, nodes: &mut [Node], models: &[(Equation, f64)], is_leaf: &[bool]) {
        let blend = |base: &Equation, share: f64, own: &Equation| {
            let mut terms: BTreeMap<_, _> = base.terms.iter().copied().collect();
            own.terms.iter().for_each(|&(input, slope)| *terms.entry(input).or_default() += share * slope);
            let terms = terms.into_iter().filter(|term| term.1 != 0.0).collect();
            Equation { intercept: base.intercept + share * own.intercept, terms }
        };
        // Each node comes with its ancestors' part of the equation, and the share that they leave it.
        let mut stack = vec![(0, Equation::default(), 1.0)];
        while let Some((node, above, share)) = stack.pop() {
            if is_leaf[node] {
                nodes[node].equation = Some(blend(&above, share, &models[node].0));
                continue;
            }
            for &child in &nodes[node].children {
                let kept = share * nodes[child].weight / (nodes[child].weight + self.smoothing);
                stack.push((child, blend(&above, share - kept, &models[node].0), kept));
            }
        }
    }
}

/// The cut that most lowers the weighted fifth root of the variance, and leaves over a fifth of the rows on
/// each side.
fn choose(site: &Site, tally: &mut Tally) -> Option<Split> {
    let Node { weight, impurity, .. } = *site.node;
    let least = (weight / 5.0 + SLACK).floor().max(1.0) + 1.0 - SLACK;
    let cost = |moments: &[f64]| {
        // The root would magnify what rounding leaves of a variance of zero.
        let share = squares(moments) / moments[0] / impurity;
        if share > 1e-12 { moments[0] / weight * share.powf(0.2) } else { 0.0 }
    };
    let (mut best, mut lowest) = (None, f64::INFINITY);
    for (feature, column) in site.columns() {
        let table = tally.by_rank(site, column);
        let (totals, mut left) = (table.totals(), [0.0; 3]);
        for (row, ranks) in table.rows().zip(table.keys.windows(2)) {
            add(&mut left, row);
            let right = [0, 1, 2].map(|moment| totals[moment] - left[moment]);
            if left[0] >= least
                && right[0] >= least
                && let found = cost(&left) + cost(&right)
                && found < lowest - 1e-7
            {
                (best, lowest) = (Some((feature, column.midpoint(ranks[0], ranks[1]))), found);
            }
        }
    }
    best.map(|(feature, cut)| Split {
        feature,
        branches: Branches::Cuts(vec![cut]),
        gaps: Gaps::Stay,
        test: None,
    })
}

/// Which nodes are leaves: those whose model's error, raised for its parameters, is no more than their subtree's.
fn prune(nodes: &[Node], models: &[(Equation, f64)]) -> Vec<bool> {
    // For each node, the sum of squared errors and the number of parameters of what is left below it.
    let mut below: Vec<_> =
        models.iter().map(|(equation, errors)| (*errors, equation.terms.len() as f64 + 1.0)).collect();
    let mut is_leaf = vec![true; nodes.len()];
    for (index, node) in nodes.iter().enumerate().rev().filter(|entry| entry.1.split.is_some()) {
        let n = node.weight;
        let expected = |(errors, v): (f64, f64)| {
            (errors / n).sqrt() * if n > v { (n + 2.0 * v) / (n - v) } else { 10.0 }
        };
        let subtree = node
            .children
            .iter()
            .fold((0.0, 1.0), |sum, &child| (sum.0 + below[child].0, sum.1 + below[child].1));
        if expected(below[index]) > expected(subtree).max(1e-5 * nodes[0].impurity.sqrt()) {
            (below[index], is_leaf[index]) = (subtree, false);
        }
    }
    is_leaf
}

/// The data as M5 works on it. A gap holds its column's mean or mode, and a level holds its step: its place,
/// from 1, in the order of the levels' mean targets.
struct Filled {
    data: Data,
    /// For each column, the new rank of each given rank.
    ranks: Vec<Vec<u32>>,
    /// What the equations may use: each ordered feature, and whether each unordered one is above each step.
    inputs: Vec<(usize, Option<u32>)>,
}

impl Filled {
    fn new(given: &Data, control: Control) -> Result<Self> {
        let fill = |column: &Column| {
            let (ranks, values) = match column.values.len() {
                1 => (vec![1], vec![f64::NAN, 0.0]),
                _ if column.is_unordered => steps(given, column),
                _ => with_mean(column),
            };
            Ok((column.reranked(&ranks, values, &given.cases, false), ranks))
        };
        let (columns, ranks): (Vec<_>, _) = control.map(&given.columns, fill)?.into_iter().unzip();
        let mut inputs = Vec::new();
        for (feature, column) in columns.iter().enumerate() {
            match given.columns[feature].is_unordered {
                true => inputs.extend((1..column.values.len() as u32 - 1).map(|step| (feature, Some(step)))),
                false => inputs.push((feature, None)),
            }
        }
        let data =
            Data { columns, cases: copied(&given.cases), targets: copied(&given.targets), n_classes: 0 };
        Ok(Self { data, ranks, inputs })
    }

    /// The input that a split tests.
    fn input(&self, split: &Split) -> u32 {
        let values = &self.data.columns[split.feature].values[1..];
        let step = values.partition_point(|&value| split.branch(value) == Some(0)) as u32;
        self.inputs.partition_point(|&input| input <= (split.feature, Some(step))) as u32 - 1
    }

    /// Each node's model, in the inputs that are tested at or below it, with its sum of squared errors.
    fn models(&self, nodes: &[Node], control: Control) -> Result<Vec<(Equation, f64)>> {
        let mut tested = vec![Vec::new(); nodes.len()];
        for (index, node) in nodes.iter().enumerate().rev() {
            let below = node.children.iter().flat_map(|&child| tested[child].iter().copied());
            let mut inputs: Vec<_> = below.chain(node.split.iter().map(|split| self.input(split))).collect();
            inputs.sort_unstable();
            inputs.dedup();
            tested[index] = inputs;
        }
        let read = |input: u32, case: &Case| {
            let (feature, step) = self.inputs[input as usize];
            let column = &self.data.columns[feature];
            step.map_or_else(
                || column.scaled[column.rank(case)],
                |step| f64::from(column.rank(case) > step as usize),
            )
        };
        let (mut models, mut level) =
            (vec![Default::default(); nodes.len()], vec![(0, copied(&self.data.cases))]);
        while !level.is_empty() {
            let fitted = control.map(std::mem::take(&mut level), |(index, cases)| {
                let node = &nodes[index];
                let parts =
                    node.split.as_ref().map_or(Vec::new(), |split| partition(&self.data, split, &cases));
                Ok((index, regress((&self.data, node, &cases), &tested[index], read, control)?, parts))
            })?;
            for (index, model, parts) in fitted {
                models[index] = model;
                level.extend(nodes[index].children.iter().copied().zip(parts));
            }
        }
        Ok(models)
    }

    /// Restates a tree's splits and equations in the given values, levels and gaps.
    fn restore(&self, tree: &mut Tree, given: &Data) -> Result<()> {
        // Each given input is a multiple of the one that was fitted, plus a constant.
        let mut changes = Vec::new();
        for &(feature, step) in &self.inputs {
            let (column, ranks) = (&self.data.columns[feature], &self.ranks[feature]);
            if let Some(step) = step {
                // The levels listed are those on the other side from the mode, which unknown ones go with.
                let is_mode_above = ranks[0] > step;
                let levels = ranks.iter().zip(&given.columns[feature].values);
                let levels =
                    levels.filter(|level| (*level.0 > step) != is_mode_above).map(|level| *level.1 as u32);
                tree.inputs.push(Input::Among { feature, levels: levels.collect() });
                changes.push(if is_mode_above { (-1.0, 1.0) } else { (1.0, 0.0) });
            } else {
                let stand_ins =
                    [-2.0, column.scaled[ranks[0] as usize], 2.0].map(|scaled| column.unscale(scaled));
                tree.inputs.push(Input::Number { feature, stand_ins });
                changes.push((1.0 / column.unit, -column.centre / column.unit));
            }
        }
        for node in &mut tree.nodes {
            if let Some(split) = &mut node.split {
                let (feature, values) = (split.feature, &self.data.columns[split.feature].values);
                let branch = |rank: &u32| split.branch(values[*rank as usize]).unwrap_or(0) as u32;
                let gaps = Gaps::Follow(branch(&self.ranks[feature][0]));
                if given.columns[feature].is_unordered {
                    let ranks = (1..).zip(self.ranks[feature][1..].iter().map(branch));
                    *split = split_ranks((feature, &given.columns[feature]), ranks, gaps);
                }
                split.gaps = gaps;
            }
            let Some(Equation { intercept, terms }) = &mut node.equation else { continue };
            for (input, slope) in terms {
                let (factor, offset) = changes[*input as usize];
                (*intercept, *slope) = (*intercept + *slope * offset, *slope * factor);
                let feature = self.inputs[*input as usize].0;
                ensure!(
                    (*intercept + *slope).is_finite(),
                    Data,
                    "the slope of y on column {feature} overflows; rescale one of them"
                );
            }
        }
        Ok(())
    }
}

/// The new ranks and values of an ordered column whose gaps become its mean.
fn with_mean(column: &Column) -> (Vec<u32>, Vec<f64>) {
    let (mut values, weights) = (column.values.clone(), &column.weights[1..]);
    let mean = column
        .unscale(column.scaled[1..].iter().zip(weights).map(|(x, w)| x * w).sum::<f64>() / sum(weights));
    let place = 1 + values[1..].partition_point(|&value| value < mean);
    let is_new = values.get(place) != Some(&mean);
    let moved = (1..values.len()).map(|rank| rank + usize::from(is_new && rank >= place));
    let ranks = [place].into_iter().chain(moved).map(|rank| rank as u32).collect_fallibly();
    if is_new {
        values.insert(place, mean);
    }
    (ranks, values)
}

/// The new ranks and values of an unordered column whose gaps become its mode and whose levels become steps.
fn steps(data: &Data, column: &Column) -> (Vec<u32>, Vec<f64>) {
    let mode = 1 + heaviest(column.weights[1..].iter().copied());
    let (mut sums, origin) = (vec![[0.0; 2]; column.values.len()], data.target(&data.cases[0]));
    for case in &data.cases {
        let rank = Some(column.rank(case)).filter(|&rank| rank > 0).unwrap_or(mode);
        add(&mut sums[rank], &[case.weight, case.weight * (data.target(case) - origin)]);
    }
    let mut order: Vec<_> = (1..sums.len()).collect();
    order.sort_by(|&a, &b| (sums[a][1] / sums[a][0]).total_cmp(&(sums[b][1] / sums[b][0])));
    let (places, weights): (Vec<_>, Vec<_>) =
        (0..).zip(&order).map(|(place, &rank)| (f64::from(place), sums[rank][0])).unzip();
    let (steps, values) = bin(&places, &weights, MAX_STEPS, Binning::Quantile);
    let mut ranks = vec![0; sums.len()];
    order.iter().zip(&steps[1..]).for_each(|(&rank, &step)| ranks[rank] = step);
    ranks[0] = ranks[mode];
    (ranks, values)
}
