//! Replacing a file on Windows, where other programs' open handles can stand in the way.

use std::fs::{self, File, Metadata};
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use tempfile::NamedTempFile;

/// How long another program, such as a virus scanner or an agent that is reading its config, may keep the file open.
const PATIENCE: Duration = Duration::from_secs(2);
const ERROR_SHARING_VIOLATION: i32 = 32;

/// A new file takes its access rules from its folder, so there is only the read-only mark to heed.
pub fn take_over(_draft: &File, existing: Option<Metadata>, _folder: &Path) -> io::Result<()> {
    if existing.is_some_and(|existing| existing.permissions().readonly()) {
        return Err(io::Error::new(io::ErrorKind::PermissionDenied, "it is marked read-only"));
    }
    Ok(())
}

pub fn put_in_place(draft: NamedTempFile, target: &Path) -> io::Result<()> {
    // The draft is closed first, since its lock would keep everyone from reading the new file.
    let draft = draft.into_temp_path().keep()?;
    let began = Instant::now();
    loop {
        // Unlike the plain `MoveFileEx` of `persist`, this also replaces a file that another Skillway is reading.
        let Err(error) = fs::rename(&draft, target) else { return Ok(()) };
        let is_in_use =
            error.kind() == io::ErrorKind::PermissionDenied || error.raw_os_error() == Some(ERROR_SHARING_VIOLATION);
        if !is_in_use || began.elapsed() > PATIENCE {
            _ = fs::remove_file(draft);
            return Err(error);
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}
