//! Whoever waits for a call, and can be told of its progress or asked a question.

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The agent or the person behind a [`ToolCall`](crate::ToolCall).
#[async_trait]
pub trait Caller: Send + Sync + 'static {
    /// What to call them in the history.
    fn name(&self) -> &str;

    /// Who they have proved to be, if they had to.
    fn identity(&self) -> Option<&str> {
        None
    }

    /// A number that is equal for all calls of one conversation, and differs between conversations.
    fn session(&self) -> u64;

    /// Tells them how far the call has come. It must not block.
    fn progress(&self, progress: Progress);

    /// Asks them, and gives the result that MCP defines for the question; `None` if they
    /// cannot be asked.
    async fn ask(&self, question: Question) -> Option<Value>;

    /// Like [`ask`](Self::ask), with a `key` that names the question within its call. An MCP client may send the answer
    /// to such a question in advance.
    async fn ask_as(&self, _key: &str, question: Question) -> Option<Value> {
        self.ask(question).await
    }

    /// Whether they say that they answer questions of this kind.
    fn can_answer(&self, question: &Question) -> bool {
        matches!(question, Question::Form(_) | Question::Roots)
    }

    /// Gives them a message for their log. `level` is one of MCP's, such as `info`. It must not block.
    fn log(&self, _level: &str, _data: Value) {}
}

/// How far a call has come.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Progress {
    /// It rises with each report.
    pub progress: f64,
    /// What it will reach, if that is known.
    pub total: Option<f64>,
    /// What is being done.
    pub message: Option<String>,
}

impl Progress {
    /// A report of `progress` out of `total`, without a message.
    pub fn new(progress: f64, total: Option<f64>) -> Self {
        Self { progress, total, message: None }
    }
}

/// What a server, or Skillway itself, wants to know during a call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Question {
    /// A form for a person: the parameters of `elicitation/create`.
    Form(Value),
    /// The folders that the caller works in: `roots/list`.
    Roots,
    /// A turn of the caller's model: the parameters of `sampling/createMessage`.
    Sample(Value),
    /// A page for a person to open, such as a login: the parameters of `elicitation/create` with `mode: "url"`.
    Url(Value),
}

impl Question {
    /// The question in the parameters of `elicitation/create`.
    pub(crate) fn elicitation(params: Value) -> Self {
        if params["mode"] == "url" { Self::Url(params) } else { Self::Form(params) }
    }

    /// The capability that an MCP client needs for it.
    pub(crate) fn capability(&self) -> &'static str {
        match self {
            Self::Form(_) | Self::Url(_) => "elicitation",
            Self::Roots => "roots",
            Self::Sample(_) => "sampling",
        }
    }
}
