//! The figures, as a table or as JSON.

use std::fmt;

use bytesize::ByteSize;
use indicatif::HumanCount;
use serde::Serialize;

use super::args::{Args, Load};
use super::messages::Messages;
use crate::peer::Target;
use crate::terminal::plain;

/// What a round measured, the medians of several, or the ratios of two sinks'.
#[derive(Serialize)]
pub(super) struct Figures {
    pub(super) messages_per_second: f64,
    /// Of values alone.
    pub(super) megabytes_per_second: f64,
    pub(super) latency_p50_us: f64,
    pub(super) latency_p99_us: f64,
    pub(super) cpu_us_per_message: Option<f64>,
    pub(super) peak_memory_bytes: Option<f64>,
    /// This program's own.
    pub(super) driver_cpu_us_per_message: Option<f64>,
}

type Figure = fn(&Figures) -> Option<f64>;

impl Figures {
    /// Works out each figure from the same figure of others.
    fn derive(from: impl Fn(Figure) -> Option<f64>) -> Self {
        Self {
            messages_per_second: from(|f| Some(f.messages_per_second)).unwrap_or(f64::NAN),
            megabytes_per_second: from(|f| Some(f.megabytes_per_second)).unwrap_or(f64::NAN),
            latency_p50_us: from(|f| Some(f.latency_p50_us)).unwrap_or(f64::NAN),
            latency_p99_us: from(|f| Some(f.latency_p99_us)).unwrap_or(f64::NAN),
            cpu_us_per_message: from(|f| f.cpu_us_per_message),
            peak_memory_bytes: from(|f| f.peak_memory_bytes),
            driver_cpu_us_per_message: from(|f| f.driver_cpu_us_per_message),
        }
    }

    fn medians(rounds: &[Self]) -> Self {
        Self::derive(|figure| median(rounds.iter().map(figure)))
    }

    /// Round by round, since two runs in a row share the machine's load.
    fn ratios(ours: &[Self], theirs: &[Self]) -> Self {
        let pairs = || ours.iter().zip(theirs);
        Self::derive(|figure| median(pairs().map(|(a, b)| Some(figure(a)? / figure(b)?))))
    }
}

fn median(values: impl Iterator<Item = Option<f64>>) -> Option<f64> {
    let mut values: Vec<f64> = values.collect::<Option<_>>()?;
    values.sort_by(f64::total_cmp);
    let last = values.len().checked_sub(1)?;
    Some(values[last / 2].midpoint(values[last.div_ceil(2)]))
}

#[derive(Serialize)]
pub(super) struct Report {
    #[serde(flatten)]
    load: Load,
    input: Option<String>,
    duration_seconds: f64,
    sink: Measured,
    against: Option<Measured>,
    ratios: Option<Figures>,
}

#[derive(Serialize)]
struct Measured {
    name: String,
    #[serde(flatten)]
    medians: Figures,
    rounds: Vec<Figures>,
}

impl Report {
    pub(super) fn new(
        args: &Args,
        messages: &Messages,
        sinks: Vec<(Target, Vec<Figures>)>,
    ) -> Self {
        let mut sinks = sinks.into_iter().map(|(target, rounds)| Measured {
            name: target.to_string(),
            medians: Figures::medians(&rounds),
            rounds,
        });
        let (sink, against) = (sinks.next().expect("there is a sink"), sinks.next());
        Self {
            load: messages.load,
            input: messages.input.clone(),
            duration_seconds: args.duration.as_secs_f64(),
            ratios: (against.as_ref()).map(|other| Figures::ratios(&sink.rounds, &other.rounds)),
            sink,
            against,
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        type Row = (&'static str, Figure, fn(f64) -> String);
        let rows: [Row; 6] = [
            (
                "messages/s",
                |f| Some(f.messages_per_second),
                |rate| HumanCount(rate as u64).to_string(),
            ),
            (
                "MB/s",
                |f| Some(f.megabytes_per_second),
                |rate| format!("{rate:.1}"),
            ),
            ("batch latency p50", |f| Some(f.latency_p50_us), time),
            ("batch latency p99", |f| Some(f.latency_p99_us), time),
            ("CPU per message", |f| f.cpu_us_per_message, time),
            (
                "peak memory",
                |f| f.peak_memory_bytes,
                |bytes| ByteSize(bytes as u64).to_string(),
            ),
        ];

        writeln!(f, "sink     {}", plain(&self.sink.name))?;
        if let Some(against) = &self.against {
            writeln!(f, "against  {}", plain(&against.name))?;
        }
        if let Some(input) = &self.input {
            writeln!(f, "input    {}", plain(input))?;
        }
        let Load {
            batch_size,
            value_size,
            keys,
            streams,
        } = self.load;
        let size = ByteSize(value_size.into());
        writeln!(
            f,
            "load     batches of {batch_size} x {size}; keys: {keys}; streams: {streams}"
        )?;
        writeln!(
            f,
            "rounds   {} x {} s\n",
            self.sink.rounds.len(),
            self.duration_seconds
        )?;

        if self.against.is_some() {
            writeln!(f, "{:18}{:>12}{:>12}{:>9}", "", "sink", "against", "ratio")?;
        }
        for (name, figure, show) in rows {
            write!(f, "{name:18}")?;
            for sink in std::iter::once(&self.sink).chain(&self.against) {
                write!(
                    f,
                    "{:>12}",
                    figure(&sink.medians).map_or("unknown".into(), show)
                )?;
            }
            if let Some(ratio) = self.ratios.as_ref().and_then(figure) {
                write!(f, "{ratio:>8.2}x")?;
            }
            writeln!(f)?;
        }
        Ok(())
    }
}

fn time(micros: f64) -> String {
    match micros {
        ..100.0 => format!("{micros:.2} µs"),
        ..1000.0 => format!("{micros:.0} µs"),
        _ => format!("{:.2} ms", micros / 1e3),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rounds(rates: &[f64]) -> Vec<Figures> {
        (rates.iter().map(|&rate| Figures::derive(|_| Some(rate)))).collect()
    }

    #[test]
    fn figures_are_medians_and_ratios_are_taken_round_by_round() {
        assert_eq!(
            Figures::medians(&rounds(&[9.0, 1.0, 2.0])).messages_per_second,
            2.0
        );
        assert_eq!(
            Figures::medians(&rounds(&[9.0, 1.0, 2.0, 4.0])).latency_p50_us,
            3.0
        );
        let ratios = Figures::ratios(&rounds(&[10.0, 40.0, 90.0]), &rounds(&[5.0, 40.0, 30.0]));
        assert_eq!(ratios.cpu_us_per_message, Some(2.0));
    }
}
