//! The progress line.

use std::{convert::Infallible, time::Duration};

use indicatif::{ProgressBar, ProgressStyle};

use super::summary::Summary;

const REDRAW: Duration = Duration::from_millis(500);

/// A line on stderr, if that is a terminal. It is erased when dropped.
pub(super) struct Progress {
    bar: ProgressBar,
    ticks: tokio::time::Interval,
}

impl Progress {
    pub(super) fn new(wanted: bool) -> Self {
        let bar = if wanted {
            ProgressBar::no_length()
        } else {
            ProgressBar::hidden()
        };
        let style = ProgressStyle::with_template("{wide_msg}").expect("the template is valid");
        let mut ticks = tokio::time::interval_at(tokio::time::Instant::now() + REDRAW, REDRAW);
        ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        Self {
            bar: bar.with_style(style),
            ticks,
        }
    }

    pub(super) async fn show(&mut self, summary: &Summary) -> Infallible {
        loop {
            self.ticks.tick().await;
            self.bar.set_message(summary.progress());
        }
    }
}
