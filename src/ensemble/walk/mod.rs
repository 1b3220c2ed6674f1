//! Takes rows to their leaves. It knows nothing of training data or of what leaves hold.

mod block;
mod dense;
mod small;
mod wide;

use std::ops::Range;

pub(crate) use block::Block;

use crate::data::{Float, Matrix};
use crate::support::error::{Result, ensure};
use crate::support::parallel::Control;
use crate::tree::Shape;

/// A block's rows and results should share the second-level cache with one tree.
const BLOCK_BYTES: usize = 1 << 19;

/// Whether a matrix is so wide and empty that laying out its rows would cost more than it saves.
fn is_wide<T: Float>(matrix: &Matrix<T>) -> bool {
    let [n_rows, width] = matrix.shape();
    matches!(matrix, Matrix::Sparse(sparse) if width >= 8192 && sparse.n_stored() < n_rows.saturating_mul(width) / 32)
}

/// Refuses a matrix that trees of this shape cannot read.
pub(crate) fn check<T: Float>(matrix: &Matrix<T>, shape: &Shape) -> Result<()> {
    let (found, expected) = (matrix.shape()[1], shape.n_features);
    ensure!(found == expected, Data, "X has {found} features, but the model expects {expected}");
    ensure!(
        !matches!(matrix, Matrix::Sparse(sparse) if !sparse.is_by_row()),
        Data,
        "prediction takes a sparse matrix compressed by row"
    );
    Ok(())
}

/// How many rows to take through one tree before the next, given the bytes of a row's results and of a tree.
pub(crate) fn block_rows<T: Float>(
    matrix: &Matrix<T>,
    result_bytes: usize,
    tree_bytes: usize,
    control: Control,
) -> usize {
    let [n_rows, width] = matrix.shape();
    // Wide rows index each tree once for a block, and take no room.
    let (width, tree_bytes) = if is_wide(matrix) { (4, 4 * BLOCK_BYTES) } else { (width, tree_bytes) };
    // A tree too large for the cache is read afresh for each block, so its blocks are larger.
    let most = (BLOCK_BYTES.max(tree_bytes) / (width * size_of::<T>() + result_bytes)).max(64);
    n_rows.div_ceil(n_rows.div_ceil(most).next_multiple_of(control.threads()).max(1)).max(1)
}

/// Loads each block of `block_rows` rows in parallel, and gives it to `work` with its range and its item.
pub(crate) fn for_each_block<T: Float, I, R: Send>(
    matrix: Matrix<T>,
    block_rows: usize,
    items: impl Iterator<Item = I> + Send,
    control: Control,
    work: impl Fn(&Block<T>, Range<usize>, I) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let [n_rows, width] = matrix.shape();
    let blocks = (0..n_rows).step_by(block_rows).map(|start| start..n_rows.min(start + block_rows));
    control.map_with(
        blocks.zip(items),
        || Block::new(block_rows, width, is_wide(&matrix)),
        |block, (rows, item)| block.with_rows(matrix, rows.clone(), |block| work(block, rows, item)),
    )
}
