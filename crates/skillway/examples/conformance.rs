//! The server that the MCP conformance suite expects, made with this library: conformance [stdio|http|sse]
//!
//! It uses every kind of result, question, prompt and resource, so it is also a tour of them.

use std::time::Duration;

use serde_json::{Value, json};
use skillway::mcp::{
    GetPromptResult, Prompt, PromptArgument, PromptMessage, Resource, ResourceContents, ResourceTemplate, Role,
};
use skillway::{
    BoxError, CallToolResult, ContentBlock, Hub, ItemRequest, JsonObject, Question, Server, SkillBuilder, Tool,
    ToolCall,
};
use tokio::net::TcpListener;

/// One pixel, and a sound of no samples.
const PNG: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg==";
const WAV: &str = "UklGRiQAAABXQVZFZm10IBAAAAABAAEAQB8AAEAfAAABAAgAZGF0YQAAAAA=";
const ABOUT: &str = "Is there for the conformance suite.";

fn form(message: &str, properties: Value) -> Question {
    Question::Form(json!({"message": message, "requestedSchema": {"type": "object", "properties": properties}}))
}

fn name_form() -> Question {
    form("Who are you?", json!({"name": {"type": "string"}}))
}

fn sample(prompt: &Value) -> Question {
    Question::Sample(
        json!({"messages": [{"role": "user", "content": {"type": "text", "text": prompt}}], "maxTokens": 100}),
    )
}

fn any_object() -> Value {
    json!({"type": "object"})
}

fn taking(name: &str) -> Value {
    json!({"type": "object", "properties": {name: {"type": "string"}}, "required": [name]})
}

async fn pause() {
    tokio::time::sleep(Duration::from_millis(50)).await;
}

fn results(mut skill: SkillBuilder) -> SkillBuilder {
    let text = ContentBlock::text("Some text.");
    let image = ContentBlock::image(PNG, "image/png");
    let embedded = ContentBlock::resource(
        ResourceContents::text("Embedded.", "test://embedded-resource").with_mime_type("text/plain"),
    );
    for (name, blocks) in [
        ("test_simple_text", vec![text.clone()]),
        ("test_image_content", vec![image.clone()]),
        ("test_audio_content", vec![ContentBlock::audio(WAV, "audio/wav")]),
        ("test_embedded_resource", vec![embedded.clone()]),
        ("test_multiple_content_types", vec![text, image, embedded]),
    ] {
        let tool = Tool::new(name, ABOUT, JsonObject::new());
        skill = skill.raw_tool(tool, move |_| std::future::ready(Ok(CallToolResult::success(blocks.clone()))));
    }
    let logging = async |call: ToolCall| {
        for line in ["Tool execution started", "Tool processing data", "Tool execution completed"] {
            call.log("info", line);
            pause().await;
        }
        Ok("Logged.")
    };
    let modern_schema = json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "type": "object",
        "$defs": {"address": {"$anchor": "addressDef", "type": "object", "properties": {"city": {"type": "string"}}}},
        "properties": {"address": {"$ref": "#/$defs/address"}, "phone": {"type": "string"}, "email": {"type": "string"}},
        "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
        "if": {"required": ["address"]}, "then": {"required": ["phone"]}, "else": {"required": ["email"]},
        "additionalProperties": false,
    });
    let with_header = json!({"type": "object", "properties": {"region": {"type": "string", "x-mcp-header": "Region"}}});
    skill
        .tool("test_error_handling", ABOUT, async |()| Err::<(), _>("It failed, as it should.".into()))
        .tool("test_reconnection", ABOUT, async |()| Ok("Answered."))
        .json_tool("test_tool_with_logging", ABOUT, any_object(), logging)
        .json_tool("test_logging_tool", ABOUT, any_object(), logging)
        .json_tool("test_tool_with_progress", ABOUT, any_object(), async |call| {
            for done in [0.0, 50.0, 100.0] {
                call.progress(done, Some(100.0));
                pause().await;
            }
            Ok("Done.")
        })
        .json_tool("json_schema_2020_12_tool", ABOUT, modern_schema, async |call| Ok(call.arguments))
        .json_tool("test_custom_header", ABOUT, with_header, async |call| Ok(call.arguments))
}

