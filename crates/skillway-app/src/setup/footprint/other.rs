//! A server's memory is measured on Linux only. Elsewhere the plan gives no figure for it.

use super::figures::Footprint;

pub(super) fn of_group(_leader: u32) -> Option<Footprint> {
    None
}
