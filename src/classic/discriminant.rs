//! What QUEST and CRUISE share: the choice of a feature by tests, and a feature as points on a line.

use nalgebra::DMatrix;

use super::data::Column;
use super::grow::{Site, split_ranks};
use super::tally::{Tally, add_moments, sum};
use super::tree::heaviest;
use super::{Branches, Gaps, Split, Test};
use crate::support::memory::CollectFallibly;

/// A feature that was chosen to split on.
#[derive(Debug, Clone, Copy)]
pub(super) struct Choice {
    pub feature: usize,
    pub test: Option<Test>,
    /// Whether the classes differ in its spread rather than in its mean.
    pub is_by_spread: bool,
}

/// The feature that differs most significantly among the classes, by F or chi-square. If none passes
/// Bonferroni's bar, one whose spread does, by Levene's test; failing that, the first again.
pub(super) fn select(site: &Site, tally: &mut Tally, alpha: f64) -> Option<Choice> {
    let more_significant =
        |best: (usize, Test), next: (usize, Test)| if next.1.ln_p < best.1.ln_p - 1e-9 { next } else { best };
    let (mut tests, mut ordered, mut moments) = (Vec::new(), Vec::new(), Vec::new());
    for (feature, column) in site.columns() {
        let test = if column.is_unordered {
            Test::chi_square(tally.by_rank(site, column).rows())
        } else {
            // Measuring from one of the values makes those of a constant column exactly zero.
            let Some(first) = site.cases.iter().map(|case| column.rank(case)).find(|&rank| rank > 0) else {
                continue;
            };
            class_moments(site, column, &mut moments, |x, _| x - column.scaled[first]);
            let test = Test::anova(moments.iter().map(|class| &class[..]));
            ordered.extend(test.map(|_| (feature, column, column.scaled[first], moments.clone())));
            test
        };
        tests.extend(test.map(|test| (feature, test)));
    }
    let (feature, test) = tests.iter().copied().reduce(more_significant)?;
    if test.ln_p >= (alpha / tests.len() as f64).ln() {
        let levene = ordered.iter().filter_map(|(feature, column, origin, classes)| {
            let means: Vec<_> = classes.iter().map(|class| class[1] / class[0]).collect();
            class_moments(site, column, &mut moments, |x, class| (x - origin - means[class]).abs());
            Some((*feature, Test::anova(moments.iter().map(|class| &class[..]))?))
        });
        let bar = (alpha / (tests.len() + ordered.len()) as f64).ln();
        if let Some((feature, test)) = levene.reduce(more_significant).filter(|best| best.1.ln_p < bar) {
            return Some(Choice { feature, test: Some(test), is_by_spread: true });
        }
    }
    Some(Choice { feature, test: Some(test), is_by_spread: false })
}

/// Each class's moments of a function of the scaled value and the class, over the rows without a gap.
fn class_moments(site: &Site, column: &Column, moments: &mut Vec<[f64; 3]>, of: impl Fn(f64, usize) -> f64) {
    moments.clear();
    moments.resize(site.node.classes.len(), [0.0; 3]);
    for case in site.cases {
        let (rank, class) = (column.rank(case), case.class as usize);
        if rank > 0 {
            add_moments(&mut moments[class], of(column.scaled[rank], class), case.weight);
        }
    }
}

/// A feature's values in a node as numbers: scaled if it is ordered, and otherwise its levels' scores.
#[derive(Clone)]
pub(super) struct Line<'a> {
    pub table: &'a Tally,
    /// The number for each row of the table.
    pub xs: Vec<f64>,
}

/// A class's weight, and its mean and sum of squares on a line.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Cloud {
    pub weight: f64,
    pub mean: f64,
    pub squares: f64,
}

impl Cloud {
    /// Welford's update, which leaves the squares of equal values exactly zero.
    pub fn absorb(&mut self, other: Self) {
        let (weight, step) = (self.weight + other.weight, other.mean - self.mean);
        let share = other.weight / weight;
        self.squares += other.squares + step * step * self.weight * share;
        (self.weight, self.mean) = (weight, self.mean + step * share);
    }

    pub fn of(parts: impl IntoIterator<Item = Self>) -> Self {
        let mut whole = Self::default();
        parts.into_iter().for_each(|part| whole.absorb(part));
        whole
    }
}

impl<'a> Line<'a> {
    pub fn new(column: &Column, table: &'a Tally) -> Self {
        let scaled = || table.keys.iter().map(|&rank| column.scaled[rank as usize]).collect_fallibly();
        Self { table, xs: if column.is_unordered { scores(table) } else { scaled() } }
    }

