//! Where asynchronous code meets blocking code.

use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::sync::Semaphore;

/// Runs `work` off the runtime's threads, so that a scan never delays a reply.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(value) => value,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop this future.
        Err(Err(_)) => std::future::pending().await,
    }
}

/// Like [`blocking`], for a short job that hundreds of servers may ask for at once, such as reading one small file.
///
/// Tokio would start a thread for each, so they take turns. `work` must not wait for another such job.
pub(crate) async fn blocking_in_turn<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    static TURNS: Semaphore = Semaphore::const_new(4);
    let _turn = TURNS.acquire().await;
    blocking(work).await
}

/// Locks `mutex`. No state here is left half-changed by a panic, so poison is ignored.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
