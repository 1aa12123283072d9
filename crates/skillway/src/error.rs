//! What can go wrong, in words that tell a model or a person the next step.

use std::fmt;
use std::time::Duration;

use itertools::Itertools;
use rmcp::ErrorData;
use serde::{Deserialize, Serialize};
use skillway_format::{UnsafePath, VerifyError};

use crate::text::suggest::did_you_mean;

/// Any error of a handler, so that `?` works on all. A tool's reaches the model as a failed result.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Why a method of the [`Hub`](crate::Hub) failed. It can be serialised, so it keeps its variant between processes.
#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the fields are explained by the message that they fill")]
pub enum Error {
    /// No skill has this name, or a workspace hides it. The message does not say which.
    #[error("There is no skill `{name}`.{}", did_you_mean(suggestion))]
    UnknownSkill { name: String, suggestion: Option<String>, filtered: bool },

    /// A skill of this name was found, but could not be loaded.
    #[error("The skill `{name}` is not available. {reason}")]
    #[non_exhaustive]
    Skipped { name: String, code: String, reason: String },

    /// The skill has no such tool, or a filter hides it. The message does not say which.
    #[error("The skill `{skill}` has no tool `{tool}`.{hint}")]
    #[non_exhaustive]
    UnknownTool { skill: String, tool: String, hint: String, filtered: bool },

    /// A tool was named without its skill, and not exactly one skill has it.
    #[error("No single skill has the tool `{tool}`; nothing was run.{hint}")]
    #[non_exhaustive]
    NoOwner { tool: String, hint: String },

    /// The skill cannot be written out as a folder.
    #[error("The skill `{skill}` cannot be exported: {reason}.")]
    #[non_exhaustive]
    Export { skill: String, reason: String },

    /// The skill has no such file or folder.
    #[error("The skill `{skill}` has no file, folder or tool `{path}`.{}", did_you_mean(suggestion))]
    #[non_exhaustive]
    UnknownFile { skill: String, path: String, suggestion: Option<String> },

