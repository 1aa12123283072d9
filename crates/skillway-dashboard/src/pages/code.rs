//! Code: running JavaScript against the real tools, and saving it as a workflow.

use anyhow::Result;
use itertools::Itertools;
use maud::{Markup, html};
use skillway::Requester;
use skillway::internal::{signature, take_remark};
use skillway_app::editing::workflow::{self, Draft};

use crate::answer::{Acted, Shown, invalid};
use crate::layout::Section;
use crate::request::PageRequest;
use crate::widgets::{self, area, card, field, input, tick, url};
use crate::{calling, files, state};

const EXAMPLE: &str =
    "const graph = await tools.memory.read_graph();\nreturn graph.entities.map((entity) => entity.name);";

pub fn page(request: &PageRequest<'_>) -> Shown {
    let page = &state::new_id();
    let hint = "JavaScript with `await` and `return`. A call is `await tools.SKILL.TOOL({ … })`, or \
        `tools[\"my-skill\"]` for a name with a hyphen. It has no files and no network.";
    let editor = html! {
        form #code .calling method="post" action=(url("/code/run", &[("page", page)])) data-into="result" {
            (field("Code", hint, &area("code", "", EXAMPLE, 12)))
            button.primary data-busy="Running…" { "Run" }
        }
    };
    let body = html! {
        (widgets::heading(None, "Code", &html! { "Chain tool calls as an agent does with " code { "run_code" } ". This runs the real tools." }, &html! {}))
        div.split {
            div { section.card { (editor) } (calling::outlet(page)) }
            div { (card("Save as a workflow", &saving(request))) (card("Tools", &tools(request))) }
        }
    };
    Section::Code.page("Code", body)
}

fn saving(request: &PageRequest) -> Markup {
    let entries = request.catalog.entries().iter();
    let own = entries.filter(|entry| workflow::own_folder(entry, request.invocation, &request.config).is_some());
    let skill = html! {
        input name="skill" list="own-skills" placeholder="notes" autocomplete="off" spellcheck="false";
        datalist #own-skills { @for entry in own { option value=(entry.name()) {} } }
    };
    html! {
        form method="post" action="/code/save" data-with="code" {
            (field("Skill", "One of your own, or a new name. The workflow becomes its tool.", &skill))
            (field("Name", "", &input("name", "", "list_names")))
            (field("Description", "", &area("description", "", "Use when…", 2)))
            (field("Servers that it may call", "Left empty, those that the last run called.", &input("servers", "", "memory, git")))
            (tick("read_only", "on", "It may call only read-only tools", false))
            button data-busy="Saving…" { "Save the workflow" }
        }
    }
}

fn tools(request: &PageRequest) -> Markup {
    let entries: Vec<_> = request.catalog.entries().iter().filter(|entry| !entry.tools().is_empty()).collect();
    html! {
        @if entries.is_empty() { p.muted { "No tools are known yet. " a href="/servers" { "Add or index a server" } "." } }
        @for entry in entries {
            details.file {
                summary { code { (entry.name()) } span.muted { (entry.tools().len()) } }
                (files::text(&entry.tools().iter().map(signature).join("\n")))
            }
        }
    }
}

fn code<'a>(request: &'a PageRequest) -> Result<&'a str> {
    request.raw("code").filter(|code| !code.trim().is_empty()).ok_or_else(|| invalid("code", "Write some code first."))
}

pub async fn run(request: &PageRequest<'_>) -> Result<Acted> {
    let code = code(request)?.to_owned();
    let hub = request.hub.clone();
    let mut requester = Requester::default();
    let run = (requester.join_run().to_owned(), hub.events());
    let mut call = calling::begin(|person| async move {
        requester.caller = Some(person);
        let outcome = hub.run_code(&code, requester).await;
        Ok(outcome.map(|mut result| {
            let remark = take_remark(&mut result);
            result.content.extend(remark.map(skillway::ContentBlock::text));
            result
        }))
    });
    call.run = Some(run);
    calling::follow(request, call).await
}

pub async fn save(request: &PageRequest<'_>) -> Result<Acted> {
    let code = code(request)?;
    let servers = if request.has("servers") { request.list("servers") } else { request.all("called") };
    if servers.is_empty() {
        return Err(invalid("servers", "Name the servers, or run the code first."));
    } else if let Some(unknown) = servers.iter().find(|name| request.catalog.resolve(name).is_err()) {
        return Err(invalid("servers", format!("There is no server `{unknown}`.")));
    }
    let draft = Draft {
        skill: request.get("skill"),
        name: request.get("name"),
        description: request.get("description"),
        servers: servers.iter().map(String::as_str).unique().collect(),
        read_only: request.has("read_only"),
        code,
    };
    let prepared = draft.prepare(request.invocation, &request.config, &request.catalog)?;
    let file = request.short(&prepared.file);
    if prepared.file.exists() {
        request.ask(&format!("Replace {file}?"), &[])?;
    }
    prepared.write(request.invocation, request.config.has_entries, request)?;
    request.dashboard.live.expect_change().await;
    Ok(Acted::Said(format!("Saved the tool `{}.{}`, in {file}.", draft.skill, draft.name)))
}
