//! The library, through its public interface, with skills written in Rust.

#![expect(clippy::unwrap_used, reason = "a failed test may panic")]

mod building;
mod conversation;
mod headers;
mod hub;
mod rendering;
mod searching;
mod serving;
mod watching;

use std::sync::{Arc, Mutex};

use skillway::{CallToolResult, ContentBlock, Error, Hub, Skill, Source, Supply, Tool, ToolCall, async_trait};

/// A skill of tools alone, which records what is done to it.
struct Recorder {
    name: &'static str,
    tools: Vec<Tool>,
    log: Arc<Mutex<Vec<String>>>,
}

impl Recorder {
    fn new(name: &'static str, tools: serde_json::Value) -> Self {
        Self { name, tools: serde_json::from_value(tools).unwrap(), log: Arc::default() }
    }

    fn record(&self, event: &str) {
        self.log.lock().unwrap().push(format!("{} {event}", self.name));
    }
}

#[async_trait]
impl Skill for Recorder {
    fn name(&self) -> &str {
        self.name
    }

    fn description(&self) -> &str {
        "Records."
    }

    fn tools(&self) -> &[Tool] {
        &self.tools
    }

    async fn call(&self, call: ToolCall) -> Result<CallToolResult, Error> {
        self.record(&call.tool);
        match &*call.tool {
            "panic" => panic!("as asked"),
            "hang" => std::future::pending().await,
            "refuse" => Ok(CallToolResult::error(vec![])),
            _ => Ok(CallToolResult::success(vec![ContentBlock::text("done")])),
        }
    }

    async fn init(&self) -> Result<(), Error> {
        self.record("init");
        Ok(())
    }

    async fn close(&self) -> Result<(), Error> {
        self.record("close");
        Err(Error::failed(self.name, "as always"))
    }
}

struct Fixed(Vec<Arc<dyn Skill>>);

#[async_trait]
impl Source for Fixed {
    fn name(&self) -> &str {
        "fixed"
    }

    async fn load(&self) -> Supply {
        Supply::new(self.0.clone(), Vec::new())
    }
}

fn hub_of(skills: impl IntoIterator<Item = Recorder>) -> Hub {
    Hub::builder().source(Fixed(skills.into_iter().map(|skill| Arc::new(skill) as Arc<dyn Skill>).collect())).start()
}