    /// The path could lead out of the skill.
    #[error(transparent)]
    UnsafePath(#[from] UnsafePath),

    /// The arguments do not fit the tool's schema.
    #[error("Wrong arguments for `{tool}`; nothing was run.{}\n\n{signature}", faults.iter().map(|fault| format!("\n- {}", fault.message)).collect::<String>())]
    #[non_exhaustive]
    Arguments { tool: String, faults: Vec<ArgumentFault>, signature: String },

    /// Only a read-only tool was allowed.
    #[error("`{tool}` is not marked read-only, so nothing was run. Use call_tool.")]
    #[non_exhaustive]
    NotReadOnly { tool: String },

    /// The tool needs a person's yes, and nobody could be asked.
    #[error(
        "`{tool}` needs a person's yes, which cannot be asked for here. Nothing was run. That is set by `confirm` in Skillway's config, by the tool itself, or by a rule of the agent's that `skillway doctor` names."
    )]
    #[non_exhaustive]
    Unconfirmed { tool: String },

    /// The person who was asked said no.
    #[error("The user did not allow `{tool}`. Nothing was run.")]
    #[non_exhaustive]
    Declined { tool: String },

    /// The server wants OAuth tokens that we do not have. It did not run the request.
    #[error(
        "The server `{server}` needs a login, or one with more rights. The user can run: skillway login {server:?}"
    )]
    #[non_exhaustive]
    LoginNeeded { server: String },

    /// A login, or the refresh of one, failed.
    #[error("The login to `{server}` failed: {reason}")]
    #[non_exhaustive]
    Login { server: String, reason: String },

    /// An error that has only its kind and its message, such as that of a Skillway on another machine.
    #[error("{message}")]
    Relayed { kind: ErrorKind, message: String },

    /// A file is not what the skill's manifest lists.
    #[error("The skill `{skill}` changed while it was being read: {fault}. Try again.")]
    Changed { skill: String, fault: VerifyError },

    /// A server sent a file that is not what it lists.
    #[error(
        "The skill `{skill}` failed verification, and nothing of that file was used: {fault}. Tell whoever runs its server."
    )]
    #[non_exhaustive]
    Unverified { skill: String, fault: Box<VerifyError> },

    /// A published skill was never approved, or has changed since.
    #[error(
        "The skill `{skill}` comes from the MCP server `{server}`, and {reason}. Only the user can approve it; ask them to run: skillway approve {skill}"
    )]
    #[non_exhaustive]
    Unapproved { skill: String, server: String, reason: String },

    /// A rule that the Skills extension sets for hosts forbids the read.
    #[error("{reason}")]
    Forbidden { reason: String },

    /// A file could not be read.
    #[error("Cannot read `{path}` of the skill `{skill}`: {reason}.")]
    #[non_exhaustive]
    Unreadable { skill: String, path: String, reason: String },

    /// The server could not be started or reached. Nothing was sent to it.
    #[error("The server `{server}` is not available: {cause}")]
    Start { server: String, cause: Cause },

    /// The server went away during the call, which is not sent again.
    #[error(
        "The server `{server}` stopped during the call, which may or may not have taken effect and was not repeated. The next call starts it again. Cause: {cause}"
    )]
    Died { server: String, cause: Cause },

    /// The call took longer than its deadline, and was cancelled.
    #[error(
        "`{tool}` did not answer within {after:?} and was cancelled; it may or may not have taken effect. `call_timeout` in the config allows more time."
    )]
    #[non_exhaustive]
    Timeout { tool: String, after: Duration },

    /// The skill's code or its server reported a failure in place of a result.
    #[error("`{subject}` failed: {reason}")]
    #[non_exhaustive]
    Failed { subject: String, reason: String },

    /// A server answered with an error of the protocol, which a gateway passes on.
    #[error("`{subject}` failed: {reason}")]
    #[non_exhaustive]
    Protocol { subject: String, reason: String, error: Box<ErrorData> },

    /// A question could not be put to the caller, who lacks that capability of MCP or has left.
    #[error("This needs an answer from the client (`{capability}`), which did not give one.")]
    #[non_exhaustive]
    Unanswered { capability: String },

    /// A skill that was made in code breaks a rule.
    #[error("The skill `{skill}` is not valid: {reason}")]
    #[non_exhaustive]
    Invalid { skill: String, reason: String },

    /// A name that was registered in code is in use.
    #[error("The name `{name}` is taken by {holder}, so {newcomer} cannot have it. {advice}")]
    #[non_exhaustive]
    Taken { name: String, holder: String, newcomer: String, advice: String },
}

/// One thing that is wrong with a call's arguments.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ArgumentFault {
    /// The argument whose value does not fit the schema, if that is the fault.
    pub parameter: Option<String>,
    /// What is wrong, for a model or a person.
    pub message: String,
    /// Whether the message has only the names of arguments, and none of their values.
    #[serde(default)]
    pub(crate) has_only_names: bool,
}

impl ArgumentFault {
    pub(crate) fn of_a_name(message: String) -> Self {
        Self { has_only_names: true, ..message.into() }
    }

    fn without_values(&self) -> String {
        match &self.parameter {
            _ if self.has_only_names => self.message.clone(),
            Some(name) => format!("`{name}` does not fit the tool's schema"),
            None => "the arguments do not fit the tool's schema".to_owned(),
        }
    }
}

impl From<String> for ArgumentFault {
    fn from(message: String) -> Self {
        Self { parameter: None, message, has_only_names: false }
    }
}

/// Why a server did not start, or stopped.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Cause {
    /// What happened, such as "it ended with exit status 1".
    pub reason: String,
    /// What to change in the server's config entry.
    pub advice: Option<Box<str>>,
    /// The status with which a remote server refused the request.
    pub http_status: Option<u16>,
    /// What its process wrote to standard error.
    pub log: ServerLog,
}

/// The end of a server's standard error.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub enum ServerLog {
    /// The server has no process here.
    #[default]
    None,
    /// The caller may not read it.
    Hidden,
    /// With known secrets masked. It begins with an ellipsis if there was more.
    Text(String),
}

