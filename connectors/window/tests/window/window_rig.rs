//! A `Windowed` on a fake clock, whose handler records what it gets.

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use chrono::{DateTime, Utc};
use tempfile::TempDir;
use tokio::sync::{Mutex as AsyncMutex, mpsc};
use udsink::testing::{self, Request};
use udsink::window::{Cause, Closed, FakeClock, Options, Window, Windowed};
use udsink::{BoxError, Poison, ResponseType, Throttled, convert};

pub(crate) const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub(crate) fn at(seconds: i64) -> DateTime<Utc> {
    DateTime::from_timestamp(seconds, 0).unwrap()
}

/// Fails the test, and does not hang it, if `future` never ends.
pub(crate) async fn within<T>(what: &str, future: impl Future<Output = T>) -> T {
    let result = tokio::time::timeout(secs(120), future).await;
    result.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

/// Polls until `probe` gives a value.
pub(crate) async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let poll = async {
        loop {
            match probe().await {
                Some(value) => break value,
                None => tokio::time::sleep(Duration::from_millis(5)).await,
            }
        }
    };
    within(what, poll).await
}

/// A new directory with a copy of the store in `dir`.
pub(crate) fn copy_of(dir: impl AsRef<Path>) -> TempDir {
    let copy = tempfile::tempdir().unwrap();
    for name in names(&dir) {
        if name.starts_with("windows.sqlite") {
            std::fs::copy(dir.as_ref().join(&name), copy.path().join(&name)).unwrap();
        }
    }
    copy
}

/// The names in a directory, in order.
pub(crate) fn names(dir: impl AsRef<Path>) -> Vec<String> {
    let entries = std::fs::read_dir(dir).unwrap().map(Result::unwrap);
    let mut names: Vec<_> = entries
        .map(|entry| entry.file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}

/// One call of the handler.
#[derive(Debug, Clone)]
pub(crate) struct Call {
    pub(crate) window: Closed<String>,
    pub(crate) values: Vec<String>,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Mood {
    Succeed,
    Fail,
    Poison,
    Suspect,
    /// Asks for a wait of 50 s.
    Throttle,
    Panic,
    Stall,
}

pub(crate) struct Rig {
    pub(crate) sink: Arc<Windowed>,
    pub(crate) clock: FakeClock,
    pub(crate) dir: TempDir,
    options: Options,
    script: Script,
    calls: AsyncMutex<mpsc::UnboundedReceiver<Call>>,
}

#[derive(Clone)]
struct Script {
    mood: Arc<Mutex<Mood>>,
    calls: mpsc::UnboundedSender<Call>,
}

impl Script {
    async fn handle(self, window: Closed<String>) -> Result<(), BoxError> {
        let mut items = window.items();
        let mut values = Vec::new();
        while let Some(item) = items.next().await? {
            values.push(item.value);
        }
        let mood = *self.mood.lock().unwrap();
        self.calls.send(Call { window, values }).unwrap();
        match mood {
            Mood::Succeed => Ok(()),
            Mood::Fail => Err("the mail server is down".into()),
            Mood::Poison => Err(Poison::new("no such template").into()),
            Mood::Suspect => Err(Poison::new("409").suspected().into()),
            Mood::Throttle => Err(Throttled::new("slow down").retry_after(secs(50)).into()),
            Mood::Panic => panic!("a bug"),
            Mood::Stall => std::future::pending().await,
        }
    }

    async fn open(&self, options: &Options, dir: &Path, window: Window) -> Arc<Windowed> {
        let script = self.clone();
        let handler = move |window| script.handle(window);
        let open = options.clone().open(dir, window, convert::utf8, handler);
        Arc::new(open.await.unwrap())
    }
}

impl Rig {
    /// A new store, with the clock at 1,000 s.
    pub(crate) async fn new(window: Window) -> Self {
        Self::with(window, Windowed::options(), tempfile::tempdir().unwrap()).await
    }

    pub(crate) async fn with(window: Window, options: Options, dir: TempDir) -> Self {
        let clock = FakeClock::new(at(1000));
        let options = options.clock(clock.clone());
        let (calls, received) = mpsc::unbounded_channel();
        let mood = Arc::new(Mutex::new(Mood::Succeed));
        let script = Script { mood, calls };
        Self {
            sink: script.open(&options, dir.path(), window).await,
            clock,
            dir,
            options,
            script,
            calls: AsyncMutex::new(received),
        }
    }

    /// Stops the sink, and opens the store again after `downtime`.
    pub(crate) async fn restart(&mut self, window: Window, downtime: Duration) {
        self.sink.stop().await;
        self.clock.advance(downtime);
        self.sink = self
            .script
            .open(&self.options, self.dir.path(), window)
            .await;
    }

    /// The next restart is on a clock that stands at `seconds`.
    pub(crate) fn replace_clock(&mut self, seconds: i64) {
        self.clock = FakeClock::new(at(seconds));
        self.options = self.options.clone().clock(self.clock.clone());
    }

    pub(crate) fn set(&self, mood: Mood) {
        *self.script.mood.lock().unwrap() = mood;
    }

    /// Sends a batch that must be acknowledged.
    pub(crate) async fn send(&self, batch: impl IntoIterator<Item = impl Into<Request>>) {
        for outcome in within("an answer", testing::send(&self.sink, batch)).await {
            assert_eq!(
                outcome.response_type(),
                ResponseType::Success,
                "{outcome:?}"
            );
        }
    }

    /// Waits for the handler's next call, without touching the sink.
    pub(crate) async fn call(&self) -> Call {
        let mut calls = self.calls.lock().await;
        within("the handler", calls.recv()).await.unwrap()
    }

    pub(crate) async fn is_quiet(&self) -> bool {
        self.calls.lock().await.is_empty()
    }

    /// Asserts that the handler is not called while the store does a few rounds of work.
    pub(crate) async fn assert_stays_quiet(&self) {
        for _ in 0..5 {
            self.counts().await;
        }
        assert!(self.is_quiet().await, "the handler was called too soon");
    }

    /// Drains the sink, and returns the calls since the last look.
    pub(crate) async fn calls(&self) -> Vec<Call> {
        within("the drain", self.sink.drain()).await.unwrap();
        let mut calls = self.calls.lock().await;
        std::iter::from_fn(|| calls.try_recv().ok()).collect()
    }

    /// Flushes the sink, and returns the values of the calls since the last look.
    pub(crate) async fn flushed(&self) -> Vec<String> {
        within("the flush", self.sink.flush()).await.unwrap();
        let calls = self.calls().await;
        calls.into_iter().flat_map(|call| call.values).collect()
    }

    /// Asserts [`calls`](Self::calls) as start, end, cause and values.
    pub(crate) async fn expect(&self, expected: &[(i64, i64, Cause, &str)]) {
        let calls = self.calls().await;
        let values: Vec<_> = calls.iter().map(|call| call.values.join(" ")).collect();
        let found = calls.iter().zip(&values).map(|(call, values)| {
            let window = &call.window;
            assert_eq!(window.len(), call.values.len() as u64);
            let start = window.start().timestamp();
            let end = window.end().timestamp();
            (start, end, window.cause(), values.as_str())
        });
        assert_eq!(found.collect::<Vec<_>>(), expected);
    }

    /// Open, waiting and set-aside windows, and their messages.
    pub(crate) async fn counts(&self) -> [u64; 4] {
        let status = self.sink.status().await.unwrap();
        [
            status.open,
            status.waiting,
            status.set_aside,
            status.messages,
        ]
    }
}
