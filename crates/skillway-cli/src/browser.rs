//! Opening a link in the user's browser.

use std::ffi::OsStr;
use std::process::{Command, Stdio};

use skillway::Environment;

/// Opens `place`, a URL or a file. A server may have chosen that text, so it is never passed through a shell.
pub fn open(environment: &Environment, place: impl AsRef<OsStr>) {
    let mut command = match environment.get("BROWSER").filter(|browser| !browser.is_empty()) {
        Some(browser) => Command::new(browser),
        None if cfg!(windows) => {
            let mut command = Command::new("rundll32");
            command.arg("url.dll,FileProtocolHandler");
            command
        }
        None => Command::new(if cfg!(target_os = "macos") { "open" } else { "xdg-open" }),
    };
    _ = command.arg(place).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
}
