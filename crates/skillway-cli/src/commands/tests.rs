//! The command line as a promise, and as the help and the manual show it.

use std::fmt::Write;
use std::path::Path;

use clap::error::ErrorKind;
use clap::{CommandFactory, Parser};

use super::Cli;

/// Every command that is shown, with its whole name.
fn commands() -> Vec<(String, clap::Command)> {
    let mut root = Cli::command();
    root.build();
    let mut pending = vec![("skillway".to_owned(), root)];
    let mut all = Vec::new();
    while let Some((name, command)) = pending.pop() {
        let shown = command.get_subcommands().filter(|inner| !inner.is_hide_set() && inner.get_name() != "help");
        pending.extend(shown.map(|inner| (format!("{name} {}", inner.get_name()), inner.clone())));
        all.push((name, command));
    }
    all.sort_by(|a, b| a.0.cmp(&b.0));
    all
}

/// Asserts that `line` parses from its word `skillway` on, up to any redirection.
#[track_caller]
fn assert_parses(line: &str) {
    let words = shlex::split(line).unwrap_or_else(|| panic!("{line}"));
    let words =
        words.iter().skip_while(|word| *word != "skillway").take_while(|word| !word.starts_with(['>', '|', '<']));
    if let Err(error) = Cli::try_parse_from(words) {
        assert!(matches!(error.kind(), ErrorKind::DisplayHelp | ErrorKind::DisplayVersion), "{line}\n{error}");
    }
}

/// A line may be added to this snapshot. One that changes or goes breaks somebody's script.
#[test]
fn the_commands_and_their_options_are_these() {
    let mut text = String::new();
    for (name, command) in commands() {
        command.get_all_aliases().for_each(|alias| _ = writeln!(text, "{name} is also {alias}"));
        _ = writeln!(text, "{name}");
        for option in command.get_arguments().filter(|option| option.get_id() != "help") {
            if option.is_global_set()
                && ["config", "workspace"].contains(&option.get_id().as_str())
                && name != "skillway"
            {
                continue;
            }
            let mut facts = vec![option.to_string()];
            facts.extend(option.get_short().map(|short| format!("-{short}")));
            facts.extend(option.get_all_aliases().into_iter().flatten().map(|alias| format!("--{alias}")));
            facts.extend(option.is_required_set().then(|| "required".to_owned()));
            if option.get_action().takes_values() {
                facts.extend(option.get_default_values().iter().map(|value| format!("default {}", value.display())));
                let values = option.get_possible_values();
                values.iter().for_each(|value| _ = writeln!(text, "{name} {option} takes {}", value.get_name()));
            }
            _ = writeln!(text, "{name} {}", facts.join(", "));
        }
    }
    insta::assert_snapshot!(text);
}

#[test]
fn every_command_has_an_example_of_itself_that_parses() {
    for (name, command) in commands().into_iter().skip(1) {
        let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        assert!(help.starts_with("Example"), "{name} has no example");
        assert!(help.contains(&name), "{name} has no example");
        help.lines().skip(1).for_each(assert_parses);
    }
}

#[test]
fn every_command_in_the_manual_parses_and_every_one_is_in_its_reference() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let pages = root.join("docs").read_dir().unwrap().map(|page| page.unwrap().path()).chain([root.join("README.md")]);
    let mut count = 0;
    for page in pages.filter(|page| page.extension().is_some_and(|kind| kind == "md")) {
        let text = std::fs::read_to_string(page).unwrap().replace("\r\n", "\n").replace("\\\n", " ");
        let blocks = text.split("```sh\n").skip(1).filter_map(|rest| rest.split("```").next());
        let lines = blocks.flat_map(str::lines).filter(|line| line.starts_with("skillway "));
        count += lines.map(assert_parses).count();
    }
    assert!(count > 40, "{count}");
    let reference = std::fs::read_to_string(root.join("docs/commands.md")).unwrap();
    for command in Cli::command().get_subcommands().filter(|command| !command.is_hide_set()) {
        assert!(reference.contains(&format!("`{}", command.get_name())), "{}", command.get_name());
    }
}

#[test]
fn the_help_has_every_command_in_one_group() {
    let root = Cli::command();
    let mut shown: Vec<&str> =
        root.get_subcommands().filter(|command| !command.is_hide_set()).map(clap::Command::get_name).collect();
    let mut grouped: Vec<&str> = super::help::GROUPS.iter().flat_map(|(_, names)| *names).copied().collect();
    shown.sort_unstable();
    grouped.sort_unstable();
    assert_eq!(grouped, shown);
    insta::assert_snapshot!(super::help::grouped().render_help());
}
