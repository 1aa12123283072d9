//! Being asked to stop.

use std::io;

/// Begins to listen at once. The future ends at Ctrl-C, a request to terminate, or a hang-up.
#[cfg(unix)]
pub fn stop_requested() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut interrupt = signal(SignalKind::interrupt())?;
    let terminated = termination_requested()?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            () = terminated => {}
        }
    })
}

/// Begins to listen at once. The future ends at Ctrl-C.
#[cfg(windows)]
pub fn stop_requested() -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move {
        interrupt.recv().await;
    })
}

/// The same without Ctrl-C, for a program that gives that another meaning.
#[cfg(unix)]
pub fn termination_requested() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hangup = signal(SignalKind::hangup())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = hangup.recv() => {}
        }
    })
}

/// Windows has no such request.
#[cfg(windows)]
pub fn termination_requested() -> io::Result<impl Future<Output = ()>> {
    Ok(std::future::pending())
}

/// If a signal ended the process of `status`, ends this one by the same signal.
#[cfg(unix)]
pub fn die_of_same_signal(status: std::process::ExitStatus) {
    use rustix::process::{Resource, Rlimit, setrlimit};
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        // It is not we who crashed, so there is no core worth dumping.
        _ = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
        _ = signal_hook::low_level::emulate_default_handler(signal);
    }
}

/// Windows has no signals.
#[cfg(windows)]
pub fn die_of_same_signal(_: std::process::ExitStatus) {}
