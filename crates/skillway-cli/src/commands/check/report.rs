//! Problems as a compiler prints them, and as GitHub Actions reads them.

use std::io::{self, IsTerminal, Write};
use std::path::Path;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use itertools::Itertools;
use skillway::format::{Problem, Severity, decode};
use skillway_app::report::harmless;

use crate::output;

/// Characters of a line that are shown.
const SHOWN: usize = 400;

pub fn text(problems: &[Problem]) -> io::Result<()> {
    let coloured = io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let renderer = if coloured { Renderer::styled() } else { Renderer::plain() };
    for of_one_file in problems.chunk_by(|a, b| a.path == b.path) {
        let file = of_one_file[0].path.as_deref().unwrap_or(Path::new(""));
        let bytes = if of_one_file.iter().any(|problem| problem.line.is_some()) {
            std::fs::read(file).unwrap_or_default()
        } else {
            Vec::new()
        };
        let source = decode(&bytes).unwrap_or_default();
        let path = harmless(&file.to_string_lossy());
        for problem in of_one_file {
            let level = if problem.severity == Severity::Error { Level::ERROR } else { Level::WARNING };
            let report = Group::with_title(level.primary_title(harmless(&problem.message)).id(problem.code));
            let line = problem.line.and_then(|number| Some((number, source.lines().nth(number - 1)?)));
            let report = match line.and_then(|(number, line)| Some((number, split(line, problem.column?)?))) {
                Some((number, (before, marked))) => {
                    let mark = AnnotationKind::Primary.span(before.len()..before.len() + marked.len());
                    report.element(Snippet::source(before + &marked).path(&path).line_start(number).annotation(mark))
                }
                None if problem.path.is_none() => report,
                None => report.element(problem.line.into_iter().fold(Origin::path(&path), Origin::line)),
            };
            writeln!(io::stdout(), "{}\n", renderer.render(&[report]))?;
        }
    }
    Ok(())
}

/// The text before `column` and the text from there, unless the line is too long or empty.
fn split(line: &str, column: usize) -> Option<(String, String)> {
    let before: String = line.chars().take(column - 1).collect();
    let marked: String = line.chars().skip(column - 1).take(SHOWN).collect();
    (column < SHOWN && !marked.trim().is_empty()).then(|| (harmless(&before), harmless(marked.trim_end())))
}

/// A workflow command. Unescaped, a line break in a file's name could begin another.
pub fn github(problem: &Problem) -> io::Result<()> {
    let data = |text: &str| text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A");
    let path = problem.path.as_deref().map(|path| path.strip_prefix(".").unwrap_or(path).to_string_lossy());
    // GitHub names a repository's files with `/` on every platform.
    let path = path.map(|path| path.replace(std::path::MAIN_SEPARATOR, "/"));
    let properties = [
        ("file", path.map(|path| data(&path).replace(':', "%3A").replace(',', "%2C"))),
        ("line", problem.line.map(|line| line.to_string())),
        ("col", problem.column.map(|column| column.to_string())),
        ("title", Some(problem.code.to_owned())),
    ];
    let properties = properties.into_iter().filter_map(|(name, value)| Some(format!("{name}={}", value?))).join(",");
    output::line(format_args!("::{} {}::{}", problem.severity, properties, data(&problem.message)))
}
