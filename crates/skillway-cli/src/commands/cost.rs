//! `skillway cost`

use anyhow::Result;
use serde_json::json;
use skillway::Hub;
use skillway_app::assembly::{self, HubOptions};
use skillway_app::cost::pins::{self, DAYS, Pin};
use skillway_app::cost::{self, COUNTER, Cost};
use skillway_app::report::grouped;
use skillway_app::setup::figures;
use skillway_config::Invocation;

use super::setup::report::{figures_json, print_figures};
use crate::exit::Exit;
use crate::output::{self, Stderr};

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(invocation: &Invocation, args: Args) -> Result<Exit> {
    let history = invocation.places()?.history();
    let measure = async |hub: &Hub| {
        let errors = assembly::index(hub, |_| true, &Stderr).await;
        let costs = cost::measure(hub, |_| true).await;
        Ok((costs, errors, pins::suggest(&*hub.catalog().await, &history)))
    };
    let ((idle, skills), errors, pins) = HubOptions::default().run(invocation, &Stderr, measure).await?;
    let errors: Vec<skillway::Error> = errors.into_iter().map(|(_, error)| error).collect();
    let pins = pins.unwrap_or_else(|error| {
        output::warn(format_args!("no pins are suggested, because {} cannot be read: {error:#}", history.display()));
        Vec::new()
    });
    let direct: usize = skills.iter().filter_map(|skill| skill.direct).sum();
    let agents = figures::current(invocation).await?;
    if args.json {
        let errors: Vec<String> = errors.iter().map(ToString::to_string).collect();
        output::json(
            &json!({"counter": COUNTER, "direct": direct, "idle": idle, "agents": figures_json(&agents), "skills": skills, "pins": pins, "errors": errors}),
        )?;
    } else {
        print(direct, idle, &skills)?;
        if !agents.is_empty() {
            output::line("")?;
        }
        print_figures(&agents, ["direct", "now"])?;
        print_pins(&pins)?;
        errors.iter().for_each(|error| output::error(format_args!("{error}")));
    }
    Ok(errors.iter().map(|error| error.kind().into()).max().unwrap_or(Exit::Done))
}

fn print(direct: usize, idle: usize, skills: &[Cost]) -> std::io::Result<()> {
    let width = skills.iter().map(|skill| skill.name.chars().count()).fold(5, usize::max);
    let figure = |number: Option<usize>| number.map_or_else(|| "-".to_owned(), grouped);
    let row = |name: &str, [tools, direct, idle, activated]: [String; 4]| {
        output::line(format_args!("{name:width$}  {tools:>5}  {direct:>8}  {idle:>6}  {activated:>9}"))
    };
    row("skill", ["tools", "schemas", "idle", "activated"].map(str::to_owned))?;
    skills.iter().try_for_each(|skill| {
        row(&skill.name, [skill.tools, skill.direct, Some(skill.idle), skill.activated].map(figure))
    })?;
    output::line(format_args!(
        "\nThe schemas come to {} tokens, which only some agents send in every request. The gateway sends {} in their place.\n\
         Activating a skill adds its figure from then on. Counted with {COUNTER}; other models count differently.",
        grouped(direct),
        grouped(idle)
    ))
}

fn print_pins(pins: &[Pin]) -> std::io::Result<()> {
    if pins.is_empty() {
        return Ok(());
    }
    output::line(format_args!(
        "\nBy the last {DAYS} days, these tools are worth pinning. Add each to `pin` under its [servers.NAME]:"
    ))?;
    pins.iter().try_for_each(|Pin { skill, tool, tokens, hours, of_hours }| {
        output::line(format_args!(
            "  {skill}: {}, used in {hours} of {of_hours} working hours; it adds {} tokens to every turn",
            json!(tool),
            grouped(*tokens)
        ))
    })
}
