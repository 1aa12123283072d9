//! Unpacking an archive in memory, within limits. Nothing in it can name a place outside it.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Cursor, Read};

use skillway_format::SkillPath;

use super::store::Files;
use crate::shorten;
use crate::skill::files::ExportedFile;

/// Bytes that a tar file may spend on each entry beside its content.
const OVERHEAD: u64 = 8 * 1024;

/// How many links in a row are followed.
const MAX_LINK_DEPTH: usize = 16;

#[derive(PartialEq)]
pub(super) enum LinkFault {
    LeadsOutside,
    /// Its target is missing, or is a folder that holds the link itself.
    LeadsNowhere,
}

pub(crate) struct Unpacker {
    files: Files,
    /// Each link, with its target as it is written.
    links: BTreeMap<SkillPath, String>,
    max_files: usize,
    max_bytes: u64,
    bytes: u64,
    entries: usize,
}

/// The files, and the links that lead out of the archive.
pub(super) type Unpacked = (Files, Vec<SkillPath>);

fn damaged(error: impl std::fmt::Display) -> String {
    format!("it cannot be unpacked ({})", shorten(&error.to_string(), 200))
}

impl Unpacker {
    pub fn new(max_files: usize, max_bytes: u64) -> Self {
        Self { files: Files::new(), links: BTreeMap::new(), max_files, max_bytes, bytes: 0, entries: 0 }
    }

    /// A `.zip` or a `.tar.gz`, told by its first bytes, which servers get right more often than its type.
    pub fn compressed(self, archive: &[u8]) -> Result<Unpacked, String> {
        match archive {
            [b'P', b'K', ..] => self.zip(archive),
            [0x1f, 0x8b, ..] => self.tar(flate2::read::MultiGzDecoder::new(archive)),
            _ => Err("it is neither a .zip nor a .tar.gz".to_owned()),
        }
    }

    pub fn tar(self, archive: impl Read) -> Result<Unpacked, String> {
        self.read_tar(archive)?.finish()
    }

    /// Reads the entries, and follows no link yet.
    pub(super) fn read_tar(mut self, archive: impl Read) -> Result<Self, String> {
        // A long name or a skipped entry is unpacked too.
        let mut archive = tar::Archive::new(archive.take(self.max_bytes + OVERHEAD * self.max_files as u64));
        for entry in archive.entries().map_err(damaged)? {
            let mut entry = entry.map_err(damaged)?;
            let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
            let name = text(&entry.path_bytes());
            let target = text(&entry.link_name_bytes().unwrap_or_default());
            let kind = entry.header().entry_type();
            let mode = entry.header().mode().unwrap_or(0);
            match self.path(&name, kind.is_dir() || kind.is_pax_global_extensions())? {
                None => {}
                Some(path) if kind.is_file() => self.add(path, mode, &mut entry)?,
                Some(path) if kind.is_symlink() => _ = self.links.insert(path, target),
                Some(path) if kind.is_hard_link() => {
                    let to_root = "../".repeat(path.as_str().matches('/').count());
                    self.links.insert(path, if target.starts_with('/') { target } else { to_root + &target });
                }
                Some(path) => return Err(format!("`{}` is neither a file nor a folder", shorten(path.as_str(), 200))),
            }
        }
        Ok(self)
    }

    fn zip(mut self, archive: &[u8]) -> Result<Unpacked, String> {
        let mut archive = zip::ZipArchive::new(Cursor::new(archive)).map_err(damaged)?;
        for at in 0..archive.len() {
            let mut entry = archive.by_index(at).map_err(damaged)?;
            // Windows' own tools have written backslashes.
            let name = String::from_utf8_lossy(entry.name_raw()).replace('\\', "/");
            match self.path(&name, name.ends_with('/'))? {
                None => {}
                Some(path) if entry.is_symlink() => {
                    self.links.insert(path, io::read_to_string(entry.take(4096)).map_err(damaged)?);
                }
                Some(path) => self.add(path, entry.unix_mode().unwrap_or(0), &mut entry)?,
            }
        }
        self.finish()
    }

    /// Counts an entry, and gives its path unless it is a folder.
    fn path(&mut self, name: &str, is_folder: bool) -> Result<Option<SkillPath>, String> {
        self.entries += 1;
        if self.entries > 3 * self.max_files || (!is_folder && self.files.len() + self.links.len() >= self.max_files) {
            return Err(format!("it has more than the limit of {} files", self.max_files));
        } else if is_folder && matches!(name, "." | "./") {
            return Ok(None);
        }
        SkillPath::new(name).map(|path| (!is_folder).then_some(path)).map_err(|error| shorten(&error.to_string(), 300))
    }

    fn add(&mut self, path: SkillPath, mode: u32, content: impl Read) -> Result<(), String> {
        let mut bytes = Vec::new();
        content.take(self.max_bytes - self.bytes + 1).read_to_end(&mut bytes).map_err(damaged)?;
        self.bytes += bytes.len() as u64;
        if self.bytes > self.max_bytes {
            return Err(format!("it unpacks to more than the limit of {} bytes", self.max_bytes));
        }
        let twice = format!("it has `{}` twice", shorten(path.as_str(), 200));
        self.files.insert(path, ExportedFile { bytes, executable: mode & 0o100 != 0 }).map_or(Ok(()), |_| Err(twice))
    }

    fn finish(self) -> Result<Unpacked, String> {
        let (files, unfollowed) = self.follow_links(|_, _| true)?;
        Ok((
            files,
            unfollowed
                .into_iter()
                .filter(|(_, fault)| *fault == LinkFault::LeadsOutside)
                .map(|(path, _)| path)
                .collect(),
        ))
    }

