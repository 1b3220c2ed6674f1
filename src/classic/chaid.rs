//! CHAID (Kass, 1980): merges each feature's categories while they do not differ significantly, then splits
//! on the feature whose groups differ most significantly.

use statrs::function::factorial::{ln_binomial, ln_factorial};

use super::data::Column;
use super::grow::{SLACK, Site, grow, split_ranks};
use super::tally::{Tally, add, sum};
use super::tree::heaviest;
use super::{Data, Gaps, Limits, Split, Test, Tree};
use crate::support::error::Result;
use crate::support::memory::copied;
use crate::support::parallel::Control;

/// Merging compares every pair, so more categories than this are first pooled with those most like them.
const MAX_CATEGORIES: usize = 257;

/// The options of CHAID. Its data should be [binned](Data::binned).
#[derive(Debug, Clone, Copy)]
pub struct Chaid {
    /// Groups are merged while a pair's p-value is above this.
    pub alpha_merge: f64,
    /// A node is split if the best p-value is at most this.
    pub alpha_split: f64,
    /// Whether p-values allow for the number of ways in which the categories could have been grouped.
    pub bonferroni: bool,
    /// The least weight of a group.
    pub min_leaf: f64,
}

/// Which categories may be merged.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Scale {
    /// Neighbours.
    Ordered,
    /// Any.
    Unordered,
    /// Neighbours, and the gaps with any.
    Floating,
}

/// Categories that share a branch.
struct Group {
    ranks: Vec<u32>,
    /// Their row of the table.
    cells: Vec<f64>,
}

impl Group {
    fn absorb(&mut self, other: Self) {
        self.ranks.extend(other.ranks);
        add(&mut self.cells, &other.cells);
    }
}

impl Chaid {
    /// Grows a tree of classes, by chi-square tests, or of numbers, by F tests.
    pub fn fit(self, data: &Data, limits: Limits, control: Control) -> Result<Tree> {
        data.expect(data.n_classes > 0)?;
        let choose = |site: &Site, tally: &mut Tally| {
            let splits =
                site.columns().filter_map(|column| self.split(site, column, tally.by_rank(site, column.1)));
            let best = splits.reduce(|best, next| if next.0 < best.0 - 1e-9 { next } else { best });
            best.filter(|best| best.0 <= self.alpha_split.ln()).map(|best| best.1)
        };
        Ok(Tree::new(grow(data, copied(&data.cases), limits, control, choose)?, data.shape(), |_| false))
    }

    /// The logarithm of a feature's p-value, and its split.
    fn split(self, site: &Site, column: (usize, &Column), table: &Tally) -> Option<(f64, Split)> {
        let scale = match column.1.is_unordered {
            true => Scale::Unordered,
            false if table.has_gaps() => Scale::Floating,
            false => Scale::Ordered,
        };
        let gaps = table.has_gaps().then_some((0, &table.gaps[..]));
        let categories = table.keys.iter().copied().zip(table.rows()).chain(gaps);
        let mut groups: Vec<_> =
            categories.map(|(rank, row)| Group { ranks: vec![rank], cells: row.to_vec() }).collect();
        let n_categories = groups.len();
        if scale == Scale::Unordered && n_categories > MAX_CATEGORIES {
            groups = pool(site, groups);
        }
        let groups = self.merge(site, groups, scale);
        let mut test = test(site, groups.iter())?;
        if self.bonferroni {
            test.ln_p = (test.ln_p + ln_groupings(scale, n_categories as u64, groups.len() as u64)).min(0.0);
        }
        let branches = (0..).zip(&groups);
        let mut ranks: Vec<_> = branches
            .flat_map(|(branch, group)| group.ranks.iter().map(move |&rank| (rank, branch)))
            .collect();
        ranks.sort_unstable();
        let gaps = match table.has_gaps() {
            true => ranks.remove(0).1,
            false => heaviest(groups.iter().map(|group| weight(site, group))) as u32,
        };
        Some((test.ln_p, Split { test: Some(test), ..split_ranks(column, ranks, Gaps::Follow(gaps)) }))
    }

