//! The paths and statuses of each role. A case runs in the role that its id names.

use serde_json::json;
use udsink_proto::sink::v1::Status;

use super::message::{every_byte, large_value};
use super::{info::accepted, panic::reported};
use crate::case::cases;
use crate::probe::script::{describe, expect, expect_all};
use crate::probe::{NEVER_STARTS, Probe, Tried, ensure, set_retry_count};

const ILLEGAL: &str =
    "The engine stops on FALLBACK or SERVE, and takes an unknown status for SUCCESS.";
const STOPS: &str = "The engine stops.";
const DEAD_END: &str = "The engine acknowledges the message, and forwards it nowhere.";

cases! {
    Sink Must "role/primary/files" => files,
        "As `udsink`, serve `sink.sock` and pass the checks of `sinker-server-info`.", NEVER_STARTS;
    Sink Must "role/primary/statuses" => statuses,
        "Give only the six statuses.",
        "The engine takes any other for SUCCESS, and the message is lost.";
    Sink Should "role/primary/by-default" => by_default,
        "Be the primary sink when `NUMAFLOW_UD_CONTAINER_TYPE` is not set.",
        "The sink starts only where something sets the variable.";
    Sink Must "role/fallback/files" => files,
        "As `fb-udsink`, serve `fb-sink.sock` and pass the checks of `fb-sinker-server-info`.",
        NEVER_STARTS;
    Sink Must "role/fallback/statuses" => statuses,
        "As the fallback sink, never give FALLBACK or SERVE, not even for a bad, large or retried message.", ILLEGAL;
    Sdk Must "role/fallback/mended" => enforced,
        "As the fallback sink, turn a handler's FALLBACK or SERVE into FAILURE.", STOPS;
    Sdk Should "role/fallback/dead-end" => dead_end,
        "As the fallback sink, turn a handler's ON_SUCCESS into SUCCESS.", DEAD_END;
    Sdk Should "role/fallback/panic" => panic,
        "Report a crash of the fallback sink as `UDF_EXECUTION_ERROR(fb-udsink)`.",
        "Numaflow's UI shows the error under another container.";
    Sink Must "role/on-success/files" => files,
        "As `ons-udsink`, serve `ons-sink.sock` and pass the checks of `ons-sinker-server-info`.",
        NEVER_STARTS;
    Sink Must "role/on-success/statuses" => statuses,
        "As the on-success sink, never give FALLBACK or SERVE, not even for a bad, large or retried message.", ILLEGAL;
    Sdk Must "role/on-success/mended" => enforced,
        "As the on-success sink, turn a handler's FALLBACK or SERVE into FAILURE.", STOPS;
    Sdk Should "role/on-success/dead-end" => dead_end,
        "As the on-success sink, turn a handler's ON_SUCCESS into SUCCESS.", DEAD_END;
}

async fn files(probe: &mut Probe) -> Tried {
    probe.start().await?;
    let info = probe.info().await?;
    accepted(probe, &info)
}

async fn by_default(probe: &mut Probe) -> Tried {
    let mut launch = probe.launch();
    launch.name_role = false;
    probe.log.sent("(NUMAFLOW_UD_CONTAINER_TYPE is not set)");
    probe.start_with(launch).await.map(drop)
}

async fn statuses(probe: &mut Probe) -> Tried {
    let mut link = probe.open().await?;
    let mut answers = Vec::new();
    let mut input = probe.messages(probe.plan.payloads.len());
    while input.len() > 0 {
        answers.extend(link.exchange(input.by_ref().take(500)).await?);
    }
    let mut odd: Vec<_> = probe.messages(4).collect();
    odd[1].value.clear();
    odd[2].value = every_byte();
    odd[3].value = large_value();
    answers.extend(link.exchange(odd.clone()).await?);
    odd.pop();
    // The second count is past that at which a sink would give up on a message.
    for count in [1, 10_000] {
        for request in &mut odd {
            set_retry_count(request, count);
        }
        probe
            .log
            .sent(format!("(the next batch has the retry count {count})"));
        answers.extend(link.exchange(odd.clone()).await?);
    }
    for answer in &answers {
        let legal =
            Status::try_from(answer.status).is_ok_and(|status| status.is_allowed_from(probe.role));
        ensure!(legal, "{} from the {} sink", describe(answer), probe.role);
    }
    Ok(())
}

async fn enforced(probe: &mut Probe) -> Tried {
    let mut link = probe.open().await?;
    let batch = [
        probe.say("fallback"),
        probe.script("serve", json!({}), b"reply"),
    ];
    for answer in link.exchange(batch).await? {
        // An SDK without SERVE fails the message too.
        let got = describe(&answer);
        ensure!(
            answer.status() == Status::Failure,
            "{got}, where FAILURE was due"
        );
    }
    expect(&link.ask(probe.say("success")).await?, Status::Success)
}

async fn dead_end(probe: &mut Probe) -> Tried {
    let mut link = probe.open().await?;
    let batch = [
        probe.say("on_success"),
        probe.script("confirm", json!({}), b"new"),
    ];
    expect_all(&link.exchange(batch).await?, Status::Success)
}

async fn panic(probe: &mut Probe) -> Tried {
    reported(probe, 0).await
}
