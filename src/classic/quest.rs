//! QUEST (Loh and Shih, 1997): tests choose the feature, and quadratic discriminant analysis of two
//! superclasses cuts it in two.

use super::discriminant::{Cloud, Line, select};
use super::grow::Site;
use super::tally::Tally;
use super::tree::heaviest;
use super::{Data, Limits, Pruned, Sizing, Split};
use crate::support::error::Result;
use crate::support::parallel::Control;

/// The options of QUEST.
#[derive(Debug, Clone, Copy)]
pub struct Quest {
    /// The level of the tests, before Bonferroni's adjustment.
    pub alpha: f64,
}

impl Quest {
    /// Grows a tree and prunes it.
    pub fn fit(self, data: &Data, limits: Limits, sizing: &Sizing, control: Control) -> Result<Pruned> {
        sizing.fit(data, limits, control, |site, tally| self.choose(site, tally))
    }

    fn choose(self, site: &Site, tally: &mut Tally) -> Option<Split> {
        let choice = select(site, tally, self.alpha)?;
        let column = &site.data.columns[choice.feature];
        let line = Line::new(column, tally.by_rank(site, column));
        let [a, b] = superclasses(line.clouds());
        let useful = line.useful(vec![boundary(&line, a, b)]);
        Some(line.split(
            column,
            choice,
            if useful.is_empty() { vec![a.mean.midpoint(b.mean)] } else { useful },
        ))
    }
}

/// Two groups of the classes, by 2-means on their means from the two extremes. If all the means are equal,
/// the largest class and the rest.
fn superclasses(mut classes: Vec<Cloud>) -> [Cloud; 2] {
    let count = classes.len();
    if count == 2 {
        return [classes[0], classes[1]];
    }
    classes.sort_by(|a, b| a.mean.total_cmp(&b.mean));
    let (mut centres, mut size) = ([classes[0].mean, classes[count - 1].mean], 1);
    if centres[0] == centres[1] {
        let largest = heaviest(classes.iter().map(|class| class.weight));
        classes.swap(0, largest);
    } else {
        // The boundary moves one way only, so it settles within as many steps as there are classes.
        for _ in 0..count {
            size = classes
                .partition_point(|class| class.mean <= centres[0].midpoint(centres[1]))
                .clamp(1, count - 1);
            let centre =
                |part: &[Cloud]| part.iter().map(|class| class.mean).sum::<f64>() / part.len() as f64;
            let moved = [centre(&classes[..size]), centre(&classes[size..])];
            if std::mem::replace(&mut centres, moved) == moved {
                break;
            }
        }
    }
    [&classes[..size], &classes[size..]].map(|part| Cloud::of(part.iter().copied()))
}

/// Where the superclasses' normal densities, times their weights, meet nearest to the mean of `a`; or NaN.
fn boundary(line: &Line, a: Cloud, b: Cloud) -> f64 {
    let [va, vb] =
        [a, b].map(|cloud| if cloud.weight > 1.0 { cloud.squares / (cloud.weight - 1.0) } else { 0.0 });
    if va == 0.0 || vb == 0.0 {
        // A superclass with one value is cut off halfway to the next value towards the other.
        let (point, other) = if va == 0.0 { (a.mean, b.mean) } else { (b.mean, a.mean) };
        let side = if other > point { 1.0 } else { -1.0 };
        let steps = line.xs.iter().map(|x| side * (x - point)).filter(|&step| step > 0.0);
        return if va == vb { f64::NAN } else { point + side * steps.fold(f64::INFINITY, f64::min) / 2.0 };
    }
    // With t = x - mean(a), d = mean(b) - mean(a) and r = vb / va:
    // (1 - r) t^2 - 2 d t + d^2 + 2 vb ln(weight(a) sqrt(r) / weight(b)) = 0.
    let (d, r) = (b.mean - a.mean, vb / va);
    let c = d * d + 2.0 * vb * (a.weight / b.weight * r.sqrt()).ln();
    // This form of the smaller root holds for equal variances too.
    a.mean + c / (d + (d * d - (1.0 - r) * c).sqrt().copysign(d))
}