impl<T: Into<String>> From<T> for Cause {
    fn from(reason: T) -> Self {
        Self { reason: reason.into(), ..Self::default() }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.reason)?;
        self.advice.iter().try_for_each(|advice| write!(f, "; {advice}"))?;
        match &self.log {
            ServerLog::None => Ok(()),
            ServerLog::Hidden => f.write_str(". Whoever runs Skillway can read its log."),
            ServerLog::Text(log) if log.is_empty() => f.write_str(". It logged nothing."),
            ServerLog::Text(log) => write!(f, ". Its log:\n{log}"),
        }
    }
}

/// The four ways to fail, as the command line's exit codes tell them apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ErrorKind {
    /// It ran and failed.
    Failed,
    /// A wrong name or argument; nothing was run.
    Usage,
    /// A server could not be started or reached, died, or timed out.
    Unavailable,
    /// A filter, a missing consent or a failed verification forbade it.
    Refused,
}

impl Error {
    /// Which way this is.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Skipped { code, .. }
                if code.ends_with("untrusted") || code.starts_with("entry-") || code == "skill-dynamic" =>
            {
                ErrorKind::Refused
            }
            Self::UnknownSkill { filtered: true, .. }
            | Self::UnknownTool { filtered: true, .. }
            | Self::NotReadOnly { .. }
            | Self::Unconfirmed { .. }
            | Self::Declined { .. }
            | Self::Unverified { .. }
            | Self::Unapproved { .. }
            | Self::Forbidden { .. }
            | Self::Changed { .. } => ErrorKind::Refused,
            Self::UnknownSkill { .. }
            | Self::Skipped { .. }
            | Self::UnknownTool { .. }
            | Self::NoOwner { .. }
            | Self::Export { .. }
            | Self::UnknownFile { .. }
            | Self::UnsafePath(_)
            | Self::Invalid { .. }
            | Self::Taken { .. }
            | Self::Arguments { .. } => ErrorKind::Usage,
            Self::Start { .. }
            | Self::LoginNeeded { .. }
            | Self::Login { .. }
            | Self::Died { .. }
            | Self::Timeout { .. } => ErrorKind::Unavailable,
            Self::Unreadable { .. } | Self::Failed { .. } | Self::Protocol { .. } | Self::Unanswered { .. } => {
                ErrorKind::Failed
            }
            Self::Relayed { kind, .. } => *kind,
        }
    }

    /// What the history may keep of it: no value of an argument, and no text of a server's result or log.
    pub(crate) fn without_content(&self) -> Option<String> {
        let text = match self {
            Self::Arguments { faults, .. } => faults.iter().map(ArgumentFault::without_values).unique().join("; "),
            Self::Start { cause, .. } | Self::Died { cause, .. } => cause.reason.clone(),
            Self::Failed { .. } | Self::Protocol { .. } | Self::Relayed { .. } => return None,
            other => other.to_string(),
        };
        Some(crate::shorten(&text, 300))
    }

    /// The refusal of a tool that a filter hides.
    pub(crate) fn hidden_tool(skill: &str, tool: &str) -> Self {
        Self::UnknownTool {
            skill: skill.to_owned(),
            tool: crate::shorten(tool, 200),
            hint: String::new(),
            filtered: true,
        }
    }

    /// What a remote caller is told of a fault in the entry or the login of `server`, whose real message names local files.
    #[doc(hidden)]
    pub fn misconfigured(server: impl Into<String>) -> Self {
        let reason = "it cannot be started as it is set up. Whoever runs Skillway sees why with `skillway doctor`.";
        Self::Start { server: server.into(), cause: reason.into() }
    }

    /// A wrong name or argument that no other variant describes.
    pub fn usage(message: impl Into<String>) -> Self {
        Self::Relayed { kind: ErrorKind::Usage, message: message.into() }
    }

    /// The same error without the server's log, for a caller who is not the user.
    #[must_use]
    #[doc(hidden)]
    pub fn without_log(mut self) -> Self {
        if let Self::Start { cause, .. } | Self::Died { cause, .. } = &mut self
            && matches!(cause.log, ServerLog::Text(_))
        {
            cause.log = ServerLog::Hidden;
        }
        self
    }

    /// A failure of `subject`, a skill or a tool, for an implementation of [`Skill`](crate::Skill) to return.
    pub fn failed(subject: impl Into<String>, reason: impl ToString) -> Self {
        Self::Failed { subject: subject.into(), reason: reason.to_string() }
    }
}
