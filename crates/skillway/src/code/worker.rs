//! Where an engine runs: on a thread, or in a process of its own.
//!
//! QuickJS can be interrupted in JavaScript, but not within every built-in function. `Array(2 ** 32 - 1).reverse()`
//! keeps a thread busy for minutes after its run has been refused. A process can be ended whatever it does.

use std::io::{self, BufRead, Write};
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, Sender};
use std::time::{Duration, Instant};

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio_util::task::AbortOnDropHandle;

use super::engine;
use super::messages::{Failure, Input, Step};
use crate::limits::MAX_CODE_STACK_BYTES;

/// How much later than its deadline an engine may report that it has stopped.
const GRACE: Duration = Duration::from_secs(1);

/// A program that calls [`serve_engine`] when it is given this argument.
#[derive(Clone)]
pub struct EngineCommand {
    /// The program's file.
    pub program: PathBuf,
    /// Its one argument.
    pub argument: &'static str,
}

pub(super) enum Worker {
    Thread { inputs: Sender<Input>, steps: UnboundedReceiver<Step>, _stop: StopOnDrop },
    Process { input: ChildStdin, output: Lines<BufReader<ChildStdout>>, _child: Box<Child> },
}

pub(super) struct StopOnDrop(Arc<AtomicBool>);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

pub(super) fn spawn_engine(
    inputs: Receiver<Input>,
    stop: Arc<AtomicBool>,
    reply: impl Fn(Step) + Send + 'static,
) -> io::Result<()> {
    let thread = std::thread::Builder::new().name("code".to_owned()).stack_size(4 * MAX_CODE_STACK_BYTES);
    thread.spawn(move || engine::serve(inputs, stop, reply)).map(drop)
}

/// Is one engine, on standard input and output. It returns when the input ends, also while the code is running,
/// so the process ends with its parent.
pub fn serve_engine() -> io::Result<()> {
    let (sender, inputs) = std::sync::mpsc::channel();
    spawn_engine(inputs, Arc::default(), |step| _ = writeln!(io::stdout(), "{}", serde_json::json!(step)))?;
    io::stdin().lock().lines().try_for_each(|line| sender.send(serde_json::from_str(&line?)?).map_err(io::Error::other))
}

impl Worker {
    pub fn start(command: Option<&EngineCommand>) -> io::Result<Self> {
        let Some(EngineCommand { program, argument }) = command else {
            let (inputs, receiver) = std::sync::mpsc::channel();
            let (sender, steps) = tokio::sync::mpsc::unbounded_channel();
            let stop = Arc::<AtomicBool>::default();
            spawn_engine(receiver, stop.clone(), move |step| _ = sender.send(step))?;
            return Ok(Self::Thread { inputs, steps, _stop: StopOnDrop(stop) });
        };
        let mut command = Command::new(program);
        command.arg(argument).env_clear().kill_on_drop(true);
        // Windows finds some of its own libraries by this variable.
        command.envs(std::env::var_os("SYSTEMROOT").map(|folder| ("SYSTEMROOT", folder)));
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let (input, output) = child.stdin.take().zip(child.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
        Ok(Self::Process { input, output: BufReader::new(output).lines(), _child: Box::new(child) })
    }

    /// Lets the code go on, and says how long that took. An engine that fails is not given back.
    ///
    /// It runs as a task of its own, so the limit on time holds even while nobody polls the run.
    pub async fn step(mut self, input: Input) -> Result<(Self, Step, Duration), Failure> {
        let died = || Failure::new("its engine ended unexpectedly");
        let task = tokio::spawn(async move {
            let began = Instant::now();
            let step = tokio::time::timeout(input.time_left + GRACE, self.exchange(input)).await;
            let step = step.map_err(|_| Failure::too_slow())?.ok_or_else(died)?;
            Ok((self, step, began.elapsed()))
        });
        AbortOnDropHandle::new(task).await.map_err(|_| died())?
    }

    async fn exchange(&mut self, message: Input) -> Option<Step> {
        match self {
            Self::Thread { inputs, steps, .. } => {
                inputs.send(message).ok()?;
                steps.recv().await
            }
            Self::Process { input, output, .. } => {
                input.write_all((serde_json::to_string(&message).ok()? + "\n").as_bytes()).await.ok()?;
                input.flush().await.ok()?;
                serde_json::from_str(&output.next_line().await.ok()??).ok()
            }
        }
    }
}
