//! Whether an agent's file may be written: one that git tracks is shared with other people.

use std::path::Path;
use std::process::{Command, Stdio};

use skillway_config::Invocation;
use skillway_config::places::real;

use super::Options;

/// Whether git tracks the file. In a repository that git cannot be asked about, it may.
pub(super) fn is_tracked(file: &Path) -> bool {
    let file = real(file);
    let in_repository = |folder: &&Path| file.exists() && folder.ancestors().any(|above| above.join(".git").exists());
    let (Some(folder), Some(name)) = (file.parent().filter(in_repository), file.file_name()) else { return false };
    let mut git = Command::new("git");
    // A repository's own config can name a program for `fsmonitor`.
    git.args(["-c", "core.fsmonitor=false", "--literal-pathspecs", "-C"])
        .arg(folder)
        .args(["ls-files", "--error-unmatch", "--"])
        .arg(name);
    let status = git.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).status();
    !status.is_ok_and(|status| status.code() == Some(1))
}

/// Why the client's file at `path` is not to be written.
pub(super) fn why_not_writable(
    path: &Path,
    is_tracked: bool,
    invocation: &Invocation,
    options: &Options,
) -> Option<String> {
    if is_tracked && options.files.is_empty() {
        let shown = path.strip_prefix(&invocation.here).unwrap_or(path);
        Some(format!("git tracks this file; to change it anyway, name it: skillway setup {}", shown.display()))
    } else {
        path.metadata().is_ok_and(|file| file.permissions().readonly()).then(|| "this file is read-only".to_owned())
    }
}
