//! What each profile asks of a server.

use skillway::format::{Manifest, SKILL_MD, clash};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Profile {
    /// Every MUST and SHOULD that the Skills extension has for servers
    Spec,
    /// What OpenAI documents for importing skills into a plugin
    Openai,
    /// What Claude Code needs to load skills from an MCP server
    ClaudeCode,
}

/// Each check's id, its claim, and the initials of its profiles.
const CHECKS: [(&str, &str, &str); 36] = [
    ("extension", "MUST declare the extension", "soc"),
    ("resources", "MUST declare `resources`", "sc"),
    ("list", "MUST answer skills/list, to its last page", "soc"),
    ("result-type", "MUST mark each result complete", "s"),
    ("cache-hints", "MUST give ttlMs and cacheScope", "s"),
    ("entry-uri", "MUST name a skill by its SKILL.md, in a folder of its own valid name", "so"),
    ("entry-frontmatter", "MUST list frontmatter that keeps the format's rules", "so"),
    ("entry-resources", "MUST list files with SKILL.md among them, or say \"dynamic\"", "so"),
    ("entry-paths", "MUST list each file once, inside the skill's folder", "so"),
    ("entry-digests", "MUST give each file a SHA-256 digest and a size", "so"),
    ("content", "MUST serve each file with that digest and size", "so"),
    ("frontmatter", "MUST serve a SKILL.md with the listed frontmatter", "so"),
    ("complete", "MUST list every file of a skill", "s"),
    ("nested", "MUST list a nested skill's files in the outer skill too", "s"),
    ("get", "MUST give the same entry for skills/get", "s"),
    ("get-unlisted", "MUST answer skills/get for a skill that the listing omits", "s"),
    ("get-unknown", "MUST answer skills/get of an unknown URI with -32602", "s"),
    ("read-unknown", "MUST answer the read of an unknown file with -32602", "s"),
    ("directory", "MUST list each folder's children, if it declares directoryRead", "s"),
    ("directory-unknown", "MUST answer a directory read of anything else with -32602", "s"),
    ("internal-errors", "MUST answer an internal error with -32603", "s"),
    ("scheme", "SHOULD use the scheme skill://", "s"),
    ("segments", "SHOULD have valid URI segments before a skill's name", "s"),
    ("unique-names", "SHOULD give each skill a name of its own", "s"),
    ("limits", "SHOULD keep a skill to 512 files and 16 MiB", "s"),
    ("metadata", "SHOULD give a SKILL.md its media type, name and description", "s"),
    ("meta-prefix", "SHOULD put frontmatter in _meta only under the extension's prefix", "s"),
    ("error-messages", "SHOULD say in an error what its cause is", "s"),
    ("openai-counts", "At most 5 skills, each of at most 100 files", "o"),
    ("openai-pages", "At most 10 pages", "o"),
    (
        "openai-sizes",
        "At most 262,144 bytes of SKILL.md, 1,048,576 of another file, 5,242,880 of a skill, 8,388,608 in all",
        "o",
    ),
    ("openai-paths", "No two paths that differ only in letter case or encoding", "o"),
    ("openai-static", "No dynamic skill", "o"),
    ("claude-code-entries", "At most 100 entries", "c"),
    ("claude-code-pages", "At most 20 pages", "c"),
    ("claude-code-digest", "A top-level digest, where there is one, is that of SKILL.md", "c"),
];

impl Profile {
    pub fn id(self) -> &'static str {
        match self {
            Self::Spec => "spec",
            Self::Openai => "openai",
            Self::ClaudeCode => "claude-code",
        }
    }

    /// Where the profile's rules come from, and the month in which they were read.
    pub fn source(self) -> (&'static str, &'static str) {
        let source = match self {
            Self::Spec => "the Skills extension (SEP-2640), modelcontextprotocol/ext-skills at 2905a4c",
            Self::Openai => "OpenAI's documented limits for importing a snapshot into a plugin; no import was run",
            Self::ClaudeCode => "the gated loader of Claude Code 2.1.296, which was read and not run",
        };
        (source, "2026-12")
    }

    /// The id and the claim of each of its checks.
    pub fn checks(self) -> impl Iterator<Item = (&'static str, &'static str)> {
        CHECKS
            .into_iter()
            .filter(move |(_, _, profiles)| profiles.contains(&self.id()[..1]))
            .map(|(id, claim, _)| (id, claim))
    }
}

/// One thing that was seen: its check, and what is wrong with it, if anything is.
pub type Observation = (&'static str, Option<String>);

pub fn at_most(check: &'static str, limit: u64, actual: u64, what: impl std::fmt::Display) -> Observation {
    (check, (actual > limit).then(|| format!("{what}: {actual}, and the limit is {limit}")))
}

/// Checks a catalog of `count` skills against the limits of every profile. `manifests` are those of its skills that
/// could be read.
pub fn limits(manifests: &[&Manifest], count: usize) -> Vec<Observation> {
    let total = manifests.iter().fold(0_u64, |total, manifest| total.saturating_add(manifest.size()));
    let mut seen = vec![
        at_most("openai-counts", 5, count as u64, "skills"),
        at_most("claude-code-entries", 100, count as u64, "skills"),
        at_most("openai-sizes", 8_388_608, total, "bytes in all"),
    ];
    let mut names = std::collections::HashSet::new();
    for manifest in manifests {
        let name = manifest.frontmatter().name();
        let files = manifest.files();
        seen.push(("unique-names", (!names.insert(name)).then(|| format!("several skills are named `{name}`"))));
        seen.push((
            "limits",
            manifest.over_limit().map(|_| format!("`{name}` has {} files of {} bytes", files.len(), manifest.size())),
        ));
        seen.push(at_most("openai-counts", 100, files.len() as u64, format_args!("files of `{name}`")));
        seen.push(at_most("openai-sizes", 5_242_880, manifest.size(), format_args!("bytes of `{name}`")));
        for file in files {
            let limit = if file.path.as_str() == SKILL_MD { 262_144 } else { 1_048_576 };
            seen.push(at_most("openai-sizes", limit, file.size, format_args!("bytes of {name}/{}", file.path)));
        }
        seen.push((
            "openai-paths",
            clash(files.iter().map(|file| &file.path)).map(|[a, b]| format!("`{name}` has both {a} and {b}")),
        ));
    }
    seen
}