    /// The same rows, moved.
    pub fn map(&self, to: impl Fn(f64) -> f64) -> Self {
        Self { table: self.table, xs: self.xs.iter().map(|&x| to(x)).collect_fallibly() }
    }

    /// The classes that have any weight.
    pub fn clouds(&self) -> Vec<Cloud> {
        let mut clouds = vec![Cloud::default(); self.table.width];
        for (&mean, row) in self.xs.iter().zip(self.table.rows()) {
            for (cloud, &weight) in clouds.iter_mut().zip(row).filter(|entry| *entry.1 > 0.0) {
                cloud.absorb(Cloud { weight, mean, squares: 0.0 });
            }
        }
        clouds.retain(|cloud| cloud.weight > 0.0);
        clouds
    }

    pub fn mean(&self) -> f64 {
        Cloud::of(self.clouds()).mean
    }

    /// Those of some rising cuts that leave no interval without a value.
    pub fn useful(&self, mut cuts: Vec<f64>) -> Vec<f64> {
        cuts.retain(|cut| cut.is_finite());
        let mut is_used = vec![false; cuts.len() + 1];
        self.xs.iter().for_each(|&x| is_used[cuts.partition_point(|&cut| cut < x)] = true);
        let last = is_used.iter().rposition(|&is_used| is_used).unwrap_or(0);
        cuts.into_iter().zip(is_used).take(last).filter(|cut| cut.1).map(|cut| cut.0).collect()
    }

    /// The split at the useful ones of these cuts, or else at the mean. Gaps go with the mean or the mode.
    pub fn split(&self, column: &Column, choice: Choice, cuts: Vec<f64>) -> Split {
        let (feature, keys, mean) = (choice.feature, &self.table.keys, self.mean());
        let cuts = Some(self.useful(cuts)).filter(|cuts| !cuts.is_empty()).unwrap_or(vec![mean]);
        let branch = |x: f64| cuts.partition_point(|&cut| cut < x) as u32;
        if column.is_unordered {
            let mode = self.xs[heaviest(self.table.rows().map(sum))];
            let ranks = keys.iter().zip(&self.xs).map(|(&rank, &x)| (rank, branch(x)));
            return Split {
                test: choice.test,
                ..split_ranks((feature, column), ranks, Gaps::Follow(branch(mode)))
            };
        }
        // Rounding on the way back must not carry a cut over a value.
        let unscale = |&cut: &f64| {
            let above = self.xs.partition_point(|&x| x <= cut).clamp(1, keys.len() - 1);
            let [low, high] = [above - 1, above].map(|row| column.values[keys[row] as usize]);
            column.unscale(cut).min(high.next_down()).max(low)
        };
        let branches = Branches::Cuts(cuts.iter().map(unscale).collect());
        Split { feature, branches, gaps: Gaps::Follow(branch(mean)), test: choice.test }
    }
}

/// The levels' largest discriminant coordinates ("CRIMCOORDs"), up to scale and shift. They are the first axis
/// of the table's correspondence analysis, which takes an eigenproblem only as large as its shorter side.
fn scores(table: &Tally) -> Vec<f64> {
    let (classes, levels) = (table.totals(), table.rows().map(sum).collect::<Vec<_>>());
    let scores: Vec<_> = if table.width == 2 {
        table.rows().zip(&levels).map(|(row, level)| row[1] / level).collect()
    } else {
        let total = sum(&classes);
        let residuals = DMatrix::from_fn(levels.len(), classes.len(), |level, class| {
            let due = levels[level] * (classes[class] / total);
            if due > 0.0 { (table.cells[level * table.width + class] - due) / due.sqrt() } else { 0.0 }
        });
        let first_axis = |matrix: &DMatrix<f64>| {
            let eigen = matrix.tr_mul(matrix).symmetric_eigen();
            eigen.eigenvectors.column(eigen.eigenvalues.imax()).into_owned()
        };
        let is_wide = levels.len() < classes.len();
        let axis =
            if is_wide { first_axis(&residuals.transpose()) } else { &residuals * first_axis(&residuals) };
        axis.iter().zip(&levels).map(|(x, level)| x / level.sqrt()).collect()
    };
    // Levels with the same shares of the classes get exactly the same score.
    let reach = scores.iter().fold(f64::MIN_POSITIVE, |reach, score| reach.max(score.abs()));
    scores.iter().map(|score| (score / reach * 1e9).round() / 1e9).collect()
}
