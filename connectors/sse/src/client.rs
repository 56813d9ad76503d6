use std::fmt;
use std::net::SocketAddr;
use std::time::Duration;

use http::HeaderMap;

const SECOND: Duration = Duration::from_secs(1);
const DAY: Duration = Duration::from_secs(86_400);
/// Proxies commonly close a connection after 30 or 60 s of silence.
const HEARTBEAT: Duration = Duration::from_secs(15);

/// A client of an [`Sse`](super::Sse), as its hooks see it.
pub struct SseClient {
    pub(super) address: SocketAddr,
    pub(super) params: Vec<(String, String)>,
    pub(super) headers: HeaderMap,
    pub(super) sent: u64,
    pub(super) skipped: u64,
    pub(super) missed: u64,
}

/// When a client wants to hear from the sink.
pub(super) struct Pace {
    pub(super) sample: Option<Duration>,
    pub(super) heartbeat: Duration,
}

impl SseClient {
    /// The other end of the connection, which may be a proxy.
    pub fn peer_addr(&self) -> SocketAddr {
        self.address
    }

    /// The query's names and values, decoded and in order.
    pub fn params(&self) -> impl Iterator<Item = (&str, &str)> + Clone {
        self.params.iter().map(|(name, value)| (&**name, &**value))
    }

    /// The first query parameter with this name.
    pub fn param(&self, name: &str) -> Option<&str> {
        let found = self.params().find(|param| param.0 == name);
        found.map(|param| param.1)
    }

    /// The first request header with this name, in any case, if it is ASCII.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// How many events were handed to its connection. The last of them may not have arrived.
    pub fn sent(&self) -> u64 {
        self.sent
    }

    /// How many events its filter or its sampling left out.
    pub fn skipped(&self) -> u64 {
        self.skipped
    }

    /// How many events left the buffer before it got to them, whether or not it wanted them.
    pub fn missed(&self) -> u64 {
        self.missed
    }

    /// The error is for the client to read.
    pub(super) fn pace(&self) -> Result<Pace, String> {
        let seconds = self.interval("sample", SECOND)?;
        let milliseconds = self.interval("sampleMSec", SECOND / 1000)?;
        if seconds.is_some() && milliseconds.is_some() {
            return Err("give sample or sampleMSec, not both".into());
        }
        Ok(Pace {
            sample: seconds.or(milliseconds),
            heartbeat: self.interval("heartbeatSec", SECOND)?.unwrap_or(HEARTBEAT),
        })
    }

    fn interval(&self, name: &str, unit: Duration) -> Result<Option<Duration>, String> {
        let mut given = self.params().filter(|param| param.0 == name);
        let Some((_, text)) = given.next() else {
            return Ok(None);
        };
        let most = DAY.as_millis() / unit.as_millis();
        match (text.parse::<u32>(), given.next()) {
            (Ok(count), None) if (1..=most).contains(&count.into()) => Ok(Some(unit * count)),
            _ => Err(format!("{name} must be one whole number, from 1 to {most}")),
        }
    }
}

/// Leaves the query and the headers out, because they may hold a secret.
impl fmt::Debug for SseClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SseClient")
            .field("address", &self.address)
            .field("sent", &self.sent)
            .field("skipped", &self.skipped)
            .field("missed", &self.missed)
            .finish_non_exhaustive()
    }
}
