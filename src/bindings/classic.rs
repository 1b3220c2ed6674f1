//! `Multiway`: fits and reads the trees of ID3, C4.5, CHAID, QUEST, CRUISE and M5.

use std::collections::{BTreeMap, HashSet};
use std::sync::OnceLock;

use numpy::{IntoPyArray, PyReadonlyArray1};
use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyType};

use super::file::python_bytes;
use super::input::{Array1, Array2, Input, array2, with_matrix};
use super::training::{TableRow, Training, binning, read_folds, table_rows, unknown};
use super::work::{run, run_alone};
use crate::classic::{
    self, Branches, C45, Chaid, Cruise, Data, Id3, Limits, M5, MissingRule, Node, Pruned, Quest, Sizing, Tree,
};
use crate::data::Binning;
use crate::support::error::Result;
use crate::support::parallel::Control;

/// A fitted tree whose splits may have any number of children.
#[pyclass(frozen, module = "quickwood._core")]
pub(super) struct Multiway {
    tree: Tree,
    used_features: OnceLock<HashSet<usize>>,
}

impl From<Tree> for Multiway {
    fn from(tree: Tree) -> Self {
        Self { tree, used_features: OnceLock::new() }
    }
}

/// A family with its options.
enum Family {
    Id3(Bins),
    C45(C45),
    Chaid(Chaid, Bins),
    Quest(Quest, Sizing),
    Cruise(Cruise, Sizing),
    M5(M5),
}

/// How a family that splits only categories turns numbers into them.
struct Bins {
    /// The most bins for each column.
    counts: Vec<usize>,
    method: Binning,
}

/// One entry of a dict of options.
fn get<'py, T: FromPyObjectOwned<'py>>(options: &Bound<'py, PyAny>, name: &str) -> PyResult<T> {
    options.get_item(name)?.extract().map_err(Into::into)
}

impl Family {
    fn new(name: &str, options: &Bound<PyAny>) -> PyResult<Self> {
        let number = |name: &str| get::<f64>(options, name);
        let bins = || {
            let method = binning(&get::<String>(options, "binning")?)?;
            PyResult::Ok(Bins { counts: get(options, "bins")?, method })
        };
        let sizing = || {
            PyResult::Ok(match get::<Option<Vec<[PyReadonlyArray1<usize>; 2]>>>(options, "folds")? {
                Some(folds) => Sizing::Validated(read_folds(&folds)?, number("std_errors")?),
                None => Sizing::Alpha(number("ccp_alpha")?),
            })
        };
        Ok(match name {
            "id3" => Self::Id3(bins()?),
            "c45" => Self::C45(C45 {
                min_leaf: number("min_leaf")?,
                confidence: get(options, "confidence")?,
                raises_subtrees: get(options, "subtree_raising")?,
            }),
            "chaid" => {
                let chaid = Chaid {
                    alpha_merge: number("alpha_merge")?,
                    alpha_split: number("alpha_split")?,
                    bonferroni: get(options, "bonferroni")?,
                    min_leaf: number("min_leaf")?,
                };
                Self::Chaid(chaid, bins()?)
            }
            "quest" => Self::Quest(Quest { alpha: number("alpha")? }, sizing()?),
            "cruise 1d" => Self::Cruise(Cruise::OneD { alpha: number("alpha")? }, sizing()?),
            "cruise 2d" => Self::Cruise(Cruise::TwoD { seed: get(options, "seed")? }, sizing()?),
            "m5" => Self::M5(M5 { prunes: get(options, "pruning")?, smoothing: number("smoothing")? }),
            other => return Err(unknown("family", other)),
        })
    }

    fn fit(self, data: Data, limits: Limits, control: Control) -> Result<Pruned> {
        let tree = match self {
            Self::Id3(bins) => Id3.fit(&data.binned(&bins.counts, bins.method), limits, control),
            Self::C45(c45) => c45.fit(&data, limits, control),
            Self::Chaid(chaid, bins) => chaid.fit(&data.binned(&bins.counts, bins.method), limits, control),
            Self::Quest(quest, sizing) => return quest.fit(&data, limits, &sizing, control),
            Self::Cruise(cruise, sizing) => return cruise.fit(&data, limits, &sizing, control),
            Self::M5(m5) => m5.fit(&data, limits, control),
        };
        Ok(Pruned { tree: tree?, alpha: 0.0, table: None })
    }
}

impl Multiway {
    fn node_at(&self, index: usize) -> PyResult<&Node> {
        self.tree.nodes().get(index).ok_or_else(|| PyIndexError::new_err(format!("there is no node {index}")))
    }

    /// About how many steps it takes to predict some rows.
    fn steps(&self, n_rows: usize) -> usize {
        n_rows.saturating_mul(100 + self.tree.width())
    }
}

