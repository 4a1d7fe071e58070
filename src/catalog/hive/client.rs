//! Calls to a metastore: its servers in turn, a few open connections, and what a failure says about a change.

use std::{
    io::{self, BufReader, Write},
    net::{TcpStream, ToSocketAddrs},
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use backon::{ExponentialBuilder, Retryable};
use reqwest::Url;
use thrift::protocol::{
    TBinaryInputProtocol, TBinaryOutputProtocol, TInputProtocol, TMessageIdentifier, TMessageType, TOutputProtocol,
};
use tokio::sync::Semaphore;

use super::wire::{Struct, Value, text, texts};
use crate::{Error, ErrorKind, Result, catalog::registry::unreachable, config::HiveSettings, error::reason, task};

const CONNECTIONS: usize = 8;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const RETRIES: usize = 4;
const DEFAULT_PORT: u16 = 9083;

pub(super) struct Failure {
    pub error: Error,
    /// The number of the exception, among those that the call declares.
    pub thrown: Option<i16>,
    /// A server got the request.
    pub was_sent: bool,
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        failure.error
    }
}

/// `None` where the call threw the exception with this number.
pub(super) fn unless_thrown(outcome: Result<Value, Failure>, number: i16) -> Result<Option<Value>> {
    match outcome {
        Err(failure) if failure.thrown == Some(number) => Ok(None),
        outcome => Ok(Some(outcome?)),
    }
}

/// Each `host:port` of a list of `thrift://` addresses.
pub(super) fn addresses(uri: &str) -> Option<Vec<String>> {
    let address = |text: &str| {
        let url =
            Url::parse(text).ok().filter(|url| url.scheme() == "thrift" && url.authority().find('@').is_none())?;
        Some(format!("{}:{}", url.host_str()?.to_lowercase(), url.port().unwrap_or(DEFAULT_PORT)))
    };
    let listed = uri.split(',').map(str::trim).filter(|text| !text.is_empty());
    listed.map(address).collect::<Option<Vec<_>>>().filter(|addresses| !addresses.is_empty())
}

#[derive(Debug)]
pub(super) struct Client {
    pub addresses: Vec<String>,
    pub settings: HiveSettings,
    /// Counts the changes of server.
    turn: AtomicUsize,
    /// Each with the turn in which it was opened.
    idle: Mutex<Vec<(usize, TcpStream)>>,
    permits: Semaphore,
}

impl Client {
    pub(super) fn new(settings: &HiveSettings) -> Result<Self> {
        let addresses = addresses(&settings.uri.0).ok_or_else(|| {
            Error::invalid("`uri` must be thrift://host:port, or several with commas between them, and without a user")
        })?;
        Ok(Self {
            addresses,
            settings: settings.clone(),
            turn: AtomicUsize::new(0),
            idle: Mutex::default(),
            permits: Semaphore::new(CONNECTIONS),
        })
    }

    /// For a call that may be made twice.
    pub(super) async fn ask(
        self: &Arc<Self>,
        method: &'static str,
        arguments: impl Into<Struct>,
    ) -> Result<Value, Failure> {
        self.call(method, arguments.into(), true).await
    }

    /// For a call that must reach a server at most once.
    pub(super) async fn change(
        self: &Arc<Self>,
        method: &'static str,
        arguments: impl Into<Struct>,
    ) -> Result<Value, Failure> {
        self.call(method, arguments.into(), false).await
    }

    async fn call(
        self: &Arc<Self>,
        method: &'static str,
        arguments: Struct,
        may_repeat: bool,
    ) -> Result<Value, Failure> {
        let arguments = Arc::new(arguments);
        let attempt = || async {
            let _permit = self.permits.acquire().await;
            let (client, arguments) = (self.clone(), arguments.clone());
            let broken = |error: tokio::task::JoinError| Failure {
                error: Error::internal(error.to_string()),
                thrown: None,
                was_sent: true,
            };
            task::spawn_blocking(move || client.attempt(method, &arguments)).await.map_err(broken)?
        };
        let waits =
            ExponentialBuilder::new().with_min_delay(Duration::from_millis(100)).with_max_times(RETRIES).with_jitter();
        attempt
            .retry(waits)
            .when(|failure| failure.error.kind == ErrorKind::Unavailable && (may_repeat || !failure.was_sent))
            .await
    }

    fn name(&self) -> String {
        format!("the Hive metastore at {}", self.addresses.join(", "))
    }

    pub(super) fn misspoke(&self, how: impl std::fmt::Display) -> Error {
        Error::precondition(
            reason::CATALOG_PROTOCOL,
            format!("the answer of {} is not one of a metastore: {how}", self.name()),
        )
    }

