//! `skillway audit`

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Result, bail};
use serde_json::{Value, json};
use skillway::format::{decode, slug};
use skillway::internal::{RawClient, shorten, suggestion_or};
use skillway::{Endpoint, Launch, Remote, UpstreamConfig};
use skillway_app::audit::agent::Wire;
use skillway_app::audit::probe::{PROMPT, Run};
use skillway_app::audit::profile::Profile;
use skillway_app::audit::{self, Check, Verdict};
use skillway_config::document::{MAX_BYTES, read_bounded};
use skillway_config::{Invocation, Usage};

use crate::exit::Exit;
use crate::output::{self, Stderr};
use crate::prompt;

/// How long a server may take over one request.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    subject: Subject,
}

#[derive(clap::Subcommand)]
enum Subject {
    /// Check a server's skills. The exit code is 1 if any check fails
    #[command(
        after_help = "Examples:\n  skillway audit server docs\n  skillway audit server --profile openai -- skillway serve skills"
    )]
    Server(ServerArgs),
    /// Record an agent's requests, to see whether it loads skills from a server
    #[command(subcommand)]
    #[command(after_help = "Examples:\n  skillway audit agent new codex\n  skillway audit agent report codex")]
    Agent(Step),
}

#[derive(clap::Args)]
struct ServerArgs {
    /// A configured server, or a URL
    #[arg(value_name = "NAME|URL", required_unless_present = "command", conflicts_with = "command")]
    target: Option<String>,
    /// The command that starts a server
    #[arg(last = true)]
    command: Vec<String>,
    /// What to check
    #[arg(long, value_enum, default_value_t = Profile::Spec)]
    profile: Profile,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Step {
    /// Begin an audit under a name of your choice, and say what to do next
    #[command(after_help = "Example:\n  skillway audit agent new codex")]
    New {
        name: String,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// The server that the agent starts
    #[command(after_help = "Example:\n  skillway audit agent probe ~/.local/state/skillway/audits/codex")]
    Probe { folder: PathBuf },
    /// Report on each stage; 1 if any fails
    #[command(after_help = "Example:\n  skillway audit agent report codex --transcript answer.txt")]
    Report(ReportArgs),
}

#[derive(clap::Args)]
struct ReportArgs {
    name: String,
    /// The agent's answer, or all that its model saw; - is standard input
    #[arg(long, value_name = "FILE")]
    transcript: Option<PathBuf>,
    /// The agent's version, where its handshake does not give that
    #[arg(long, value_name = "VERSION")]
    agent_version: Option<String>,
    /// How it was run: the model, flags, an account
    #[arg(long, value_name = "TEXT")]
    conditions: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(invocation: &Invocation, args: Args) -> Result<Exit> {
    match args.subject {
        Subject::Server(args) => server(invocation, &args).await,
        Subject::Agent(Step::New { name, json }) => begin(invocation, &name, json),
        Subject::Agent(Step::Probe { folder }) => open(&folder)?.serve().map(|()| Exit::Done),
        Subject::Agent(Step::Report(args)) => agent(invocation, &args),
    }
}

fn target(invocation: &Invocation, args: &ServerArgs) -> Result<UpstreamConfig> {
    // The shell has already expanded the variables, so a remaining `${…}` is plain text.
    let literal = |word: &String| skillway_config::clients::literal(word);
    let endpoint: Endpoint = match (&args.target, &args.command[..]) {
        (Some(url), _) if url.contains("://") => Remote::new(literal(url)).into(),
        (Some(name), _) => {
            let config = invocation.config()?;
            let hint = suggestion_or(
                name,
                config.servers.iter().map(|server| server.upstream.name.as_str()),
                "give its name, a URL, or a command after `--`",
            );
            let found =
                config.server(name).ok_or_else(|| Usage(format!("the config has no server `{name}`; {hint}")))?;
            return Ok(found.upstream.clone());
        }
        (None, [program, words @ ..]) => {
            let mut launch = Launch::new(literal(program), words.iter().map(literal));
            launch.base = invocation.here.clone();
            launch.working_folder = invocation.here.clone();
            launch.pass_env = vec!["*".to_owned()];
            launch.into()
        }
        (None, []) => bail!(Usage("give a server's name, a URL, or a command after `--`".to_owned())),
    };
    let mut config = UpstreamConfig::new("audited", endpoint);
    config.tokens = invocation.places().ok().map(|places| places.state.join("logins"));
    Ok(config)
}

async fn server(invocation: &Invocation, args: &ServerArgs) -> Result<Exit> {
    let mut config = target(invocation, args)?;
    config.policy.call_timeout = config.policy.call_timeout.min(PATIENCE);
    output::progress("Reading every file…");
    let client = RawClient::connect(&config, &invocation.environment).await?;
    let hello = client.introduction();
    let checks = audit::server::run(&client, args.profile, &Stderr).await;
    client.close().await;
    let hello = hello?;
    let (source, dated) = args.profile.source();
    let server =
        ["name", "version"].map(|key| shorten(hello["serverInfo"][key].as_str().unwrap_or_default(), 100)).join(" ");
    let today = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
    let heading = json!({
        "server": server.trim(), "protocol": hello["protocolVersion"], "date": today[..10],
        "profile": args.profile.id(), "source": source, "source_date": dated,
    });
    report(heading, &checks?, args.json)
}

fn folder(invocation: &Invocation, name: &str) -> Result<PathBuf> {
    let name =
        slug(name).ok_or_else(|| Usage(format!("`{name}` makes no name for an audit; use letters and digits")))?;
    Ok(invocation.places()?.state.join("audits").join(name))
}

fn open(folder: &Path) -> Result<Run> {
    let missing =
        || Usage(format!("there is no audit in {}; `skillway audit agent new NAME` begins one", folder.display()));
    Ok(Run::open(folder)?.ok_or_else(missing)?)
}

fn begin(invocation: &Invocation, name: &str, as_json: bool) -> Result<Exit> {
    let run = Run::create(&folder(invocation, name)?)?;
    let entry = json!({"command": std::env::current_exe()?.to_string_lossy(), "args": ["audit", "agent", "probe", run.folder.to_string_lossy()]});
    let servers = json!({"mcpServers": {"probe": entry}});
    if as_json {
        output::json(&json!({"mcpServers": servers["mcpServers"], "prompt": PROMPT}))?;
    } else {
        output::line(format_args!(
            "1. Give the agent this MCP server:\n   {servers}\n2. Start the agent, and ask it:\n   {PROMPT}\n\
             3. Save its answer, and run:\n   skillway audit agent report {name:?} --transcript FILE --conditions TEXT"
        ))?;
    }
    Ok(Exit::Done)
}

fn transcript(file: &Path) -> Result<String> {
    if file == Path::new("-") {
        return prompt::piped_text(MAX_BYTES);
    }
    let bytes =
        read_bounded(file, MAX_BYTES)?.ok_or_else(|| Usage(format!("there is no transcript {}", file.display())))?;
    Ok(decode(&bytes).map_err(|problem| problem.in_file(file))?.into_owned())
}

fn agent(invocation: &Invocation, args: &ReportArgs) -> Result<Exit> {
    let run = open(&folder(invocation, &args.name)?)?;
    let wire = Wire::read(&run)?;
    let transcript = args.transcript.as_deref().map(transcript).transpose()?;
    let joined = |parts: Vec<String>| Some(parts.join(", ")).filter(|text| !text.is_empty());
    let heading = json!({
        "agent": args.name, "version": args.agent_version.clone().or(joined(wire.clients())), "protocol": joined(wire.protocols()),
        "date": wire.date(), "platform": format!("{}, over standard input and output", std::env::consts::OS), "conditions": args.conditions,
    });
    report(heading, &wire.judge(&run, transcript.as_deref()), args.json)
}

fn report(mut heading: Value, checks: &[Check], as_json: bool) -> Result<Exit> {
    let tally = |verdict| checks.iter().filter(|check| check.verdict == verdict).count();
    if as_json {
        heading["checks"] = json!(checks);
        output::json(&heading)?;
    } else {
        for (key, value) in skillway_config::document::members(&heading) {
            output::line(format_args!("{:12} {}", key.replace('_', " "), value.as_str().unwrap_or("not known")))?;
        }
        output::line("")?;
        for check in checks {
            output::line(format_args!(
                "{:15}  {}: {}",
                json!(check.verdict).as_str().unwrap_or_default(),
                check.id,
                check.claim
            ))?;
            check.evidence.iter().try_for_each(|evidence| output::line(format_args!("{:19}{evidence}", "")))?;
        }
        let [passed, failed, open] = [Verdict::Pass, Verdict::Fail, Verdict::NotEstablished].map(tally);
        output::line(format_args!("\n{passed} passed, {failed} failed, {open} not established."))?;
    }
    Ok(if tally(Verdict::Fail) > 0 { Exit::Failed } else { Exit::Done })
}