#[pymethods]
impl Multiway {
    /// The tree that `__reduce__` encoded.
    #[new]
    fn new(py: Python, data: &[u8]) -> PyResult<Self> {
        run_alone(py, || Tree::from_bytes(data)).map(Self::from)
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyType>, (Bound<'py, PyBytes>,))> {
        let data = run_alone(py, || self.tree.to_bytes())?;
        Ok((py.get_type::<Self>(), (python_bytes(py, &data)?,)))
    }

    /// Whether any split or equation reads this column.
    fn uses(&self, feature: usize) -> bool {
        self.used_features.get_or_init(|| self.tree.used_features()).contains(&feature)
    }

    /// The tree and, where cost-complexity prunes it, the price of a leaf and any table of its sizes.
    #[staticmethod]
    fn fit(
        training: &Training,
        family: &str,
        options: &Bound<PyAny>,
        n_jobs: Option<isize>,
    ) -> PyResult<(Self, f64, Vec<TableRow>)> {
        let family = Family::new(family, options)?;
        let Training { features, targets, weights } = training;
        let max_depth = get::<Option<usize>>(options, "max_depth")?.unwrap_or(usize::MAX);
        let limits = Limits { max_depth, min_split: get(options, "min_split")? };
        // Folds and pairs of features make even a small table slow, so all but the tiniest can be interrupted.
        let steps =
            features.n_rows().saturating_mul(features.n_features().saturating_pow(2)).saturating_mul(300);
        let Pruned { tree, alpha, table } = run(options.py(), n_jobs, steps, |control| {
            family.fit(Data::new(features, targets, weights.as_deref(), control)?, limits, control)
        })?;
        Ok((tree.into(), alpha, table.as_ref().map_or(Vec::new(), table_rows)))
    }

    fn __len__(&self) -> usize {
        self.tree.nodes().len()
    }

    /// The numbers of features and outputs, and of the one output's classes if it has any.
    fn shape(&self) -> (usize, usize, Vec<usize>) {
        (
            self.tree.n_features(),
            1,
            Some(self.tree.n_classes()).into_iter().filter(|&count| count > 0).collect(),
        )
    }

    /// Fails if a split or an equation names a level beyond these counts, which are by column.
    fn check_levels(&self, counts: BTreeMap<usize, usize>) -> PyResult<()> {
        Ok(self.tree.check_levels(&counts)?)
    }

    /// The leaves and the depth of a node's subtree.
    fn size(&self, index: usize) -> PyResult<(usize, usize)> {
        self.node_at(index).map(|_| self.tree.size(index))
    }

    /// The fields of a node that apply to it.
    fn node<'py>(&self, py: Python<'py>, index: usize) -> PyResult<Bound<'py, PyDict>> {
        let node = self.node_at(index)?;
        let fields = PyDict::new(py);
        let mut value = vec![node.mean; self.tree.width()];
        node.classes.iter().for_each(|&(class, weight)| value[class as usize] = weight / node.weight);
        fields.set_item("value", value.into_pyarray(py))?;
        fields.set_item("weight", node.weight)?;
        fields.set_item("impurity", node.impurity)?;
        fields.set_item("children", &node.children)?;
        if let Some(equation) = &node.equation {
            let term = |&(input, coefficient): &(u32, f64)| match &self.tree.inputs()[input as usize] {
                classic::Input::Number { feature, .. } => (coefficient, feature, None),
                classic::Input::Indicator { feature, levels } => (coefficient, feature, Some(levels)),
            };
            fields.set_item("intercept", equation.intercept)?;
            fields.set_item("terms", equation.terms.iter().map(term).collect::<Vec<_>>())?;
        }
        let Some(split) = &node.split else { return Ok(fields) };
        fields.set_item("feature", split.feature)?;
        match &split.branches {
            Branches::Thresholds(cuts) => fields.set_item("cuts", cuts)?,
            Branches::Levels(levels) => {
                let mut lists = vec![Vec::new(); node.children.len()];
                levels.iter().for_each(|&(level, branch)| lists[branch as usize].push(level));
                fields.set_item("levels", lists)?;
            }
        }
        let missing_value_branches = match split.missing_rule {
            MissingRule::Follow(branch) => branch as usize..branch as usize + 1,
            MissingRule::Spread => 0..node.children.len(),
            MissingRule::Stay => 0..0,
        };
        fields.set_item("gaps", missing_value_branches.collect::<Vec<_>>())?;
        if let Some(test) = split.test {
            fields.set_item("statistic", test.statistic)?;
            fields.set_item(
                "degrees_of_freedom",
                test.degrees_of_freedom.into_iter().filter(|&n| n > 0.0).collect::<Vec<_>>(),
            )?;
            fields.set_item("log_p_value", test.ln_p)?;
        }
        Ok(fields)
    }

    fn feature_importances<'py>(&self, py: Python<'py>) -> Array1<'py, f64> {
        self.tree.importances().to_vec().into_pyarray(py)
    }

    fn predict<'py>(&self, py: Python<'py>, x: Input, n_jobs: Option<isize>) -> PyResult<Array2<'py, f64>> {
        let values = with_matrix!(x, x => {
            run(py, n_jobs, self.steps(x.shape()[0]), |control| self.tree.predict(x, control))?
        });
        Ok(array2(py, values, self.tree.width()))
    }

    fn apply<'py>(&self, py: Python<'py>, x: Input, n_jobs: Option<isize>) -> PyResult<Array1<'py, usize>> {
        let nodes = with_matrix!(x, x => {
            run(py, n_jobs, self.steps(x.shape()[0]), |control| self.tree.apply(x, control))?
        });
        Ok(nodes.into_pyarray(py))
    }
}
