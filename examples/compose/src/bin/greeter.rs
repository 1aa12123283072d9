use skillway::{BoxError, Hub, Server, SkillBuilder, schemars};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Visitor {
    /// Whom to greet.
    name: String,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    let greeter = SkillBuilder::new("greeter", "Greets visitors.")
        .instructions("Greet each visitor once, by name.")
        .tool("greet", "Says hello.", async |Visitor { name }| Ok(format!("Hello, {name}!")))
        .read_only()
        .build()?;

    let hub = Hub::new();
    hub.register(greeter).await?;
    Server::new(hub.clone()).name("greeter").stdio().await?;
    hub.close().await;
    Ok(())
}
