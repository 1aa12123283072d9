//! Running the git program, in an empty repository of our own.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::limits::MAX_MIRROR_BYTES;
use crate::sys::masking::Secrets;
use crate::sys::network::is_loopback;
use crate::{Environment, shorten};

/// How long one git command may take.
const PATIENCE: Duration = Duration::from_secs(5 * 60);

/// These would lead git to the repository that we were started in.
const REPOSITORY_VARIABLES: [&str; 6] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR", "GIT_NAMESPACE"];

/// An empty repository whose `origin` is the source.
pub(super) struct Git<'a> {
    pub folder: &'a Path,
    pub url: String,
    pub environment: &'a Environment,
    pub secrets: Secrets,
}

impl Git<'_> {
    pub async fn run(&self, args: &[&str]) -> Result<Vec<u8>, String> {
        self.run_with_input(args, b"").await
    }

    /// `input` must be short enough for a pipe to hold.
    pub async fn run_with_input(&self, args: &[&str], input: &[u8]) -> Result<Vec<u8>, String> {
        let program = which::which_in("git", self.environment.get("PATH"), self.folder);
        let mut git = tokio::process::Command::new(program.map_err(|_| "the program git is not on PATH; install it")?);
        let inherited =
            self.environment.iter().filter(|(name, _)| !REPOSITORY_VARIABLES.iter().any(|other| name == other));
        git.env_clear().envs(inherited).env("GIT_DIR", self.folder).current_dir(self.folder);
        git.envs([("GIT_TERMINAL_PROMPT", "0"), ("GIT_ALLOW_PROTOCOL", "file:git:http:https:ssh")]);
        git.env("GIT_LITERAL_PATHSPECS", "1");
        if self.url.parse().is_ok_and(|url| is_loopback(&url)) {
            git.envs([("NO_PROXY", "*"), ("no_proxy", "*")]);
        }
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
        git.args(args).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);

        let ran = async {
            let mut child = git.spawn()?;
            if let Some(mut stdin) = child.stdin.take() {
                _ = stdin.write_all(input).await;
            }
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
