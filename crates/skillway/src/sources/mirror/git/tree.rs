//! The files of one commit, with the targets of links and of LFS pointers in their places.

use std::collections::BTreeSet;

use skillway_format::{Digest, SKILL_MD, SkillPath, clash};

use super::program::Git;
use crate::limits::{MAX_LOCAL_FILE_BYTES, MAX_MIRROR_BYTES, MAX_MIRROR_FILES};
use crate::shorten;
use crate::sources::mirror::archive::{LinkFault, Unpacker};
use crate::sources::mirror::store::Files;
use crate::sys::blocking::blocking;

/// How often more of the repository is read, for links that lead to further links.
const MAX_ROUNDS: usize = 4;
const MAX_OMISSIONS: usize = 100;
const SUBMODULE_MODE: &str = "160000 ";
const LFS_POINTER: &str = "version https://git-lfs.github.com/spec/";

/// What follows `folder` in `path`, if it is that folder or lies in it. The empty folder is the repository's root.
fn below<'a>(folder: &str, path: &'a str) -> Option<&'a str> {
    let rest = path.strip_prefix(folder)?;
    if folder.is_empty() || rest.is_empty() { Some(rest) } else { rest.strip_prefix('/') }
}

/// The folders of the skills among `paths`.
fn skill_folders<'a>(paths: impl Iterator<Item = &'a SkillPath>) -> BTreeSet<String> {
    let parted = paths.map(|path| path.as_str().rsplit_once('/').unwrap_or(("", path.as_str())));
    parted.filter(|(_, file)| file.eq_ignore_ascii_case(SKILL_MD)).map(|(folder, _)| folder.to_owned()).collect()
}

fn is_in_any(folders: &BTreeSet<String>, path: &str) -> bool {
    [0].into_iter().chain(path.match_indices('/').map(|(at, _)| at)).any(|end| folders.contains(&path[..end]))
}

fn left_out(path: &str, cause: &str) -> String {
    format!("`{}` is left out: {cause}", shorten(path, 200))
}

async fn unpack(git: &Git<'_>, commit: &str, paths: &[String]) -> Result<Unpacker, String> {
    let paths = paths.iter().map(String::as_str).filter(|path| !path.is_empty());
    let archive =
        git.run(&["archive", "--format=tar", commit, "--"].into_iter().chain(paths).collect::<Vec<_>>()).await;
    let archive = archive.map_err(|reason| format!("{reason}; check its `rev` and `subdir`"))?;
    let unpacked = blocking(move || Unpacker::new(MAX_MIRROR_FILES, MAX_MIRROR_BYTES).read_tar(&archive[..])).await;
    unpacked.map_err(|reason| format!("{reason}; `subdir` takes a part of it"))
}

