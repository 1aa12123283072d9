//! Carrying out a plan so that it can be taken back, and taking it back.
//!
//! Each run has a folder with `journal.json` and, for each file, copies from before and after.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context as _, Result};
use serde::{Deserialize, Serialize};
use skillway::write_atomically;

use super::{Plan, drift};
use crate::config::edit::{self, Editor};
use crate::config::{PROJECT_FILE, trust};
use crate::context::Context;
use crate::document::{Document, MAX_BYTES, read_bounded};
use crate::exit::Refusal;
use crate::install::{Change, Shelves};
use crate::places::create_private;
use crate::stored;

const JOURNAL: &str = "journal.json";

#[derive(Serialize, Deserialize)]
struct Journal {
    /// In the order of writing, so that an agent never lacks a server.
    files: Vec<Written>,
    /// The skills that it added.
    installs: Vec<PathBuf>,
    /// The folders that it made for all those.
    folders: Vec<PathBuf>,
}

#[derive(Serialize, Deserialize)]
struct Written {
    path: PathBuf,
    /// The names of its copies. There is none from before if there was no file.
    before: Option<String>,
    after: String,
}

fn runs(state: &Path) -> PathBuf {
    state.join("setup")
}

/// Returns the folder of the backups.
pub fn apply(plan: &Plan, context: &Context) -> Result<PathBuf> {
    let (state, shelves) = (context.places()?.state, Shelves::new(context)?);
    let _alone = edit::lock(&state)?;
    // An agent may have written to its file while the servers were tried.
    let ours = plan.editors.iter().map(|editor| Ok((Some(editor), editor.edited()?)));
    let mut documents: Vec<(Option<&Editor>, Document)> =
        ours.chain(plan.documents.iter().map(|document| Ok((None, document.clone())))).collect::<Result<_>>()?;
    documents.retain(|(_, document)| document.is_changed());
    for (_, document) in &mut documents {
        *document = document.refreshed()?;
    }

    // Numbered, for the clock may have been set back.
    let number = |run: &PathBuf| run.file_name()?.to_str()?.split('-').next()?.parse::<u64>().ok();
    let number = folders(&state).iter().filter_map(number).max().unwrap_or(0).saturating_add(1);
    let folder = runs(&state)
        .join(format!("{number:04}-{}", &humantime::format_rfc3339_seconds(SystemTime::now()).to_string()[..10]));
    let mut journal = Journal { files: Vec::new(), installs: Vec::new(), folders: Vec::new() };
    for (at, (_, document)) in documents.iter().enumerate() {
        let copy = |when: &str, bytes: &[u8]| {
            let name = format!("{at}-{when}-{}", document.path.file_name().unwrap_or_default().to_string_lossy());
            let written = create_private(&folder).and_then(|()| write_atomically(&folder.join(&name), bytes));
            written
                .map(|()| name)
                .with_context(|| format!("cannot write a backup to {}; nothing was changed", folder.display()))
        };
        let before = document.original.as_deref().map(|bytes| copy("before", bytes)).transpose()?;
        journal.files.push(Written { path: document.path.clone(), before, after: copy("after", &document.bytes())? });
    }
    for (skill, place) in &plan.installs {
        journal.installs.extend((shelves.check(skill, place)? == Change::Added).then(|| place.clone()));
    }
    let above =
        journal.files.iter().map(|file| &file.path).chain(&journal.installs).flat_map(|path| path.ancestors().skip(1));
    journal.folders = above.filter(|folder| !folder.exists()).map(Path::to_owned).collect();
    stored::write(&folder.join(JOURNAL), &journal)?;

    let write = || {
        documents.iter().try_for_each(|(editor, document)| editor.map_or(Ok(()), |editor| editor.write(document)))?;
        plan.installs.iter().try_for_each(|(skill, place)| shelves.put(skill, place, false).map(drop))?;
        documents.iter().filter(|(editor, _)| editor.is_none()).try_for_each(|(_, document)| document.save())?;
        plan.uninstalls.iter().try_for_each(|place| shelves.remove(place, false))
    };
    write().map_err(|error: anyhow::Error| {
        anyhow::anyhow!("{error:#}. Setup stopped there; `skillway setup --undo` takes back the rest")
    })?;
    Ok(folder)
}

fn folders(state: &Path) -> Vec<PathBuf> {
    let mut all: Vec<PathBuf> = runs(state).read_dir().into_iter().flatten().flatten().map(|run| run.path()).collect();
    all.sort();
    all
}

/// One file as a run found it, and as that run left it.
pub(super) struct Backup {
    pub before: Document,
    pub after: Document,
}

fn journals(context: &Context) -> Result<Vec<(PathBuf, Journal)>> {
    let runs = folders(&context.places()?.state).into_iter().rev().filter(|folder| folder.is_dir());
    let read = runs.map(|folder| Ok(stored::read(&folder.join(JOURNAL))?.map(|journal| (folder, journal))));
    read.filter_map(Result::transpose).collect()
}

