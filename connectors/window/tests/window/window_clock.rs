//! A clock that is set back, while the sink runs or while it is down.

use udsink::window::Cause::{Flush, Idle, Time};
use udsink::window::{Late, Window};

use crate::window_rig::{Mood, Rig, secs};

const DAY: u64 = 86_400;

#[tokio::test]
async fn a_timer_keeps_the_time_that_it_had_left() {
    for (window, cause) in [
        (Window::after_first(secs(60)), Time),
        (Window::count(9).idle_timeout(secs(60)), Idle),
        (Window::event_time(secs(60), Late::Keep), Idle),
    ] {
        for restarts in [false, true] {
            let mut rig = Rig::new(window.clone()).await;
            rig.send(["a"]).await;
            if restarts {
                rig.replace_clock(1000 - DAY as i64);
                rig.restart(window.clone(), secs(0)).await;
            } else {
                rig.clock.set_back(secs(DAY));
            }
            rig.expect(&[]).await;
            rig.clock.advance(secs(59));
            rig.expect(&[]).await;
            rig.clock.advance(secs(1));
            assert_eq!(rig.call().await.window.cause(), cause);
        }
    }
}

#[tokio::test]
async fn a_backoff_keeps_the_time_that_it_had_left() {
    let rig = Rig::new(Window::count(1)).await;
    rig.set(Mood::Fail);
    rig.send(["a"]).await;
    rig.call().await;
    rig.clock.set_back(secs(DAY));
    rig.assert_stays_quiet().await;
    rig.clock.advance(secs(1));
    assert_eq!(rig.call().await.window.attempt(), 2);
}

#[tokio::test]
async fn a_period_that_has_not_begun_by_the_new_time_is_closed() {
    let window = Window::time(secs(10)).emit_empty();
    let mut rig = Rig::new(window.clone()).await;
    rig.send(["a"]).await;
    rig.replace_clock(500);
    rig.restart(window, secs(0)).await;
    rig.clock.advance(secs(10));
    rig.expect(&[(1000, 1010, Flush, "a"), (500, 510, Time, "")])
        .await;
}
