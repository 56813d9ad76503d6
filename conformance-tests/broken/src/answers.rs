//! What an SDK does around its handler, and the faults in that.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Mutex, atomic::Ordering::SeqCst};

use prost::Message;
use tonic::Code;
use tonic_types::{ErrorDetails, StatusExt};
use udsink_proto::sink::v1::{Status, sink_request::Request};
use udsink_proto::{MAX_FRAME_SIZE, Role};

use crate::fault::{fault, role_fault};
use crate::script::{Answer, Crash, failure, handle, of};
use crate::state::{CRASHED, HAS_FAILED};

pub(crate) async fn answer(mut batch: Vec<Request>) -> Result<Vec<Answer>, tonic::Status> {
    if batch.iter().any(chokes) {
        return Err(tonic::Status::internal("choked on a message"));
    }
    if fault("size/flat-memory") {
        std::mem::forget(batch.clone());
    }
    if fault("redelivery/retry") || fault("redelivery/new-stream") {
        static SEEN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
        batch.retain(|request| SEEN.lock().unwrap().insert(request.id.clone()));
    }
    if fault("handler/twin-requests") && batch.len() == 2 && batch[0].id == batch[1].id {
        return std::future::pending().await;
    }
    let responses = match handle(&batch).await {
        Ok(responses) => responses,
        Err(_) if fault("panic/no-ack") => batch.iter().map(|m| of(m, Status::Success)).collect(),
        Err(crash) => return Err(crashed(&crash, batch.len())),
    };
    let mut answers = correct(&batch, responses);
    if answers
        .iter()
        .any(|answer| answer.status() == Status::Failure)
    {
        HAS_FAILED.store(true, SeqCst);
    }
    garble(&mut answers);
    Ok(answers)
}

fn chokes(request: &Request) -> bool {
    let unknown = request.watermark.is_some_and(|time| time.seconds < 0);
    (fault("value/empty") && request.value.is_empty())
        || (fault("value/binary") && str::from_utf8(&request.value).is_err())
        || (fault("field/no-watermark") && request.watermark.is_none())
        || (fault("field/unknown-watermark") && unknown)
        || (fault("field/no-metadata") && request.metadata.is_none())
        || (fault("field/no-keys") && request.keys.is_empty())
}

fn crashed(Crash(text): &Crash, batch: usize) -> tonic::Status {
    if !fault("panic/stderr") {
        eprintln!("crashed: {text}");
    }
    CRASHED.cancel();
    let role = if role_fault("panic") {
        Role::Primary
    } else {
        Role::from_env()
    };
    let message = format!("UDF_EXECUTION_ERROR({}): {text}", role.container_type());
    let backtrace = ErrorDetails::with_debug_info(vec![], "at handle");
    match () {
        () if fault("panic/status") => tonic::Status::unknown(message),
        () if fault("panic/mid-batch") && batch > 1000 => tonic::Status::internal("channel closed"),
        () if fault("panic/backtrace") => tonic::Status::internal(message),
        () => tonic::Status::with_error_details(Code::Internal, message, backtrace),
    }
}

/// One legal result for each message.
fn correct(batch: &[Request], responses: Vec<Answer>) -> Vec<Answer> {
    if [
        "handler/repeated-id",
        "handler/unknown-id",
        "handler/early-return",
    ]
    .map(fault)
    .contains(&true)
    {
        return responses;
    }
    let mut by_id: HashMap<String, Answer> = HashMap::new();
    for response in responses {
        let failed = by_id
            .get(&response.id)
            .is_some_and(|old| old.status() == Status::Failure);
        if !failed || fault("handler/conflict") {
            by_id.insert(response.id.clone(), response);
        }
    }
    let answer = |request: &Request| match by_id.remove(&request.id) {
        Some(response) => legal(request, response),
        None => forgotten(request),
    };
    batch.iter().map(answer).collect()
}

fn forgotten(request: &Request) -> Answer {
    if fault("handler/quiet-log") {
        eprintln!("no response for {}", request.id);
    }
    if fault("handler/private-log") {
        eprintln!("no response for {}", request.value.escape_ascii());
    }
    match () {
        () if fault("handler/forgotten-id") => of(request, Status::Success),
        () if fault("handler/forgotten-text") => of(request, Status::Failure),
        () => failure(request, "the handler gave no response"),
    }
}

fn legal(request: &Request, mut response: Answer) -> Answer {
    let (role, status) = (Role::from_env(), response.status());
    let guards_nack = !fault("status/nack-old-engine") && !fault("quirk/new-engines-only");
    let retries = (request.metadata.as_ref()).and_then(|metadata| {
        metadata
            .sys_metadata
            .get("sink")?
            .key_value
            .get("retry_count")
    });
    let diverts = (role_fault("statuses") && request.value.is_empty())
        || (fault("diverts/large") && request.value.len() > 1 << 20)
        || (fault("diverts/retried") && retries.is_some_and(|digits| digits.len() > 2));
    if diverts {
        response.status = if role == Role::Primary {
            9
        } else {
            Status::Fallback.into()
        };
    } else if !status.is_allowed_from(role) && !role_fault("mended") {
        response = failure(request, "not from this role");
    } else if status == Status::OnSuccess && role != Role::Primary && !role_fault("dead-end") {
        response = of(request, Status::Success);
    } else if status == Status::Nack && request.metadata.is_none() && guards_nack {
        response = failure(request, "the engine is too old for NACK");
    } else if response.encoded_len() > MAX_FRAME_SIZE && !fault("size/one-result") {
        response = failure(request, "the result is too large");
    }
    response
}

/// Spoils results that were right.
fn garble(answers: &mut Vec<Answer>) {
    let sizes = [
        ("batch/1", 1),
        ("batch/500", 500),
        ("batch/5000", 5000),
        ("size/batch", 50_000),
    ];
    if sizes
        .into_iter()
        .any(|(id, size)| fault(id) && answers.len() == size)
    {
        answers.pop();
    }
    if fault("status/mixed") {
        let ids: Vec<_> = answers
            .iter()
            .rev()
            .map(|answer| answer.id.clone())
            .collect();
        answers
            .iter_mut()
            .zip(ids)
            .for_each(|(answer, id)| answer.id = id);
    }
    for answer in answers {
        let confirmed = answer.on_success_msg.as_mut();
        match confirmed {
            Some(message) if fault("status/on-success-message") => message.keys.sort(),
            Some(message) if fault("status/on-success-metadata") => message.metadata = None,
            Some(message) if fault("status/on-success-no-metadata") => {
                message.metadata.get_or_insert_default();
            }
            _ if fault("status/on-success") => _ = answer.on_success_msg.get_or_insert_default(),
            _ if fault("batch/opaque-ids") => answer.id.make_ascii_lowercase(),
            _ if fault("status/success") => answer.set_status(Status::Failure),
            _ if fault("status/failure") || fault("status/nack") => {
                answer.set_status(Status::Success)
            }
            _ if fault("status/fallback") => answer.set_status(Status::Serve),
            _ if fault("status/failure-text") => answer.err_msg.retain(|c| c.is_ascii()),
            _ if fault("status/serve") => {
                answer.serve_response.iter_mut().for_each(|v| v.reverse())
            }
            _ if fault("status/serve-empty") => _ = answer.serve_response.take_if(|v| v.is_empty()),
            _ if fault("status/nack-options") => {
                answer
                    .nack_options
                    .iter_mut()
                    .for_each(|options| options.max_deliveries = None);
            }
            _ => {}
        }
    }
}
