//! Giving each login that is stored under a URL alone to the entry that owns it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::store::{FORMAT, LoginStore};
use crate::Environment;
use crate::sources::mcp::skill_name_of;
use crate::sys::stored::refuse_if_later;

/// The extension of a login that several entries could own. It is never used, and `logout` deletes it.
pub(crate) const UNCLAIMED: &str = "unclaimed";

/// Moves each login in `folder` that names only a URL to the one of `entries` that has this URL. It blocks.
///
/// `entries` has the name and the URL of each server that could own one. A login that several could own is set aside, since it
/// may be either account's, and each of them needs a new one.
pub fn migrate_logins<'a>(
    folder: &Path,
    entries: impl IntoIterator<Item = (&'a str, &'a str)>,
    environment: &Environment,
) {
    let mut owners: HashMap<PathBuf, Vec<PathBuf>> = HashMap::new();
    for (name, url) in entries {
        // An entry whose URL needs a variable that is not set here could own any of them.
        let Ok(url) = environment.expand(url) else { return };
        let Ok(url) = url.trim().parse() else { continue };
        let tokens = LoginStore::of(folder, &skill_name_of(name), &url);
        owners.entry(tokens.shared_file()).or_default().push(tokens.file().to_owned());
    }
    for (shared, own_files) in owners.into_iter().filter(|(shared, _)| shared.exists()) {
        let own = &own_files[0];
        let is_clear = own_files.iter().all(|other| other == own) && !own.exists();
        if refuse_if_later(&shared, FORMAT).is_ok() {
            // If the folder cannot be written, as in a sandbox, the next command does it.
            _ = std::fs::rename(&shared, if is_clear { own.clone() } else { shared.with_extension(UNCLAIMED) });
        }
    }
}