    fn attempt(&self, method: &str, arguments: &Struct) -> Result<Value, Failure> {
        let (turn, stream) = self.connection().map_err(|error| Failure { error, thrown: None, was_sent: false })?;
        let mut reply = exchange(&stream, method, arguments).map_err(|error| {
            self.move_on(turn);
            Failure { error: self.broken(error), thrown: None, was_sent: true }
        })?;
        self.idle.lock().unwrap_or_else(|poisoned| poisoned.into_inner()).push((turn, stream));
        match reply.0.pop_first() {
            None => Ok(Value::Struct(reply)),
            Some((0, value)) => Ok(value),
            Some((number, exception)) => {
                let said = exception.text_at(&[1]).and_then(|message| message.lines().next()).unwrap_or_default();
                Err(Failure { error: self.refused(said), thrown: Some(number), was_sent: true })
            }
        }
    }

    fn refused(&self, said: &str) -> Error {
        let message = format!("{} answered: {said}", self.name());
        match ["AccessControlException", "Permission denied", "not permitted", "not authorized"]
            .iter()
            .any(|sign| said.contains(sign))
        {
            true => Error::new(ErrorKind::PermissionDenied, reason::CATALOG_DENIED, message)
                .advise("Check the catalog's `user`"),
            false => Error::precondition(reason::CATALOG_REFUSED, message),
        }
    }

    fn broken(&self, error: thrift::Error) -> Error {
        match error {
            thrift::Error::Transport(error) if error.kind == thrift::TransportErrorKind::EndOfFile => {
                unreachable(&self.name(), "it closed the connection")
                    .advise("A metastore that requires Kerberos or TLS does so, and is not supported")
            }
            thrift::Error::Transport(error) => unreachable(&self.name(), error.message),
            thrift::Error::Application(error) => self.refused(&error.message),
            other => {
                self.misspoke(other).advise("Check `uri`; a metastore that requires Kerberos or TLS is not supported")
            }
        }
    }

    fn move_on(&self, from: usize) {
        let _ = self.turn.compare_exchange(from, from.wrapping_add(1), Ordering::Relaxed, Ordering::Relaxed);
    }

    fn connection(&self) -> Result<(usize, TcpStream)> {
        let next_idle = || self.idle.lock().unwrap_or_else(|poisoned| poisoned.into_inner()).pop();
        let is_usable =
            |(turn, stream): &(usize, TcpStream)| *turn == self.turn.load(Ordering::Relaxed) && is_open(stream);
        if let Some(idle) = std::iter::from_fn(next_idle).find(is_usable) {
            return Ok(idle);
        }
        let (first, mut cause) = (self.turn.load(Ordering::Relaxed), String::new());
        let in_turn = self.addresses.iter().cycle().skip(first % self.addresses.len());
        for (turn, address) in (first..).zip(in_turn).take(self.addresses.len()) {
            match self.connect(address) {
                Ok(stream) => {
                    if let Some(user) = &self.settings.user {
                        let identity = [(1, text(user)), (2, texts::<&str>(&[]))].into();
                        exchange(&stream, "set_ugi", &identity)
                            .inspect_err(|_| self.move_on(turn))
                            .map_err(|error| self.broken(error))?;
                    }
                    return Ok((turn, stream));
                }
                Err(error) => cause = error.to_string(),
            }
            self.move_on(turn);
        }
        Err(unreachable(&self.name(), cause))
    }

    fn connect(&self, address: &str) -> io::Result<TcpStream> {
        let mut outcome = Err(io::ErrorKind::AddrNotAvailable.into());
        for socket in address.to_socket_addrs()? {
            outcome =
                outcome.or_else(|_| TcpStream::connect_timeout(&socket, CONNECT_TIMEOUT.min(self.settings.timeout)));
        }
        let stream = outcome?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(self.settings.timeout))?;
        stream.set_write_timeout(Some(self.settings.timeout)).map(|()| stream)
    }
}

/// Sending on a connection that the server has closed would leave a change in doubt for no reason.
fn is_open(stream: &TcpStream) -> bool {
    let is_silent = || stream.peek(&mut [0]).is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock);
    stream.set_nonblocking(true).is_ok() && is_silent() && stream.set_nonblocking(false).is_ok()
}

fn exchange(mut stream: &TcpStream, method: &str, arguments: &Struct) -> thrift::Result<Struct> {
    let mut request = Vec::new();
    let mut output = TBinaryOutputProtocol::new(&mut request, true);
    output.write_message_begin(&TMessageIdentifier::new(method, TMessageType::Call, 1))?;
    arguments.write(&mut output)?;
    stream.write_all(&request)?;

    let mut reader = BufReader::new(stream);
    io::BufRead::fill_buf(&mut reader).map_err(|error| match error.kind() {
        io::ErrorKind::WouldBlock => io::Error::other("it did not answer within `request_timeout`"),
        _ => error,
    })?;
    let mut input = TBinaryInputProtocol::new(reader, true);
    match input.read_message_begin()? {
        TMessageIdentifier { message_type: TMessageType::Reply, name, .. } if name == method => {
            Struct::read(&mut input)
        }
        TMessageIdentifier { message_type: TMessageType::Exception, .. } => {
            Err(thrift::Error::read_application_error_from_in_protocol(&mut input)?.into())
        }
        _ => Err(thrift::new_protocol_error(thrift::ProtocolErrorKind::InvalidData, "it is for another call")),
    }
}
