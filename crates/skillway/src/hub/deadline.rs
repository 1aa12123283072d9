//! The time limit on a call. It counts from the last sign of life, so progress reports keep a call alive.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value;
use tokio::sync::Notify;

use crate::limits::{MAX_REPLY_CHARS, PREVIEW_CHARS};
use crate::text::{is_longer, prefix};
use crate::{Caller, Entry, Error, Progress, Question, Requester};

/// A caller, and a signal for each progress report that it gets.
struct WatchedCaller {
    caller: Arc<dyn Caller>,
    progressed: Notify,
}

#[async_trait]
impl Caller for WatchedCaller {
    fn name(&self) -> &str {
        self.caller.name()
    }

    fn identity(&self) -> Option<&str> {
        self.caller.identity()
    }

    fn session(&self) -> u64 {
        self.caller.session()
    }

    fn progress(&self, progress: Progress) {
        self.progressed.notify_one();
        self.caller.progress(progress);
    }

    async fn ask(&self, question: Question) -> Option<Value> {
        self.caller.ask(question).await
    }

    async fn ask_as(&self, key: &str, question: Question) -> Option<Value> {
        self.caller.ask_as(key, question).await
    }

    fn can_answer(&self, question: &Question) -> bool {
        self.caller.can_answer(question)
    }

    fn log(&self, level: &str, data: Value) {
        self.caller.log(level, data);
    }
}

/// The time limit of one request.
pub(super) struct Deadline {
    after: Duration,
    watched: Option<Arc<WatchedCaller>>,
}

impl Deadline {
    /// The `call_timeout` of `entry`. It wraps the caller of `requester`, so that it sees each progress report.
    pub fn new(entry: &Entry, requester: &mut Requester) -> Self {
        let watched =
            requester.caller.take().map(|caller| Arc::new(WatchedCaller { caller, progressed: Notify::new() }));
        requester.caller = watched.clone().map(|watched| watched as Arc<dyn Caller>);
        Self { after: entry.provider().skill.policy().call_timeout, watched }
    }

    /// Runs `work` until it ends or has been silent for too long. `tool` names it in the error.
    pub async fn run<T>(self, tool: String, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        let Self { after, watched } = self;
        let silence = async {
            match &watched {
                Some(watched) => while tokio::time::timeout(after, watched.progressed.notified()).await.is_ok() {},
                None => tokio::time::sleep(after).await,
            }
        };
        tokio::select! {
            biased;
            outcome = work => outcome.map_err(shortened),
            () = silence => Err(Error::Timeout { tool, after }),
        }
    }
}

fn shortened(error: Error) -> Error {
    match error {
        Error::Failed { subject, reason } | Error::Protocol { subject, reason, .. }
            if is_longer(&reason, MAX_REPLY_CHARS) =>
        {
            Error::failed(subject, format!("{}… [{} bytes in all]", prefix(&reason, PREVIEW_CHARS), reason.len()))
        }
        error => error,
    }
}
