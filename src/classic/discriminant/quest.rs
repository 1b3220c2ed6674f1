//! QUEST, the quick, unbiased, efficient statistical tree (Loh and Shih, 1997).
//!
//! Significance tests choose the feature. The classes are then put into two "superclasses" by their means of
//! that feature, and each superclass is modelled as a normal distribution with its own variance. The split is
//! where the two are equally probable, which is quadratic discriminant analysis. Every split therefore has
//! two branches.

use super::projection::Projection;
use super::selection::select_feature;
use super::sizing::{Pruned, Sizing};
use crate::classic::model::Split;
use crate::classic::stats::{CentredMoments, argmax};
use crate::classic::training::{Data, Limits, NodeSample, TargetKind, TargetTable};
use crate::support::error::Result;
use crate::support::parallel::Control;

/// The options of QUEST.
#[derive(Debug, Clone, Copy)]
pub struct Quest {
    /// The significance level of the tests that choose a feature, before the Bonferroni adjustment.
    pub alpha: f64,
}

impl Quest {
    /// Grows a classification tree and prunes it.
    pub fn fit(self, data: &Data, limits: Limits, sizing: &Sizing, control: Control) -> Result<Pruned> {
        data.check(TargetKind::Classes)?;
        sizing.grow_and_prune(data, limits, control, |sample, table| self.choose_split(sample, table))
    }

    fn choose_split(self, sample: &NodeSample, table: &mut TargetTable) -> Option<Split> {
        let selection = select_feature(sample, table, self.alpha)?;
        let column = &sample.data.columns[selection.feature];
        table.fill_by_rank(sample, column);
        let projection = Projection::new(column, table);
        let [a, b] = superclasses(projection.class_moments());
        let mut cuts = projection.separating_cuts(Vec::from_iter(boundary(&projection, a, b)));
        if cuts.is_empty() {
            cuts.push(a.mean.midpoint(b.mean));
        }
        Some(projection.split_at(cuts, column, selection))
    }
}

/// Puts the classes into two groups by their means. If all the means are equal, the groups are the largest
/// class and the rest.
fn superclasses(mut classes: Vec<CentredMoments>) -> [CentredMoments; 2] {
    debug_assert!(classes.len() >= 2, "a feature that was tested has known values in two classes");
    if let [a, b] = classes[..] {
        return [a, b];
    }
    classes.sort_by(|a, b| a.mean.total_cmp(&b.mean));
    let n_in_first = if classes[0].mean == classes[classes.len() - 1].mean {
        let largest = argmax(classes.iter().map(|class| class.weight));
        classes.swap(0, largest);
        1
    } else {
        two_means(&classes)
    };
    let (first, second) = classes.split_at(n_in_first);
    [CentredMoments::pooled(first), CentredMoments::pooled(second)]
}

/// Clusters the means of classes, which are sorted by them, by k-means with two centres that start at the
/// extremes. Returns the number of classes in the lower cluster.
fn two_means(classes: &[CentredMoments]) -> usize {
    let centre = |cluster: &[CentredMoments]| {
        cluster.iter().map(|class| class.mean).sum::<f64>() / cluster.len() as f64
    };
    let n_classes = classes.len();
    let mut centres = [classes[0].mean, classes[n_classes - 1].mean];
    let mut n_lower = 1;
    // The boundary only ever moves in one direction, so it settles within as many steps as there are classes.
    for _ in 0..n_classes {
        let boundary = centres[0].midpoint(centres[1]);
        n_lower = classes.partition_point(|class| class.mean <= boundary).clamp(1, n_classes - 1);
        let new_centres = [centre(&classes[..n_lower]), centre(&classes[n_lower..])];
        if new_centres == centres {
            break;
        }
        centres = new_centres;
    }
    n_lower
}

/// The position that divides two superclasses, if there is one.
fn boundary(projection: &Projection, a: CentredMoments, b: CentredMoments) -> Option<f64> {
    match (a.sample_variance() == 0.0, b.sample_variance() == 0.0) {
        (false, false) => quadratic_boundary(a, b),
        (true, false) => Some(cut_beside(projection, a.mean, b.mean)),
        (false, true) => Some(cut_beside(projection, b.mean, a.mean)),
        (true, true) => None,
    }
}

/// A superclass that lies at a single `point` has no normal density. It is cut off halfway between that point
/// and the next position in the direction of `towards`.
fn cut_beside(projection: &Projection, point: f64, towards: f64) -> f64 {
    let direction = if towards > point { 1.0 } else { -1.0 };
    let distances = projection.positions.iter().map(|position| direction * (position - point));
    let nearest = distances.filter(|&distance| distance > 0.0).fold(f64::INFINITY, f64::min);
    point + direction * nearest / 2.0
}

/// The position nearest to the mean of `a` at which the two normal densities, times their weights, are equal.
/// It is `None` if one is higher everywhere.
///
/// With `t = x - mean(a)`, `d = mean(b) - mean(a)` and `r = variance(b) / variance(a)`, the densities meet
/// where
///
/// ```text
/// (1 - r) t^2 - 2 d t + c = 0,   c = d^2 + 2 variance(b) ln(weight(a) sqrt(r) / weight(b))
/// ```
fn quadratic_boundary(a: CentredMoments, b: CentredMoments) -> Option<f64> {
    let d = b.mean - a.mean;
    let r = b.sample_variance() / a.sample_variance();
    let c = d * d + 2.0 * b.sample_variance() * (a.weight / b.weight * r.sqrt()).ln();
    let discriminant = d * d - (1.0 - r) * c;
    // This form of the smaller root does not divide by `1 - r`, so it holds for equal variances too.
    (discriminant >= 0.0).then(|| a.mean + c / (d + discriminant.sqrt().copysign(d)))
}
