//! The format crate, through its public interface.

mod lints;
mod loading;
mod manifests;
mod properties;

use skillway_format::{Document, FileEntry, Manifest, SkillPath};

fn skill_md(yaml: &str) -> String {
    format!("---\n{yaml}\n---\n\nBody.\n")
}

/// The manifest of a skill in the folder `tides`, with these other files, all empty.
fn manifest(text: &str, others: &[&str]) -> Manifest {
    let document = Document::load(text.as_bytes(), "tides").expect("the skill loads");
    let served = document.corrected().unwrap_or(text);
    let others = others.iter().map(|path| FileEntry::of(SkillPath::new(path).expect("a safe path"), b""));
    Manifest::new(
        document.frontmatter().clone(),
        others.chain([FileEntry::of(SkillPath::skill_md(), served.as_bytes())]),
    )
}
