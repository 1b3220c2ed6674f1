//! Takes rows to their leaves. It knows nothing of training data or of what leaves hold.
//!
//! A matrix is cut into [blocks](Block) of rows, and each thread takes one block at a time through all the trees. A
//! block goes by whichever of two methods suits it. Both find the same leaves.
//!
//! | File | For | Method |
//! |---|---|---|
//! | `dense.rs` | Most cases | Steps up to 256 walks down together, so that their reads from memory overlap |
//! | `wide.rs` | Very wide, very sparse rows | Looks only at the splits on a row's non-zero features |
//!
//! Prediction takes rows through small trees without walking, in `ensemble/bitwise/`.
//! Out-of-bag importances have a walk of their own, in `forest/importance/walk.rs`, which says why.

mod block;
mod dense;
mod wide;

use std::ops::Range;

pub(crate) use block::Block;

use crate::data::{Float, Matrix};
use crate::support::error::{Result, ensure};
use crate::support::parallel::Control;
use crate::tree::Shape;

/// The size of a block's rows and results. Larger blocks read each tree less often, but a block should share the
/// second-level cache with one tree.
const BLOCK_BYTES: usize = 1 << 19;
/// However large its rows are, a block may have this many, so that there are enough walks to overlap.
const MIN_BLOCK_ROWS: usize = 64;
/// Narrower sparse rows are spread out in full, which makes each step cheap but takes a cell for every column.
const MIN_WIDE_COLUMNS: usize = 8192;
/// Sparse rows that store more than one cell in this many are spread out too: `wide.rs` pays for every stored cell.
const MIN_CELLS_PER_STORED: usize = 32;

/// Whether a matrix is so wide and empty that spreading out its rows would cost more than it saves.
pub(super) fn is_wide<T: Float>(matrix: &Matrix<T>) -> bool {
    let Matrix::Sparse(sparse) = matrix else { return false };
    let [n_rows, n_columns] = matrix.shape();
    n_columns >= MIN_WIDE_COLUMNS
        && sparse.n_stored() < n_rows.saturating_mul(n_columns) / MIN_CELLS_PER_STORED
}

/// Refuses a matrix that trees of this shape cannot read.
pub(crate) fn check<T: Float>(matrix: &Matrix<T>, shape: &Shape) -> Result<()> {
    let found = matrix.shape()[1];
    let expected = shape.n_features;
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
    let [n_rows, n_columns] = matrix.shape();
    let max_rows = if is_wide(matrix) {
        // A wide row takes only a few cells, and each tree is indexed again for each block. So blocks are large.
        4 * BLOCK_BYTES / (4 * size_of::<T>() + result_bytes)
    } else {
        // A tree too large for the cache is read afresh for each block, so its blocks are larger.
        BLOCK_BYTES.max(tree_bytes) / (n_columns * size_of::<T>() + result_bytes)
    };
    even_block_rows(n_rows, max_rows.max(MIN_BLOCK_ROWS), control)
}

/// The size of block that gives each thread the same number of blocks, all of about the same size.
pub(super) fn even_block_rows(n_rows: usize, max_rows: usize, control: Control) -> usize {
    let n_blocks = n_rows.div_ceil(max_rows).next_multiple_of(control.threads());
    n_rows.div_ceil(n_blocks.max(1)).max(1)
}

/// Loads each block of `block_rows` rows, in parallel, and gives it to `work` with its range of rows and its item.
pub(crate) fn for_each_block<T: Float, I, R: Send>(
    matrix: Matrix<T>,
    block_rows: usize,
    items: impl Iterator<Item = I> + Send,
    control: Control,
    work: impl Fn(&Block<T>, Range<usize>, I) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let [n_rows, n_columns] = matrix.shape();
    let blocks = (0..n_rows).step_by(block_rows).map(|start| start..n_rows.min(start + block_rows));
    control.map_with(
        blocks.zip(items),
        || Block::new(block_rows, n_columns, is_wide(&matrix)),
        |block, (rows, item)| block.with_rows(matrix, rows.clone(), |block| work(block, rows, item)),
    )
}
