//! The features that a node may split: those that interaction constraints leave, and a random share of these.

use super::feature::Feature;
use crate::boost::params::{HistogramParams, Interactions};
use crate::support::memory::{CollectFallibly, GrowFallibly, filled};
use crate::support::rng::Rng;

/// Features are indices into the table's.
pub(super) struct FeatureChooser {
    n_features: usize,
    share: f64,
    /// The most different features on a path.
    max_per_path: usize,
    /// The features of each group, in rising order, if there are groups.
    groups: Option<Vec<Vec<usize>>>,
    candidates: Vec<usize>,
}

impl FeatureChooser {
    /// It is `None` if every node may split every feature.
    pub fn new(features: &[Feature], params: &HistogramParams) -> Option<Self> {
        let mut chooser = Self {
            n_features: features.len(),
            share: params.max_features,
            max_per_path: usize::MAX,
            groups: None,
            candidates: Vec::new(),
        };
        match &params.interactions {
            Interactions::Any if params.max_features == 1.0 => return None,
            Interactions::Any => {}
            &Interactions::AtMost(count) => chooser.max_per_path = count,
            Interactions::Groups(columns) => {
                let index_of =
                    |&column: &usize| features.binary_search_by_key(&column, |feature| feature.column).ok();
                let mut groups = columns
                    .iter()
                    .map(|group| group.iter().filter_map(index_of).collect_fallibly())
                    .collect_fallibly();
                let mut is_listed = filled(features.len(), false);
                groups.iter().flatten().for_each(|&feature| is_listed[feature] = true);
                groups.push((0..features.len()).filter(|&feature| !is_listed[feature]).collect_fallibly());
                groups.iter_mut().for_each(|group| group.sort_unstable());
                chooser.groups = Some(groups);
            }
        }
        Some(chooser)
    }

    /// The path of a node's children: its own, which has each feature once, with the one that it splits.
    pub fn extend_path(&self, path: &[usize], feature: usize) -> Vec<usize> {
        let needs_paths = self.groups.is_some() || self.max_per_path < usize::MAX;
        let added = (needs_paths && !path.contains(&feature)).then_some(feature);
        path.iter().copied().chain(added).collect()
    }

    /// Marks the features that a node may split, below splits on the features of `path`.
    pub fn choose(&mut self, path: &[usize], key: u64, allowed: &mut Vec<bool>) {
        let is_full = !path.is_empty() && path.len() >= self.max_per_path;
        allowed.clear();
        allowed.resize_fallibly(self.n_features, path.is_empty() || (self.groups.is_none() && !is_full));
        let holds_path =
            |group: &&Vec<usize>| path.iter().all(|feature| group.binary_search(feature).is_ok());
        let partners = self.groups.iter().flatten().filter(holds_path).flatten();
        partners.chain(path).for_each(|&feature| allowed[feature] = true);
        if self.share == 1.0 {
            return;
        }
        self.candidates.clear();
        self.candidates.extend_fallibly((0..self.n_features).filter(|&feature| allowed[feature]));
        let n_dropped = self.candidates.len() - (self.share * self.candidates.len() as f64).ceil() as usize;
        let mut rng = Rng::new(key);
        for _ in 0..n_dropped {
            allowed[self.candidates.swap_remove(rng.below(self.candidates.len()))] = false;
        }
    }
}
