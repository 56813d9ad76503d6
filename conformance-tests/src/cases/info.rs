//! The socket and the server-info file.

use tokio::time::{Duration, sleep};
use udsink_proto::ServerInfo;

use crate::case::cases;
use crate::probe::{NEVER_STARTS, Probe, Stop, Tried, ensure, quote};

const REFUSES: &str = "The engine refuses to start.";

cases! {
    Sink Must "info/socket" => socket,
        "Listen on the role's socket, and reply to `IsReady`.", NEVER_STARTS;
    Sink Must "info/format" => format,
        "Write server-info as one JSON object and the end marker, with nothing after it.", REFUSES;
    Sink Must "info/sdk-version" => sdk_version,
        "Report a `version` that is not under the floor for the language and role.", REFUSES;
    Sink Must "info/engine-version" => engine_version,
        "Give a `minimum_numaflow_version` that is a version, or none.", REFUSES;
    Sink Should "info/complete" => complete,
        "Give `uds` as the protocol, a language, and both versions.",
        "The engine warns, and skips its compatibility checks.";
    Sdk Should "info/after-bind" => after_bind,
        "Write server-info only once the socket is bound.",
        "Whatever takes the file as a sign of readiness finds no listener.";
    Sdk Should "info/whole" => whole,
        "Let server-info appear whole.",
        "The engine gives a begun file a second to be finished, and then stops.";
}

async fn socket(probe: &mut Probe) -> Tried {
    probe.start().await.map(drop)
}

async fn read(probe: &mut Probe) -> Tried<ServerInfo> {
    probe.start().await?;
    probe.info().await
}

async fn format(probe: &mut Probe) -> Tried {
    read(probe).await.map(drop)
}

async fn sdk_version(probe: &mut Probe) -> Tried {
    let mut info = read(probe).await?;
    info.minimum_numaflow_version.clear();
    accepted(probe, &info)
}

async fn engine_version(probe: &mut Probe) -> Tried {
    let mut info = read(probe).await?;
    info.version.clear();
    accepted(probe, &info)
}

pub(super) fn accepted(probe: &Probe, info: &ServerInfo) -> Tried {
    (info.check(probe.role)).map_err(|refusal| Stop::fail(refusal.to_string()))
}

async fn complete(probe: &mut Probe) -> Tried {
    let info = read(probe).await?;
    let protocol = quote(&info.protocol);
    ensure!(info.protocol == "uds", "{protocol} as the `protocol`");
    for (key, value) in [
        ("language", info.language),
        ("version", info.version),
        ("minimum_numaflow_version", info.minimum_numaflow_version),
    ] {
        ensure!(!value.is_empty(), "server-info with no `{key}`");
    }
    Ok(())
}

/// What the file holds when it first holds anything.
async fn first_sight(probe: &mut Probe) -> Tried<Vec<u8>> {
    probe.spawn(probe.launch()).await?;
    let path = probe.endpoint().server_info();
    (probe.log).awaiting(format!("the server-info file {}", path.display()));
    let watch = async {
        loop {
            match std::fs::read(&path) {
                Ok(contents) if !contents.is_empty() => return Ok(contents),
                _ => sleep(Duration::from_millis(1)).await,
            }
        }
    };
    Ok(probe.process().unless_it_exits(watch).await?)
}

async fn after_bind(probe: &mut Probe) -> Tried {
    first_sight(probe).await?;
    let bound = probe.endpoint().is_live().await;
    ensure!(bound, "server-info while nothing listened on the socket");
    Ok(())
}

async fn whole(probe: &mut Probe) -> Tried {
    let contents = first_sight(probe).await?;
    let whole = ServerInfo::parse(&contents).is_ok();
    ensure!(whole, "a file that at first held {}", quote(contents));
    Ok(())
}
