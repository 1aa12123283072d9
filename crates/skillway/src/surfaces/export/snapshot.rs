//! A published skill as a folder. An agent takes that for the user's own, so what would give it
//! standing there is left out, and its text says where it comes from.

use std::sync::Arc;

use skillway_format::{SKILL_MD, SkillPath, body, clash};

use super::{Exported, ExportedFile, Files, plain, refusal};
use crate::catalog::Entry;
use crate::render::standalone::without_commands;
use crate::{Error, Hub};

/// The fields that widen no permission and start nothing.
const HARMLESS: [&str; 7] =
    ["license", "compatibility", "metadata", "version", "argument-hint", "user-invocable", "disable-model-invocation"];

impl Hub {
    pub(super) async fn snapshot_of(&self, skill: &str, rename: Option<&str>) -> Result<(Arc<Entry>, Exported), Error> {
        let (entry, text) = self.read_file(skill, &SkillPath::skill_md()).await?;
        let manifest = entry.manifest();
        let mut files = Files::new();
        let mut notes = Vec::from_iter(entry.publication().map(|own| own.notice()));
        // A dotfile can be an agent's or git's own config.
        let (hidden, shown): (Vec<_>, Vec<_>) = manifest
            .files()
            .iter()
            .map(|file| &file.path)
            .partition(|path| path.as_str().split('/').any(|part| part.starts_with('.')));
        // An agent would load a nested skill, which has no approval of its own.
        let is_nested = |path: &SkillPath| path.as_str().to_lowercase().ends_with("/skill.md");
        let written = shown
            .iter()
            .map(|path| if is_nested(path) { SkillPath::new(&format!("{path}.txt")) } else { Ok((*path).clone()) });
        let written = written.collect::<Result<Vec<_>, _>>()?;
        if let Some([a, b]) = clash(&written) {
            return Err(refusal(skill, format!("its files `{a}` and `{b}` would clash on some file systems")));
        }
        notes.extend((!hidden.is_empty()).then(|| "[Its dotfiles are left out of this copy.]".to_owned()));
        notes.extend(
            shown
                .iter()
                .any(|path| is_nested(path))
                .then(|| "[A SKILL.md in a folder below is named SKILL.md.txt here.]".to_owned()),
        );

        for (path, written) in shown.into_iter().zip(written).filter(|(path, _)| path.as_str() != SKILL_MD) {
            let (read_under, bytes) = self.read_file(skill, path).await?;
            if read_under.manifest() != manifest {
                return Err(refusal(skill, "it changed on its server meanwhile; try again"));
            }
            files.insert(written, ExportedFile::guessed(bytes.into_bytes()));
        }
        let frontmatter = manifest.frontmatter().clone().retain(|key| HARMLESS.contains(&key));
        let name = rename.unwrap_or(frontmatter.name()).to_owned();
        let frontmatter = frontmatter.renamed(&name).map_err(|problem| refusal(skill, problem))?;
        let text = format!("{}\n\n{}\n", notes.join("\n"), without_commands(body(&String::from_utf8_lossy(&text))));
        files.insert(SkillPath::skill_md(), plain(frontmatter.with_body(&text)));
        Ok((entry, Exported { name, files }))
    }
}
