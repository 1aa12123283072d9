//! Search by meaning, with an encoder that knows three subjects.

use std::path::Path;
use std::sync::{Arc, Mutex, RwLock};

use serde_json::json;
use skillway::{BoxError, Encoder, Hub, JsonObject, Skill, ToolCall};

use crate::{Fixed, Recorder};

const SUBJECTS: [[&str; 2]; 3] = [["rain", "umbrella"], ["money", "dollars"], ["ship", "boat"]];

#[derive(Clone, Default)]
struct Toy {
    name: &'static str,
    /// Every text that it was given.
    read: Arc<Mutex<Vec<String>>>,
    /// It waits while a test holds this.
    gate: Arc<RwLock<()>>,
}

impl Encoder for Toy {
    fn name(&self) -> &str {
        self.name
    }

    fn encode(&self, texts: &[&str]) -> Result<Vec<Vec<Vec<f32>>>, BoxError> {
        drop(self.gate.read());
        if self.name == "broken" {
            return Err("as asked".into());
        }
        self.read.lock().unwrap().extend(texts.iter().map(|text| (*text).to_owned()));
        let is_about = |text: &str, words: [&str; 2]| f32::from(words.iter().any(|word| text.contains(word)));
        Ok(texts.iter().map(|text| vec![SUBJECTS.map(|words| is_about(text, words)).into()]).collect())
    }
}

impl Toy {
    fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.read.lock().unwrap())
    }
}

/// Two skills, each with `tools`.
fn hub(toy: &Toy, cache: &Path, tools: &[(&str, &str)]) -> Hub {
    let tools = tools.iter().map(|(name, text)| json!({"name": name, "description": text, "inputSchema": {}}));
    let skills =
        ["north", "south"].map(|name| Arc::new(Recorder::new(name, tools.clone().collect())) as Arc<dyn Skill>);
    Hub::builder().source(Fixed(skills.into())).encoder(toy.clone(), cache).start()
}

const TOOLS: [(&str, &str); 4] =
    [("forecast", "Says if rain is due."), ("pay", "Sends money."), ("umbrella", "Does nothing."), ("tides", "潮汐表")];

/// The best hit, and whether meaning was compared.
async fn best(hub: &Hub, query: &str) -> (String, bool) {
    let found = hub.search(query, 5).await;
    let name = found.hits.first().map(|hit| format!("{}.{}", hit.entry.name(), hit.tool().unwrap().name));
    (name.unwrap_or_default(), found.by_meaning)
}

#[tokio::test]
async fn meaning_finds_a_tool_but_names_and_other_scripts_go_by_their_letters() {
    let cache = tempfile::tempdir().unwrap();
    let hub = hub(&Toy::default(), cache.path(), &TOOLS);
    hub.prepare_search(|_| ()).await.unwrap();
    for (query, tool, by_meaning) in [
        ("forty dollars", "north.pay", true),
        ("forty dollars in south", "south.pay", true),
        ("umbrella", "north.umbrella", true),
        ("south.umbrella", "south.umbrella", true),
        ("a boat", "", true),
        ("潮汐", "north.tides", false),
    ] {
        assert_eq!(best(&hub, query).await, (tool.to_owned(), by_meaning), "{query}");
    }
}

#[tokio::test]
async fn a_restart_encodes_only_what_changed_and_another_model_encodes_all() {
    let cache = tempfile::tempdir().unwrap();
    let toy = Toy::default();
    let encoded = async |toy: &Toy, tools: &[(&str, &str)]| {
        hub(toy, cache.path(), tools).prepare_search(|_| ()).await.unwrap();
        toy.take()
    };
    let all = encoded(&toy, &TOOLS).await.len();
    assert_eq!(encoded(&toy, &TOOLS).await, [""; 0]);
    assert_eq!(encoded(&toy, &[TOOLS[0], ("pay", "Wires money.")]).await, ["Wires money.", "pay"]);
    assert_eq!(encoded(&Toy { name: "other", ..toy }, &TOOLS).await.len(), all);
}

#[tokio::test]
#[expect(clippy::await_holding_lock, reason = "the encoder must stay busy meanwhile")]
async fn keywords_and_calls_serve_while_the_vectors_are_made() {
    let cache = tempfile::tempdir().unwrap();
    let toy = Toy::default();
    let names: Vec<String> = (0..200).map(|number| format!("filler_{number}")).collect();
    let tools: Vec<_> = names.iter().map(|name| (&**name, "Fills.")).chain(TOOLS).collect();
    let busy = toy.gate.write().unwrap();
    let hub = hub(&toy, cache.path(), &tools);
    assert_eq!(best(&hub, "send money").await, ("north.pay".to_owned(), false));
    assert!(hub.call("north", ToolCall::new("pay", JsonObject::new())).await.is_ok());
    drop(busy);
    hub.prepare_search(|_| ()).await.unwrap();
    assert_eq!(best(&hub, "forty dollars").await, ("north.pay".to_owned(), true));
}

#[tokio::test]
async fn a_failing_encoder_leaves_keywords_and_an_unwritable_cache_costs_nothing() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let broken = hub(&Toy { name: "broken", ..Toy::default() }, file.path(), &TOOLS);
    assert!(broken.prepare_search(|_| ()).await.unwrap_err().to_string().contains("as asked"));
    assert_eq!(best(&broken, "send money").await, ("north.pay".to_owned(), false));
    let sound = hub(&Toy::default(), file.path(), &TOOLS);
    sound.prepare_search(|_| ()).await.unwrap();
    assert_eq!(best(&sound, "forty dollars").await, ("north.pay".to_owned(), true));
}
