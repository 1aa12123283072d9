//! Running one of an active skill's files: without a shell, for a bounded time, with bounded output.

use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use serde::Deserialize;
use serde_json::json;
use skillway::internal::{ProcessTree, shorten};
use skillway::limits::PREVIEW_CHARS;
use skillway::{CallToolResult, Catalog, Content, ContentBlock, Entry, Hub, JsonObject, Tool};
use skillway_config::Invocation;
use skillway_config::document::as_plain_text;
use tokio::io::{AsyncRead, AsyncReadExt};

pub const TOOL: &str = "run_script";
/// Bytes that are kept of each of its two outputs.
const MAX_OUTPUT: usize = PREVIEW_CHARS - 100;
/// For a file without a `#!` line: the programs that run it, the usual one first.
const INTERPRETERS: [(&[&str], &[&str]); 6] = [
    (&["py"], &["python3", "python"]),
    (&["js", "mjs", "cjs"], &["node"]),
    (&["sh", "bash"], &["bash", "sh"]),
    (&["rb"], &["ruby"]),
    (&["pl"], &["perl"]),
    (&["ps1"], &["pwsh"]),
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments {
    skill: String,
    path: String,
    args: Option<Vec<serde_json::Value>>,
}

pub struct Script {
    pub skill: String,
    file: PathBuf,
    /// The programs that may run it, the preferred one first. `options` go before the file, and `args` after it.
    programs: Vec<String>,
    options: Vec<String>,
    args: Vec<String>,
}

fn interpreters(path: &str) -> &'static [&'static str] {
    let extension = path.rsplit_once('.').unwrap_or_default().1.to_lowercase();
    INTERPRETERS.iter().find(|(extensions, _)| extensions.contains(&&*extension)).map_or(&[], |(_, programs)| programs)
}

/// Whether `entry` has files that can be run. A published skill never has, since it has no folder here.
fn has_scripts(entry: &Entry) -> bool {
    let is_script = |path: &str| path.starts_with("scripts/") || !interpreters(path).is_empty();
    entry.origin().folder().is_some() && entry.manifest().files().iter().any(|file| is_script(file.path.as_str()))
}

/// The tool, while any of the `active` skills has scripts.
pub fn definition(catalog: &Catalog, active: &[String]) -> Option<Tool> {
    let skills: Vec<&String> =
        active.iter().filter(|name| catalog.get(name).is_some_and(|entry| has_scripts(entry))).collect();
    let properties = json!({
        "skill": {"type": "string", "enum": skills},
        "path": {"type": "string", "description": "Within the skill, such as scripts/fill.py"},
        "args": {"type": "array", "items": {"type": "string"}},
    });
    let schema = json!({"type": "object", "properties": properties, "required": ["skill", "path"]});
    let description = "Run one of an active skill's scripts in the user's working folder. There is no shell: give each argument by itself.";
    Some(Tool::new(TOOL, description, schema.as_object()?.clone())).filter(|_| !skills.is_empty())
}

/// Keeps the first bytes in `kept`, and counts all, so that the script never waits on a full pipe.
async fn drain(pipe: Option<impl AsyncRead + Unpin>, (kept, total): &mut (Vec<u8>, usize)) {
    let (Some(mut pipe), mut buffer) = (pipe, vec![0; 64 * 1024]) else { return };
    while let Ok(length @ 1..) = pipe.read(&mut buffer).await {
        kept.extend(&buffer[..length.min(MAX_OUTPUT - kept.len())]);
        *total += length;
    }
}

