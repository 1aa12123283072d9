//! `skillway run`

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use serde_json::json;
use skillway::Requester;
use skillway::format::decode;
use skillway::format::limits::MAX_CODE_BYTES;
use skillway::internal::take_remark;
use skillway_app::call::code;
use skillway_config::{Invocation, Usage, document};

use super::call;
use crate::exit::Exit;
use crate::output::{self, Stderr};
use crate::prompt;
use crate::terminal::Terminal;

#[derive(clap::Args)]
pub struct Args {
    /// A file of JavaScript, or - for standard input
    file: PathBuf,
    /// Print a long result in full, even on a terminal
    #[arg(long)]
    full: bool,
    /// Print the raw result
    #[arg(long, conflicts_with = "full")]
    json: bool,
}

pub async fn run(invocation: &Invocation, args: Args) -> Result<Exit> {
    let running = async {
        let text = read(&args)?;
        let mut requester = Requester::default();
        requester.caller = Some(Arc::new(Terminal { name: "shell", skill: "code".to_owned() }));
        code::with_hub(invocation, &Stderr, async |hub| hub.run_code(&text, requester).await).await
    };
    let mut result = running.await.inspect_err(|error| call::print_error_as_json(error, args.json))?;
    take_remark(&mut result).into_iter().for_each(output::warn);
    if args.json {
        output::json(&json!(result))?;
    } else {
        call::present(invocation, &result.content, None, args.full || !io::stdout().is_terminal())?;
    }
    Ok(Exit::Done)
}

fn read(Args { file, .. }: &Args) -> Result<String> {
    if file.as_os_str() == "-" {
        return prompt::piped_text(MAX_CODE_BYTES as u64);
    }
    let missing =
        || Usage(format!("there is no file {}; give a file of JavaScript, or - for standard input", file.display()));
    let bytes = document::read_bounded(file, MAX_CODE_BYTES as u64)?.ok_or_else(missing)?;
    Ok(decode(&bytes).map_err(|problem| Usage(format!("{}: {problem}", file.display())))?.into_owned())
}
