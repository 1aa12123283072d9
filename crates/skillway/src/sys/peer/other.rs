//! Elsewhere than on Linux, we cannot ask whose a socket is.

use std::io;
use std::net::SocketAddr;

pub fn is_from_this_user(_local: SocketAddr, _peer: SocketAddr) -> io::Result<bool> {
    Err(io::ErrorKind::Unsupported.into())
}
