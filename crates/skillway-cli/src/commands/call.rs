//! `skillway call`
//!
//! An agent runs this for every step, so a call to a running server does no more than read
//! the config and cross a socket. No folder is scanned unless the name is not a server's.

mod present;

use std::io::{self, Read};
use std::sync::Arc;

use anyhow::{Result, bail};
use serde_json::json;
use skillway::limits::MAX_MESSAGE_BYTES;
use skillway::{CallToolResult, Caller, Content, JsonObject, ToolCall};

use crate::context::Context;
use crate::daemon::{self, Unreachable};
use crate::exit::{Exit, Usage};
use crate::output;
use crate::terminal::Terminal;

#[derive(clap::Args)]
pub struct Args {
    /// Use a private copy of the server under this name, with a state of its own
    #[arg(long, value_name = "NAME")]
    instance: Option<String>,
    /// Print all of a long text
    #[arg(long)]
    full: bool,
    /// Print the raw result
    #[arg(long, conflicts_with = "full")]
    json: bool,
    /// The skill, the tool, and its arguments: --NAME VALUE…, one JSON object, or - for JSON on standard input
    #[arg(value_name = "SKILL TOOL [ARGUMENTS]", required = true, trailing_var_arg = true)]
    words: Vec<String>,
}

pub async fn run(context: &Context, args: Args) -> Result<Exit> {
    let is_help = |word: &String| word == "--help" || word == "-h";
    let (skill, tool, rest) = match &args.words[..] {
        [skill, word] if is_help(word) => return help(context, skill, None).await,
        [skill, tool, rest @ ..] if !tool.starts_with('-') => (skill, tool, rest),
        [skill, ..] => bail!(Usage(format!(
            "name a tool after the skill, and our options before it; `skillway show {skill}` lists its tools"
        ))),
        [] => bail!(Usage("name a skill and a tool".to_owned())),
    };
    // A parameter that is called `help` is given as `--help=VALUE`.
    if rest.iter().any(|word| word == "--help") || rest.first().is_some_and(is_help) {
        return help(context, skill, Some(tool)).await;
    }
    let mut call = tool_call(tool, rest)?;
    for key in ["traceparent", "tracestate"] {
        call.trace.extend(
            context
                .environment
                .get(&key.to_uppercase())
                .and_then(|value| Some((key.to_owned(), value.to_str()?.into()))),
        );
    }

    let result = execute(context, skill, call, args.instance).await.inspect_err(|error| {
        if args.json {
            _ = output::json(&json!({"error": {"exit": Exit::of(error) as u8, "message": format!("{error:#}")}}));
        }
    })?;
    if args.json {
        output::json(&json!(result))?
    } else {
        present::result(context, &result.content, result.structured_content.as_ref(), args.full)?
    }
    Ok(if result.is_error == Some(true) { Exit::Failed } else { Exit::Done })
}

fn tool_call(tool: &str, words: &[String]) -> Result<ToolCall> {
    let mut call = ToolCall::new(tool, JsonObject::new());
    let text = match words {
        [dash] if dash == "-" => {
            let mut bytes = Vec::new();
            io::stdin().take(MAX_MESSAGE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
            if bytes.len() > MAX_MESSAGE_BYTES {
                bail!(Usage(format!("the arguments are over the limit of {MAX_MESSAGE_BYTES} bytes; nothing was run")));
            }
            skillway::format::decode(&bytes)
                .map_err(|problem| Usage(format!("standard input: {problem}")))?
                .into_owned()
        }
        [json] if json.trim_start().starts_with('{') => json.clone(),
        flags => {
            call.flags = Some(flags.to_vec());
            return Ok(call);
        }
    };
    call.arguments = serde_json::from_str(&text)
        .map_err(|error| Usage(format!("the arguments are not one JSON object ({error}); nothing was run")))?;
    Ok(call)
}

async fn execute(
    context: &Context,
    skill: &str,
    mut call: ToolCall,
    instance: Option<String>,
) -> Result<CallToolResult> {
    let caller: Arc<dyn Caller> = Arc::new(Terminal { skill: skill.to_owned() });
    let config = context.config()?;
    let server = match config.server(skill) {
        Some(server) => server.upstream.name.clone(),
        // A guidance skill's name, or a mistake.
        None => {
            let entry = context.hub(&[], false)?.catalog().await.resolve(skill)?.clone();
            call.tool = entry
                .names()
                .find_map(|name| call.tool.strip_prefix(name)?.strip_prefix('.'))
                .unwrap_or(&call.tool)
                .to_owned();
            let no_tools =
                || Usage(format!("the skill `{skill}` has no tools; `skillway show {skill}` prints its instructions"));
            entry.server().ok_or_else(no_tools)?.to_owned()
        }
    };

    let job = context.job(&server, instance, call.clone().into())?;
    match daemon::run_job(&context.places()?.state, &job, Some(&caller)).await {
        Ok(outcome) => Ok(outcome?),
        Err(Unreachable(error)) => {
            output::note(format_args!(
                "note: Skillway's daemon cannot be used here ({error}), so `{server}` runs for this call alone and its state is not kept."
            ));
            output::init_log();
            call.caller = Some(caller);
            context.call_in_process(config, &server, call).await
        }
    }
}

async fn help(context: &Context, skill: &str, tool: Option<&String>) -> Result<Exit> {
    let page = context
        .with_hub(async |hub| Ok(hub.read(skill, tool.map_or(skillway::format::SKILL_MD, String::as_str)).await?))
        .await?;
    let Content::File(_, bytes) = page else {
        bail!(Usage(format!("that is not a tool; `skillway show {skill}` lists them")))
    };
    output::line(skillway::format::body(&String::from_utf8_lossy(&bytes)))?;
    let tool = tool.map_or("TOOL", String::as_str);
    output::line(format_args!(
        "\nRun: skillway call {skill} {tool} --NAME VALUE…\nRepeat a flag for a list, and give an object as JSON. Or give all as one JSON object, or - to read that."
    ))?;
    Ok(Exit::Done)
}

pub use present::result as present;
