//! Friedman's partial dependence, computed from the training weights in the nodes rather than from any rows.
//!
//! Each point of a grid fixes a few *target* features. At a split on one of those, the point goes to one child. At
//! any other split it goes to both, in the shares that the training weight took. Its result is the sum of the
//! leaves that it reaches, each times its share.
//!
//! Two things make this much faster than walking each point through each tree:
//!
//! - Points travel together until a split on a target feature parts them. The leaves that a group reaches on the
//!   way are summed once, and that sum is added to each of its points.
//! - A grid is nearly always a product: every value of its first feature, with every combination of the others. A
//!   group is then a product too, and a split divides only one of its two [axes](Axis). On a 100 x 100 grid, a
//!   split tests at most 100 values rather than 10,000.

use std::ops::Range;
use std::rc::Rc;

use super::{Ensemble, Member, Voting};
use crate::data::{Float, Matrix};
use crate::support::error::{Result, ensure, table};
use crate::support::memory::{CollectFallibly, GrowFallibly, zeros};
use crate::support::parallel::Control;

/// A grid is treated as a product if that has at most this many times as many points. A larger limit would save
/// tests at splits on more grids, but add up results for more points that nobody asked for.
const MAX_PRODUCT_GROWTH: usize = 4;
/// Each tree in progress has a table of its own. More at once share the work more evenly, and take more memory.
const TREES_PER_THREAD: usize = 4;

impl Ensemble {
    /// For each row of `grid` in turn, the mean of each raw score when `features` are fixed at that row's values.
    ///
    /// `grid` has a column for each of `features`, with levels as codes and missing values as NaN. The link is not
    /// applied, because the mean of linked predictions does not follow from the weights in the nodes.
    pub fn partial_dependence<T: Float>(
        &self,
        grid: Matrix<T>,
        features: &[usize],
        control: Control,
    ) -> Result<Vec<f64>> {
        let [n_points, n_columns] = grid.shape();
        let n_features = self.shape.n_features;
        ensure!(
            !features.is_empty() && features.iter().all(|&feature| feature < n_features),
            Parameter("features"),
            "must list one or more of the model's {n_features} columns, but is {features:?}"
        );
        ensure!(
            n_columns == features.len(),
            Data,
            "the grid has {n_columns} columns, but {} features are fixed",
            features.len()
        );
        if n_points == 0 {
            return Ok(Vec::new());
        }
        let grid = Grid::new(grid, features);
        let channels = self.shape.outputs.channels();
        let mut sums = table(channels, grid.n_cells(), 0.0)?;
        for members in self.members.chunks(TREES_PER_THREAD * control.threads()) {
            let by_tree =
                control.map(members, |member| Descent::new(member, self.head.voting, &grid)?.run(control))?;
            for (member, own_sums) in members.iter().zip(by_tree) {
                let sums = &mut sums[member.first_channel * grid.n_cells()..];
                sums.iter_mut().zip(own_sums).for_each(|(sum, own)| *sum += own);
            }
        }
        let mut scores = table(n_points, channels, 0.0)?;
        for (point, scores) in scores.chunks_mut(channels).enumerate() {
            let own_sums = sums[grid.cell_of(point)..].iter().step_by(grid.n_cells());
            scores.iter_mut().zip(own_sums).for_each(|(score, sum)| *score = *sum);
        }
        self.head.to_raw_scores(&mut scores);
        Ok(scores)
    }
}

/// The distinct combinations of values, or *ticks*, that a grid has in some of its columns.
struct Axis {
    columns: Range<usize>,
    n_ticks: usize,
    /// For each tick in turn, its value in each of the columns.
    values: Vec<f64>,
    /// The tick of each point of the grid.
    tick_of: Vec<usize>,
}

impl Axis {
    fn new<T: Float>(grid: Matrix<T>, columns: Range<usize>) -> Self {
        let n_points = grid.shape()[0];
        // Bits are compared, so that one missing value equals another.
        let bits = |point: usize| columns.clone().map(move |column| grid.get(point, column).to_bits());
        let mut points = (0..n_points).collect_fallibly();
        points.sort_unstable_by(|&a, &b| bits(a).cmp(bits(b)));
        let mut axis =
            Self { columns: columns.clone(), n_ticks: 0, values: Vec::new(), tick_of: zeros(n_points) };
        for equal_points in points.chunk_by(|&a, &b| bits(a).eq(bits(b))) {
            equal_points.iter().for_each(|&point| axis.tick_of[point] = axis.n_ticks);
            axis.values.extend_fallibly(bits(equal_points[0]).map(f64::from_bits));
            axis.n_ticks += 1;
        }
        axis
    }

    fn value(&self, tick: usize, column: usize) -> f64 {
        self.values[tick * self.columns.len() + column - self.columns.start]
    }
}

