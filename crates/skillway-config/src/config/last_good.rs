//! Keeping one entry as it last was without a fault, while the rest of a changed config is taken.

use skillway::format::Problem;

use super::{Config, Server};

const SECTIONS: [&str; 6] = ["servers.", "skills.", "packages.", "secrets.", "workspaces.", "agents."];

impl Config {
    /// Puts what `old` has for the entry with this `fault` in place of what this config has. Returns false if the fault is
    /// not that of one entry.
    pub fn restore_entry(&mut self, old: &Self, fault: &Problem) -> bool {
        let is_about = |section: &str, name: &str| fault.is_about(&format!("{section}.{name}"));
        let is_affected = |server: &Server| {
            is_about("servers", &server.upstream.name)
                || server.package.as_ref().is_some_and(|package| is_about("packages", package))
                || server.upstream.secrets.iter().any(|secret| is_about("secrets", &secret.name))
        };
        for server in old.servers.iter().filter(|server| is_affected(server)) {
            match self.servers.iter_mut().find(|new| new.upstream.name == server.upstream.name) {
                Some(new) => new.clone_from(server),
                None if fault.is_about("secrets") => {}
                None => self.servers.push(server.clone()),
            }
        }
        // A new server with a misspelt key has no good form to go back to.
        let is_known = |server: &Server| old.servers.iter().any(|known| known.upstream.name == server.upstream.name);
        self.servers.retain(|server| is_known(server) || !is_affected(server));

        let is_source = |name: &str| is_about("skills", name) || is_about("packages", name);
        self.folders.retain(|(name, _)| !is_source(name));
        self.folders.extend(old.folders.iter().filter(|(name, _)| is_source(name)).cloned());

        let broken = self.broken.iter().position(|(_, problem)| problem == fault);
        if let Some(at) = broken
            && let Some(workspace) = old.workspaces.iter().find(|workspace| workspace.name == self.broken[at].0)
        {
            self.broken.remove(at);
            self.workspaces.push(workspace.clone());
        }
        fault.subject.as_deref().is_some_and(|subject| SECTIONS.iter().any(|section| subject.starts_with(section)))
    }
}
