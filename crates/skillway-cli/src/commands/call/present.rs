//! A result for a shell: text within the limit, and files in place of everything else.

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use base64::Engine;
use itertools::Itertools;
use serde_json::{Value, json};
use skillway::ContentBlock;
use skillway::internal::Preview;
use skillway::limits::MAX_REPLY_CHARS;
use skillway_app::report::harmless;
use skillway_config::Invocation;

/// How long a result's file is kept, and how many bytes all of them may have.
const KEPT: Duration = Duration::from_secs(24 * 60 * 60);
const MAX_KEPT_BYTES: u64 = 512 * 1024 * 1024;

/// Files of one result whose paths are printed.
const MAX_FILES_NAMED: usize = 50;

pub fn result(
    invocation: &Invocation,
    blocks: &[ContentBlock],
    structured: Option<&Value>,
    full: bool,
) -> io::Result<()> {
    let mut texts = Vec::new();
    let mut files = Vec::new();
    for block in blocks {
        let mut block = json!(block);
        let part = if block["type"] == "resource" { block["resource"].take() } else { block };
        match (part["text"].as_str(), part["data"].as_str().or(part["blob"].as_str())) {
            (Some(text), _) => texts.push(text.to_owned()),
            (None, Some(data)) => {
                files.push(binary(invocation, data, part["mimeType"].as_str().unwrap_or("application/octet-stream")))
            }
            (None, None) => texts.push(format!(
                "[link: {}] {}",
                part["uri"].as_str().unwrap_or_default(),
                part["name"].as_str().unwrap_or_default()
            )),
        }
    }
    if files.len() > MAX_FILES_NAMED && !full {
        let all = files.join("\n");
        files.truncate(MAX_FILES_NAMED);
        files.extend(
            keep(invocation, all.as_bytes(), "txt")
                .map(|path| format!("[There are more. All are named in {}]", path.display())),
        );
    }
    texts.extend(structured.filter(|structured| !repeats(structured, &texts, &json!(blocks))).map(Value::to_string));

    let mut text = texts.join("\n");
    if let Some(Preview { head, shown, total }) =
        (!full).then(|| Preview::of(&text)).filter(|preview| preview.total > MAX_REPLY_CHARS)
    {
        let whole = match keep(invocation, text.as_bytes(), "txt") {
            Ok(path) => format!("The whole is in {}", path.display()),
            Err(error) => format!("The whole cannot be saved ({error}); `--full` before the skill's name prints it"),
        };
        text = format!("{head}\n[The first {shown} of {total} characters. {whole}]");
    }
    for line in Some(text).filter(|text| !text.is_empty()).into_iter().chain(files) {
        let line = if io::stdout().is_terminal() { harmless(&line) } else { line };
        writeln!(io::stdout(), "{}", line.strip_suffix('\n').unwrap_or(&line))?;
    }
    Ok(())
}

/// Whether `structured` only repeats the blocks. Servers must send both forms, and some make one by wrapping the other
/// in an object.
fn repeats(structured: &Value, texts: &[String], blocks: &Value) -> bool {
    let unwrapped = structured.as_object().filter(|fields| fields.len() == 1).and_then(|fields| fields.values().next());
    let is_said = |value: &Value| {
        value == blocks
            || texts
                .iter()
                .any(|text| value == text || serde_json::from_str::<Value>(text).is_ok_and(|said| said == *value))
    };
    is_said(structured) || unwrapped.is_some_and(is_said)
}

/// The line that stands for some binary data.
fn binary(invocation: &Invocation, data: &str, mime_type: &str) -> String {
    let extension = mime2ext::mime2ext(mime_type).unwrap_or("bin");
    let kind = skillway::internal::shorten(mime_type, 80);
    let decoded = base64::prelude::BASE64_STANDARD.decode(data).map_err(io::Error::other);
    match decoded.and_then(|bytes| Ok((bytes.len(), keep(invocation, &bytes, extension)?))) {
        Ok((size, path)) => format!("[{kind}, {size} bytes] {}", path.display()),
        Err(error) => format!("[{kind} cannot be saved ({error}); `--json` before the skill's name prints it]"),
    }
}

/// Writes a file that only its owner can read: in our cache or, in a sandbox, the temporary folder.
fn keep(invocation: &Invocation, bytes: &[u8], extension: &str) -> io::Result<PathBuf> {
    let write_in = |folder: &Path| {
        let mut file =
            tempfile::Builder::new().prefix("skillway-").suffix(&format!(".{extension}")).tempfile_in(folder)?;
        file.write_all(bytes)?;
        Ok(file.keep()?.1)
    };
    let in_cache = || {
        let folder = invocation.places().map_err(io::Error::other)?.cache.join("results");
        skillway_config::places::create_private(&folder)?;
        prune(&folder)?;
        write_in(&folder)
    };
    in_cache().or_else(|_: io::Error| write_in(&std::env::temp_dir()))
}

fn prune(folder: &Path) -> io::Result<()> {
    let described = |entry: std::fs::DirEntry| {
        entry.metadata().ok().and_then(|file| Some((file.modified().ok()?.elapsed().ok()?, file.len(), entry.path())))
    };
    let files: Vec<_> = std::fs::read_dir(folder)?.flatten().filter_map(described).sorted().collect();
    let mut bytes = 0;
    for (age, size, path) in files {
        bytes += size;
        if age > KEPT || bytes > MAX_KEPT_BYTES {
            _ = std::fs::remove_file(path);
        }
    }
    Ok(())
}
