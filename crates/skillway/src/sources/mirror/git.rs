//! A repository's tree, through the git program. It is never checked out, so none of its
//! attributes, hooks or links take effect.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use skillway_format::{Document, Problem, SKILL_MD, SkillPath, clash, slug};
use tokio::io::AsyncReadExt;

use super::archive::Unpacker;
use super::store::{Fetched, State, Update, Validators};
use crate::limits::{MAX_MIRROR_BYTES, MAX_MIRROR_FILES};
use crate::sys::blocking::blocking;
use crate::sys::masking::Secrets;
use crate::{Environment, shorten};

/// How long one git command may take.
const PATIENCE: Duration = Duration::from_secs(5 * 60);
/// These would lead git to the repository that we were started in.
const REPOSITORY_VARIABLES: [&str; 6] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR", "GIT_NAMESPACE"];

/// A git repository that holds skills.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct GitSource {
    /// Its URL or its full path. It may hold `${VARIABLES}`.
    pub url: String,
    /// A branch, a tag or a commit; the default branch if absent.
    pub rev: Option<String>,
    /// The folder in it that holds the skills; all of it if absent.
    pub subdir: Option<String>,
}

/// The URL may hold a secret, so it is not shown.
impl std::fmt::Debug for GitSource {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("GitSource").finish_non_exhaustive()
    }
}

/// An empty repository whose `origin` is the source.
struct Git<'a> {
    folder: &'a Path,
    url: String,
    environment: &'a Environment,
    secrets: Secrets,
}

impl Git<'_> {
    async fn run(&self, args: &[&str]) -> Result<Vec<u8>, String> {
        let program = which::which_in("git", self.environment.get("PATH"), self.folder);
        let mut git = tokio::process::Command::new(program.map_err(|_| "the program git is not on PATH; install it")?);
        let inherited =
            self.environment.iter().filter(|(name, _)| !REPOSITORY_VARIABLES.iter().any(|other| name == other));
        git.env_clear().envs(inherited).env("GIT_DIR", self.folder).current_dir(self.folder);
        git.envs([("GIT_TERMINAL_PROMPT", "0"), ("GIT_ALLOW_PROTOCOL", "file:git:http:https:ssh")]);
        // In a variable, the URL is in no command line of ours.
        let at =
            self.environment.get("GIT_CONFIG_COUNT").and_then(|count| count.to_str()?.parse::<u16>().ok()).unwrap_or(0);
        git.env(format!("GIT_CONFIG_KEY_{at}"), "remote.origin.url").env(format!("GIT_CONFIG_VALUE_{at}"), &self.url);
        git.env("GIT_CONFIG_COUNT", (u32::from(at) + 1).to_string()).args([
            "-c",
            "gc.auto=0",
            "-c",
            "maintenance.auto=false",
        ]);
        git.args(args).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);

        let ran = async {
            let mut child = git.spawn()?;
            let mut output = Vec::new();
            let stdout = child.stdout.take().ok_or(std::io::ErrorKind::BrokenPipe)?;
            // A longer archive is cut here, and refused when it is unpacked.
            let read = async { stdout.take(2 * MAX_MIRROR_BYTES).read_to_end(&mut output).await };
            let (_, ended) = tokio::try_join!(read, child.wait_with_output())?;
            std::io::Result::Ok((
                ended.status.success() || output.len() as u64 > MAX_MIRROR_BYTES,
                output,
                ended.stderr,
            ))
        };
        match tokio::time::timeout(PATIENCE, ran).await {
            Ok(Ok((true, output, _))) => Ok(output),
            Ok(Ok((false, _, said))) => {
                Err(format!("git says: {}", shorten(&self.secrets.mask(&String::from_utf8_lossy(&said)), 400)))
            }
            Ok(Err(error)) => Err(format!("git cannot be run: {error}")),
            Err(_) => Err(format!("git did not finish within {PATIENCE:?}")),
        }
    }
}

impl GitSource {
    /// The whole repository at `url`, on its default branch.
    pub fn new(url: impl Into<String>) -> Self {
        Self { url: url.into(), ..Self::default() }
    }

