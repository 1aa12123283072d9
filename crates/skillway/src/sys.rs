//! What the rest of the library needs from the operating system. Nothing here knows what a skill is.

pub(crate) mod atomic;
pub(crate) mod blocking;
pub(crate) mod env_file;
pub(crate) mod failure_record;
pub(crate) mod http;
pub(crate) mod masking;
pub(crate) mod network;
pub(crate) mod peer;
pub(crate) mod presence;
#[cfg_attr(unix, path = "sys/process_tree/unix.rs")]
#[cfg_attr(windows, path = "sys/process_tree/windows.rs")]
pub(crate) mod process_tree;
pub(crate) mod sandbox;
pub(crate) mod secret_command;
pub mod secrets;
pub(crate) mod stored;
pub(crate) mod variables;

/// The running program. On Linux the path leads to it even after an upgrade has replaced its file.
pub fn own_program() -> std::io::Result<std::path::PathBuf> {
    Some("/proc/self/exe".into())
        .filter(|link: &std::path::PathBuf| cfg!(target_os = "linux") && link.exists())
        .map_or_else(std::env::current_exe, Ok)
}
