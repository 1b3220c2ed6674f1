//! `Model`: a fitted ensemble of binary trees. A single tree is a forest of one.

mod methods;
mod scores;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;

use super::work::run;
use crate::data::{Float, Matrix, Outputs};
use crate::ensemble::{Alignment, Ensemble, Voting};
use crate::forest::{BaggedTree, Forest, Origin};
use crate::format::EncodedEnsemble;
use crate::support::error::{Error, Result};
use crate::tree::Tree;

/// Any ensemble. A forest also knows which rows each of its trees drew.
#[pyclass(frozen, module = "quickwood._core")]
pub(super) struct Model {
    trees: Trees,
    /// The ensemble with the other kind of voting. In Python, `voting` is a parameter that may change after the
    /// fit, so it comes with each call. Keeping this saves a copy for each call.
    with_other_voting: OnceLock<Ensemble>,
    split_features: OnceLock<HashSet<usize>>,
}

enum Trees {
    Forest(Forest),
    Other(Ensemble),
}

impl From<Trees> for Model {
    fn from(trees: Trees) -> Self {
        Self { trees, with_other_voting: OnceLock::new(), split_features: OnceLock::new() }
    }
}

impl From<Forest> for Model {
    fn from(forest: Forest) -> Self {
        Trees::Forest(forest).into()
    }
}

impl From<Ensemble> for Model {
    fn from(ensemble: Ensemble) -> Self {
        Trees::Other(ensemble).into()
    }
}

impl From<Tree> for Model {
    fn from(tree: Tree) -> Self {
        Forest::from(tree).into()
    }
}

/// The voting that Python's flag stands for.
pub(super) fn voting(is_hard: bool) -> Voting {
    if is_hard { Voting::Hard } else { Voting::Soft }
}

impl Model {
    /// What predicts.
    #[inline]
    pub fn ensemble(&self) -> &Ensemble {
        match &self.trees {
            Trees::Forest(forest) => forest.ensemble(),
            Trees::Other(ensemble) => ensemble,
        }
    }

    /// What predicts, with this kind of voting.
    #[inline]
    pub fn ensemble_with(&self, voting: Voting) -> &Ensemble {
        let ensemble = self.ensemble();
        if ensemble.head().voting == voting {
            return ensemble;
        }
        self.with_other_voting.get_or_init(|| ensemble.with_voting(voting))
    }

    /// The forest, if the model is one.
    pub fn as_forest(&self) -> Option<&Forest> {
        match &self.trees {
            Trees::Forest(forest) => Some(forest),
            Trees::Other(_) => None,
        }
    }

    /// The forest, for work that makes sense for no other ensemble.
    pub fn forest(&self) -> Result<&Forest> {
        self.as_forest().ok_or_else(|| Error::Model("this needs a forest, and the model is not one".into()))
    }

    /// Where each tree's rows came from. Empty unless the model is a forest.
    pub fn origins(&self) -> &[Option<Origin>] {
        self.as_forest().map_or(&[], Forest::origins)
    }

    /// The most [steps](super::work) that predicting a matrix can take.
    pub fn prediction_steps<T: Float>(&self, matrix: &Matrix<T>) -> usize {
        /// Cells that are copied or added in one step, with vectors.
        const CELLS_PER_STEP: usize = 4;
        let [n_rows, n_columns] = matrix.shape();
        let ensemble = self.ensemble();
        let channels = ensemble.shape().outputs.channels();
        let copying = n_columns / CELLS_PER_STEP;
        // A leaf may have a value in every channel.
        let adding = ensemble.n_trees() * channels / CELLS_PER_STEP;
        n_rows.saturating_mul(copying + ensemble.total_depth() + adding + channels)
    }

    /// The [steps](super::work) of a pass that spends about this many on each node.
    pub fn node_steps(&self, steps_per_node: usize) -> usize {
        self.ensemble().n_nodes().saturating_mul(steps_per_node)
    }

    /// The trees, ready to be written with this kind of voting.
    pub fn encode(&self, py: Python, voting: Voting) -> PyResult<EncodedEnsemble> {
        let origins = self.as_forest().map(Forest::origins);
        run(py, None, self.node_steps(20), |control| {
            EncodedEnsemble::new(self.ensemble_with(voting), origins, control)
        })
    }

    fn bagged_tree(&self, index: usize) -> PyResult<BaggedTree> {
        let Some(member) = self.ensemble().members().get(index) else {
            return Err(PyIndexError::new_err(format!("there is no tree {index}")));
        };
        Ok(BaggedTree {
            tree: Arc::clone(&member.tree),
            origin: self.origins().get(index).cloned().flatten(),
        })
    }

    fn first_tree(&self) -> &Tree {
        self.ensemble().tree(0)
    }
}

/// A model that predicts the same from new codes of levels and classes.
///
/// `levels` has the `(old, new)` codes of each column that changes. `classes` has the new number of classes
/// of each output, and the new channel of each old one.
#[pyfunction]
pub(super) fn align(
    py: Python,
    model: &Model,
    levels: HashMap<usize, Vec<(u32, u32)>>,
    classes: Option<(Vec<u32>, Vec<u32>)>,
    n_jobs: Option<isize>,
) -> PyResult<Model> {
    let old_outputs = &model.ensemble().shape().outputs;
    let (outputs, channels) = match classes {
        Some((counts, channels)) => (Outputs::Classes(counts), channels),
        None => (old_outputs.clone(), (0..old_outputs.channels() as u32).collect()),
    };
    let alignment = Alignment { levels, outputs, channels };
    run(py, n_jobs, model.node_steps(100), |control| match &model.trees {
        Trees::Forest(forest) => forest.aligned(alignment, control).map(Model::from),
        Trees::Other(ensemble) => ensemble.aligned(alignment, control).map(Model::from),
    })
}
