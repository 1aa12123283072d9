//! Saving code as a workflow of one of the user's own skills.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde_json::json;
use skillway::format::{Frontmatter, SKILL_MD, Workflow, is_valid_name};
use skillway::internal::write_atomically;
use skillway::{Catalog, Entry, Origin};
use skillway_config::edit::Editor;
use skillway_config::{BadValue, Config, Invocation, Skills};

use super::typed::Typed;
use crate::report::Reporter;

/// The name of the config's entry for the folder in which new skills are made.
const OWN_SKILLS: &str = "own-skills";

/// A workflow as a person describes it.
pub struct Draft<'a> {
    pub skill: &'a str,
    pub name: &'a str,
    pub description: &'a str,
    pub servers: Vec<&'a str>,
    pub read_only: bool,
    pub code: &'a str,
}

/// A workflow that has been checked, and is ready to be written.
pub struct Prepared {
    pub file: PathBuf,
    text: String,
    /// The path and the text of the `SKILL.md`, if the skill is new.
    new_skill: Option<(PathBuf, String)>,
    /// The config, if it needs an entry for that skill's folder.
    editor: Option<Editor>,
}

/// The folder of `entry`, if that is the user's to edit. A package's folder is not, since an update replaces it.
pub fn own_folder<'a>(entry: &'a Entry, invocation: &Invocation, config: &Config) -> Option<&'a Path> {
    let Origin::Folder(folder) = entry.origin() else { return None };
    let mut roots = config.packages().filter_map(|package| package.root(invocation.places.as_ref()?));
    (!roots.any(|root| folder.starts_with(root))).then_some(folder)
}

impl Draft<'_> {
    fn text(&self) -> String {
        // JSON is YAML too. The escape keeps a value from ending the comment.
        let [description, servers] =
            [json!(self.description), json!(self.servers)].map(|value| value.to_string().replace("*/", "*\\/"));
        let read_only = if self.read_only { "read_only: true\n" } else { "" };
        format!("/* ---\ndescription: {description}\nservers: {servers}\n{read_only}--- */\n{}\n", self.code.trim_end())
    }

    /// A skill that does not exist yet is made in the folder `skills` beside the config.
    pub fn prepare(&self, invocation: &Invocation, config: &Config, catalog: &Catalog) -> Result<Prepared> {
        if self.description.is_empty() {
            bail!(BadValue::new("description", "say what it does, since a model chooses it by this"));
        }
        let text = self.text();
        Workflow::parse(self.name, text.as_bytes()).map_err(|problem| {
            let reason =
                problem.message.trim_start_matches("the workflow is left out: ").trim_end_matches("; rename the file");
            BadValue::new("name", reason)
        })?;
        let file_in = |folder: &Path| folder.join("workflows").join(format!("{}.js", self.name));
        if let Some(entry) = catalog.get(self.skill) {
            let not_own = || {
                BadValue::new(
                    "skill",
                    format!("`{}` is not a folder of your own; choose one, or a new name", self.skill),
                )
            };
            let folder = own_folder(entry, invocation, config).ok_or_else(not_own)?;
            return Ok(Prepared { file: file_in(folder), text, new_skill: None, editor: None });
        } else if !is_valid_name(self.skill) {
            bail!(BadValue::new("skill", "give the skill a name of lower-case letters, digits and hyphens"));
        }

        let mut editor = Editor::open(invocation, false)?;
        let root = editor.folder().join("skills");
        let folder = root.join(self.skill);
        if folder.exists() {
            bail!(BadValue::new(
                "skill",
                format!("{} is there, and is no skill that loads; choose another name", folder.display())
            ));
        }
        let is_served =
            config.folders.iter().any(|(_, skills)| matches!(skills, Skills::Folder(own) if root.starts_with(own)));
        if !is_served {
            let path = Typed { invocation, project: None }.spelt(&root);
            editor.add("skills", OWN_SKILLS, [("path".to_owned(), path)].into_iter().collect())?;
        }
        let skill_md =
            Frontmatter::new(self.skill, self.description)?.with_body(&format!("Call the tool `{}`.\n", self.name));
        let new_skill = Some((folder.join(SKILL_MD), skill_md));
        Ok(Prepared { file: file_in(&folder), text, new_skill, editor: (!is_served).then_some(editor) })
    }
}

impl Prepared {
    /// Writes the workflow, in place of any file of its name.
    pub fn write(self, invocation: &Invocation, had_entries: bool, reporter: &dyn Reporter) -> Result<()> {
        for (file, text) in [(self.file, self.text)].into_iter().chain(self.new_skill) {
            write_atomically(&file, text.as_bytes()).with_context(|| format!("cannot write {}", file.display()))?;
        }
        if let Some(editor) = &self.editor {
            super::save(editor, invocation, reporter)?;
            super::advise(invocation, editor, had_entries, reporter);
        }
        Ok(())
    }
}
