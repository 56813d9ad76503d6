//! The fault that the proxy has, which all its connections share.

use tokio::sync::watch;

use crate::verify::fault::Fault;

#[derive(Clone, Copy, PartialEq, Default)]
pub(super) enum State {
    #[default]
    Healthy,
    /// It starts with the next traffic, so that it cannot pass unnoticed while the sink is busy.
    Armed(Fault),
    Failing(Fault),
}

#[derive(Clone, Default)]
pub(super) struct Switch(watch::Sender<State>);

impl Switch {
    pub(super) fn get(&self) -> State {
        *self.0.borrow()
    }

    pub(super) fn set(&self, state: State) {
        self.0.send_replace(state);
    }

    /// The present fault, if it `applies` to the traffic at hand. That starts one that is armed.
    pub(super) fn meet(&self, applies: impl Fn(Fault) -> bool) -> Option<Fault> {
        let mut met = None;
        self.0.send_if_modified(|state| match *state {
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
        let _ = self.0.subscribe().wait_for(reached).await;
    }
}