/// A table with a *cell* for each pair of ticks on two axes. Every point of the grid is one of the cells.
struct Grid<'a> {
    /// The feature that each column fixes.
    features: &'a [usize],
    axes: [Axis; 2],
}

impl<'a> Grid<'a> {
    fn new<T: Float>(grid: Matrix<T>, features: &'a [usize]) -> Self {
        let [n_points, n_columns] = grid.shape();
        let axes_parted_at = |column: usize| [Axis::new(grid, 0..column), Axis::new(grid, column..n_columns)];
        let axes = axes_parted_at(1);
        if axes[0].n_ticks.saturating_mul(axes[1].n_ticks) <= MAX_PRODUCT_GROWTH * n_points {
            return Self { features, axes };
        }
        // The points are scattered. An axis of no columns has one tick, so the other axis lists the points.
        Self { features, axes: axes_parted_at(0) }
    }

    fn n_cells(&self) -> usize {
        self.axes[0].n_ticks * self.axes[1].n_ticks
    }

    fn cell_of(&self, point: usize) -> usize {
        self.axes[0].tick_of[point] * self.axes[1].n_ticks + self.axes[1].tick_of[point]
    }
}

/// The cells that have one of these ticks on each axis.
type CellGroup = [Rc<Vec<usize>>; 2];

/// A group that waits to be parted at a *fork*: a split on a target feature.
struct WaitingGroup {
    node: usize,
    /// The grid's column for the feature.
    column: usize,
    /// The product of the shares of the training weight along the way.
    share: f64,
    group: CellGroup,
}

/// Takes a whole grid through one tree.
struct Descent<'a> {
    member: &'a Member,
    voting: Voting,
    grid: &'a Grid<'a>,
    node_weights: Vec<f64>,
    forks: Vec<WaitingGroup>,
    /// For each of the tree's channels in turn, the result in each cell.
    sums: Vec<f64>,
    /// Scratch space for [`descend`](Self::descend): the nodes still to visit, with their shares.
    waiting: Vec<(usize, f64)>,
    /// Scratch space for the same: what the group has gathered in each channel.
    gathered: Vec<f64>,
}

impl<'a> Descent<'a> {
    fn new(member: &'a Member, voting: Voting, grid: &'a Grid<'a>) -> Result<Self> {
        let channels = member.tree.shape().outputs.channels();
        Ok(Self {
            member,
            voting,
            grid,
            node_weights: member.tree.node_weights(),
            forks: Vec::new(),
            sums: table(channels, grid.n_cells(), 0.0)?,
            waiting: Vec::new(),
            gathered: zeros(channels),
        })
    }

    /// For each of the tree's channels in turn, the result in each cell.
    fn run(mut self, control: Control) -> Result<Vec<f64>> {
        let tree = &*self.member.tree;
        let axes = &self.grid.axes;
        self.descend(0, 1.0, &axes.each_ref().map(|axis| Rc::new((0..axis.n_ticks).collect_fallibly())));
        while let Some(WaitingGroup { node, column, share, mut group }) = self.forks.pop() {
            control.check()?;
            let axis = usize::from(axes[1].columns.contains(&column));
            let goes_left = |&tick: &usize| tree.goes_left(node, axes[axis].value(tick, column));
            let (left, right): (Vec<_>, Vec<_>) = group[axis].iter().copied().partition(goes_left);
            for (child, ticks) in tree.children(node).into_iter().flatten().zip([left, right]) {
                if !ticks.is_empty() {
                    group[axis] = Rc::new(ticks);
                    self.descend(child, share, &group);
                }
            }
        }
        Ok(self.sums)
    }

    /// Takes a group down from a node as far as it stays together: to leaves, and to forks that are left for later.
    fn descend(&mut self, start: usize, share: f64, group: &CellGroup) {
        let tree = &*self.member.tree;
        self.waiting.push((start, share));
        while let Some((node, share)) = self.waiting.pop() {
            let (Some(feature), Some(children)) = (tree.feature(node), tree.children(node)) else {
                self.voting.cast(tree, node, |channel, value| self.gathered[channel] += share * value);
                continue;
            };
            if let Some(column) = self.grid.features.iter().position(|&target| target == feature) {
                self.forks.push_fallibly(WaitingGroup { node, column, share, group: group.clone() });
            } else {
                let weights = &self.node_weights;
                let shared = children.map(|child| (child, share * (weights[child] / weights[node])));
                self.waiting.extend_fallibly(shared);
            }
        }
        let width = self.grid.axes[1].n_ticks;
        for (gathered, sums) in self.gathered.iter_mut().zip(self.sums.chunks_mut(self.grid.n_cells())) {
            let amount = std::mem::take(gathered);
            if amount == 0.0 {
                continue;
            }
            for &first_tick in group[0].iter() {
                let sums = &mut sums[first_tick * width..][..width];
                group[1].iter().for_each(|&second_tick| sums[second_tick] += amount);
            }
        }
    }
}
