//! Serving one client on standard input and output.
//!
//! rmcp's own transport leaves some valid requests unanswered, and keeps taking requests from a
//! client that reads no answers.

use std::collections::HashSet;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures::stream::BoxStream;
use futures::{Stream, StreamExt};
use rmcp::model::{ClientJsonRpcMessage, ClientNotification, RequestId, ServerJsonRpcMessage};
use rmcp::service::ServerInitializeError;
use rmcp::transport::Transport;
use rmcp::{ErrorData, RoleServer, ServiceExt};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tokio_util::sync::CancellationToken;

use super::backlog::Backlog;
use super::decoding::{self, Decoded};
use super::handler::Handler;
use super::served_hub::ServedHub;
use crate::limits::{MAX_MESSAGE_BYTES, MAX_OPEN_REQUESTS};

/// We read no further request while the client has more than this of our answers left to read.
const MAX_UNREAD_BYTES: u64 = 1024 * 1024;
/// How long reading pauses at the limit of open requests. The next line may be the answer or the cancellation that ends one.
const PAUSE: Duration = Duration::from_millis(200);
/// How long a client that has closed our input has to read its last answers.
const LAST_ANSWERS: Duration = Duration::from_secs(30);

pub(super) async fn serve(served: Arc<ServedHub>) -> io::Result<()> {
    served.ready().await;
    let (input, output) = rmcp::transport::io::stdio_pipes();
    let backlog = Arc::new(Backlog::default());
    let failure = CancellationToken::new();
    let transport = Stdio {
        lines: lines(input).fuse().boxed(),
        backlog: backlog.clone(),
        open: HashSet::new(),
        ended: served.closing.clone(),
        failure: failure.clone(),
    };
    let serving = async {
        let outcome = match Handler::new(served).serve(transport).await {
            Ok(service) => service.waiting().await.map(drop).map_err(io::Error::other),
            // A client may leave after discovery alone.
            Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(error) => Err(io::Error::other(error)),
        };
        _ = tokio::time::timeout(LAST_ANSWERS, backlog.shrunk_to(0)).await;
        outcome
    };
    tokio::select! {
        outcome = serving => outcome,
        () = failure.cancelled() => Err(io::Error::other("the client's unread answers cannot be kept")),
        written = backlog.drain_into(output) => {
            written.or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })
        }
    }
}

/// What each line of `input` says. The stream keeps a part of a line, so a read may be cancelled.
fn lines(input: impl AsyncRead + Send + Unpin + 'static) -> impl Stream<Item = Decoded> + Send + 'static {
    futures::stream::unfold(BufReader::new(input), async |mut input| {
        let limit = MAX_MESSAGE_BYTES as u64;
        let mut line = Vec::new();
        (&mut input).take(limit).read_until(b'\n', &mut line).await.ok().filter(|length| *length > 0)?;
        if line.len() < MAX_MESSAGE_BYTES || line.ends_with(b"\n") {
            return Some((decoding::line(&line), input));
        }
        tracing::warn!("the client is sending a message of more than the limit of {MAX_MESSAGE_BYTES} bytes");
        let decoded = decoding::overlong(&line);
        while !line.is_empty() && !line.ends_with(b"\n") {
            line.clear();
            (&mut input).take(limit).read_until(b'\n', &mut line).await.ok()?;
        }
        Some((decoded, input))
    })
}

struct Stdio {
    lines: BoxStream<'static, Decoded>,
    backlog: Arc<Backlog>,
    /// The requests that have no answer yet.
    open: HashSet<RequestId>,
    /// Says when the input ends. rmcp then waits five seconds for open requests, and a
    /// subscription would take them all.
    ended: CancellationToken,
    /// Says when an answer was lost, so that the client does not wait for it.
    failure: CancellationToken,
}

impl Stdio {
    fn write(&self, message: &ServerJsonRpcMessage) -> io::Result<()> {
        let mut line = serde_json::to_vec(message)?;
        line.push(b'\n');
        self.backlog.push(line).inspect_err(|error| {
            tracing::error!("{error}");
            self.failure.cancel();
        })
    }

    /// Takes note of a request or its cancellation, or refuses a request for which there is no room.
    fn admit(&mut self, message: &ClientJsonRpcMessage) -> Result<(), (RequestId, ErrorData)> {
        match message {
            ClientJsonRpcMessage::Request(request) if self.open.len() >= MAX_OPEN_REQUESTS => {
                let reason = format!("{MAX_OPEN_REQUESTS} requests are open, which is the limit. Nothing was run.");
                return Err((request.id.clone(), ErrorData::internal_error(reason, None)));
            }
            ClientJsonRpcMessage::Request(request) => _ = self.open.insert(request.id.clone()),
            ClientJsonRpcMessage::Notification(notice) => {
                if let ClientNotification::CancelledNotification(cancelled) = &notice.notification {
                    cancelled.params.request_id.as_ref().map(|id| self.open.remove(id));
                }
            }
            _ => {}
        }
        Ok(())
    }
}

impl Transport<RoleServer> for Stdio {
    type Error = io::Error;

    fn send(&mut self, message: ServerJsonRpcMessage) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let answered = match &message {
            ServerJsonRpcMessage::Response(response) => Some(&response.id),
            ServerJsonRpcMessage::Error(error) => error.id.as_ref(),
            _ => None,
        };
        answered.map(|id| self.open.remove(id));
        std::future::ready(self.write(&super::outgoing::in_message(message)))
    }

    /// rmcp drops this future for each message that it sends, so a pause ends with the next answer.
    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        if self.open.len() >= MAX_OPEN_REQUESTS {
            tokio::time::sleep(PAUSE).await;
        }
        loop {
            self.backlog.shrunk_to(MAX_UNREAD_BYTES).await;
            let (id, error) = match self.lines.next().await {
                Some(Decoded::Message(message)) => match self.admit(&message) {
                    Ok(()) => return Some(*message),
                    Err((id, error)) => (Some(id), error),
                },
                Some(Decoded::Refused(id, error)) => (id, error),
                Some(Decoded::Ignored) => continue,
                None => {
                    self.ended.cancel();
                    return None;
                }
            };
            self.write(&ServerJsonRpcMessage::error(error, id)).ok()?;
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}
