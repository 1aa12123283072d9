//! `skillway chat`

mod screen;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};
use rustyline::error::ReadlineError;
use serde_json::json;
use skillway::format::estimate_tokens;
use skillway::internal::{nearest, shorten};
use skillway::limits::DEFAULT_MOUNTED_TOKENS;
use skillway::{Conversation, Hub};
use skillway_app::assembly::HubOptions;
use skillway_app::chat::endpoint::Endpoint;
use skillway_app::chat::model::Model;
use skillway_app::chat::{Agent, Event, Memory, Screen};
use skillway_app::history::Recorder;
use skillway_app::report::{count, grouped};
use skillway_config::document::MAX_BYTES;
use skillway_config::{Invocation, Usage};

use crate::exit::Exit;
use crate::output::{self, Stderr};
use crate::{prompt, signals};
use screen::TerminalScreen;

const COMMANDS: [(&str, &str); 8] = [
    ("/skills", "List the skills; + marks the active ones"),
    ("/activate", "SKILL [TOOL…]: load a skill"),
    ("/deactivate", "SKILL: put one away"),
    ("/log", "Show this chat's calls"),
    ("/tokens", "Show the tokens used"),
    ("/clear", "Begin anew"),
    ("/help", "Show this"),
    ("/quit", "Leave, as Ctrl-D does. Ctrl-C cancels a turn"),
];

#[derive(clap::Args)]
pub struct Args {
    /// Folders of skills to use instead of the config
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// An OpenAI-compatible endpoint [default: that of OPENROUTER_API_KEY or OPENAI_API_KEY]
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
    /// The model [default: $OPENROUTER_MODEL, or a server's only one]
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// Answer this one message and exit; - reads it from standard input
    #[arg(short, long, allow_hyphen_values = true)]
    prompt: Option<String>,
    /// With -p: print each event as a line of JSON
    #[arg(long, requires = "prompt")]
    json: bool,
    /// Run these without asking; wildcards work, and a skill's scripts are SKILL.run_script
    #[arg(long, value_name = "SKILL.TOOL", value_delimiter = ',')]
    allow: Vec<String>,
    /// The most requests to the model in one turn
    #[arg(long, value_name = "N", default_value = "20")]
    max_rounds: std::num::NonZeroUsize,
    /// The most tokens that the active skills' tool definitions may use
    #[arg(long, value_name = "TOKENS", default_value_t = DEFAULT_MOUNTED_TOKENS)]
    tool_budget: usize,
    /// How long a skill's script may run
    #[arg(long, value_name = "SECONDS", default_value_t = 60)]
    script_timeout: u32,
}

pub async fn run(invocation: &Invocation, args: Args) -> Result<Exit> {
    let outcome = open(invocation, &args).await;
    if let Some(error) = outcome.as_ref().err().filter(|_| args.json) {
        output::json_line(&json!({"type": "error", "exit": Exit::of(error) as u8, "message": format!("{error:#}")}))?;
    }
    outcome
}

async fn open(invocation: &Invocation, args: &Args) -> Result<Exit> {
    if let Some(bare) = args.allow.iter().find(|pattern| *pattern != "*" && !pattern.contains('.')) {
        bail!(Usage(format!(
            "--allow takes SKILL.TOOL; write `{bare}.*` for a skill's tools, or `*.{bare}` for a tool"
        )));
    } else if args.prompt.is_none() && !prompt::is_attended() {
        bail!(Usage(
            "there is no terminal to chat on; give one message with -p, or `-p -` for standard input".to_owned()
        ));
    }
    let endpoint = Endpoint::find(
        args.base_url.as_deref(),
        args.model.as_deref(),
        &invocation.environment,
        &invocation.here,
        &Stderr,
    )?;
    if endpoint.is_from_file {
        output::note(format_args!(".env names the endpoint {}, which therefore gets no key.", endpoint.shown()));
    }
    let prompt = args.prompt.as_deref().map(message).transpose()?;
    let model = Model::connect(endpoint).await?;
    let options = HubOptions { paths: args.paths.clone(), watched: prompt.is_none(), ..HubOptions::default() };
    let config = options.config(invocation)?;
    let hub = options.start_with(invocation, &config)?;
    let recorder = Recorder::start(&hub, options.recording(invocation, &config));
    output::problems(hub.catalog().await.problems());
    prompt::edit_prompts();
    let mut agent = Agent {
        invocation: invocation.clone(),
        conversation: conversation(&hub, args),
        hub: hub.clone(),
        model,
        screen: TerminalScreen::new(args.json),
        max_rounds: args.max_rounds.get(),
        script_timeout: Duration::from_secs(args.script_timeout.into()),
        allowed: args.allow.clone(),
        memory: Memory::default(),
    };
    let terminated = signals::termination_requested()?;
    let chatting = async {
        match &prompt {
            Some(prompt) => turn(&mut agent, prompt).await,
            None => converse(&mut agent, args).await,
        }
    };
    let outcome = tokio::select! {
        outcome = chatting => outcome,
        () = terminated => Ok(Exit::Failed),
    };
    hub.close().await;
    recorder.close().await;
    outcome
}

fn message(given: &str) -> Result<String> {
    let text = if given == "-" { prompt::piped_text(MAX_BYTES)? } else { given.to_owned() };
    if text.trim().is_empty() {
        bail!(Usage("the message after -p is empty".to_owned()));
    }
    Ok(text)
}

fn conversation(hub: &Hub, args: &Args) -> Conversation {
    let as_json = args.json;
    Conversation::new(hub.clone())
        .budget(args.tool_budget)
        .run_code(true)
        .on_activate(move |skill| _ = TerminalScreen::new(as_json).show(Event::Activated(skill)))
        .on_deactivate(move |skill| _ = TerminalScreen::new(as_json).show(Event::Deactivated(skill)))
}

