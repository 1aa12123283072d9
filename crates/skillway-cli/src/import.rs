//! From clients' configs to entries of ours. It starts nothing and writes nothing.

mod adopt;
mod merge;

use std::path::{Path, PathBuf};

use anyhow::Result;
use skillway::format::Problem;

pub use adopt::{Adopted, Imported, adopt};
pub use merge::{Merger, Outcome, identity_of, is_same_server};

use crate::clients::{ClientFile, Found, Location};
use crate::config::secrets::describe;
use crate::context::Context;
use crate::document::Document;
use crate::{output, terminal};

/// The files that were `named` or, without any, all that are found; and why some cannot be read.
/// Paths in the project `kept_in` are written from its folder.
pub fn read(
    context: &Context,
    named: &[PathBuf],
    kept_in: impl Fn(&Location) -> Option<PathBuf>,
) -> Result<(Vec<ClientFile>, Vec<Problem>)> {
    let locations = match named {
        [] => Location::find_all(&context.roots()?, &context.here),
        _ => named.iter().map(|path| Location::named(path, &context.environment)).collect(),
    };
    let (mut files, mut problems) = (Vec::<ClientFile>::new(), Vec::new());
    for location in locations {
        if files.iter().any(|file| is_same_file(&file.document.path, &location.path)) {
            continue;
        }
        let file = Document::open(&location.path).and_then(|document| match document.original {
            None => Err(Problem::error("config-unreadable", "there is no such file").in_file(&location.path)),
            Some(_) => {
                let kept_in = kept_in(&location);
                ClientFile::read(&location, document, context.read_options(kept_in.as_deref()))
            }
        });
        files.extend(file.map_err(|problem| problems.push(problem)));
    }
    Ok((files, problems))
}

fn is_same_file(a: &Path, b: &Path) -> bool {
    crate::places::real(a) == crate::places::real(b)
}

/// A project's file may have come with a download, so its servers need the user's yes.
pub fn has_consent<'a>(location: &Location, servers: impl ExactSizeIterator<Item = &'a Found>, yes: bool) -> bool {
    if yes || location.named || location.project.is_none() || servers.len() == 0 {
        return true;
    } else if terminal::is_attended() {
        output::note(format_args!("{} came with this project, and has:", location.path.display()));
        servers.for_each(|server| output::note(format_args!("  {}: {}", server.name, describe(&server.fields))));
    }
    terminal::agrees("Allow these servers?")
}
