//! The crate's one error type.

/// Why a call gave no result.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The data, a parameter or a model is not usable. The text names the cause.
    #[error("{0}")]
    Invalid(String),
    /// Memory, or a thread, could not be had. Nothing that existed before the call has changed.
    #[error("{0}")]
    OutOfMemory(String),
    /// The supervisor of [`run_supervised`](crate::support::parallel::run_supervised) asked the work to stop.
    #[error("the work was cancelled")]
    Cancelled,
}

/// A result whose error is [`Error`].
pub type Result<T> = std::result::Result<T, Error>;

/// Returns [`Error::Invalid`] with a formatted message unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::support::error::Error::Invalid(format!($($message)+)));
        }
    };
}
pub(crate) use ensure;

/// Allocates a table whose size the caller's input decides, refusing one that memory cannot hold.
pub(crate) fn table<T: Clone>(rows: usize, columns: usize, fill: T) -> Result<Vec<T>> {
    let (mut cells, len) = (Vec::new(), rows.saturating_mul(columns));
    crate::support::memory::attempt(|| cells.try_reserve_exact(len)).ok_or_else(|| {
        Error::OutOfMemory(format!("a table of {rows} x {columns} values does not fit in memory"))
    })?;
    cells.resize(len, fill);
    Ok(cells)
}
