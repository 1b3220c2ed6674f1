//! Fits and reads the trees of the other families.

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
    self, Branches, C45, Chaid, Cruise, Data, Gaps, Id3, Limits, M5, Node, Pruned, Quest, Sizing, Tree,
};
use crate::data::Binning;
use crate::support::error::Result;
use crate::support::parallel::Control;

/// The tree, and the features that it reads, once something has asked.
#[pyclass(frozen, module = "quickwood._core")]
pub(super) struct Multiway(Tree, OnceLock<HashSet<usize>>);

impl From<Tree> for Multiway {
    fn from(tree: Tree) -> Self {
        Self(tree, OnceLock::new())
    }
}

/// A family with its options.
enum Family {
    Id3((Vec<usize>, Binning)),
    C45(C45),
    Chaid(Chaid, (Vec<usize>, Binning)),
    Quest(Quest, Sizing),
    Cruise(Cruise, Sizing),
    M5(M5),
}

fn get<'py, T: FromPyObjectOwned<'py>>(options: &Bound<'py, PyAny>, name: &str) -> PyResult<T> {
    options.get_item(name)?.extract().map_err(Into::into)
}

impl Family {
    fn new(name: &str, options: &Bound<PyAny>) -> PyResult<Self> {
        let number = |name: &str| get::<f64>(options, name);
        let bins = || PyResult::Ok((get(options, "bins")?, binning(&get::<String>(options, "binning")?)?));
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
                let (alpha_merge, alpha_split) = (number("alpha_merge")?, number("alpha_split")?);
                let (bonferroni, min_leaf) = (get(options, "bonferroni")?, number("min_leaf")?);
                Self::Chaid(Chaid { alpha_merge, alpha_split, bonferroni, min_leaf }, bins()?)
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
            Self::Id3((bins, binning)) => Id3.fit(&data.binned(&bins, binning), limits, control),
            Self::C45(c45) => c45.fit(&data, limits, control),
            Self::Chaid(chaid, (bins, binning)) => chaid.fit(&data.binned(&bins, binning), limits, control),
            Self::Quest(quest, sizing) => return quest.fit(&data, limits, &sizing, control),
            Self::Cruise(cruise, sizing) => return cruise.fit(&data, limits, &sizing, control),
            Self::M5(m5) => m5.fit(&data, limits, control),
        };
        Ok(Pruned { tree: tree?, alpha: 0.0, table: None })
    }
}

impl Multiway {
    fn at(&self, index: usize) -> PyResult<&Node> {
        self.0.nodes().get(index).ok_or_else(|| PyIndexError::new_err(format!("there is no node {index}")))
    }

    /// About how many steps it takes to predict some rows.
    fn steps(&self, [n_rows, _]: [usize; 2]) -> usize {
        n_rows.saturating_mul(100 + self.0.width())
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
        let data = run_alone(py, || self.0.to_bytes())?;
        Ok((py.get_type::<Self>(), (python_bytes(py, &data)?,)))
    }

    /// Whether any split or equation reads this column.
    fn uses(&self, feature: usize) -> bool {
        self.1.get_or_init(|| self.0.used_features()).contains(&feature)
    }

    /// The tree and, where cost-complexity prunes it, the price of a leaf and any table of its sizes.
    #[staticmethod]
    fn fit(
        training: &Training,
        family: &str,
        options: &Bound<PyAny>,
        n_jobs: Option<isize>,
    ) -> PyResult<(Self, f64, Vec<TableRow>)> {
        let (family, Training { features, targets, weights, .. }) = (Family::new(family, options)?, training);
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
        self.0.nodes().len()
    }

    /// The numbers of features and outputs, and of the one output's classes if it has any.
    fn shape(&self) -> (usize, usize, Vec<usize>) {
        (self.0.n_features(), 1, Some(self.0.n_classes()).into_iter().filter(|&count| count > 0).collect())
    }

    /// Fails if a split or an equation names a level beyond these counts, which are by column.
    fn check_levels(&self, counts: BTreeMap<usize, usize>) -> PyResult<()> {
        Ok(self.0.check_levels(&counts)?)
    }

    /// The leaves and the depth of a node's subtree.
    fn size(&self, index: usize) -> PyResult<(usize, usize)> {
        self.at(index).map(|_| self.0.size(index))
    }

    /// The fields of a node that apply to it.
    fn node<'py>(&self, py: Python<'py>, index: usize) -> PyResult<Bound<'py, PyDict>> {
        let (node, fields) = (self.at(index)?, PyDict::new(py));
        let mut value = vec![node.mean; self.0.width()];
        node.classes.iter().for_each(|&(class, weight)| value[class as usize] = weight / node.weight);
        fields.set_item("value", value.into_pyarray(py))?;
        fields.set_item("weight", node.weight)?;
        fields.set_item("impurity", node.impurity)?;
        fields.set_item("children", &node.children)?;
        if let Some(equation) = &node.equation {
            let term = |&(input, coefficient): &(u32, f64)| match &self.0.inputs()[input as usize] {
                classic::Input::Number { feature, .. } => (coefficient, feature, None),
                classic::Input::Among { feature, levels } => (coefficient, feature, Some(levels)),
            };
            fields.set_item("intercept", equation.intercept)?;
            fields.set_item("terms", equation.terms.iter().map(term).collect::<Vec<_>>())?;
        }
        let Some(split) = &node.split else { return Ok(fields) };
        fields.set_item("feature", split.feature)?;
        match &split.branches {
            Branches::Cuts(cuts) => fields.set_item("cuts", cuts)?,
            Branches::Levels(levels) => {
                let mut lists = vec![Vec::new(); node.children.len()];
                levels.iter().for_each(|&(level, branch)| lists[branch as usize].push(level));
                fields.set_item("levels", lists)?;
            }
        }
        let gaps = match split.gaps {
            Gaps::Follow(branch) => branch as usize..branch as usize + 1,
            Gaps::Spread => 0..node.children.len(),
            Gaps::Stay => 0..0,
        };
        fields.set_item("gaps", gaps.collect::<Vec<_>>())?;
        if let Some(test) = split.test {
            fields.set_item("statistic", test.statistic)?;
            fields.set_item(
                "degrees_of_freedom",
                test.freedom.into_iter().filter(|&n| n > 0.0).collect::<Vec<_>>(),
            )?;
            fields.set_item("log_p_value", test.ln_p)?;
        }
        Ok(fields)
    }

    fn feature_importances<'py>(&self, py: Python<'py>) -> Array1<'py, f64> {
        self.0.importances().to_vec().into_pyarray(py)
    }

    fn predict<'py>(&self, py: Python<'py>, x: Input, n_jobs: Option<isize>) -> PyResult<Array2<'py, f64>> {
        let values = with_matrix!(x, x => run(py, n_jobs, self.steps(x.shape()), |control| self.0.predict(x, control))?);
        Ok(array2(py, values, self.0.width()))
    }

    fn apply<'py>(&self, py: Python<'py>, x: Input, n_jobs: Option<isize>) -> PyResult<Array1<'py, usize>> {
        let nodes =
            with_matrix!(x, x => run(py, n_jobs, self.steps(x.shape()), |control| self.0.apply(x, control))?);
        Ok(nodes.into_pyarray(py))
    }
}
