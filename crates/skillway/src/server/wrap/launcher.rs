//! The command that starts a wrapped server: as the agent gave it, with its secrets and in its sandbox.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use tokio::process::Command;

use super::{StartReader, StartRules};
use crate::sys::secret_command;
use crate::sys::variables::Environment;

pub(super) struct Launcher {
    pub program: PathBuf,
    pub name_as_given: OsString,
    pub args: Vec<OsString>,
    pub environment: Environment,
    pub read_rules: StartReader,
    /// The name and the folder under which the running server is announced to other processes.
    pub skill: String,
    pub cache: Option<PathBuf>,
}

pub(super) struct Prepared {
    pub command: Command,
    pub is_confined: bool,
    /// The outputs of the secrets' commands.
    pub secrets: Vec<String>,
}

impl Launcher {
    pub async fn prepare(&mut self) -> Result<Prepared, String> {
        let StartRules { sandbox, secrets, secret_variables } = (self.read_rules)()?;
        let reference = |name: &str| format!("${{{name}}}");
        let texts =
            || self.args.iter().chain(self.environment.iter().map(|(_, value)| value)).filter_map(|text| text.to_str());
        let is_needed =
            |name: &String| secret_variables.contains(name) || texts().any(|text| text.contains(&reference(name)));
        let needed: Vec<_> = secrets.iter().filter(|secret| is_needed(&secret.name)).collect();
        let values = secret_command::run_all(needed, &self.environment).await?;
        let filled = |text: &OsStr| match text.to_str() {
            Some(text) => {
                values.iter().fold(text.to_owned(), |text, (name, value)| text.replace(&reference(name), value)).into()
            }
            None => text.to_owned(),
        };

        let mut command = Command::new(&self.program);
        command.args(self.args.iter().map(|arg| filled(arg))).env_clear();
        command.envs(self.environment.iter().map(|(name, value)| (name, filled(value))));
        command.envs(values.iter().filter(|(name, _)| secret_variables.iter().any(|own| own == name)).cloned());
        Ok(Prepared {
            is_confined: sandbox.is_some(),
            command: if let Some(sandbox) = sandbox { sandbox.confine(&command)? } else { command },
            secrets: values.into_iter().map(|(_, value)| value).collect(),
        })
    }
}
