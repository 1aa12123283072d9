//! What waits to be written to a client that reads more slowly than its answers come.
//!
//! The calls behind those answers have run, so none may be dropped. Beyond a limit they wait in a
//! temporary file, which has no name and goes with the process.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::Mutex;

use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::watch;

use crate::sys::blocking::lock;

const MAX_BYTES_IN_MEMORY: u64 = 16 * 1024 * 1024;
const MAX_BYTES: u64 = 2 * 1024 * 1024 * 1024;

#[derive(Default)]
pub(super) struct Backlog {
    queue: Mutex<Queue>,
    /// The bytes that the client has yet to get.
    bytes: watch::Sender<u64>,
}

#[derive(Default)]
struct Queue {
    messages: VecDeque<Message>,
    file: Option<File>,
}

enum Message {
    InMemory(Vec<u8>),
    InFile { start: u64, length: usize },
}

impl Queue {
    fn spill(&mut self, message: &[u8]) -> io::Result<Message> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile()?),
        };
        let start = file.seek(SeekFrom::End(0))?;
        file.write_all(message)?;
        Ok(Message::InFile { start, length: message.len() })
    }

    fn pop(&mut self) -> io::Result<Vec<u8>> {
        let bytes = match (self.messages.pop_front(), &mut self.file) {
            (Some(Message::InMemory(bytes)), _) => bytes,
            (Some(Message::InFile { start, length }), Some(file)) => {
                let mut bytes = vec![0; length];
                file.seek(SeekFrom::Start(start))?;
                file.read_exact(&mut bytes)?;
                bytes
            }
            _ => Vec::new(),
        };
        if self.messages.is_empty() {
            self.file = None;
        }
        Ok(bytes)
    }
}

impl Backlog {
    pub fn push(&self, message: Vec<u8>) -> io::Result<()> {
        let mut queue = lock(&self.queue);
        let length = message.len() as u64;
        let waiting = *self.bytes.borrow();
        if waiting > MAX_BYTES {
            return Err(io::Error::other(format!("the client leaves over the limit of {MAX_BYTES} bytes unread")));
        }
        let message = if waiting > MAX_BYTES_IN_MEMORY { queue.spill(&message)? } else { Message::InMemory(message) };
        queue.messages.push_back(message);
        self.bytes.send_modify(|bytes| *bytes += length);
        Ok(())
    }

    /// Waits until at most `limit` bytes are left.
    pub async fn shrunk_to(&self, limit: u64) {
        _ = self.bytes.subscribe().wait_for(|bytes| *bytes <= limit).await;
    }

    /// Writes each message to `output` as it comes. It returns only if that fails.
    pub async fn drain_into(&self, mut output: impl AsyncWrite + Unpin) -> io::Result<()> {
        let mut waiting = self.bytes.subscribe();
        loop {
            _ = waiting.wait_for(|bytes| *bytes > 0).await;
            let message = lock(&self.queue).pop()?;
            output.write_all(&message).await?;
            output.flush().await?;
            self.bytes.send_modify(|bytes| *bytes -= message.len() as u64);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn what_is_beyond_the_limit_waits_in_a_file_and_all_arrives_in_order() {
        let backlog = Backlog::default();
        let messages: Vec<Vec<u8>> = (0..24).map(|number| vec![number; 1 << 20]).collect();
        messages.iter().for_each(|message| backlog.push(message.clone()).unwrap());
        let is_in_memory = |message: &&Message| matches!(message, Message::InMemory(_));
        assert_eq!(lock(&backlog.queue).messages.iter().filter(is_in_memory).count(), 17);

        let mut written = Vec::new();
        tokio::select! {
            failed = backlog.drain_into(&mut written) => panic!("{failed:?}"),
            () = backlog.shrunk_to(0) => {}
        }
        assert!(written == messages.concat());
    }
}
