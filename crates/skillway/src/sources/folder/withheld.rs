//! The files of a skill's folder that are not served.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use wildmatch::WildMatch;

use super::listing::{Kind, Listing, is_dependency};
use crate::limits::MAX_FOLDER_DEPTH;

/// Names that often hold credentials or a person's own settings, in lower case.
const PRIVATE: &str = ".env* *.env .*.env.* .*secret* .*token* .*credential* .*password* .*passwd* .*auth* .*key .*keys .*cookie* \
    .*history .*.local .*.local.* .netrc .npmrc .yarnrc* .pypirc .pgpass .my.cnf .s3cfg .boto .dev.vars .mcp.json .gitconfig \
    .ssh .gnupg .aws .azure .gcloud .kube .docker .config .local .direnv .terraform .vercel .netlify .wrangler .idea .vscode \
    .claude* .codex .cursor .gemini .pi id_rsa id_dsa id_ecdsa id_ed25519 credentials.json token.json client_secret*.json \
    service?account*.json *.p12 *.pfx *key.pem";
/// Endings that mark a file as a pattern to fill in, as in `.env.example`.
const EXAMPLES: [&str; 4] = [".example", ".sample", ".template", ".dist"];

/// Whether `name` is left by a tool or by Skillway itself. Kubernetes keeps the real files of a mount under `..data`.
fn is_litter(name: &str) -> bool {
    // These spellings are `.git` to macOS or Windows, where git would run the commands in such a folder's config.
    let is_git_folder = name != ".git"
        && [".git", "git~1"].iter().any(|git| name.trim_end_matches(['.', ' ']).eq_ignore_ascii_case(git));
    name.starts_with("..")
        || name.starts_with("._")
        || name.starts_with(".skillway")
        || name.ends_with(".swp")
        || [".DS_Store", ".results"].contains(&name)
        || is_git_folder
}

fn looks_private(name: &str) -> bool {
    static PATTERNS: LazyLock<Vec<WildMatch>> = LazyLock::new(|| PRIVATE.split(' ').map(WildMatch::new).collect());
    let name = name.to_lowercase();
    // Most names are settled here, without a pattern.
    let may_match = name.starts_with('.')
        || name.starts_with("id_")
        || [".env", ".json", ".p12", ".pfx", ".pem"].iter().any(|ending| name.ends_with(ending));
    may_match
        && !EXAMPLES.iter().any(|ending| name.ends_with(ending))
        && PATTERNS.iter().any(|pattern| pattern.matches(&name))
}

/// Whether a file or folder of this name is left out. What a repository or a site has published is no secret.
pub(super) fn is_withheld(name: &OsStr, is_published: bool) -> bool {
    let text = name.to_string_lossy();
    is_dependency(name) || is_litter(&text) || (!is_published && looks_private(&text))
}

/// What the local skill in `folder` has and does not serve, relative to it. It blocks.
pub fn withheld_in(folder: &Path) -> Vec<PathBuf> {
    let mut withheld = Vec::new();
    let mut pending = vec![PathBuf::new()];
    while let Some(relative) = pending.pop() {
        let Ok(listing) = Listing::of(&folder.join(&relative)) else { continue };
        if listing.is_dependency && relative != Path::new("") {
            withheld.push(relative);
            continue;
        }
        for item in listing.items.iter().filter(|item| !is_litter(&item.name.to_string_lossy())) {
            if is_withheld(&item.name, false) {
                withheld.push(relative.join(&item.name));
            } else if matches!(item.kind, Kind::Folder(_)) && relative.iter().count() < MAX_FOLDER_DEPTH {
                pending.push(relative.join(&item.name));
            }
        }
    }
    withheld.sort();
    withheld
}