    pub(super) fn paths(&self) -> impl Iterator<Item = &SkillPath> {
        self.files.keys()
    }

    /// Each link, and the path that it finally leads to, unless that is outside the archive.
    pub(super) fn link_targets(&self) -> impl Iterator<Item = (&SkillPath, Option<String>)> {
        self.links.keys().map(|link| (link, self.real_path(link.as_str())))
    }

    /// `path` with every link in it followed.
    fn real_path(&self, path: &str) -> Option<String> {
        let mut path = path.to_owned();
        for _ in 0..MAX_LINK_DEPTH {
            let mut ends = path.match_indices('/').map(|(at, _)| at).chain([path.len()]);
            let Some((link, target)) = ends.find_map(|end| self.links.get_key_value(&path[..end])) else { break };
            path = format!("{}{}", resolve(link, target)?, &path[link.as_str().len()..])
                .trim_start_matches('/')
                .to_owned();
        }
        Some(path)
    }

    /// Replaces each link for which `is_wanted(link, target)` holds by a copy of its file or folder, so that no link is
    /// ever written. Returns the files, and the links that could not be followed.
    pub(super) fn follow_links(
        mut self,
        is_wanted: impl Fn(&str, &str) -> bool,
    ) -> Result<(Files, Vec<(SkillPath, LinkFault)>), String> {
        let originals: BTreeSet<String> =
            self.files.keys().chain(self.links.keys()).map(SkillPath::to_string).collect();
        let mut unfollowed = Vec::new();
        // Where a copy goes, what it is a copy of, and the folders that are being copied around it.
        let mut pending: Vec<(SkillPath, String, Vec<String>)> =
            self.links.keys().rev().map(|link| (link.clone(), link.to_string(), Vec::new())).collect();
        while let Some((place, source, mut around)) = pending.pop() {
            let Some(real) = self.real_path(&source) else {
                unfollowed.push((place, LinkFault::LeadsOutside));
                continue;
            };
            let inside = format!("{real}/");
            let mut children =
                originals.range(inside.clone()..).take_while(|path| path.starts_with(&inside)).peekable();
            if let Some(file) = self.files.get(&*real).filter(|_| originals.contains(&real)).cloned() {
                self.add(place, if file.executable { 0o100 } else { 0 }, &file.bytes[..])?;
            } else if around.is_empty() && !is_wanted(place.as_str(), &real) {
                continue;
            } else if children.peek().is_none()
                || source.starts_with(&inside)
                || around.contains(&real)
                || around.len() > MAX_LINK_DEPTH
            {
                unfollowed.push((place, LinkFault::LeadsNowhere));
            } else {
                around.push(real);
                for child in children {
                    let copy = self.path(&format!("{place}/{}", &child[inside.len()..]), false)?;
                    pending.extend(copy.map(|copy| (copy, child.clone(), around.clone())));
                }
            }
        }
        Ok((self.files, unfollowed))
    }
}

/// Where the link at `path` leads, unless that is outside the archive.
fn resolve(path: &SkillPath, target: &str) -> Option<String> {
    let mut parts: Vec<&str> = path.as_str().split('/').collect();
    parts.pop();
    for part in Some(target).filter(|target| !target.starts_with('/') && !target.contains(['\\', ':']))?.split('/') {
        match part {
            "" | "." => {}
            ".." => _ = parts.pop()?,
            _ => parts.push(part),
        }
    }
    Some(parts.join("/"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn tar(entries: &[(&str, u8, &str)]) -> Vec<u8> {
        let mut archive = tar::Builder::new(Vec::new());
        for (name, kind, target) in entries {
            let mut header = tar::Header::new_old();
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.as_old_mut().linkname[..target.len()].copy_from_slice(target.as_bytes());
            header.set_entry_type(tar::EntryType::new(*kind));
            header.set_size(if *kind == b'0' { 4 } else { 0 });
            header.set_cksum();
            archive.append(&header, &b"text"[..if *kind == b'0' { 4 } else { 0 }]).unwrap();
        }
        archive.into_inner().unwrap()
    }

    #[test]
    fn a_link_inside_becomes_a_copy_and_one_that_leaves_is_named() {
        let entries =
            [("a/b", b'0', ""), ("a/c", b'2', "b"), ("d/e", b'1', "a/b"), ("a/f", b'2', "../../b"), ("g", b'2', "/b")];
        let (files, outside) = Unpacker::new(10, 100).tar(&tar(&entries)[..]).unwrap();
        assert_eq!(files.keys().map(SkillPath::as_str).collect::<Vec<_>>(), ["a/b", "a/c", "d/e"]);
        assert_eq!(outside.iter().map(SkillPath::as_str).collect::<Vec<_>>(), ["a/f", "g"]);
        assert!(Unpacker::new(10, 11).tar(&tar(&entries)[..]).unwrap_err().contains("limit of 11 bytes"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn no_entry_gets_out_or_over_the_limits(
            entries in prop::collection::vec(("(\\.\\.|\\.|/|a|b|\\\\|C:){1,5}", prop::sample::select(b"001235".to_vec()), "(\\.\\.|/|a|b){0,4}"), 0..6),
        ) {
            let entries: Vec<(&str, u8, &str)> = entries.iter().map(|(name, kind, target)| (&**name, *kind, &**target)).collect();
            if let Ok((files, _)) = Unpacker::new(3, 10).tar(&tar(&entries)[..]) {
                let is_inside = |path: &SkillPath| std::path::Path::new(path.as_str()).components().all(|part| matches!(part, std::path::Component::Normal(_)));
                prop_assert!(files.len() <= 2 && files.keys().all(is_inside));
            }
        }
    }
}
