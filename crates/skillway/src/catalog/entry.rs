//! One skill as it is served: named, filtered, and with its tools rendered into its files.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use itertools::Itertools;
use rmcp::model::Tool;
use skillway_format::{FileEntry, Frontmatter, Manifest, Need, Problem, SkillPath, Verified, Workflow};
use tokio::runtime::Handle;
use tokio::sync::OnceCell;

use super::Slot;
use super::workflows::Workflows;
use crate::policy::any_matches;
use crate::policy::workspace::Choice;
use crate::render::{self, Naming};
use crate::schema::Checker;
use crate::schema::marks::is_for_apps_only;
use crate::skill::aliases;
use crate::text::suggest::did_you_mean;
use crate::{Error, ItemLists, Origin, Publication, Skill, ToolCall, nearest, shorten};

/// A skill that a source supplied. It outlives catalogs, and so remembers that `init` ran.
pub(crate) struct Member {
    pub skill: Arc<dyn Skill>,
    pub source: Arc<Slot>,
    pub ready: OnceCell<()>,
    /// Present if the program registered it.
    pub registration: Option<Naming>,
    /// Unset for a published skill until they have been approved and fetched.
    pub workflows: OnceLock<Arc<Workflows>>,
}

/// A skill in a [`Catalog`](crate::Catalog).
pub struct Entry {
    name: String,
    /// Gives the name, the description and any files.
    own: Arc<Member>,
    /// The server that `own` is the guidance skill of, with its name in the catalog.
    guided: Option<(String, Arc<Member>)>,
    /// Those of `own`, if they were known when the entry was made.
    workflows: Option<Arc<Workflows>>,
    needs: Vec<Need>,
    /// What workspaces say about its tools.
    filters: Vec<Choice>,
    /// The tools for a model come first, and then the tools that only an app may call.
    tools: Vec<Tool>,
    tools_for_model: usize,
    /// Replaces a description that tells of tools which the filters hide.
    description: Option<String>,
    /// One for each tool, compiled at its first call.
    checkers: Vec<OnceLock<Checker>>,
    /// Absent for a skill that is only files, workflows among them or not, which is served as it is.
    rendered: Option<Box<Rendered>>,
}

struct Rendered {
    manifest: Manifest,
    files: BTreeMap<SkillPath, String>,
}

/// The tools of `provider`, and then the workflows whose names are free.
fn every_tool<'a>(provider: &'a dyn Skill, workflows: Option<&'a Workflows>) -> impl Iterator<Item = &'a Tool> {
    let workflows = workflows.into_iter().flat_map(|workflows| &workflows.all).map(|(tool, _)| tool);
    provider.tools().iter().chain(workflows.filter(|tool| provider.tools().iter().all(|other| other.name != tool.name)))
}

impl Entry {
    /// It blocks, to read the text that a tool index is added to.
    pub(super) fn new(name: &str, own: &Arc<Member>, guided: Option<(&str, &Arc<Member>)>) -> Result<Self, Problem> {
        if own.workflows.get().is_none()
            && let Some(workflows) = Workflows::at_hand(&*own.skill)
        {
            _ = own.workflows.set(Arc::new(workflows));
        }
        Self::within(name, own, guided, Vec::new())
    }

    /// A copy of this entry with only the tools that `filters` leave. It blocks.
    pub(super) fn filtered(&self, filters: Vec<Choice>) -> Result<Self, Problem> {
        Self::within(&self.name, &self.own, self.guided(), filters)
    }

