//! compose SKILLS CREDENTIALS COMMAND…: a folder, an MCP server, Google and a tool of our own, as one server.

use skillway::{BoxError, FolderSource, Hub, Launch, Server, SkillBuilder, Upstream, UpstreamConfig, schemars};
use skillway_google::{Credentials, Google};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Text {
    text: String,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    let words: Vec<String> = std::env::args().skip(1).collect();
    let [skills, credentials, program, args @ ..] = &words[..] else {
        return Err("usage: compose SKILLS CREDENTIALS COMMAND…".into());
    };
    let upstream = UpstreamConfig::new("upstream", Launch::new(program, args));
    let hub = Hub::builder()
        .source(FolderSource::new("mine", skills).watched())
        .source(Upstream::new(upstream, std::env::vars_os().collect()))
        .start();
    let google = Google::new(Credentials::from_file(credentials)?)?;
    hub.register(google.docs()).await?;
    hub.register(google.slides()).await?;
    let count = async |Text { text }| Ok(text.split_whitespace().count());
    let counter = SkillBuilder::new("counter", "Counts words.").tool("count_words", "Counts a text's words.", count);
    hub.register(counter.build()?).await?;

    Server::new(hub.clone()).name("compose").stdio().await?;
    hub.close().await;
    Ok(())
}
