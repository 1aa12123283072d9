//! Accepting connections within their limits, and draining them without losing a request.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use axum::Router;
use axum::http::{HeaderValue, Request, header};
use hyper::body::Incoming;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::access::{FromThisUser, WithoutTokens};
use super::{Gateway, socket};
use crate::report::count;

/// Bytes of a request's head. A JWT with many groups takes some thousands.
const MAX_HEAD_BYTES: usize = 64 * 1024;
/// How long connections that were under way at the stop are still accepted.
const LAST_ARRIVALS: Duration = Duration::from_millis(100);
/// How long an open connection then has to send its request, before it counts as idle.
const LINGER: Duration = Duration::from_secs(1);
const TICK: Duration = Duration::from_millis(20);

struct Connections {
    gateway: Arc<Gateway>,
    site: TowerToHyperService<Router>,
    open: TaskTracker,
    /// Cancelled when the idle ones are to close.
    closing: CancellationToken,
    /// Cancelled when all are.
    ended: CancellationToken,
}

/// `streams` is cancelled once no call needs one for its answer.
pub(super) async fn serve(
    gateway: &Arc<Gateway>,
    site: Router,
    listener: TcpListener,
    stop: impl Future<Output = ()>,
    streams: CancellationToken,
) -> io::Result<()> {
    socket::allow_many();
    let [closing, ended] = [(); 2].map(|()| CancellationToken::new());
    let all = Arc::new(Connections {
        gateway: gateway.clone(),
        site: TowerToHyperService::new(site),
        open: TaskTracker::new(),
        closing,
        ended,
    });
    let _ends_all = all.ended.clone().drop_guard();
    let stopped = async {
        stop.await;
        gateway.draining.cancel();
        socket::hold_off_newcomers(&listener);
        sleep(LAST_ARRIVALS).await;
    };
    tokio::select! {
        biased;
        () = all.accept(&listener) => {}
        () = stopped => {}
    }
    drop(listener);
    all.open.close();

    let limit = gateway.live.loaded().config.http.drain_timeout;
    let busy = || gateway.admission.in_flight.load(Ordering::Relaxed).max(gateway.live.hub.calls_in_flight());
    let drained = async {
        _ = timeout(LINGER, all.open.wait()).await;
        all.closing.cancel();
        // Wait until two checks in a row find nothing in flight, so that the last answer reaches its stream.
        while busy() > 0
            || async {
                sleep(TICK).await;
                busy() > 0
            }
            .await
        {
            sleep(TICK).await;
        }
        streams.cancel();
        all.open.wait().await;
    };
    if timeout(limit, drained).await.is_err() {
        tracing::warn!("{} had not ended within `drain_timeout`, {limit:?}.", count(busy(), "request"));
    }
    Ok(())
}

impl Connections {
    async fn accept(self: &Arc<Self>, listener: &TcpListener) {
        loop {
            match listener.accept().await {
                Ok((mut stream, _)) if self.open.len() >= self.gateway.live.loaded().config.http.max_connections => {
                    self.gateway.metrics.refused("connections");
                    let said = "HTTP/1.1 503 Service Unavailable\r\nRetry-After: 1\r\nConnection: close\r\n\r\nThe server has its limit of connections; nothing was run.\n";
                    // To close it with its request unread would reset it, and lose this.
                    tokio::spawn(timeout(LAST_ARRIVALS, async move {
                        stream.write_all(said.as_bytes()).await.and(stream.shutdown().await)?;
                        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
                    }));
                }
                Ok((stream, peer)) => {
                    _ = self
                        .open
                        .spawn(self.ended.clone().run_until_cancelled_owned(self.clone().converse(stream, peer)))
                }
                // Out of descriptors, most likely.
                Err(_) => sleep(TICK).await,
            }
        }
    }

    async fn converse(self: Arc<Self>, stream: TcpStream, peer: SocketAddr) {
        let gateway = &self.gateway;
        let patience = self.gateway.live.loaded().config.http.read_timeout;
        let _counted = gateway.metrics.connection();
        _ = stream.set_nodelay(true);
        let is_own = matches!(gateway.access.without_tokens, WithoutTokens::ThisUser)
            && stream.local_addr().is_ok_and(|local| skillway::internal::is_from_this_user(local, peer));
        let mut stream = tokio_io_timeout::TimeoutWriter::new(stream);
        stream.set_timeout(Some(patience));
        let answer = service_fn(|mut request: Request<Incoming>| {
            request.extensions_mut().insert(peer);
            if is_own {
                request.extensions_mut().insert(FromThisUser);
            }
            let response = self.site.call(request);
            async move {
                let Ok(mut response) = response.await;
                gateway.metrics.answered(response.status());
                if gateway.draining.is_cancelled() {
                    response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
                }
                Ok::<_, io::Error>(response)
            }
        });
        let mut http = hyper::server::conn::http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(patience).max_header_size(MAX_HEAD_BYTES);
        let mut connection = std::pin::pin!(http.serve_connection(TokioIo::new(Box::pin(stream)), answer));
        if self.closing.run_until_cancelled(connection.as_mut()).await.is_none() {
            connection.as_mut().graceful_shutdown();
            _ = connection.await;
        }
    }
}
