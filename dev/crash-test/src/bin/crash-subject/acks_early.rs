use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use tokio::sync::{Mutex, mpsc::Receiver};
use udsink::{Response, SinkRequest, Sinker};

/// Writes behind its acknowledgements. It flushes when it stops, so only a crash shows its fault.
pub(crate) struct AcksEarly {
    file: File,
    unwritten: Mutex<VecDeque<Vec<u8>>>,
}

impl AcksEarly {
    pub(crate) fn new(dir: &Path) -> io::Result<Self> {
        fs::create_dir_all(dir)?;
        Ok(Self {
            file: File::options()
                .create(true)
                .append(true)
                .open(dir.join("all.jsonl"))?,
            unwritten: Mutex::default(),
        })
    }
}

#[udsink::async_trait]
impl Sinker for AcksEarly {
    async fn sink(&self, mut input: Receiver<SinkRequest>) -> Vec<Response> {
        let mut lines = Vec::new();
        let mut responses = Vec::new();
        while let Some(request) = input.recv().await {
            lines.extend(request.value);
            lines.push(b'\n');
            responses.push(Response::ok(request.id));
        }
        let mut unwritten = self.unwritten.lock().await;
        unwritten.push_front(lines);
        if unwritten.len() > 2 {
            let oldest = unwritten.pop_back().unwrap_or_default();
            (&self.file).write_all(&oldest).expect("the disk has room");
        }
        responses
    }
}

impl Drop for AcksEarly {
    fn drop(&mut self) {
        for lines in self.unwritten.get_mut() {
            self.file.write_all(lines).expect("the disk has room");
        }
    }
}