/// Runs `work` until Ctrl-C.
async fn cancellable<T>(screen: TerminalScreen, work: impl Future<Output = T>) -> Option<T> {
    tokio::select! {
        biased;
        () = screen.interrupted.notified() => None,
        Ok(()) = tokio::signal::ctrl_c() => None,
        outcome = work => Some(outcome),
    }
}

async fn turn(agent: &mut Agent<TerminalScreen>, message: &str) -> Result<Exit> {
    let outcome = cancellable(agent.screen.clone(), agent.turn(message)).await;
    agent.memory.transcript.settle();
    agent.screen.end_line()?;
    match outcome {
        Some(outcome) => outcome.map(|()| Exit::Done),
        None => Ok(agent.screen.show(Event::Note("Cancelled.")).map(|()| Exit::Failed)?),
    }
}

async fn converse(agent: &mut Agent<TerminalScreen>, args: &Args) -> Result<Exit> {
    let model = &agent.model;
    let skills = count(agent.hub.catalog().await.entries().len(), "skill");
    let key = model.endpoint.key.as_ref().map(|(name, _)| format!(", with {name}")).unwrap_or_default();
    output::say(format_args!("{} at {}{key}; {skills}. /help lists the commands.", model.name, model.endpoint.shown()));
    let state = agent
        .invocation
        .places()
        .ok()
        .map(|places| places.state)
        .filter(|state| skillway_config::places::create_private(state).is_ok());
    let mut editor = prompt::editor()?;
    let history = state.map(|state| state.join("chat-history"));
    // A history that cannot be kept is no reason not to chat.
    history.iter().for_each(|file| _ = editor.load_history(file));
    loop {
        let typed;
        (typed, editor) = tokio::task::spawn_blocking(move || (editor.readline("> "), editor)).await?;
        let line = match typed {
            Ok(line) if !line.trim().is_empty() => line,
            Ok(_) | Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(Exit::Done),
            Err(error) => return Err(error.into()),
        };
        _ = editor.add_history_entry(&line);
        history.iter().for_each(|file| _ = editor.append_history(file));
        let outcome = match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["/quit" | "/exit"] => return Ok(Exit::Done),
            // A message may begin with a path.
            [name, ref words @ ..]
                if name.strip_prefix('/').is_some_and(|word| word.chars().all(char::is_alphabetic)) =>
            {
                cancellable(agent.screen.clone(), command(agent, args, name, words)).await.unwrap_or(Ok(()))
            }
            _ => turn(agent, line.trim()).await.map(drop),
        };
        outcome.unwrap_or_else(|error| output::error(format_args!("{error:#}")));
    }
}

async fn command(agent: &mut Agent<TerminalScreen>, args: &Args, name: &str, words: &[&str]) -> Result<()> {
    match (name, words) {
        ("/skills", _) => {
            let catalog = agent.hub.catalog().await;
            if catalog.entries().is_empty() {
                output::line(super::list::no_skills(&agent.invocation, &args.paths)?)?;
            }
            for entry in catalog.entries() {
                let mark = if agent.conversation.active().iter().any(|name| name == entry.name()) { '+' } else { ' ' };
                output::line(format_args!("{mark} {:20} {}", entry.name(), shorten(entry.description(), 56)))?;
            }
        }
        ("/activate", [skill, tools @ ..]) => {
            let before = agent.conversation.active().len();
            let text = agent.conversation.activate(skill, tools).await?;
            let entry = agent.hub.find(skill).await?;
            agent
                .memory
                .transcript
                .note(entry.name(), format!("[The user has activated the skill `{skill}`.]\n{text}"));
            if agent.conversation.active().len() == before {
                output::line(format_args!("{skill} is active."))?;
            }
        }
        ("/deactivate", [skill]) if agent.conversation.deactivate(skill).await => {
            agent.memory.transcript.keep_notes_on(agent.conversation.active());
            agent.memory.transcript.note(skill, format!("[The user has deactivated the skill `{skill}`.]"));
        }
        ("/deactivate", [skill]) => bail!("`{skill}` is not active; /skills shows which are"),
        ("/activate" | "/deactivate", _) => bail!("name one skill; /skills lists them"),
        ("/log", _) if agent.memory.log.is_empty() => output::line("No tool has been called.")?,
        ("/log", _) => agent.memory.log.iter().try_for_each(output::line)?,
        ("/tokens", _) => {
            let (system, tools) = agent.prompt().await;
            let requests = count(agent.memory.requests as usize, "request");
            output::line(match agent.memory.tokens.map(|tokens| tokens.map(|number| grouped(number as usize))) {
                Some([prompts, answers]) => format!("{requests}: {prompts} tokens sent, {answers} received."),
                None => format!("{requests}; the endpoint has reported no tokens."),
            })?;
            let each = grouped(estimate_tokens(&system) + estimate_tokens(&json!(tools).to_string()));
            output::line(format_args!(
                "The catalog and {} take about {each} of each request.",
                count(tools.len(), "tool")
            ))?;
        }
        ("/clear", _) => {
            agent.memory = Memory::default();
            agent.conversation = conversation(&agent.hub, args);
            output::line("The conversation is empty, and no skill is active.")?;
        }
        ("/help", _) => {
            COMMANDS.iter().try_for_each(|(name, about)| output::line(format_args!("{name:12} {about}")))?
        }
        _ => bail!(
            "there is no command {name}; try {}",
            nearest(name, COMMANDS.map(|(name, _)| name)).unwrap_or("/help")
        ),
    }
    Ok(())
}
