//! Every way in which the core declines a job.

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Error {
    /// The message goes to the user as it is, so it names the cause and the remedy.
    #[error("{0}")]
    Refused(String),
    #[error("interrupted")]
    Interrupted,
    #[error("out of memory; use fewer rows, columns or bins, or fit a rule on a Dask table")]
    OutOfMemory,
}

pub type Result<T> = std::result::Result<T, Error>;

/// Returns `Error::Refused` with a formatted message unless the condition holds.
#[macro_export]
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::error::Error::Refused(format!($($message)+)));
        }
    };
}
