//! Fetching the search model, and letting it read the skills. Nothing is kept that does not have its pinned digest.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use skillway::Hub;
use skillway::internal::Network;
use skillway_config::{Invocation, Refusal, Unreachable, Usage};
use skillway_embeddings::{FILES, MEGABYTES, Model, NAME, Pinned};

use super::HubOptions;
use crate::report::{Meter, Reporter};

const HUB: &str = "https://huggingface.co";
/// How long the hub may say nothing.
const PATIENCE: Duration = Duration::from_secs(60);

/// Gets each file that the model lacks, and then makes the vectors of what is configured. The files come from
/// `folder`, or else from Hugging Face or the mirror that `HF_ENDPOINT` names.
pub async fn download(invocation: &Invocation, folder: Option<&Path>, reporter: &dyn Reporter) -> Result<()> {
    let model = Model::in_cache(&invocation.places()?.cache);
    let hub = invocation
        .environment
        .get("HF_ENDPOINT")
        .and_then(|hub| hub.to_str())
        .filter(|hub| !hub.is_empty())
        .unwrap_or(HUB);
    for file in FILES.iter().filter(|file| model.open(file).is_err()) {
        let bytes = match folder {
            Some(folder) => {
                let bytes = skillway_config::document::read_bounded(&folder.join(file.name), file.size)?;
                bytes.ok_or_else(|| Usage(format!("{} has no {}; give a copy of {NAME}", folder.display(), file.name)))?
            }
            None => fetch(hub, file, reporter).await.map_err(|error| {
                Unreachable(format!(
                    "{} cannot be downloaded ({error:#}); try again, set HF_ENDPOINT to a mirror, or give --from FOLDER",
                    file.name
                ))
            })?,
        };
        file.check(&bytes[..])
            .map_err(|error| Refusal(format!("{error}, so it is not used; get it from another source")))?;
        let path = model.folder.join(file.name);
        skillway::internal::write_atomically(&path, &bytes)
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    HubOptions::default().run(invocation, reporter, async |hub| Ok(prepare(hub, reporter).await?)).await
}

async fn fetch(hub: &str, file: &Pinned, reporter: &dyn Reporter) -> Result<Vec<u8>> {
    let client = Network::of_this_process().client_for(&hub.parse()?).map_err(anyhow::Error::msg)?;
    let client = client.connect_timeout(PATIENCE).read_timeout(PATIENCE).build()?;
    let request = client.get(format!("{}/{NAME}/resolve/main/{}", hub.trim_end_matches('/'), file.name));
    // A mirror's address may hold a password.
    let response = request.send().await.and_then(reqwest::Response::error_for_status);
    let mut response = response.map_err(reqwest::Error::without_url)?;
    let mut bytes = Vec::new();
    let mut meter = Meter::new(reporter, format!("Downloading {}", file.name));
    while let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url)? {
        bytes.extend_from_slice(&chunk);
        ensure!(bytes.len() as u64 <= file.size, "it is longer than its {} bytes", file.size);
        meter.show(bytes.len(), file.size as usize);
    }
    Ok(bytes)
}

/// Waits for the vectors of `hub`, with progress.
pub async fn prepare(hub: &Hub, reporter: &dyn Reporter) -> Result<(), skillway::Error> {
    let mut meter = Meter::new(reporter, "Reading your skills and tools, once".to_owned());
    let mut total = 0;
    hub.prepare_search(|left| {
        total = left.max(total);
        meter.show(total - left, total);
    })
    .await
}

/// How search works now.
pub fn describe(model: &Model, is_present: bool) -> String {
    if is_present {
        format!("by meaning and keywords, with {NAME} in {}", model.folder.display())
    } else {
        format!(
            "by keywords alone; `skillway model download` fetches a model of {MEGABYTES} MB that also searches by meaning"
        )
    }
}