    pub(super) async fn fetch(&self, state: &State, environment: &Environment) -> Result<Update, String> {
        let mut secrets = Secrets::default();
        let url =
            environment.expand_noting(&environment.with_home(&self.url), &mut |name, value| secrets.note(name, value));
        let url = url.map_err(|error| format!("in `git`, {error}"))?;
        secrets.note_if_named("", &url);
        let rev = self.rev.as_deref().unwrap_or("HEAD");
        if rev.is_empty() || rev.starts_with(['-', '+']) || rev.contains([':', '*', '^', '~', ' ']) {
            return Err("its `rev` must be a branch, a tag or a commit".to_owned());
        }
        let subdir = self
            .subdir
            .as_deref()
            .map(|path| path.replace('\\', "/"))
            .filter(|path| !path.trim_matches(['/', '.']).is_empty());
        let subdir = subdir
            .map(|path| SkillPath::new(path.trim_start_matches('/')))
            .transpose()
            .map_err(|error| format!("in `subdir`, {error}"))?;
        let is_hash = rev.len() >= 7 && rev.bytes().all(|c| c.is_ascii_hexdigit());
        let kept = || Update {
            items: state.items.keys().map(|name| (name.clone(), Fetched::Kept)).collect(),
            ..Update::default()
        };
        if is_hash && rev.len() >= 40 && state.is_whole {
            return Ok(kept());
        }

        let scratch = tempfile::tempdir().map_err(|error| format!("there is no temporary folder: {error}"))?;
        let git = Git { folder: scratch.path(), url, environment, secrets };
        git.run(&["init", "--bare", "--quiet", "--template="]).await?;
        let refs = String::from_utf8_lossy(&git.run(&["ls-remote", "origin", rev]).await?).into_owned();
        let validators = Validators::from([("refs".to_owned(), refs.clone())]);
        if state.items.values().any(|item| item.validators == validators) {
            return Ok(kept());
        } else if refs.is_empty() && !is_hash {
            return Err(format!("it has no branch or tag `{rev}`; correct its `rev`"));
        }
        let mut commit = "FETCH_HEAD";
        if let Err(reason) = git.run(&["fetch", "--quiet", "--no-tags", "--depth=1", "origin", rev]).await {
            // Not every server gives out a commit by its hash, and none by a short one.
            is_hash.then_some(()).ok_or(reason)?;
            git.run(&["fetch", "--quiet", "--tags", "origin", "+refs/heads/*:refs/remotes/origin/*"]).await?;
            commit = rev;
        }
        let as_stored = b"* -export-ignore -export-subst -text -eol -filter -ident -working-tree-encoding\n";
        crate::write_atomically(&scratch.path().join("info/attributes"), as_stored)
            .map_err(|error| error.to_string())?;
        let tree = format!("{commit}:{}", subdir.as_ref().map_or("", SkillPath::as_str));
        let archive = git
            .run(&["archive", "--format=tar", &tree])
            .await
            .map_err(|reason| format!("{reason}; check its `rev` and `subdir`"))?;
        let last = subdir.as_ref().map_or(git.url.trim_end_matches('/').trim_end_matches(".git"), SkillPath::as_str);
        let last = slug(last.rsplit(['/', ':', '\\']).next().unwrap_or(last)).unwrap_or_else(|| "skill".to_owned());
        blocking(move || unpack(&archive, last, validators)).await
    }
}

fn unpack(archive: &[u8], folder: String, validators: Validators) -> Result<Update, String> {
    let unpacked = Unpacker::new(MAX_MIRROR_FILES, MAX_MIRROR_BYTES).tar(archive);
    let (mut files, outside) = unpacked.map_err(|reason| format!("{reason}; `subdir` takes a part of it"))?;
    let left_out = |path: &SkillPath, cause: &str| {
        Problem::warning("source-file", format!("`{}` {cause}, and is left out", shorten(path.as_str(), 200)))
    };
    let mut faults: Vec<Problem> =
        outside.iter().take(100).map(|path| left_out(path, "is a link that leads outside")).collect();
    while let Some(later) = clash(files.keys()).map(|[_, later]| later.clone()) {
        faults.push(left_out(&later, "differs from another path only in letter case"));
        files.remove(&later);
        if faults.len() > 120 {
            return Err("too many of its paths differ only in letter case; `subdir` takes a part of it".to_owned());
        }
    }
    // A repository that is one skill is seldom named after it.
    let own = files.get(SKILL_MD).and_then(|file| Document::load(&file.bytes, &folder).ok());
    let folder = own.map_or(folder, |document| document.frontmatter().name().to_owned());
    Ok(Update { items: [(folder, Fetched::New(validators, files))].into(), faults, fresh_for: None })
}
