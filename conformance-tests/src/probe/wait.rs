use std::time::Duration;

use tokio::time::sleep;

pub(crate) const POLL: Duration = Duration::from_millis(10);
/// How long a sink gets to act on something that has no reply to wait for.
pub(super) const MOMENT: Duration = Duration::from_millis(250);

/// Gives the sink a moment.
pub(crate) async fn pause() {
    sleep(MOMENT).await;
}
