//! The fault that the proxy has, which all its connections share.

use tokio::{sync::watch, time::Instant};

use crate::verify::fault::Fault;

#[derive(Clone, Copy, PartialEq, Default)]
pub(super) enum State {
    #[default]
    Healthy,
    /// It starts with the next traffic, so that it cannot pass unnoticed while the sink is busy.
    Armed(Fault),
    Failing(Fault),
}

impl State {
    pub(super) fn is_refusing(&self) -> bool {
        matches!(self, Self::Failing(fault) if fault.refuses())
    }
}

/// What has come of [`Fault::Silence`], whose effect outlasts its [`State`].
#[derive(Clone, Copy, Default)]
pub(in crate::verify) struct Silence {
    pub(super) has_begun: bool,
    /// The silent connections on which the sink has sent a request, and which it has not closed.
    pub(in crate::verify) unanswered: u32,
    /// When that number last changed.
    pub(in crate::verify) last_change: Option<Instant>,
    /// Whether a reply has reached the sink since then, on a connection that works.
    pub(super) has_had_a_reply: bool,
}

#[derive(Clone, Default)]
pub(super) struct Switch {
    state: watch::Sender<State>,
    pub(super) silence: watch::Sender<Silence>,
}

impl Switch {
    pub(super) fn get(&self) -> State {
        *self.state.borrow()
    }

    pub(super) fn set(&self, state: State) {
        self.state.send_replace(state);
    }

    /// The present fault, if it `applies` to the traffic at hand. That starts one that is armed.
    pub(super) fn meet(&self, applies: impl Fn(Fault) -> bool) -> Option<Fault> {
        let mut met = None;
        self.state.send_if_modified(|state| match *state {
            State::Armed(fault) | State::Failing(fault) if applies(fault) => {
                met = Some(fault);
                std::mem::replace(state, State::Failing(fault)) == State::Armed(fault)
            }
            _ => false,
        });
        met
    }

    pub(super) async fn until(&self, reached: impl FnMut(&State) -> bool) {
        // It fails only without a sender, and this is one.
        let _ = self.state.subscribe().wait_for(reached).await;
    }

    pub(super) async fn until_silence(&self, reached: impl FnMut(&Silence) -> bool) {
        let _ = self.silence.subscribe().wait_for(reached).await;
    }

    pub(super) fn count_unanswered(&self, change: i32) {
        self.silence.send_modify(|silence| {
            silence.unanswered = silence.unanswered.saturating_add_signed(change);
            silence.last_change = Some(Instant::now());
            silence.has_had_a_reply = false;
        });
    }

    pub(super) fn count_reply(&self) {
        self.silence.send_if_modified(|silence| {
            silence.has_begun && !std::mem::replace(&mut silence.has_had_a_reply, true)
        });
    }
}
