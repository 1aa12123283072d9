//! On Windows a new file takes its access rules from its folder.

use std::fs::{File, Metadata};
use std::io;
use std::path::Path;

pub fn take_over(draft: &File, existing: Option<Metadata>, _folder: &Path) -> io::Result<()> {
    existing.map_or(Ok(()), |existing| draft.set_permissions(existing.permissions()))
}