    fn within(
        name: &str,
        own: &Arc<Member>,
        guided: Option<(&str, &Arc<Member>)>,
        filters: Vec<Choice>,
    ) -> Result<Self, Problem> {
        let provider = &guided.map_or(own, |(_, server)| server).skill;
        let is_allowed = |tool: &&Tool| {
            provider.policy().allows(&tool.name)
                && filters.iter().all(|choice| choice.iter().any(|filter| filter.allows(tool)))
        };
        let workflows = own.workflows.get().cloned();
        let tools: Vec<Tool> = every_tool(&**provider, workflows.as_deref())
            .filter(is_allowed)
            .cloned()
            .sorted_by_key(is_for_apps_only)
            .collect();
        let tools_for_model = tools.partition_point(|tool| !is_for_apps_only(tool));
        let mut entry = Self {
            name: name.to_owned(),
            own: own.clone(),
            guided: guided.map(|(name, server)| (name.to_owned(), server.clone())),
            checkers: tools.iter().map(|_| OnceLock::new()).collect(),
            description: (!filters.is_empty())
                .then(|| own.skill.backing().description_of(&tools[..tools_for_model]))
                .flatten(),
            needs: super::needs::of(&*own.skill, workflows.as_deref()),
            workflows,
            filters,
            tools,
            tools_for_model,
            rendered: None,
        };
        if own.skill.manifest().is_none()
            || guided.is_some()
            || entry.tools.iter().any(|tool| entry.workflow(&tool.name).is_none())
        {
            entry.rendered = Some(Box::new(entry.render()?));
        }
        Ok(entry)
    }

    fn render(&self) -> Result<Rendered, Problem> {
        let skill = &self.own.skill;
        let (frontmatter, head) = match skill.manifest() {
            Some(manifest) => {
                let text = Handle::current().block_on(self.read(&SkillPath::skill_md()));
                let text = text.map_err(|error| Problem::error("unreadable", error.to_string()))?;
                (manifest.frontmatter().clone(), String::from_utf8_lossy(&text).into_owned())
            }
            None => {
                let frontmatter = Frontmatter::new(skill.name(), self.description())?;
                let head = frontmatter.with_body(&format!("# {}", skill.name()));
                (frontmatter, head)
            }
        };
        let own_files = skill.manifest().map_or(&[][..], Manifest::files);
        let mut files = render::files(&head, &self.view());
        // The author's file wins over a rendered one of the same name.
        files.retain(|path, _| *path == SkillPath::skill_md() || own_files.iter().all(|file| file.path != *path));
        let listed = own_files
            .iter()
            .cloned()
            .chain(files.iter().map(|(path, text)| FileEntry::of(path.clone(), text.as_bytes())));
        let manifest =
            Manifest::new(frontmatter, listed).with_partial(skill.manifest().is_some_and(Manifest::is_partial));
        Ok(Rendered { manifest, files })
    }

