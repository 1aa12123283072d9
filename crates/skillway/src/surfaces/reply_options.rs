//! The options on how skills and their files reach a model, which the surfaces share.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rmcp::model::ContentBlock;
use skillway_format::{SkillPath, body};

use crate::Entry;
use crate::limits::{MAX_FAST_PATH_CHARS, MAX_INLINE_BINARY_BYTES, MAX_INLINE_IMAGE_BYTES};
use crate::text::is_longer;

#[derive(Clone, Copy)]
pub(crate) struct ReplyOptions {
    pub max_inline_binary_bytes: usize,
    pub vision: bool,
    pub max_inline_image_bytes: usize,
    pub fast_path: bool,
}

impl Default for ReplyOptions {
    fn default() -> Self {
        Self {
            max_inline_binary_bytes: MAX_INLINE_BINARY_BYTES,
            vision: false,
            max_inline_image_bytes: MAX_INLINE_IMAGE_BYTES,
            fast_path: false,
        }
    }
}

impl ReplyOptions {
    /// A file as an image, if the model is to see it. Its first bytes decide, since model APIs
    /// refuse a whole request for one image that is not what it is said to be.
    pub fn image(&self, bytes: &[u8]) -> Option<ContentBlock> {
        let kind = match bytes {
            [0x89, b'P', b'N', b'G', b'\r', b'\n', 0x1a, b'\n', ..] => "image/png",
            [0xff, 0xd8, 0xff, ..] => "image/jpeg",
            [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => "image/gif",
            [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => "image/webp",
            _ => return None,
        };
        let is_shown = self.vision && bytes.len() <= self.max_inline_image_bytes;
        is_shown.then(|| ContentBlock::image(BASE64_STANDARD.encode(bytes), kind))
    }

    /// The only one of `skills`, for a prompt, if it is short enough to spare the model a turn.
    pub async fn lone_skill<'a>(&self, mut skills: impl Iterator<Item = &'a Arc<Entry>>) -> Option<String> {
        let entry = skills.next().filter(|_| self.fast_path)?;
        // A published skill is read only after its approval is checked.
        if skills.next().is_some() || entry.publication().is_some() || !entry.is_indexed() {
            return None;
        }
        let text = as_unix_text(&entry.read(&SkillPath::skill_md()).await.ok()?);
        let name = entry.name();
        let body = body(&text);
        (!is_longer(body, MAX_FAST_PATH_CHARS)).then(|| {
            format!("There is one skill, `{name}`, and these are its whole instructions:\n\n<skill id=\"{name}\">\n{body}\n</skill>")
        })
    }
}

pub(crate) fn as_unix_text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).replace("\r\n", "\n")
}
