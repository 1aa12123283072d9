//! The keys that frontmatter may have.

/// The fields that the format defines.
pub(crate) const KNOWN_KEYS: [&str; 6] =
    ["name", "description", "license", "compatibility", "metadata", "allowed-tools"];
