use std::collections::VecDeque;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::{process::ChildStderr, sync::watch};

const KEPT_BYTES: usize = 16 << 10;
const SHOWN_LINES: usize = 15;
const SHOWN_WIDTH: usize = 300;

/// The end of a process's standard error.
#[derive(Debug)]
pub(super) struct Tail(watch::Receiver<VecDeque<u8>>);

impl Tail {
    pub(super) fn follow(mut stderr: ChildStderr, pass_through: bool) -> Self {
        let (kept, tail) = watch::channel(VecDeque::new());
        // Ends when the last process that holds the pipe does.
        tokio::spawn(async move {
            let mut buffer = vec![0; KEPT_BYTES];
            let mut ours = pass_through.then(tokio::io::stderr);
            while let Ok(read @ 1..) = stderr.read(&mut buffer).await {
                kept.send_modify(|kept| {
                    kept.extend(&buffer[..read]);
                    kept.drain(..kept.len().saturating_sub(KEPT_BYTES));
                });
                if let Some(ours) = &mut ours {
                    // The sink must not stall because our own stderr has closed.
                    let _ = ours.write_all(&buffer[..read]).await;
                    let _ = ours.flush().await;
                }
            }
        });
        Self(tail)
    }

    /// Returns once no process holds the pipe, and all of it has been read.
    pub(super) async fn closed(&mut self) {
        while self.0.changed().await.is_ok() {}
    }

    /// All that is kept.
    pub(super) fn text(&self) -> String {
        String::from_utf8_lossy(&Vec::from(self.0.borrow().clone())).into_owned()
    }

    /// As much as is worth showing.
    pub(super) fn lines(&self) -> String {
        let text = self.text();
        let lines: Vec<&str> = text.trim_end().lines().collect();
        let shown = lines[lines.len().saturating_sub(SHOWN_LINES)..].iter();
        let cut = shown.map(|line| match line.char_indices().nth(SHOWN_WIDTH) {
            Some((end, _)) => format!("{}…", &line[..end]),
            None => (*line).to_owned(),
        });
        cut.collect::<Vec<_>>().join("\n")
    }
}
