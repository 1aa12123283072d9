//! What only Linux lets a listener do.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use socket2::{SockFilter, SockRef};
use tokio::net::TcpListener;

/// The usual limit of 1,024 descriptors is far below that on connections.
pub fn allow_many() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = maximum.unwrap_or(u64::MAX).min(65_536);
    if current.is_some_and(|current| current < wanted) {
        _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum });
    }
}

/// Closing a listener resets the connections in its queue, whose requests may be sent already, and
/// no balancer may repeat those. So new ones are first ignored: they ask again, and are then refused.
pub fn hold_off_newcomers(listener: &TcpListener) {
    // Load the TCP flags; if SYN is among them, drop the packet, and else keep it whole.
    let program = [(0x30, 0, 0, 13), (0x45, 0, 1, 0x02), (0x06, 0, 0, 0), (0x06, 0, 0, u32::MAX)];
    _ = SockRef::from(listener)
        .attach_filter(&program.map(|(code, yes, no, value)| SockFilter::new(code, yes, no, value)));
}
