//! A read-only MCP server for the files of one folder, on standard input and output.

use std::io::{self, Read};

use anyhow::Context;
use cap_std::fs::Dir;
use rmcp::handler::server::wrapper::Parameters;
use rmcp::schemars::{self, JsonSchema};
use rmcp::{ServerHandler, ServiceExt, tool, tool_handler, tool_router};
use serde::Deserialize;
use serde_json::json;

/// Bytes of a file that can be read.
const MAX_BYTES: u64 = 8 * 1024 * 1024;

#[derive(Deserialize, JsonSchema)]
struct Folder {
    #[serde(default = "top")]
    path: String,
}

#[derive(Deserialize, JsonSchema)]
struct File {
    path: String,
}

#[derive(Deserialize, JsonSchema)]
struct Lines {
    path: String,
    #[serde(default = "hundred")]
    max_lines: usize,
}

fn top() -> String {
    ".".to_owned()
}

fn hundred() -> usize {
    100
}

/// No path, and no link, leads out of a [`Dir`].
struct Files(Dir);

#[tool_router]
impl Files {
    #[tool(
        description = "Lists a folder. The names of folders end in `/`.",
        annotations(read_only_hint = true, open_world_hint = false)
    )]
    fn list_directory(&self, Parameters(Folder { path }): Parameters<Folder>) -> Result<String, String> {
        about(&path, || {
            let mut names = Vec::new();
            for entry in self.0.read_dir(&path)? {
                let entry = entry?;
                names.push(format!(
                    "{}{}",
                    entry.file_name().display(),
                    if entry.file_type()?.is_dir() { "/" } else { "" }
                ));
            }
            names.sort();
            Ok(if names.is_empty() { "The folder is empty.".to_owned() } else { names.join("\n") })
        })
    }

    #[tool(
        description = "Reads the first lines of a text file.",
        annotations(read_only_hint = true, open_world_hint = false)
    )]
    fn read_file(&self, Parameters(Lines { path, max_lines }): Parameters<Lines>) -> Result<String, String> {
        about(&path, || {
            let metadata = self.0.metadata(&path)?;
            if !metadata.is_file() {
                return Err(io::Error::other("it is not a file; try list_directory"));
            }
            if metadata.len() > MAX_BYTES {
                return Err(io::Error::other(format!("it has {} bytes, and the limit is {MAX_BYTES}", metadata.len())));
            }
            let text = io::read_to_string(self.0.open(&path)?.take(MAX_BYTES))?;
            let (shown, total): (String, _) =
                (text.split_inclusive('\n').take(max_lines).collect(), text.lines().count());
            Ok(if total > max_lines { format!("{shown}[{max_lines} of {total} lines]") } else { shown })
        })
    }

    #[tool(
        description = "Gives the kind, size and time of change of a file or folder.",
        annotations(read_only_hint = true, open_world_hint = false)
    )]
    fn file_info(&self, Parameters(File { path }): Parameters<File>) -> Result<String, String> {
        about(&path, || {
            let metadata = self.0.metadata(&path)?;
            let modified =
                metadata.modified()?.into_std().duration_since(std::time::UNIX_EPOCH).ok().map(|age| age.as_secs());
            let kind = if metadata.is_dir() { "folder" } else { "file" };
            Ok(json!({"path": path, "kind": kind, "bytes": metadata.len(), "modified_unix_seconds": modified})
                .to_string())
        })
    }
}

#[tool_handler(name = "files")]
impl ServerHandler for Files {}

/// Runs `work`, and names `path` in its error.
fn about(path: &str, work: impl FnOnce() -> io::Result<String>) -> Result<String, String> {
    work().map_err(|error| format!("{path}: {error}"))
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let folder = std::env::args_os().nth(1).context("usage: files-server FOLDER")?;
    let root = Dir::open_ambient_dir(&folder, cap_std::ambient_authority())
        .with_context(|| format!("cannot open {}", folder.display()))?;
    Files(root).serve(rmcp::transport::stdio()).await?.waiting().await?;
    Ok(())
}