/// The files of `commit` below `subdir`, and a sentence for each that is left out.
pub(super) async fn read(git: &Git<'_>, commit: &str, subdir: &str) -> Result<(Files, Vec<String>), String> {
    let mut paths = vec![subdir.to_owned()];
    let mut unpacker = unpack(git, commit, &paths).await?;
    let listing = String::from_utf8_lossy(&git.run(&["ls-tree", "-r", "-t", "-z", commit]).await?).into_owned();
    let entries = || listing.split('\0').filter_map(|entry| entry.split_once('\t'));
    let existing: BTreeSet<&str> = entries().map(|(_, path)| path).collect();
    for _ in 0..MAX_ROUNDS {
        let is_missing = |target: &String| {
            existing.contains(&**target)
                && below(target, subdir).is_none()
                && paths.iter().all(|had| below(had, target).is_none())
        };
        let missing: BTreeSet<String> =
            unpacker.link_targets().filter_map(|(_, target)| target).filter(is_missing).collect();
        if missing.is_empty() {
            break;
        }
        paths.extend(missing);
        // If that is too much, the links are named as leading nowhere, and the skills are still served.
        let Ok(larger) = unpack(git, commit, &paths).await else { break };
        unpacker = larger;
    }
    let skills = skill_folders(unpacker.paths());
    // Outside any skill, a link to a folder that is served anyway would only give its skills twice. A marketplace is the
    // exception: each of its plugins is taken without the rest, and so needs its own copy of the skills that it links to.
    let is_marketplace = existing.iter().any(|path| path.ends_with("/marketplace.json"));
    let leads_to_skills = |link: &str, target: &str| {
        below(target, link).is_none() && skills.iter().any(|skill| below(target, skill).is_some())
    };
    let is_wanted = |link: &str, target: &str| {
        below(subdir, link).is_some()
            && (is_in_any(&skills, link)
                || below(subdir, target).is_none()
                || (is_marketplace && leads_to_skills(link, target)))
    };
    let (files, unfollowed) =
        unpacker.follow_links(is_wanted).map_err(|reason| format!("{reason}; `subdir` takes a part of it"))?;
    let mut files: Files = files
        .into_iter()
        .filter_map(|(path, file)| Some((SkillPath::new(below(subdir, path.as_str())?).ok()?, file)))
        .collect();
    if files.is_empty() && !subdir.is_empty() {
        return Err(format!("`{subdir}` is not a folder with files in it; check its `subdir`"));
    }

    let submodules =
        entries().filter(|(kind, _)| kind.starts_with(SUBMODULE_MODE)).filter_map(|(_, path)| below(subdir, path));
    let mut omissions: Vec<String> =
        submodules.map(|path| left_out(path, "it is a submodule; add its repository as a source of its own")).collect();
    omissions.extend(unfollowed.iter().filter_map(|(path, fault)| {
        let cause = match fault {
            LinkFault::LeadsOutside => "it is a link that leads outside",
            LinkFault::LeadsNowhere => "it is a link whose target cannot be copied",
        };
        Some(left_out(below(subdir, path.as_str())?, cause))
    }));
    omissions.extend(fetch_large_files(git, &mut files).await);
    for round in 0.. {
        let Some(later) = clash(files.keys()).map(|[_, later]| later.clone()) else { break };
        if round > MAX_OMISSIONS {
            return Err("too many of its paths differ only in letter case; `subdir` takes a part of it".to_owned());
        }
        omissions.push(left_out(later.as_str(), "it differs from another path only in letter case"));
        files.remove(&later);
    }
    omissions.truncate(MAX_OMISSIONS);
    Ok((files, omissions))
}

/// The digest and the size of the file that `bytes` stand for, if they are a Git LFS pointer.
fn pointed_at(bytes: &[u8]) -> Option<(&str, u64)> {
    let text = str::from_utf8(Some(bytes).filter(|bytes| bytes.len() < 1024)?)
        .ok()
        .filter(|text| text.starts_with(LFS_POINTER))?;
    let field = |name: &str| text.lines().find_map(|line| line.strip_prefix(name));
    Some((field("oid ")?, field("size ")?.parse().ok()?))
}

/// Puts each skill's LFS files in place of their pointers. A pointer is never served as if it were the file.
async fn fetch_large_files(git: &Git<'_>, files: &mut Files) -> Vec<String> {
    let skills = skill_folders(files.keys());
    let pointers: Vec<_> = files.extract_if(.., |_, file| pointed_at(&file.bytes).is_some()).collect();
    let mut bytes_left = MAX_MIRROR_BYTES.saturating_sub(files.values().map(|file| file.bytes.len() as u64).sum());
    let mut omissions = Vec::new();
    let mut failure = None;
    for (path, mut file) in pointers.into_iter().filter(|(path, _)| is_in_any(&skills, path.as_str())) {
        let Some((digest, size)) = pointed_at(&file.bytes) else { continue };
        let fetched = match &failure {
            _ if size > bytes_left.min(MAX_LOCAL_FILE_BYTES) => Err(format!("its {size} bytes are over the limit")),
            Some(reason) => Err(String::clone(reason)),
            None => git
                .run_with_input(&["lfs", "smudge"], &file.bytes)
                .await
                .map_err(|reason| failure.insert(format!("{reason}; it needs the program git-lfs")).clone()),
        };
        match fetched.and_then(|bytes| {
            if Digest::of(&bytes).to_string() == digest {
                Ok(bytes)
            } else {
                Err("git-lfs gave other bytes".to_owned())
            }
        }) {
            Ok(bytes) => {
                bytes_left = bytes_left.saturating_sub(size);
                file.bytes = bytes;
                files.insert(path, file);
            }
            Err(reason) => omissions.push(left_out(path.as_str(), &format!("it is in Git LFS, and {reason}"))),
        }
    }
    omissions
}
