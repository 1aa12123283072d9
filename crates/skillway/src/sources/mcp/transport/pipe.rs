//! JSON-RPC over a server's standard input and output.
//!
//! rmcp's own transport drops a line that it cannot decode, which leaves a call unanswered,
//! and decodes each result whole, so that one odd part spoils it. This one mends what it
//! can and hands results on as JSON.

use std::io;
use std::time::Duration;

use futures::StreamExt;
use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use tokio::process::ChildStdout;
use tokio::time::{Instant, sleep_until};
use tokio_util::codec::{AnyDelimiterCodec, FramedRead};

use super::pace::Pace;
use crate::limits::MAX_MESSAGE_BYTES;
use crate::sources::mcp::lifecycle::process::Process;
use crate::sources::mcp::protocol::decoder::Decoder;

/// How long to go on reading once the server is gone, in case a stray child holds the pipe.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(250);

pub(crate) struct Pipe {
    lines: FramedRead<ChildStdout, AnyDelimiterCodec>,
    process: Process,
    decoder: Decoder,
    pace: Pace,
    give_up_at: Option<Instant>,
    /// When an unanswered probe counts as refused. rmcp's own wait is a fixed ten seconds.
    probe_ends: Option<Instant>,
}

impl Pipe {
    pub fn new(output: ChildStdout, process: &Process, probe_patience: Option<Duration>) -> Self {
        let codec = AnyDelimiterCodec::new_with_max_length(b"\n".to_vec(), Vec::new(), MAX_MESSAGE_BYTES);
        Self {
            lines: FramedRead::with_capacity(output, codec, 64 * 1024),
            process: process.clone(),
            decoder: Decoder::default(),
            pace: Pace::default(),
            give_up_at: None,
            probe_ends: probe_patience.map(|patience| Instant::now() + patience),
        }
    }
}

impl Transport<RoleClient> for Pipe {
    type Error = io::Error;

    fn send(&mut self, message: ClientJsonRpcMessage) -> impl Future<Output = io::Result<()>> + Send + 'static {
        self.decoder.expect(&message);
        // Queued now, not when the future is polled, so that a cancellation follows its request.
        std::future::ready(
            serde_json::to_vec(&message).map_err(io::Error::other).and_then(|line| self.process.write_line(line)),
        )
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            let line = tokio::select! {
                () = self.process.exited(), if self.give_up_at.is_none() => {
                    self.give_up_at = Some(Instant::now() + DRAIN_TIMEOUT);
                    continue;
                }
                () = async { sleep_until(self.give_up_at.unwrap_or_else(Instant::now)).await }, if self.give_up_at.is_some() => None,
                () = async { sleep_until(self.probe_ends.unwrap_or_else(Instant::now)).await }, if self.probe_ends.is_some() => {
                    self.probe_ends = None;
                    match self.decoder.give_up_probe() {
                        None => continue,
                        refusal => return refusal,
                    }
                }
                line = async { self.pace.wait().await; self.lines.next().await } => line,
            };
            match line {
                Some(Ok(line)) => match self.decoder.decode(&line) {
                    Some(answer @ (ServerJsonRpcMessage::Response(_) | ServerJsonRpcMessage::Error(_))) => {
                        return Some(answer);
                    }
                    Some(unasked) => {
                        self.pace.count(line.len());
                        return Some(unasked);
                    }
                    None => {
                        self.pace.count(line.len());
                        self.process.log_stray_output(&line);
                    }
                },
                Some(Err(_)) => {
                    self.process.abandon(Some(format!(
                        "it sent a message of more than the limit of {MAX_MESSAGE_BYTES} bytes"
                    )));
                    return None;
                }
                None => {
                    self.process.hung_up();
                    return None;
                }
            }
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        self.process.abandon(None);
        Ok(())
    }
}
