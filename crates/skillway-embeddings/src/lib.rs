//! The model with which search compares meaning: where it is kept, and when it is in memory.
//!
//! This crate is a part of the `skillway` command. Its API may change in any release.

#![expect(missing_docs, reason = "only Skillway's own crates use this one, and most names say enough")]

mod bert;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use skillway::format::Digest;
use skillway::internal::lock;
use skillway::{BoxError, Encoder};

use bert::Bert;

pub const NAME: &str = "sentence-transformers/all-MiniLM-L6-v2";
/// The model is unloaded after this long without a search.
const IDLE: Duration = Duration::from_secs(5 * 60);

/// One of the model's files.
pub struct Pinned {
    pub name: &'static str,
    pub size: u64,
    sha256: &'static str,
}

const VOCABULARY: Pinned = Pinned {
    name: "tokenizer.json",
    size: 466_247,
    sha256: "be50c3628f2bf5bb5e3a7f17b1f74611b2561a3a27eeab05e5aa30f411572037",
};
const WEIGHTS: Pinned = Pinned {
    name: "model.safetensors",
    size: 90_868_376,
    sha256: "53aa51172d142c89d9012cce15ae4d6cc0ca6895895114379cacb4fab128d9db",
};
pub const FILES: [Pinned; 2] = [VOCABULARY, WEIGHTS];
pub const MEGABYTES: u64 = (VOCABULARY.size + WEIGHTS.size) / 1_000_000;

impl Pinned {
    pub fn check(&self, bytes: &[u8]) -> Result<()> {
        let digest = Digest::of(bytes).hex();
        ensure!(digest == self.sha256, "{} has the SHA-256 {digest}, and should have {}", self.name, self.sha256);
        Ok(())
    }
}

pub struct Model {
    pub folder: PathBuf,
    loaded: Arc<Mutex<Option<Loaded>>>,
}

/// With the time of its last use.
type Loaded = (Arc<Bert>, Instant);

impl Model {
    /// The model in Skillway's `cache` folder, whether or not it has been downloaded.
    pub fn in_cache(cache: &Path) -> Self {
        Self { folder: cache.join("models").join("all-MiniLM-L6-v2"), loaded: Arc::default() }
    }

    /// The bytes of `file`, if they have its pinned digest.
    pub fn read(&self, file: &Pinned) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let path = self.folder.join(file.name);
        ensure!(path.exists(), "{} is missing", file.name);
        File::open(path)?.take(file.size + 1).read_to_end(&mut bytes)?;
        file.check(&bytes).map(|()| bytes)
    }

    fn damaged(&self, error: anyhow::Error) -> anyhow::Error {
        let folder = self.folder.display();
        anyhow::anyhow!("the model in {folder} is damaged ({error:#}); `skillway model download` fetches it again")
    }

    /// Whether it has been downloaded; an error if what is there is not the model.
    pub fn verify(&self) -> Result<bool> {
        if !self.is_available() {
            return Ok(false);
        }
        FILES.iter().try_for_each(|file| self.read(file).map(drop)).map_err(|error| self.damaged(error))?;
        Ok(true)
    }

    fn bert(&self) -> Result<Arc<Bert>> {
        let mut loaded = lock(&self.loaded);
        let bert = match loaded.take() {
            Some((bert, _)) => bert,
            None => {
                let files = self.read(&VOCABULARY).and_then(|vocabulary| Ok((vocabulary, self.read(&WEIGHTS)?)));
                let (vocabulary, weights) = files.map_err(|error| self.damaged(error))?;
                let bert = Bert::new(&vocabulary, &weights)?;
                let loaded = self.loaded.clone();
                std::thread::Builder::new().spawn(move || {
                    while lock(&loaded).take_if(|(_, used)| used.elapsed() >= IDLE).is_none() {
                        std::thread::sleep(IDLE / 10);
                    }
                })?;
                Arc::new(bert)
            }
        };
        *loaded = Some((bert.clone(), Instant::now()));
        Ok(bert)
    }
}

impl Encoder for Model {
    #[expect(clippy::misnamed_getters, reason = "other weights give other vectors, whatever their file is called")]
    fn name(&self) -> &str {
        WEIGHTS.sha256
    }

    /// It looks only for the weights, since a download writes those last.
    fn is_available(&self) -> bool {
        self.folder.join(WEIGHTS.name).exists()
    }

    fn encode(&self, texts: &[&str]) -> Result<Vec<Vec<Vec<f32>>>, BoxError> {
        Ok(self.bert()?.encode(texts)?)
    }
}
