//! Errors as gRPC statuses.

use std::collections::HashMap;

use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

use crate::{Error, ErrorKind, error::reason};

/// The `domain` of every `ErrorInfo`.
const DOMAIN: &str = "lakeside";

/// Clients drop a reply whose headers pass 8 KiB, and report that instead of our error.
const HEADER_BUDGET: usize = 7000;
const ELISION: &str = " [...] ";

const CODES: [(ErrorKind, Code); 13] = [
    (ErrorKind::InvalidArgument, Code::InvalidArgument),
    (ErrorKind::NotFound, Code::NotFound),
    (ErrorKind::AlreadyExists, Code::AlreadyExists),
    (ErrorKind::FailedPrecondition, Code::FailedPrecondition),
    (ErrorKind::Aborted, Code::Aborted),
    (ErrorKind::DataLoss, Code::DataLoss),
    (ErrorKind::Unavailable, Code::Unavailable),
    (ErrorKind::PermissionDenied, Code::PermissionDenied),
    (ErrorKind::Unauthenticated, Code::Unauthenticated),
    (ErrorKind::ResourceExhausted, Code::ResourceExhausted),
    (ErrorKind::Cancelled, Code::Cancelled),
    (ErrorKind::Unknown, Code::Unknown),
    (ErrorKind::Internal, Code::Internal),
];

/// What a sidecar answered, as its client sees it.
impl From<Status> for Error {
    fn from(status: Status) -> Self {
        let kind = CODES.iter().find(|(_, code)| *code == status.code()).map_or(ErrorKind::Unknown, |(kind, _)| *kind);
        let message = Some(status.message()).filter(|message| !message.is_empty());
        let message = message.unwrap_or(status.code().description());
        let Some(info) = status.get_details_error_info().filter(|info| info.domain == DOMAIN) else {
            return Error::new(kind, reason::REMOTE, message);
        };
        match reason::ALL.iter().copied().find(|known| *known == info.reason) {
            Some(reason) => Error::new(kind, reason, message),
            // The sidecar is newer than this client.
            None => Error::new(kind, reason::REMOTE, message).at(info.reason),
        }
    }
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        let code = CODES.iter().find(|(kind, _)| *kind == error.kind).map_or(Code::Internal, |(_, code)| *code);
        let details = ErrorDetails::with_error_info(error.reason, DOMAIN, HashMap::new());
        Status::with_error_details(code, fitted(error.message), details)
    }
}

/// Thirds of a byte that a character takes in the headers: percent-encoded in one, and as base64 in the details.
fn cost(character: char) -> usize {
    let plain = character.is_ascii_alphanumeric() || "-_./:,;=()'".contains(character);
    character.len_utf8() * if plain { 3 + 4 } else { 9 + 4 }
}

/// Cuts from the middle, since the cause comes first and the remedy last.
fn fitted(message: String) -> String {
    if message.chars().map(cost).sum::<usize>() <= 3 * HEADER_BUDGET {
        return message;
    }
    fn half(characters: impl Iterator<Item = char>) -> Vec<char> {
        let mut spent = 0;
        let affordable = |character: &char| {
            spent += cost(*character);
            spent <= 3 * HEADER_BUDGET / 2
        };
        characters.take_while(affordable).collect()
    }
    let (start, end) = (half(message.chars()), half(message.chars().rev()));
    start.into_iter().chain(ELISION.chars()).chain(end.into_iter().rev()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_message_fits_the_headers_and_keeps_its_cause_and_remedy() {
        for filler in ["x", " ", "é", "\u{1f980}", "%\n"] {
            let status = Status::from(Error::invalid(format!("cause {} remedy", filler.repeat(50_000))));
            assert!(status.message().starts_with("cause ") && status.message().ends_with(" remedy"));
            let response = status.into_http::<()>();
            let size: usize = response.headers().iter().map(|(key, value)| key.as_str().len() + value.len() + 32).sum();
            assert!(size < 7800, "{filler:?} takes {size} bytes");
        }
    }

    #[test]
    fn a_client_sees_the_sidecars_reason() {
        let received = |reason| Error::from(Status::from(Error::precondition(reason, "cause")));
        assert!(reason::ALL.iter().all(|reason| received(*reason).reason == *reason));
        let newer = received("NOT_YET_KNOWN");
        assert_eq!((newer.reason, &*newer.message), (reason::REMOTE, "NOT_YET_KNOWN: cause"));
        assert_eq!(Error::from(Status::unavailable("from a proxy")).reason, reason::REMOTE);
    }

    #[test]
    fn a_long_paragraph_arrives_whole() {
        let message = "a sentence of ordinary length. ".repeat(80);
        assert_eq!(Status::from(Error::invalid(message.clone())).message(), message);
    }
}
