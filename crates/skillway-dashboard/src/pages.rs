//! One module for each page, with the actions that it offers.

pub(crate) mod activity;
pub(crate) mod agents;
pub(crate) mod generate;
pub(crate) mod importing;
pub(crate) mod installed;
pub(crate) mod overview;
pub(crate) mod review;
pub(crate) mod server;
pub(crate) mod server_form;
pub(crate) mod servers;
pub(crate) mod setup;
pub(crate) mod skills;
pub(crate) mod tool;
pub(crate) mod workspace;
pub(crate) mod workspaces;
