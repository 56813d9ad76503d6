use std::time::Duration;

use tokio::sync::mpsc::Receiver;
use udsink::convert::{self, Bytes};
use udsink::{BoxError, Datum, Datums, Outcomes, Response, SinkRequest, Sinker};
use udsink_crash_test::names;

pub(crate) fn obey(order: Option<&str>) -> Result<(), BoxError> {
    match order {
        Some("fail") => return Err("failing, as ordered".into()),
        Some("panic") => panic!("panicking, as ordered"),
        Some("stall") => std::thread::sleep(Duration::from_millis(50)),
        _ => {}
    }
    Ok(())
}

/// Gives the value, after doing what the message's `header` says.
pub(crate) fn converter(header: &'static str) -> impl Fn(&Datum) -> Result<Bytes, BoxError> {
    move |datum| {
        obey(datum.header(header))?;
        Ok(convert::bytes(datum)?)
    }
}

/// A bare sinker, whose panic no adapter catches.
pub(crate) struct Top<S>(pub(crate) S);

#[udsink::async_trait]
impl<S: Sinker + Send + Sync> Sinker for Top<S> {
    async fn sink(&self, input: Receiver<SinkRequest>) -> Vec<Response> {
        udsink::via_datums(self, input).await
    }

    async fn sink_datums(&self, datums: Datums) -> Outcomes {
        let context = datums.context().clone();
        let Ok(datums) = datums.collect().await else {
            return Outcomes::default();
        };
        let _ = obey(datums.iter().find_map(|datum| datum.header(names::TOP)));
        self.0.sink_datums(context.datums(datums)).await
    }
}
