//! What can go wrong.

use std::fmt;

/// Why a computation gave no result.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Error {
    /// The input is unusable. The message names the argument, the cause and the way out.
    Invalid(String),
    /// The memory for `purpose` cannot be had.
    OutOfMemory { purpose: &'static str, bytes: u128 },
    /// The caller's watch function asked to stop.
    Cancelled,
}

pub type Result<T> = std::result::Result<T, Error>;

/// Returns an [`Error::Invalid`] with a formatted message.
macro_rules! refuse {
    ($($message:tt)+) => {
        return Err($crate::error::Error::Invalid(format!($($message)+)))
    };
}
pub(crate) use refuse;

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Invalid(message) => f.write_str(message),
            Self::OutOfMemory { purpose, bytes } => write!(
                f,
                "cannot get {} MB of memory for {purpose}; ask for less work or free some memory",
                bytes.div_ceil(1_000_000)
            ),
            Self::Cancelled => f.write_str("the computation was cancelled"),
        }
    }
}

impl std::error::Error for Error {}
