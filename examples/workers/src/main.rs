//! Two pools behind a router. Each worker keeps the highest reading of its sensors, and prints the
//! new records when it flushes.
//!
//! A maximum bears redelivery, which a sum would not. The state is in memory, so after a restart
//! the records start afresh.

use std::collections::{BTreeSet, HashMap};
use std::io::{self, Write};

use serde::Deserialize;
use udsink::{BoxError, Datum, Grouping, Router, Server, Unmatched, Worker, convert};

#[derive(Deserialize)]
struct Reading {
    value: f64,
}

#[derive(Default)]
struct Records {
    number: usize,
    highest: HashMap<String, f64>,
    unflushed: BTreeSet<String>,
}

impl Worker for Records {
    async fn write(&mut self, datum: &Datum) -> Result<(), BoxError> {
        let Reading { value } = convert::json(datum)?;
        let sensor = datum.key_path();
        if self
            .highest
            .get(&sensor)
            .is_none_or(|&highest| value > highest)
        {
            self.highest.insert(sensor.clone(), value);
            self.unflushed.insert(sensor);
        }
        Ok(())
    }

    async fn flush(&mut self) -> Result<(), BoxError> {
        while let Some(sensor) = self.unflushed.pop_first() {
            let (number, value) = (self.number, self.highest[&sensor]);
            writeln!(io::stdout(), "worker {number}: {sensor:?} reached {value}")?;
        }
        Ok(())
    }
}

fn main() -> Result<(), BoxError> {
    udsink::run(async {
        let _telemetry = udsink::telemetry::init()?;
        // By key, so that each sensor's state is in one worker, and needs no lock.
        let pool = |size| {
            udsink::pool(size, Grouping::Key, async |number| {
                Ok(Records {
                    number,
                    ..Records::default()
                })
            })
        };
        let router = Router::new(Unmatched::Fallback)
            .route("temperature/**", pool(4))?
            .route("wind/*", pool(1))?;
        Server::new(router).start().await
    })
}
