//! What only the user can give: the approval of a published skill, and a login to a server.

pub mod approval;
pub mod login;