    /// Merges the pair that differs least while more than two groups are left, and then each group that is
    /// too small with the one most like it. A group of the gaps alone stays last.
    fn merge(self, site: &Site, mut groups: Vec<Group>, scale: Scale) -> Vec<Group> {
        // The logarithm of the p-value of groups `low < high` is at `[high][low]`, once it is needed.
        let mut known: Vec<_> = (0..groups.len()).map(|high| vec![None; high]).collect();
        let mut is_tidying = false;
        while groups.len() > 1 {
            let smallest = heaviest(groups.iter().map(|group| -weight(site, group)));
            is_tidying |= groups.len() == 2;
            if is_tidying && weight(site, &groups[smallest]) >= self.min_leaf - SLACK {
                break;
            }
            let (mut pair, mut highest) = ((0, 1), f64::NEG_INFINITY);
            for high in 1..groups.len() {
                let first = if scale == Scale::Unordered || groups[high].ranks == [0] { 0 } else { high - 1 };
                for low in (first..high).filter(|&low| !is_tidying || low == smallest || high == smallest) {
                    let compare = || {
                        test(site, [&groups[low], &groups[high]].into_iter()).map_or(0.0, |test| test.ln_p)
                    };
                    let ln_p = *known[high][low].get_or_insert_with(compare);
                    if ln_p > highest + 1e-9 {
                        (pair, highest) = ((low, high), ln_p);
                    }
                }
            }
            if !is_tidying && highest <= self.alpha_merge.ln() {
                is_tidying = true;
                continue;
            }
            let (low, high) = pair;
            let absorbed = groups.remove(high);
            groups[low].absorb(absorbed);
            known.remove(high);
            known[high..].iter_mut().for_each(|row| _ = row.remove(high));
            known[low].fill(None);
            known[low + 1..].iter_mut().for_each(|row| row[low] = None);
        }
        groups
    }
}

fn weight(site: &Site, group: &Group) -> f64 {
    if site.data.n_classes > 0 { sum(&group.cells) } else { group.cells[0] }
}

fn test<'a>(site: &Site, groups: impl Iterator<Item = &'a Group> + Clone) -> Option<Test> {
    let rows = groups.map(|group| &group.cells[..]);
    if site.data.n_classes > 0 { Test::chi_square(rows) } else { Test::anova(rows) }
}

/// Pools runs of categories, in the order of their means, or of their commonest classes and those shares.
fn pool(site: &Site, mut groups: Vec<Group>) -> Vec<Group> {
    let place = |group: &Group| match site.data.n_classes {
        0 => group.cells[1] / group.cells[0],
        _ => {
            let class = heaviest(group.cells.iter().copied());
            class as f64 + group.cells[class] / sum(&group.cells)
        }
    };
    groups.sort_by(|a, b| place(a).total_cmp(&place(b)));
    let (run, mut pooled) = (groups.len().div_ceil(MAX_CATEGORIES), Vec::<Group>::new());
    for (index, group) in groups.into_iter().enumerate() {
        if index % run == 0 { pooled.push(group) } else { pooled[index / run].absorb(group) }
    }
    pooled
}

/// The logarithm of Bonferroni's multiplier: the number of ways to merge `c` categories into `r` groups.
fn ln_groupings(scale: Scale, c: u64, r: u64) -> f64 {
    let ln_sum = |a: f64, b: f64| a.max(b) + (-(a - b).abs()).exp().ln_1p();
    let ln_r = (r as f64).ln();
    match scale {
        Scale::Ordered => ln_binomial(c - 1, r - 1),
        Scale::Floating => ln_sum(ln_binomial(c - 2, r - 2), ln_r + ln_binomial(c - 2, r - 1)),
        // Dealt at random, so many categories leave no group empty, to within rounding.
        Scale::Unordered if c > 50 * r => c as f64 * ln_r - ln_factorial(r),
        Scale::Unordered => {
            // Stirling's numbers: S(n, k) = k S(n - 1, k) + S(n - 1, k - 1), from S(1, 1) = 1.
            let mut row = vec![f64::NEG_INFINITY; r as usize + 1];
            row[1] = 0.0;
            for n in 2..=c {
                for k in (2..=n.min(r) as usize).rev() {
                    row[k] = ln_sum((k as f64).ln() + row[k], row[k - 1]);
                }
            }
            row[r as usize]
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Scale::{Floating, Ordered, Unordered};

    #[test]
    fn multipliers_count_the_groupings() {
        let worked = [(Ordered, 5, 3, 6.0), (Unordered, 5, 3, 25.0), (Floating, 5, 3, 12.0)];
        let unmerged = [(Ordered, 4, 4, 1.0), (Unordered, 4, 4, 1.0), (Floating, 2, 2, 1.0)];
        let halves = [100, 101].map(|c| (Unordered, c, 2, 2.0_f64.powi(c as i32 - 1)));
        for (scale, c, r, ways) in worked.into_iter().chain(unmerged).chain(halves) {
            assert!((super::ln_groupings(scale, c, r) - ways.ln()).abs() < 1e-10, "{scale:?} {c} {r}");
        }
    }
}