fn questions(mut skill: SkillBuilder) -> SkillBuilder {
    let defaults = json!({
        "name": {"type": "string", "default": "John Doe"},
        "age": {"type": "integer", "default": 30},
        "score": {"type": "number", "default": 95.5},
        "status": {"type": "string", "enum": ["active", "inactive", "pending"], "default": "active"},
        "verified": {"type": "boolean", "default": true},
    });
    let plain = json!(["option1", "option2", "option3"]);
    let titled = json!([{"const": "value1", "title": "One"}, {"const": "value2", "title": "Two"}]);
    let enums = json!({
        "untitledSingle": {"type": "string", "enum": plain},
        "titledSingle": {"type": "string", "oneOf": titled},
        "legacyEnum": {"type": "string", "enum": ["opt1", "opt2"], "enumNames": ["One", "Two"]},
        "untitledMulti": {"type": "array", "items": {"type": "string", "enum": plain}},
        "titledMulti": {"type": "array", "items": {"anyOf": titled}},
    });
    let greeting = || sample(&json!("Greet me."));
    for (name, key, question) in [
        ("test_elicitation_sep1034_defaults", "form", form("Check these.", defaults)),
        ("test_elicitation_sep1330_enums", "form", form("Choose.", enums)),
        ("test_streaming_elicitation", "user_name", name_form()),
        ("test_missing_capability", "greeting", greeting()),
        ("test_input_required_result_elicitation", "user_name", name_form()),
        ("test_input_required_result_sampling", "greeting", greeting()),
        ("test_input_required_result_list_roots", "client_roots", Question::Roots),
        ("test_input_required_result_request_state", "confirm", name_form()),
        ("test_input_required_result_tampered_state", "confirm", name_form()),
    ] {
        skill = skill.json_tool(name, ABOUT, any_object(), move |call| {
            let question = question.clone();
            async move { Ok(format!("state-ok: {}", call.ask(key, question).await?)) }
        });
    }
    skill
        .json_tool("test_sampling", ABOUT, taking("prompt"), async |call| {
            Ok(call.ask("turn", sample(&call.arguments["prompt"])).await?)
        })
        .json_tool("test_elicitation", ABOUT, taking("message"), async |call| {
            let fields = json!({"username": {"type": "string"}, "email": {"type": "string"}});
            Ok(call.ask("form", form(call.arguments["message"].as_str().unwrap_or_default(), fields)).await?)
        })
        .json_tool("test_input_required_result_multiple_inputs", ABOUT, any_object(), move |call| async move {
            Ok(tokio::try_join!(
                call.ask("user_name", name_form()),
                call.ask("greeting", greeting()),
                call.ask("client_roots", Question::Roots)
            )?)
        })
        .json_tool("test_input_required_result_multi_round", ABOUT, any_object(), async |call| {
            Ok([
                call.ask("step1", name_form()).await?,
                call.ask("step2", form("Which colour?", json!({"color": {"type": "string"}}))).await?,
            ])
        })
        .json_tool("test_input_required_result_capabilities", ABOUT, any_object(), move |call| async move {
            match call.ask("user_name", name_form()).await {
                Ok(answer) => Ok(answer),
                Err(_) => Ok(call.ask("greeting", greeting()).await?),
            }
        })
}

fn said(blocks: impl IntoIterator<Item = ContentBlock>) -> Result<GetPromptResult, BoxError> {
    Ok(GetPromptResult::new(blocks.into_iter().map(|block| PromptMessage::new(Role::User, block)).collect()))
}

fn prompt(name: &str, arguments: &[&str]) -> Prompt {
    Prompt::new(
        name,
        Some(ABOUT),
        Some(arguments.iter().map(|name| PromptArgument::new(*name).with_required(true)).collect()),
    )
}

fn prompts_and_resources(skill: SkillBuilder) -> SkillBuilder {
    let resource = |name: &str| Resource::new(format!("test://{name}"), name).with_description(ABOUT);
    let text = async |request: ItemRequest| {
        Ok(ResourceContents::text("Some text.", request.address).with_mime_type("text/plain"))
    };
    skill
        .prompt(prompt("test_simple_prompt", &[]), async |_| said([ContentBlock::text("Say hello.")]))
        .prompt(prompt("test_prompt_with_arguments", &["arg1", "arg2"]), async |request| {
            said([ContentBlock::text(json!(request.arguments).to_string())])
        })
        .prompt(prompt("test_prompt_with_embedded_resource", &["resourceUri"]), async |request| {
            said([ContentBlock::embedded_text(
                request.arguments["resourceUri"].as_str().unwrap_or_default(),
                "Embedded.",
            )])
        })
        .prompt(prompt("test_prompt_with_image", &[]), async |_| {
            said([ContentBlock::image(PNG, "image/png"), ContentBlock::text("What is this?")])
        })
        .prompt(prompt("test_input_required_result_prompt", &[]), async |request| {
            said([ContentBlock::text(request.requester.ask("user_context", name_form()).await?.to_string())])
        })
        .completions(async |request| {
            Ok(["paris", "park", "rome"]
                .into_iter()
                .filter(|word| word.starts_with(&request.argument.value))
                .map(str::to_owned)
                .collect())
        })
        .resource(resource("static-text"), text)
        .resource(resource("watched-resource"), text)
        .resource(resource("static-binary"), async |request| {
            Ok(ResourceContents::blob(PNG, request.address).with_mime_type("image/png"))
        })
        .template(ResourceTemplate::new("test://template/{id}/data", "data"), async |request| {
            Ok(ResourceContents::text(json!(request.arguments).to_string(), request.address)
                .with_mime_type("application/json"))
        })
}

/// Registers a skill with a tool and a prompt, or unregisters it.
async fn toggle(hub: Hub) -> Result<(), BoxError> {
    if !hub.unregister("extra").await {
        let extra = SkillBuilder::new("extra", ABOUT).tool("extra", ABOUT, async |()| Ok(()));
        hub.register(extra.prompt(prompt("extra", &[]), async |_| said([])).build()?).await?;
    }
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    let hub = Hub::new();
    let mut skill = prompts_and_resources(questions(results(SkillBuilder::new("fixture", ABOUT))));
    for name in ["test_trigger_tool_change", "test_trigger_prompt_change"] {
        let hub = hub.clone();
        skill = skill.tool(name, ABOUT, move |()| toggle(hub.clone()));
    }
    hub.register(skill.build()?).await?;

    let server = Server::new(hub.clone()).name("fixture");
    let listen = async |path| {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        eprintln!("The fixture is listening at http://{}/{path}", listener.local_addr()?);
        std::io::Result::Ok(listener)
    };
    match std::env::args().nth(1).as_deref() {
        Some("http") => server.http(listen("mcp").await?).await?,
        Some("sse") => server.sse(listen("sse").await?).await?,
        _ => server.stdio().await?,
    }
    hub.close().await;
    Ok(())
}