/// The copies of the file at `path` from each run that wrote it, the last run first. A damaged copy is left out.
pub(super) fn backups_of(path: &Path, context: &Context) -> Result<Vec<Backup>> {
    let mut backups = Vec::new();
    for (folder, journal) in journals(context)? {
        let copy = |name: Option<&String>| {
            let bytes = name.map(|name| std::fs::read(folder.join(name))).transpose().ok()?;
            Document::of(path, bytes).ok()
        };
        let own = journal.files.iter().filter(|file| file.path == path);
        backups.extend(
            own.filter_map(|file| {
                Some(Backup { before: copy(file.before.as_ref())?, after: copy(Some(&file.after))? })
            }),
        );
    }
    Ok(backups)
}

/// The folders of the skills that any run has added.
pub(super) fn installed_skills(context: &Context) -> Result<Vec<PathBuf>> {
    Ok(journals(context)?.into_iter().flat_map(|(_, journal)| journal.installs).collect())
}

/// What became of one file or folder.
#[derive(Serialize)]
pub struct Undone {
    pub path: String,
    pub outcome: &'static str,
    /// What of the user's stands in the way of restoring it whole.
    pub kept: Option<String>,
}

impl Undone {
    fn new(path: &Path, outcome: &'static str, kept: Option<String>) -> Self {
        Self { path: path.to_string_lossy().into_owned(), outcome, kept }
    }
}

/// Takes back every run, the last first. A failure leaves the rest for the next try.
pub fn undo(context: &Context, dry_run: bool, report: &mut Vec<Undone>) -> Result<()> {
    let (state, shelves) = (context.places()?.state, Shelves::new(context)?);
    let _alone = (!dry_run && runs(&state).exists()).then(|| edit::lock(&state)).transpose()?;
    // What a dry run would have written.
    let mut pretended = std::collections::HashMap::new();
    for folder in folders(&state).into_iter().rev().filter(|folder| folder.is_dir()) {
        let Some(journal) = stored::read::<Journal>(&folder.join(JOURNAL))? else { continue };
        let earlier = report.len();
        for file in journal.files.iter().rev() {
            let current = pretended.remove(&file.path).map_or_else(|| read_bounded(&file.path, MAX_BYTES), Ok)?;
            let (bytes, undone) = restored(&folder, file, current.clone())?;
            if dry_run {
                pretended.insert(file.path.clone(), bytes);
            } else if bytes != current {
                put_back(&state, &file.path, current.as_deref(), bytes.as_deref())?;
            }
            report.push(undone);
        }
        for place in &journal.installs {
            report.push(match shelves.remove(place, dry_run).map_err(|error| error.downcast::<Refusal>()) {
                Ok(()) => Undone::new(place, "removed", None),
                Err(refusal) => Undone::new(place, "kept", Some(refusal?.0)),
            });
        }
        if !dry_run {
            let mut made = journal.folders;
            made.sort();
            made.iter().rev().for_each(|folder| _ = std::fs::remove_dir(folder));
            // Where something could not be put back, the backups are all that is left of it.
            let is_whole = report[earlier..].iter().all(|undone| undone.kept.is_none());
            let cleared =
                if is_whole { std::fs::remove_dir_all(&folder) } else { std::fs::remove_file(folder.join(JOURNAL)) };
            cleared.with_context(|| format!("cannot clear {}", folder.display()))?;
        }
    }
    if !dry_run {
        drift::forget(&state);
    }
    Ok(())
}

/// What `file` is to hold, and the report of that.
fn restored(folder: &Path, file: &Written, current: Option<Vec<u8>>) -> Result<(Option<Vec<u8>>, Undone)> {
    let undone = |outcome, kept| Undone::new(&file.path, outcome, kept);
    let copy = |name: &String| {
        std::fs::read(folder.join(name))
            .with_context(|| format!("cannot read the backup {}", folder.join(name).display()))
    };
    let (before, after) = (file.before.as_ref().map(copy).transpose()?, Some(copy(&file.after)?));
    let backup = file
        .before
        .as_ref()
        .map(|name| format!("; what it held before setup is in {}", folder.join(name).display()))
        .unwrap_or_default();
    if current == after || current == before {
        let outcome = if before.is_some() { "restored" } else { "removed" };
        return Ok((before, undone(outcome, None)));
    } else if current.is_none() {
        return Ok((None, undone("kept", Some(format!("it was deleted since{backup}")))));
    }
    let mut document = Document::of(&file.path, current)?;
    let conflicts = document.rebase(&Document::of(&file.path, after)?, &Document::of(&file.path, before)?)?;
    let kept = (!conflicts.is_empty())
        .then(|| format!("`{}` was changed since, and stays so{backup}", conflicts.join("`, `")));
    Ok((Some(document.bytes()), undone("merged", kept)))
}

fn put_back(state: &Path, path: &Path, current: Option<&[u8]>, bytes: Option<&[u8]>) -> Result<()> {
    let is_trusted = path.ends_with(PROJECT_FILE)
        && current.is_some_and(|bytes| trust::standing(state, path, bytes) == trust::Standing::Trusted);
    let written = bytes.map_or_else(|| std::fs::remove_file(path), |bytes| write_atomically(path, bytes));
    written.with_context(|| format!("cannot restore {}", path.display()))?;
    match bytes {
        _ if !is_trusted => Ok(()),
        Some(bytes) => trust::grant(state, path, bytes),
        None => trust::revoke(state, path).map(drop),
    }
}
