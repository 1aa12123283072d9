//! Reading a server that floods us no faster than the others can afford. Its pipe then holds it back.

use std::time::Duration;

use tokio::time::{Instant, sleep_until};

/// Bytes a second of what nobody has asked for: logs, notices and stray output.
const RATE: f64 = 2e6;
/// What a message counts for at least, since each costs a parse and often a task.
const LEAST: usize = 1000;
/// How far ahead of that rate a server may be.
const BURST: Duration = Duration::from_secs(1);

/// When all that was read would have come at that rate.
#[derive(Default)]
pub(crate) struct Pace(Option<Instant>);

impl Pace {
    pub fn count(&mut self, bytes: usize) {
        let now = Instant::now();
        self.0 = Some(self.0.map_or(now, |due| due.max(now)) + Duration::from_secs_f64(bytes.max(LEAST) as f64 / RATE));
    }

    /// Waits until more may be read.
    pub async fn wait(&self) {
        if let Some(until) = self.0.and_then(|due| due.checked_sub(BURST)).filter(|until| *until > Instant::now()) {
            sleep_until(until).await;
        }
    }
}