impl Script {
    /// Only a file of the skill's manifest can be found.
    pub async fn find(hub: &Hub, active: &[String], arguments: &JsonObject) -> Result<Self, String> {
        let Arguments { skill, path, args } =
            Arguments::deserialize(arguments).map_err(|fault| format!("Nothing was run: {fault}."))?;
        let entry = hub.find(&skill).await.map_err(|error| error.to_string())?;
        let folder =
            entry.origin().folder().filter(|_| has_scripts(&entry) && active.iter().any(|name| name == entry.name()));
        let folder = folder
            .ok_or_else(|| format!("`{}` is not an active skill with scripts, so nothing was run.", entry.name()))?;
        // Activation tells the model the folder, so it may give the whole path.
        let within = std::path::Path::new(&path)
            .strip_prefix(folder)
            .map_or(path.clone(), |rest| rest.to_string_lossy().into_owned());
        let unfit =
            || format!("`{}` is not a script: it has no `#!` line and no known extension.", shorten(&path, 200));
        if within.contains(':') {
            return Err(unfit());
        }
        let Content::File(path, bytes) = hub.read(entry.name(), &within).await.map_err(|error| error.to_string())?
        else {
            return Err(unfit());
        };

        let first = String::from_utf8_lossy(bytes.split(|byte| *byte == b'\n').next().unwrap_or_default());
        let words = first.trim_start_matches('\u{feff}').strip_prefix("#!").unwrap_or_default().split_whitespace();
        let mut words = words.skip_while(|word| word.ends_with("/env") || *word == "-S" || word.contains('='));
        // The named program may be elsewhere on this machine than on the author's.
        let named =
            words.next().into_iter().flat_map(|program| [program, program.rsplit('/').next().unwrap_or(program)]);
        let options: Vec<String> = words.map(str::to_owned).collect();
        // The options on a `#!` line are for that program alone. Another one might take them for a file to run.
        let usual = interpreters(path.as_str()).iter().copied().filter(|_| options.is_empty());
        let programs: Vec<String> = named.chain(usual).map(str::to_owned).collect();
        let args = args.into_iter().flatten().map(|word| as_plain_text(&word));
        let skill = entry.name().to_owned();
        let file = folder.join(path.as_str());
        if programs.is_empty() {
            Err(unfit())
        } else {
            Ok(Self { skill, file, programs, options, args: args.collect() })
        }
    }

    pub async fn run(self, invocation: &Invocation, limit: Duration) -> Result<CallToolResult, String> {
        let mut found = self
            .programs
            .iter()
            .flat_map(|name| which::which_in(name, invocation.environment.get("PATH"), &invocation.here));
        let program =
            found.next().ok_or_else(|| format!("The script needs `{}`, which is not installed.", self.programs[0]))?;
        let mut command = tokio::process::Command::new(program);
        command.args(&self.options).arg(&self.file).args(&self.args).current_dir(&invocation.here);
        command
            .env_clear()
            .envs(invocation.environment.basic())
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut tree = ProcessTree::spawn(command).map_err(|error| format!("The script cannot be started: {error}"))?;
        let (_, stdout, stderr) = tree.take_pipes();
        let mut out = Default::default();
        let mut err = Default::default();
        let ending = async {
            let status = tokio::time::timeout(limit, tree.wait()).await;
            // A process that it left running would keep the pipes open.
            tree.end(Duration::ZERO).await;
            status
        };
        let draining =
            tokio::time::timeout(limit, async { tokio::join!(drain(stdout, &mut out), drain(stderr, &mut err)) });
        let (ran, _) = tokio::join!(ending, draining);
        let mut text = match &ran {
            Ok(Ok(status)) => format!("The script ended with {status}."),
            Ok(Err(error)) => format!("The script's end is not known: {error}"),
            Err(_) => format!("The script was stopped at the limit of {limit:?}."),
        };
        for (name, (kept, total)) in [("stdout", out), ("stderr", err)].into_iter().filter(|(_, (_, total))| *total > 0)
        {
            let cut =
                if total > kept.len() { format!(", the first {} of {total} bytes", kept.len()) } else { String::new() };
            text += &format!("\n[{name}{cut}]\n{}", String::from_utf8_lossy(&kept).trim_end());
        }
        let blocks = vec![ContentBlock::text(text)];
        Ok(if matches!(ran, Ok(Ok(status)) if status.success()) {
            CallToolResult::success(blocks)
        } else {
            CallToolResult::error(blocks)
        })
    }
}
