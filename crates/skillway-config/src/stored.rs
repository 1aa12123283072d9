//! The small JSON files that we keep. Each states the version of its format.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use skillway::format::{Digest, decode};

use crate::document::read_bounded;
use crate::places::{create_private, real};

const VERSION: u32 = 1;
const MAX_BYTES: u64 = 16 * 1024 * 1024;

/// The file in `folder` that is about `subject`, by whichever path that is reached.
pub fn about(folder: &Path, subject: &Path) -> PathBuf {
    folder.join(format!("{}.json", Digest::of(real(subject).as_os_str().as_encoded_bytes()).hex()))
}

/// `None` if there is no such file.
pub fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    refuse_if_later(path)?;
    let Some(bytes) = read_bounded(path, MAX_BYTES)? else { return Ok(None) };
    let damaged = || format!("{} is damaged", path.display());
    serde_json::from_str(&decode(&bytes).with_context(damaged)?).with_context(damaged).map(Some)
}

pub fn refuse_if_later(path: &Path) -> Result<()> {
    Ok(skillway::internal::refuse_if_later(path, VERSION)?)
}

/// Returns whether there was such a file.
pub fn remove(path: &Path) -> Result<bool> {
    refuse_if_later(path)?;
    match std::fs::remove_file(path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(false),
        removed => removed.map(|()| true).with_context(|| format!("cannot delete {}", path.display())),
    }
}

/// The file that [`read`] reads as `content`, which is a struct.
pub fn bytes(content: &impl Serialize) -> Result<Vec<u8>> {
    let mut value = json!({"version": VERSION});
    for (key, field) in crate::document::members(&serde_json::to_value(content)?) {
        value[key] = field.clone();
    }
    Ok(format!("{value:#}\n").into_bytes())
}

/// Writes a file of our state, for its owner alone.
pub fn write(path: &Path, content: &impl Serialize) -> Result<()> {
    refuse_if_later(path)?;
    let bytes = bytes(content)?;
    let written =
        path.parent().map_or(Ok(()), create_private).and_then(|()| skillway::internal::write_atomically(path, &bytes));
    written.with_context(|| format!("cannot write {}", path.display()))
}

/// Keeps other Skillways from writing configs until it is dropped.
pub fn lock_edits(state: &Path) -> Result<std::fs::File> {
    let path = state.join("edit.lock");
    let file =
        create_private(state).and_then(|()| std::fs::File::options().create(true).read(true).append(true).open(&path));
    file.and_then(|file| file.lock().map(|()| file)).with_context(|| format!("cannot lock {}", path.display()))
}
