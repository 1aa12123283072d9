//! A `trust` block: a publisher's Ed25519 signature over all of a skill's files, and pins.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::io::Read;
use std::path::Path;

use aws_lc_rs::signature::{ED25519, UnparsedPublicKey};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use itertools::Itertools;
use serde_json::{Value, json};
use skillway::format::limits::{MAX_SKILL_BYTES, MAX_SKILL_FILES};
use skillway::format::{Digest, Document, Manifest, Problem, SKILL_MD};

use super::Part;

pub(super) const KEYS: [&str; 7] =
    ["origin", "trusted_keys", "require_signature", "revision", "version", "key_id", "signature"];

#[derive(Clone)]
pub struct Trust {
    origin: String,
    revision: Option<String>,
    version: Option<String>,
    /// The trusted key, and the signature.
    proof: Option<(Vec<u8>, Vec<u8>)>,
}

/// Compact JSON in ASCII, which is what is hashed and signed.
fn canonical(value: &Value) -> String {
    value.to_string().encode_utf16().fold(String::new(), |mut text, unit| {
        match u8::try_from(unit) {
            Ok(byte @ ..0x7f) => text.push(byte.into()),
            _ => _ = write!(text, "\\u{unit:04x}"),
        }
        text
    })
}

/// Every file as it is on disk, with those that are never served.
fn snapshot(folder: &Path) -> Result<BTreeMap<String, Vec<u8>>, String> {
    let mut files = BTreeMap::new();
    let mut room = MAX_SKILL_BYTES;
    for found in walkdir::WalkDir::new(folder) {
        let found = found.map_err(|error| error.to_string())?;
        let mut parts = found.path().strip_prefix(folder).into_iter().flatten().map(|part| part.to_string_lossy());
        let path = parts.join("/");
        if found.file_type().is_dir() || found.depth() == 0 {
            continue;
        } else if !found.file_type().is_file() {
            return Err(format!("`{path}` is a link or a device, which cannot be signed"));
        }
        let mut bytes = Vec::new();
        let read = std::fs::File::open(found.path()).and_then(|file| file.take(room + 1).read_to_end(&mut bytes));
        let size = read.map_err(|error| format!("`{path}` cannot be read: {error}"))? as u64;
        room = room.checked_sub(size).filter(|_| files.len() < MAX_SKILL_FILES).ok_or_else(|| {
            format!("it has more than the limit of {MAX_SKILL_FILES} files or {MAX_SKILL_BYTES} bytes")
        })?;
        files.insert(path, bytes);
    }
    Ok(files)
}

impl Trust {
    pub(super) fn read(block: &Part) -> Result<Self, Problem> {
        let decode =
            |key: &str, text: &str| BASE64_STANDARD.decode(text.trim()).map_err(|_| block.fault(key, "must be base64"));
        let keys: BTreeMap<String, String> = block.get("trusted_keys", "an object of base64 keys")?.unwrap_or_default();
        let proof = match block.text("signature")? {
            Some(signature) => {
                let key = keys.get(&block.text("key_id")?.unwrap_or_default());
                let key = key.ok_or_else(|| block.fault("key_id", "is not among `trusted_keys`"))?;
                Some((decode("trusted_keys", key)?, decode("signature", &signature)?))
            }
            None if block.get("require_signature", "true or false")? == Some(false) => None,
            None => return Err(block.fault("signature", "is missing; give it, or set `require_signature` to false")),
        };
        Ok(Self {
            origin: block.required("origin")?,
            revision: block.text("revision")?,
            version: block.text("version")?,
            proof,
        })
    }

    /// Whether the files in `folder` are the signed ones, and `served` lists only those. It blocks.
    pub fn verify(&self, id: &str, folder: &Path, served: &Manifest) -> Result<(), String> {
        let files = snapshot(folder)?;
        let listed: Vec<Value> =
            files.iter().map(|(path, bytes)| json!([path, bytes.len(), Digest::of(bytes).to_string()])).collect();
        let revision = Digest::of(canonical(&listed.into())).to_string();
        let version = served.frontmatter().fields().get("version");
        if self.revision.as_ref().is_some_and(|pinned| *pinned != revision) {
            return Err(format!("its revision is {revision}, not the pinned one"));
        } else if self.version.as_ref().is_some_and(|pinned| version.is_none_or(|version| version != pinned)) {
            return Err(format!("its version is {}, not the pinned one", json!(version)));
        }
        // The keys are in sorted order.
        let signed = json!({"contract": "agentskills-snapshot-v1", "origin": self.origin, "revision": revision, "skillId": id, "version": version});
        if let Some((key, signature)) = &self.proof
            && UnparsedPublicKey::new(&ED25519, key).verify(canonical(&signed).as_bytes(), signature).is_err()
        {
            return Err("its signature does not match these files; get them again from their publisher".to_owned());
        }
        let corrected =
            files.get(SKILL_MD).and_then(|bytes| Some(Digest::of(Document::load(bytes, id).ok()?.corrected()?)));
        let stray = served.files().iter().find(|file| {
            let path = file.path.as_str();
            corrected.filter(|_| path == SKILL_MD).or(files.get(path).map(Digest::of)) != Some(file.digest)
        });
        stray.map_or(Ok(()), |file| Err(format!("`{}` changed while it was being verified", file.path)))
    }
}
