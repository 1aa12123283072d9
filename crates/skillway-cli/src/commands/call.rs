//! `skillway call`

mod present;

use std::io::{self, IsTerminal};
use std::sync::Arc;

use anyhow::{Result, bail};
use serde_json::json;
use skillway::internal::{restore_unknown_fields, take_remark};
use skillway::limits::MAX_MESSAGE_BYTES;
use skillway::{Content, Hub, JsonObject, ToolCall};
use skillway_app::assembly::HubOptions;
use skillway_app::call::remote;
use skillway_config::{Invocation, Usage};

use crate::exit::Exit;
use crate::output::{self, Stderr};
use crate::prompt;
use crate::terminal::Terminal;

#[derive(clap::Args)]
pub struct Args {
    /// Use a separate, named copy of the server, which keeps its own state
    #[arg(long, value_name = "NAME")]
    instance: Option<String>,
    /// Name the skill here instead of in the first argument. `*` picks the skill that has the tool
    #[arg(long, value_name = "NAME")]
    skill: Option<String>,
    /// Send the call to the Skillway at this URL. SKILLWAY_TOKEN, if it is set, is the bearer token
    #[arg(long, value_name = "URL", conflicts_with = "instance")]
    endpoint: Option<String>,
    /// Print a long result in full, even on a terminal
    #[arg(long)]
    full: bool,
    /// Shorten a long result and save the full text to a file, even when the output is a pipe
    #[arg(long, conflicts_with_all = ["full", "json"])]
    preview: bool,
    /// Print the raw result
    #[arg(long, conflicts_with = "full")]
    json: bool,
    /// The skill or server, the tool, and the tool's arguments. Give those as --NAME VALUE pairs, as one JSON object, or as - to read JSON from standard input
    #[arg(value_name = "SKILL TOOL [ARGUMENTS]", required = true, trailing_var_arg = true)]
    words: Vec<String>,
}

pub async fn run(invocation: &Invocation, args: Args) -> Result<Exit> {
    let as_json = args.json;
    call_or_help(invocation, args).await.inspect_err(|error| print_error_as_json(error, as_json))
}

pub fn print_error_as_json(error: &anyhow::Error, is_wanted: bool) {
    if is_wanted {
        _ = output::json(&json!({"error": {"exit": Exit::of(error) as u8, "message": format!("{error:#}")}}));
    }
}

async fn call_or_help(invocation: &Invocation, args: Args) -> Result<Exit> {
    let is_help = |word: &String| word == "--help" || word == "-h";
    let is_server =
        |word: &String| word.contains('.') && invocation.config().is_ok_and(|own| own.server(word).is_some());
    let words = match (&args.skill, &args.words[..]) {
        (Some(skill), _) => std::iter::once(skill.clone()).chain(args.words).collect(),
        (None, [word, flag]) if is_help(flag) && is_server(word) => args.words,
        (None, _) => parted(args.words),
    };
    let endpoint = args.endpoint.as_deref();
    let (skill, tool, rest) = match &words[..] {
        [skill, word] if is_help(word) => return help(invocation, endpoint, skill, None, false).await,
        [skill, tool, rest @ ..] if !tool.starts_with('-') => (skill, tool, rest),
        [skill, ..] => bail!(Usage(format!(
            "give a tool's name after the skill, and put Skillway's own options before the skill; `skillway show {skill}` lists its tools"
        ))),
        [] => bail!(Usage("name a skill and a tool".to_owned())),
    };
    // A parameter that is called `help` is given as `--help=VALUE`.
    if rest.iter().any(|word| word == "--help") || rest.first().is_some_and(is_help) {
        return help(invocation, endpoint, skill, Some(tool), args.skill.is_some()).await;
    }
    let mut call = tool_call(tool, rest)?;
    for key in ["traceparent", "tracestate"] {
        call.trace.extend(
            invocation
                .environment
                .get(&key.to_uppercase())
                .and_then(|value| Some((key.to_owned(), value.to_str()?.into()))),
        );
    }

    call.caller = Some(Arc::new(Terminal { name: "shell", skill: if skill == "*" { tool } else { skill }.clone() }));
    let mut result = match endpoint {
        Some(endpoint) => remote::call(invocation, endpoint, skill, call).await,
        None => skillway_app::call::run(invocation, skill, call, args.instance, &Stderr).await,
    }?;
    take_remark(&mut result).into_iter().for_each(output::warn);
    if args.json {
        let mut result = json!(result);
        restore_unknown_fields(&mut result);
        output::json(&result)?
    } else {
        // A program needs all of it, and an agent shortens its shell's output by itself.
        let is_whole = args.full || !(args.preview || io::stdout().is_terminal());
        present::result(invocation, &result.content, result.structured_content.as_ref(), is_whole)?
    }
    Ok(if result.is_error == Some(true) { Exit::Failed } else { Exit::Done })
}

/// Splits a first word of the form `SKILL.TOOL`, which is how a search prints it. If a tool follows that word, the dot
/// is part of a server's key and nothing is split.
fn parted(mut words: Vec<String>) -> Vec<String> {
    let lacks_tool = words.get(1).is_none_or(|word| word.trim_start().starts_with(['-', '{']));
    if let Some((skill, tool)) = words.first().and_then(|word| word.split_once('.'))
        && lacks_tool
    {
        let parts = [skill.to_owned(), tool.to_owned()];
        words.splice(..1, parts);
    }
    words
}

fn tool_call(tool: &str, words: &[String]) -> Result<ToolCall> {
    let mut call = ToolCall::new(tool, JsonObject::new());
    let text = match words {
        [dash] if dash == "-" => prompt::piped_text(MAX_MESSAGE_BYTES as u64)?,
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

async fn help(
    invocation: &Invocation,
    endpoint: Option<&str>,
    skill: &str,
    tool: Option<&str>,
    in_script: bool,
) -> Result<Exit> {
    let part = tool.unwrap_or(skillway::format::SKILL_MD);
    let local = async |hub: &Hub| {
        let skill = if skill == "*" { hub.owner_of(part).await?.name().to_owned() } else { skill.to_owned() };
        let entry = hub.find(&skill).await?;
        let has_tools = entry.publication().is_none() || entry.workflow(part).is_some();
        match hub.read(&skill, part).await? {
            Content::File(_, bytes) if has_tools => Ok(String::from_utf8_lossy(&bytes).into_owned()),
            _ => bail!(Usage(format!("that is not a tool; `skillway show {skill}` lists them"))),
        }
    };
    let page = match endpoint {
        Some(endpoint) => remote::help(invocation, endpoint, skill, part).await?,
        None => HubOptions::default().run(invocation, &Stderr, local).await?,
    };
    output::line(skillway::format::body(&page))?;
    let command = if in_script { "scripts/call".to_owned() } else { format!("skillway call {skill}") };
    output::line(format_args!(
        "\nRun: {command} {} --NAME VALUE…\nRepeat a flag for a list, and give an object as JSON. Or give all as one JSON object, or - to read that.",
        tool.filter(|tool| !tool.ends_with(".md")).unwrap_or("TOOL")
    ))?;
    Ok(Exit::Done)
}

pub use present::result as present;
