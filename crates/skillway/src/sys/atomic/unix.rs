//! Replacing a file on Unix, with its owner and its mode kept.

use std::fs::{File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::Path;

use tempfile::NamedTempFile;

const GROUP_BITS: u32 = 0o070;

/// Gives `draft` the owner, the group and the mode of the `existing` file.
///
/// Root's new file in a user's `folder` becomes that user's, or their own Skillway could not read it.
pub fn take_over(draft: &File, existing: Option<Metadata>, folder: &Path) -> io::Result<()> {
    let ours = draft.metadata()?;
    let Some(existing) = existing else {
        if ours.uid() == 0 {
            // A network file system may refuse this to root too.
            _ = fchown(draft, Some(folder.metadata()?.uid()), None);
        }
        return Ok(());
    };
    if ours.uid() != existing.uid() {
        fchown(draft, Some(existing.uid()), None).map_err(|error| {
            let message = format!(
                "it belongs to the user {}, and writing it would change its owner; run this as that user",
                existing.uid()
            );
            io::Error::new(error.kind(), message)
        })?;
    }
    // If we are not in its group, our own group must not get that group's rights.
    let keeps_group = ours.gid() == existing.gid() || fchown(draft, None, Some(existing.gid())).is_ok();
    let mode = if keeps_group { existing.mode() } else { existing.mode() & !GROUP_BITS };
    draft.set_permissions(Permissions::from_mode(mode))
}

pub fn put_in_place(draft: NamedTempFile, target: &Path) -> io::Result<()> {
    Ok(draft.persist(target).map(drop)?)
}
