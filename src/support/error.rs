//! The crate's one error type.

/// Why a call gave no result.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An option is out of range, or does not suit the data or another option.
    #[error("{name} {problem}")]
    Parameter {
        /// The option, as this crate names it.
        name: &'static str,
        /// The rest of a sentence that starts with the name.
        problem: String,
    },
    /// The rows, targets or weights are not usable, or do not match each other or the model.
    #[error("{0}")]
    Data(String),
    /// The parts of a model do not fit together, or the model cannot do what was asked.
    #[error("{0}")]
    Model(String),
    /// The bytes are not a model file, are damaged, or are of a newer format.
    #[error("{0}")]
    File(String),
    /// Memory, or a thread, could not be had. Nothing that existed before the call has changed.
    #[error("{0}")]
    OutOfMemory(String),
    /// The supervisor of [`run_supervised`](crate::support::parallel::run_supervised) asked the work to stop.
    #[error("the work was cancelled")]
    Cancelled,
}

/// A result whose error is [`Error`].
pub type Result<T> = std::result::Result<T, Error>;

/// Returns an error with a formatted message unless the condition holds. The second argument is the variant:
/// `Data`, `Model`, `File`, or `Parameter("name")`.
macro_rules! ensure {
    ($condition:expr, Parameter($name:literal), $($problem:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::support::error::Error::Parameter { name: $name, problem: format!($($problem)+) });
        }
    };
    ($condition:expr, $variant:ident, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::support::error::Error::$variant(format!($($message)+)));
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