    pub(crate) fn view(&self) -> render::SkillView<'_> {
        render::SkillView {
            name: self.provider_name(),
            description: self.description(),
            instructions: self.provider().skill.instructions(),
            tools: self.tools(),
            offer: self.item_lists(),
            is_server: self.server().is_some(),
            is_indexed: self.is_indexed(),
            naming: self.registration(),
        }
    }

    pub(super) fn is_made_of(&self, own: &Arc<Member>, guided: Option<(&str, &Arc<Member>)>) -> bool {
        let mine = self.guided.as_ref().map(|(name, server)| (name.as_str(), Arc::as_ptr(server)));
        Arc::ptr_eq(&self.own, own)
            && self.workflows.is_some() == own.workflows.get().is_some()
            && mine == guided.map(|(name, server)| (name, Arc::as_ptr(server)))
    }

    pub(super) fn is_made_like(&self, other: &Self) -> bool {
        self.is_made_of(&other.own, other.guided())
    }

    fn guided(&self) -> Option<(&str, &Arc<Member>)> {
        self.guided.as_ref().map(|(name, server)| (name.as_str(), server))
    }

    /// The problems with this entry's settings, such as a filter that names no tool.
    pub(super) fn problems(&self) -> Vec<Problem> {
        let mut problems = Vec::from_iter(self.manifest().over_limit());
        let provider = &self.provider().skill;
        let name = self.provider_name();
        problems.extend(self.workflows.iter().flat_map(|workflows| workflows.problems.clone()));
        let declared = self.workflows.iter().flat_map(|workflows| &workflows.all);
        problems.extend(declared.filter(|(tool, _)| self.workflow(&tool.name).is_none()).map(|(tool, _)| {
            Problem::error(
                "workflow-invalid",
                format!(
                    "the workflow `{}` is left out, since `{name}` has a tool of that name; rename its file",
                    tool.name
                ),
            )
        }));
        let policy = provider.policy();
        let subject = format!("servers.{}", self.server().unwrap_or(name));
        if !self.is_indexed() {
            let message = format!(
                "the pinned tools of `{name}` are not offered until it is indexed; run `skillway refresh {name}`"
            );
            problems
                .extend((!policy.pin.is_empty()).then(|| Problem::warning("pin-not-indexed", message).about(&subject)));
            return problems;
        }
        let names = || self.every_tool().map(|tool| &*tool.name);
        let lists = [
            ("allow", policy.allow.as_deref().unwrap_or_default()),
            ("deny", &policy.deny),
            ("pin", &policy.pin),
            ("confirm", &policy.confirm),
        ];
        for (key, patterns) in lists {
            // A wildcard may be meant for future tools, but a plain name that matches no tool is a mistake.
            for pattern in
                patterns.iter().filter(|pattern| !pattern.contains(['*', '?']) && names().all(|name| name != *pattern))
            {
                let hint = did_you_mean(&nearest(pattern, names()).map(str::to_owned));
                problems.push(
                    Problem::warning(
                        "tool-unknown",
                        format!("`{key}` names `{pattern}`, which is not a tool of `{name}`.{hint}"),
                    )
                    .about(&subject),
                );
            }
        }
        problems
    }

    /// Its name in the catalog: the skill's own, or `SOURCE:NAME` where that was taken.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its name, then that of the server that it guides, if it guides one.
    #[doc(hidden)]
    pub fn names(&self) -> impl Iterator<Item = &str> + Clone {
        std::iter::once(self.name.as_str()).chain(self.guided.as_ref().map(|(name, _)| name.as_str()))
    }

    /// Every name by which a [`Workspace`](crate::Workspace) may mean it: those, and its server's configured one.
    #[doc(hidden)]
    pub fn aliases(&self) -> Vec<&str> {
        self.names().chain(self.server()).collect()
    }

    /// The whole description, as its author wrote it.
    pub fn description(&self) -> &str {
        self.description.as_deref().unwrap_or_else(|| self.own.skill.description())
    }

    /// Where the skill comes from. For a guidance skill, that is its folder.
    pub fn origin(&self) -> Origin<'_> {
        self.own.skill.origin()
    }

    /// The name of its folder, if it has one.
    pub(crate) fn folder_name(&self) -> Option<&str> {
        self.origin().folder()?.file_name()?.to_str()
    }

    /// Whether it is a registered skill without files, whose tools say all there is to say.
    pub(crate) fn is_bare(&self) -> bool {
        self.own.registration.is_some() && self.own.skill.manifest().is_none()
    }

    /// The configured name of the server whose tools it has.
    pub fn server(&self) -> Option<&str> {
        match self.provider().skill.origin() {
            Origin::Server(name) => Some(name),
            _ => None,
        }
    }

    /// Its server's entry and its approval, if it is a skill that an MCP server publishes.
    pub fn publication(&self) -> Option<&Publication> {
        self.own.skill.backing().publication()
    }

    /// What follows its name wherever a model is told of it (the Skills extension, "Origin is visible to the model").
    pub(crate) fn origin_mark(&self) -> String {
        self.publication()
            .map(|publication| format!(" (from the MCP server {})", publication.server()))
            .unwrap_or_default()
    }

    /// Its files as they are served.
    pub fn manifest(&self) -> &Manifest {
        let rendered = self.rendered.as_ref().map(|rendered| &rendered.manifest);
        rendered.or_else(|| self.own.skill.manifest()).expect("an entry is rendered unless its skill has a manifest")
    }

    /// The tools that the policy allows, without those that are marked for apps alone.
    pub fn tools(&self) -> &[Tool] {
        &self.tools[..self.tools_for_model]
    }

    /// The entry's tools including the app-only ones, for a client that understands those marks.
    pub(crate) fn tools_including_app_only(&self) -> &[Tool] {
        &self.tools
    }

    /// Every tool that it has, also those that the policy or a workspace hides. It is for whoever sets those.
    #[doc(hidden)]
    pub fn unfiltered_tools(&self) -> &[Tool] {
        self.provider().skill.tools()
    }

    /// The same with its workflows.
    pub(super) fn every_tool(&self) -> impl Iterator<Item = &Tool> {
        every_tool(&*self.provider().skill, self.workflows.as_deref())
    }

    /// The workflow that is its tool `name`, if that tool is one.
    #[doc(hidden)]
    pub fn workflow(&self, name: &str) -> Option<&Arc<Workflow>> {
        let name = self.unqualified(name).unwrap_or(name);
        let (_, workflow) = self.workflows.as_ref()?.all.iter().find(|(tool, _)| tool.name == name)?;
        self.unfiltered_tools().iter().all(|other| other.name != name).then_some(workflow)
    }

    /// The servers that it says it needs.
    #[doc(hidden)]
    pub fn needs(&self) -> &[Need] {
        &self.needs
    }

    /// Whether it is a published skill whose workflows have yet to be fetched.
    pub(crate) fn lacks_workflows(&self) -> bool {
        self.workflows.is_none()
    }

    /// Whether its `SKILL.md` has an index of its tools.
    pub(crate) fn is_rendered(&self) -> bool {
        self.rendered.is_some()
    }

    /// Its prompts, resources and resource templates.
    pub(crate) fn item_lists(&self) -> &ItemLists {
        ItemLists::of(&*self.provider().skill)
    }

    /// How its tools are named over MCP, if the program registered it.
    pub(crate) fn registration(&self) -> Option<Naming> {
        self.provider().registration
    }

    /// False for a server that has never been asked for its tools.
    pub fn is_indexed(&self) -> bool {
        self.provider().skill.backing().is_indexed()
    }

    /// False for a skill marked `disable-model-invocation`, which only a person may invoke.
    #[doc(hidden)]
    pub fn is_for_model(&self) -> bool {
        self.manifest().frontmatter().flag("disable-model-invocation") != Some(true)
    }

    /// Whether `path` is that of a resource or a prompt of its server.
    pub(crate) fn is_address(&self, path: &str) -> bool {
        let has_scheme = path.split_once(':').is_some_and(|(scheme, _)| scheme.len() > 1 && !scheme.contains('/'));
        let may_have_it = self.server().is_some() || self.item_lists().references().next().is_some();
        has_scheme && may_have_it && self.manifest().file(path).is_none() && self.tool(path).is_err()
    }

    /// Whether its tools are known, and no newer list of them is.
    pub(crate) fn is_current(&self) -> bool {
        self.is_indexed() && !self.provider().skill.backing().is_stale()
    }

    /// Whether it has tools, or may turn out to.
    pub(crate) fn is_callable(&self) -> bool {
        !self.tools.is_empty() || !self.is_indexed()
    }

    pub(crate) fn provider(&self) -> &Arc<Member> {
        self.guided.as_ref().map_or(&self.own, |(_, server)| server)
    }

    /// The `SKILL` of `SKILL.TOOL`. Adding a guidance skill renames no tool.
    pub(crate) fn provider_name(&self) -> &str {
        self.guided.as_ref().map_or(&self.name, |(name, _)| name)
    }

    pub(crate) fn own(&self) -> &Arc<Member> {
        &self.own
    }

    /// The pinned tools, which the lazy surface also offers as MCP tools.
    #[doc(hidden)]
    pub fn pinned(&self) -> impl Iterator<Item = &Tool> {
        self.tools().iter().filter(|tool| any_matches(&self.provider().skill.policy().pin, &tool.name))
    }

    /// Applies the policy to a tool that may not be listed yet.
    pub(crate) fn refuse_if_filtered(&self, name: &str) -> Result<(), Error> {
        let bare = self.unqualified(name).unwrap_or(name);
        if self.provider().skill.policy().allows(bare)
            && self.filters.iter().all(|choice| choice.iter().any(|filter| filter.allows_name(bare)))
        {
            return Ok(());
        }
        Err(Error::hidden_tool(&self.name, name))
    }

    /// Whether a workspace or a grant leaves the tool `name` only as long as it is marked read-only.
    pub(crate) fn allows_only_if_read_only(&self, name: &str) -> bool {
        let bare = self.unqualified(name).unwrap_or(name);
        self.filters
            .iter()
            .any(|choice| choice.iter().filter(|filter| filter.allows_name(bare)).all(|filter| filter.read_only))
    }

    /// The `TOOL` of `SKILL.TOOL`, if `SKILL` is this one.
    pub(crate) fn unqualified<'a>(&self, name: &'a str) -> Option<&'a str> {
        self.names().find_map(|skill| name.strip_prefix(skill)?.strip_prefix('.'))
    }

    /// Each tool as `SKILL.TOOL`.
    pub(super) fn full_names(&self) -> impl Iterator<Item = String> {
        self.tools().iter().map(|tool| format!("{}.{}", self.provider_name(), tool.name))
    }

    pub(super) fn has_tool(&self, name: &str) -> bool {
        self.tools().iter().any(|tool| tool.name == name)
    }

    /// The tool called `name`, or `SKILL.name`, with the check for its arguments.
    pub(crate) fn tool(&self, name: &str) -> Result<(&Tool, &Checker), Error> {
        self.tool_among(self.tools(), name)
    }

    /// The tool that `call` names, with the checker of its arguments. A call through a plain gateway may name an
    /// app-only tool.
    pub(crate) fn tool_for(&self, call: &ToolCall) -> Result<(&Tool, &Checker), Error> {
        self.tool_among(if call.plain { &self.tools } else { self.tools() }, &call.tool)
    }

    /// `visible` is the beginning of `self.tools`.
    fn tool_among(&self, visible: &[Tool], name: &str) -> Result<(&Tool, &Checker), Error> {
        let bare = self.unqualified(name);
        let place = |tools: &[Tool]| {
            [Some(name), bare].into_iter().flatten().find_map(|name| {
                let by_alias = || tools.iter().position(|tool| aliases(tool).any(|alias| alias == name));
                tools.iter().position(|tool| tool.name == name).or_else(by_alias)
            })
        };
        if let Some(at) = place(visible) {
            return Ok((&self.tools[at], self.checkers[at].get_or_init(|| Checker::new(&self.tools[at]))));
        }
        let withheld = self.provider().skill.backing().withheld(bare.unwrap_or(name));
        if let Some(error) = withheld.filter(|_| self.refuse_if_filtered(name).is_ok()) {
            return Err(error);
        }
        let names: Vec<&str> = visible.iter().map(|tool| &*tool.name).collect();
        let hint = match nearest(name, names.iter().copied())
            .and_then(|near| self.tools.iter().find(|tool| tool.name == near))
        {
            Some(near) => format!(" Nothing was run. Did you mean `{}`?\n\n{}", near.name, render::signature(near)),
            None if names.is_empty() => " It has no tools at all.".to_owned(),
            None => format!(" Its tools: {}", shorten(&names.join(", "), 2000)),
        };
        let filtered = place(self.provider().skill.tools()).is_some() || self.workflow(name).is_some();
        Err(Error::UnknownTool { skill: self.name.clone(), tool: shorten(name, 200), hint, filtered })
    }

    /// Its `SKILL.md` without the index of tools, if it has such an index.
    pub(crate) async fn guidance(&self) -> Result<Option<String>, Error> {
        let skill = &self.own.skill;
        let path = SkillPath::skill_md();
        let head = match skill.manifest() {
            _ if self.rendered.is_none() => return Ok(None),
            Some(manifest) => {
                let verified = manifest.verify(&path, skill.read(&path).await?);
                String::from_utf8_lossy(&verified.map_err(|fault| Error::Changed { skill: self.name.clone(), fault })?)
                    .into_owned()
            }
            None => String::new(),
        };
        Ok(Some(render::guidance(&head, &self.view())))
    }

    /// A file of the manifest, checked against it.
    pub(crate) async fn read(&self, path: &SkillPath) -> Result<Verified, Error> {
        let bytes = match self.rendered.as_ref().and_then(|rendered| rendered.files.get(path)) {
            Some(text) => text.clone().into_bytes(),
            None => self.own.skill.read(path).await?,
        };
        self.manifest().verify(path, bytes).map_err(|fault| Error::Changed { skill: self.name.clone(), fault })
    }
}

impl std::fmt::Debug for Entry {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Entry").field("name", &self.name).field("origin", &self.origin()).finish_non_exhaustive()
    }
}
