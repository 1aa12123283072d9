//! One module for each page, with the actions that it offers.

pub(crate) mod activity;
pub(crate) mod agents;
pub(crate) mod changed_tools;
pub(crate) mod code;
pub(crate) mod folders;
pub(crate) mod gateway;
pub(crate) mod generate;
pub(crate) mod guards;
pub(crate) mod importing;
pub(crate) mod installed;
pub(crate) mod overview;
pub(crate) mod packages;
pub(crate) mod review;
pub(crate) mod server;
pub(crate) mod server_form;
pub(crate) mod servers;
pub(crate) mod setup;
pub(crate) mod skills;
pub(crate) mod tool;
pub(crate) mod updates;
pub(crate) mod workspace;
pub(crate) mod workspaces;
