use std::collections::HashMap;

use crate::sink::v1::sink_response;

/// Something that a sink did which stops the engine.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Breach {
    /// The first frame back was not a handshake.
    #[error("the first frame back was not `handshake{{sot}}`")]
    Handshake,
    /// The stream ended, without an error, while an answer was due.
    #[error("the sink ended the stream before it had answered")]
    Closed,
    /// The stream ended with a gRPC error, or its connection broke.
    #[error("the stream broke ({:?}): {}", .0.code(), .0.message())]
    Broken(Box<tonic::Status>),
    /// A batch did not get exactly one result for each id.
    #[error("a batch needs one result for each id{}{}{}",
        list("missing", .missing), list("repeated", .repeated), list("unknown", .unknown))]
    Ids {
        /// Sent, and not answered.
        missing: Vec<String>,
        /// Answered more than once.
        repeated: Vec<String>,
        /// Answered, and not sent.
        unknown: Vec<String>,
    },
}

impl From<tonic::Status> for Breach {
    fn from(status: tonic::Status) -> Self {
        Self::Broken(Box::new(status))
    }
}

fn list(kind: &str, ids: &[String]) -> String {
    const SHOWN: usize = 10;
    match ids.len() {
        0 => String::new(),
        1..=SHOWN => format!("; {kind}: {ids:?}"),
        all => format!("; {kind}: {:?} and {} more", &ids[..SHOWN], all - SHOWN),
    }
}

/// Puts `results` in the order of `ids`, with the engine's checks. The engine survives no answer
/// to a batch that has one id twice, so such an id is always reported.
pub fn align(
    ids: &[impl AsRef<str>],
    results: Vec<sink_response::Result>,
) -> Result<Vec<sink_response::Result>, Breach> {
    let indexes: HashMap<&str, usize> = ids.iter().map(AsRef::as_ref).zip(0..).collect();
    let mut aligned = vec![None; ids.len()];
    let (mut repeated, mut unknown) = (Vec::new(), Vec::new());
    for result in results {
        match indexes.get(result.id.as_str()) {
            Some(&index) if aligned[index].is_none() => aligned[index] = Some(result),
            Some(_) => repeated.push(result.id),
            None => unknown.push(result.id),
        }
    }
    let missing: Vec<String> = (ids.iter().zip(&aligned))
        .filter(|(_, result)| result.is_none())
        .map(|(id, _)| id.as_ref().to_owned())
        .collect();
    if missing.is_empty() && repeated.is_empty() && unknown.is_empty() {
        return Ok(aligned.into_iter().flatten().collect());
    }
    Err(Breach::Ids {
        missing,
        repeated,
        unknown,
    })
}
