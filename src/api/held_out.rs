//! The rows that early stopping holds out of a dataset.

use super::dataset::Dataset;
use crate::boost::{Rows, hold_out};
use crate::data::{Compressed, Float, Matrix, Outputs, Targets};
use crate::support::error::{Result, ensure, table};
use crate::support::memory::{CollectFallibly, GrowFallibly, zeros};

/// A copy of the validation rows, and the weights that leave them out of training.
pub(super) struct HeldOut<T> {
    /// For every row of the dataset, its weight, or zero if it is held out.
    pub training_weights: Vec<f64>,
    shape: [usize; 2],
    cells: Cells<T>,
    targets: Targets,
    weights: Option<Vec<f64>>,
}

/// Cells in order of row, as prediction takes them.
enum Cells<T> {
    Dense(Vec<T>),
    Sparse { starts: Vec<usize>, columns: Vec<u32>, values: Vec<T> },
}

impl<T: Float> HeldOut<T> {
    /// Holds out about this share of the rows. It is `None` if no row can be spared.
    pub fn draw<Y>(data: &Dataset<T, Y>, targets: &Targets, share: f64, seed: u64) -> Result<Option<Self>> {
        ensure!(share > 0.0 && share < 1.0, Parameter("validation_fraction"), "must be in (0, 1)");
        let n_wanted = (share * data.n_counted() as f64).ceil() as usize;
        let is_held = hold_out(targets, data.weights, None, n_wanted, seed)?;
        let all_rows = 0..is_held.len();
        let rows = all_rows.clone().filter(|&row| is_held[row]).collect_fallibly();
        if rows.is_empty() {
            return Ok(None);
        }
        let weight = |row: usize| data.weights.map_or(1.0, |weights| weights[row]);
        Ok(Some(Self {
            training_weights: all_rows
                .map(|row| if is_held[row] { 0.0 } else { weight(row) })
                .collect_fallibly(),
            shape: [rows.len(), data.rows.shape()[1]],
            cells: copy_cells(&data.rows, &rows)?,
            targets: copy_targets(targets, &rows)?,
            weights: data.weights.map(|weights| rows.iter().map(|&row| weights[row]).collect_fallibly()),
        }))
    }

    /// Their targets and weights.
    pub fn rows(&self) -> Rows<'_> {
        Rows { weights: self.weights.as_deref(), ..Rows::new(&self.targets) }
    }

    /// Their features.
    pub fn matrix(&self) -> Result<Matrix<'_, T>> {
        match &self.cells {
            Cells::Dense(cells) => Matrix::from_rows(cells, self.shape[1]),
            Cells::Sparse { starts, columns, values } => {
                Compressed::new(self.shape, true, starts, columns, values).map(Matrix::Sparse)
            }
        }
    }
}

fn copy_targets(targets: &Targets, rows: &[usize]) -> Result<Targets> {
    let values = rows.iter().map(|&row| targets.row(row)[0]);
    match targets.outputs() {
        Outputs::Numbers(_) => Targets::numbers(&values.collect_fallibly(), 1),
        Outputs::Classes(counts) => {
            Targets::classes(&values.map(|code| code as u32).collect_fallibly(), counts)
        }
    }
}

/// The cells of these rows, which are in rising order.
fn copy_cells<T: Float>(matrix: &Matrix<T>, rows: &[usize]) -> Result<Cells<T>> {
    let n_columns = matrix.shape()[1];
    match matrix {
        Matrix::Dense(dense) => {
            ensure!(n_columns > 0, Data, "X has no columns");
            let mut cells = table(rows.len(), n_columns, T::default())?;
            for (&row, copy) in rows.iter().zip(cells.chunks_mut(n_columns)) {
                dense.copy_rows(row..row + 1, copy, n_columns);
            }
            Ok(Cells::Dense(cells))
        }
        Matrix::Sparse(sparse) => {
            ensure!(!sparse.is_by_row(), Data, "fitting takes a sparse matrix compressed by column");
            Ok(copy_stored_cells(sparse, n_columns, rows))
        }
    }
}

fn copy_stored_cells<T: Float>(by_column: &Compressed<T>, n_columns: usize, rows: &[usize]) -> Cells<T> {
    // Each is a position in `rows`, a column and a value.
    let mut entries = Vec::new();
    for column in 0..n_columns {
        let (own_rows, values) = by_column.line(column);
        for (&row, &value) in own_rows.iter().zip(values) {
            if let Ok(position) = rows.binary_search(&(row as usize)) {
                entries.push_fallibly((position, column as u32, value));
            }
        }
    }
    entries.sort_unstable_by_key(|&(position, column, _)| (position, column));
    let mut starts = zeros(rows.len() + 1);
    for (position, start) in starts.iter_mut().enumerate() {
        *start = entries.partition_point(|entry| entry.0 < position);
    }
    Cells::Sparse {
        starts,
        columns: entries.iter().map(|entry| entry.1).collect_fallibly(),
        values: entries.iter().map(|entry| entry.2).collect_fallibly(),
    }
}
