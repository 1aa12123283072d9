//! The one check of a stored file's version.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use serde::Deserialize;

const MAX_BYTES: u64 = 16 * 1024 * 1024;

/// An error if the JSON file at `path` states a `version` above `format`. Such a file is to be
/// neither read, nor written, nor deleted. Any other fault of it is for its reader to report.
pub fn refuse_if_later(path: &Path, format: u32) -> io::Result<()> {
    #[derive(Deserialize)]
    struct Stated {
        version: u64,
    }
    let stated = || {
        let mut bytes = Vec::new();
        path.is_file().then(|| File::open(path))?.ok()?.take(MAX_BYTES).read_to_end(&mut bytes).ok()?;
        serde_json::from_str::<Stated>(&skillway_format::decode(&bytes).ok()?).ok()
    };
    if stated().is_some_and(|stated| stated.version > format.into()) {
        return Err(io::Error::other(format!("{} is from a newer Skillway; upgrade this one", path.display())));
    }
    Ok(())
}
