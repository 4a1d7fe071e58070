//! One error type, sorted by what the caller should do next.

mod misspelling;
pub(crate) mod reason;

pub use misspelling::did_you_mean;

use std::fmt::Display;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Each kind has the name of the gRPC status code that it becomes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ErrorKind {
    /// Correct the request.
    InvalidArgument,
    /// The named catalog, table, snapshot or tag does not exist.
    NotFound,
    AlreadyExists,
    /// The request is sound, but the table or the configuration rules it out.
    FailedPrecondition,
    /// Someone else changed the table meanwhile. Send the call again.
    Aborted,
    /// Metadata is damaged or missing. Repair the table.
    DataLoss,
    /// Storage or a catalog failed. Send the call again later.
    Unavailable,
    PermissionDenied,
    Unauthenticated,
    ResourceExhausted,
    Cancelled,
    /// A commit may or may not have landed. Look at the table before anything else.
    Unknown,
    /// A fault in Lakeside.
    Internal,
}

#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    /// Stable and in upper snake case: the `ErrorInfo` reason on the wire.
    pub reason: &'static str,
    /// The cause and, where there is one, the remedy.
    pub message: String,
}

impl Error {
    pub fn new(kind: ErrorKind, reason: &'static str, message: impl Into<String>) -> Self {
        Self { kind, reason, message: message.into() }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidArgument, reason::INVALID_ARGUMENT, message)
    }

    pub fn not_found(reason: &'static str, message: impl Into<String>) -> Self {
        Self::new(ErrorKind::NotFound, reason, message)
    }

    pub fn precondition(reason: &'static str, message: impl Into<String>) -> Self {
        Self::new(ErrorKind::FailedPrecondition, reason, message)
    }

    pub fn unsupported(message: impl Into<String>) -> Self {
        Self::precondition(reason::UNSUPPORTED, message)
    }

    pub fn conflict(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Aborted, reason::CONFLICT, message)
    }

    pub fn corrupt(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::DataLoss, reason::CORRUPT_METADATA, message)
    }

    /// `what` names the commit, and `cause` is why its outcome could not be learnt.
    pub fn commit_unknown(what: impl Display, cause: &Self) -> Self {
        let message = format!("it is not known whether {what} was committed: {cause}");
        Self::new(ErrorKind::Unknown, reason::COMMIT_UNKNOWN, message)
            .advise("Every file was kept. Look at the table's snapshots and tags before you send the call again")
    }

    pub fn internal(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Internal, reason::INTERNAL, message)
    }

    /// Says where it happened, in front of the message.
    #[must_use]
    pub fn at(mut self, place: impl Display) -> Self {
        self.message = format!("{place}: {}", self.message);
        self
    }

    /// Adds a remedy or a consequence after the message.
    #[must_use]
    pub fn advise(mut self, advice: impl Display) -> Self {
        self.message = format!("{}. {advice}", self.message.trim_end_matches('.'));
        self
    }

    /// Text copied from a web page can have no-break spaces. They look like spaces, and a parser blames something else.
    pub(crate) fn point_at_no_break_space(self, file: &str) -> Self {
        let is_in_layout = |line: &str| {
            let before = line.split_once('\u{a0}').map(|(before, _)| before);
            before.is_some_and(|before| !before.contains(['#', '\'', '"']))
        };
        match file.lines().position(is_in_layout) {
            Some(index) => self.advise(format!("Line {} has a no-break space; type a plain space there", index + 1)),
            None => self,
        }
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::internal(format!("a worker stopped: {error}"))
    }
}

impl From<arrow::error::ArrowError> for Error {
    fn from(error: arrow::error::ArrowError) -> Self {
        Self::internal(error.to_string())
    }
}

/// An error and the errors beneath it, on one line.
pub fn with_causes(error: &dyn std::error::Error) -> String {
    let mut messages = vec![error.to_string()];
    messages.extend(std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string));
    messages.dedup();
    messages.join(": ")
}
