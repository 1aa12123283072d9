//! Elsewhere than on Linux, the limit on descriptors is the operator's to raise, and a connection
//! that arrives just as the listener closes is reset.

use tokio::net::TcpListener;

pub fn allow_many() {}

pub fn hold_off_newcomers(_: &TcpListener) {}
