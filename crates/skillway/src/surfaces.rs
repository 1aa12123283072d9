//! The ways in which a hub's skills are put before a model. None of them knows how messages travel.

pub(crate) mod agentskills;
pub(crate) mod conversation;
pub(crate) mod direct;
pub(crate) mod export;
pub(crate) mod lazy;
pub(crate) mod reply_options;
pub(crate) mod uri;
