//! From clients' configs to entries of ours. It starts nothing and writes nothing.

mod adopt;

use std::path::{Path, PathBuf};

use anyhow::Result;
use skillway::format::Problem;
use skillway_config::Invocation;
use skillway_config::clients::{ClientFile, Found, Location};
use skillway_config::document::Document;
use skillway_config::secrets::describe;

use crate::report::Reporter;

pub use adopt::{Adopted, Imported, adopt};

/// The files that were `named` or, without any, all that are found; and why some cannot be read.
/// Paths in the project `kept_in` are written from its folder.
pub fn read(
    invocation: &Invocation,
    named: &[PathBuf],
    kept_in: impl Fn(&Location) -> Option<PathBuf>,
) -> Result<(Vec<ClientFile>, Vec<Problem>)> {
    let locations = match named {
        [] => Location::find_all(&invocation.roots()?, &invocation.here),
        _ => named.iter().map(|path| Location::named(path, &invocation.environment)).collect(),
    };
    let mut files = Vec::<ClientFile>::new();
    let mut problems = Vec::new();
    for location in locations {
        if files.iter().any(|file| is_same_file(&file.document.path, &location.path)) {
            continue;
        }
        let file = Document::open(&location.path).and_then(|document| match document.original {
            None => Err(Problem::error("config-unreadable", "there is no such file").in_file(&location.path)),
            Some(_) => {
                let kept_in = kept_in(&location);
                ClientFile::read(&location, document, invocation.read_options(kept_in.as_deref()))
            }
        });
        files.extend(file.map_err(|problem| problems.push(problem)));
    }
    Ok((files, problems))
}

fn is_same_file(a: &Path, b: &Path) -> bool {
    skillway_config::places::real(a) == skillway_config::places::real(b)
}

/// A project's file may have come with a download, so its servers need the user's yes.
pub fn has_consent<'a>(
    location: &Location,
    servers: impl ExactSizeIterator<Item = &'a Found>,
    yes: bool,
    reporter: &dyn Reporter,
) -> bool {
    if yes || location.named || location.project.is_none() || servers.len() == 0 {
        return true;
    }
    let mut details = vec![format!("{} came with this project, and has:", location.path.display())];
    details.extend(servers.map(|server| format!("  {}: {}", server.name, describe(&server.fields))));
    reporter.agrees(&details, "Allow these servers?")
}
