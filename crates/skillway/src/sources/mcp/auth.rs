//! Logging in to a remote server, and keeping and renewing that login.

pub(crate) mod bearer;
pub(crate) mod login_migration;
pub(crate) mod store;

mod issuer_client;
pub(crate) mod login;
