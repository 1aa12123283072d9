//! Going back to what a package was locked at before its last update on this machine.

use anyhow::Result;
use skillway_config::lock::{Lock, Locked};
use skillway_config::package::{Package, Place};
use skillway_config::places::Places;
use skillway_config::{Invocation, stored};

use crate::assembly::package_contents::store;
use crate::editing::forget_packages::replace_in;

/// A stored file has a `version` of its own, so the lock's entry goes under a key.
#[derive(serde::Serialize, serde::Deserialize)]
struct Earlier {
    locked: Locked,
}

/// Notes what `package` is locked at, before the lock moves.
pub(super) fn remember(package: &Package, places: &Places) -> Result<()> {
    package.locked.clone().map_or(Ok(()), |locked| stored::write(&package.earlier_lock(places), &Earlier { locked }))
}

/// `package` as it was before its last update, if it can go back there. A folder cannot, since it is read where it is.
pub fn earlier(package: &Package, places: &Places) -> Option<Package> {
    let Earlier { locked } = stored::read(&package.earlier_lock(places)).ok()??;
    let is_folder = matches!(package.place, Place::Path(_)) && locked.digest.is_none();
    let applies = !is_folder && locked.request == package.request && package.locked.as_ref() != Some(&locked);
    applies.then(|| package.locked_as(locked))
}

/// Moves the lock from `current` to `earlier`. The files come from the cache, or else are fetched and verified.
pub async fn roll_back(invocation: &Invocation, current: &Package, earlier: &Package) -> Result<()> {
    let places = invocation.places()?;
    store::restore_if_missing(earlier, invocation).await?;
    Lock::edit(&current.file, &places.state, |lock| replace_in(lock, &current.name, earlier.locked.clone()))?;
    stored::remove(&current.earlier_lock(&places)).map(drop)
}
