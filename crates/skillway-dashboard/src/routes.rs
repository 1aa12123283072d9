//! Every address of the dashboard. Names go in the query, for a name may be any text.

use anyhow::{Result, bail};
use skillway_config::Usage;

use crate::answer::{Acted, Shown};
use crate::calling;
use crate::pages::{
    activity, agents, changed_tools, code, folders, gateway, generate, guards, importing, installed, overview,
    packages, review, server, server_form, servers, setup, skills, tool, updates, workspace, workspaces,
};
use crate::request::PageRequest;

/// None of these writes a file or starts a server.
pub(crate) async fn show(request: &PageRequest<'_>) -> Result<Shown> {
    match request.path {
        path if request.config_fault.is_some()
            && ["/server", "/workspace", "/package", "/skills/folders"].iter().any(|start| path.starts_with(start)) =>
        {
            Ok(crate::answer::unreadable(path))
        }
        "/" => overview::page(request).await,
        "/tokens" => overview::tokens(request).await,
        "/attention" => overview::attention(request).await,
        "/servers" => servers::page(request).await,
        "/servers/new" => Ok(server_form::new_page()),
        "/server" => server::page(request).await,
        "/server/tool" => tool::page(request),
        "/workspaces" => Ok(workspaces::page(request)),
        "/workspace" => workspace::page(request).await,
        "/workspace/tokens" => workspace::tokens(request).await,
        "/generate" => generate::page(request),
        "/skills" => Ok(skills::page(request).await),
        "/skills/problems" => Ok(skills::problems(request)),
        "/skills/folders" => Ok(folders::page(request)),
        "/skills/remote" => Ok(review::list(request)),
        "/skills/installed" => installed::list(request),
        "/skill" => skills::one(request).await,
        "/installed" => installed::one(request),
        "/activity" => activity::page(request),
        "/agents" => agents::page(request),
        "/agents/reach" => agents::reach(request).await,
        "/access" => gateway::tokens_page(request),
        "/packages" => Ok(packages::page(request)),
        "/package" => packages::one(request),
        "/code" => Ok(code::page(request)),
        "/review" => Ok(review::page(request)),
        _ => bail!(Usage("There is no such page.".to_owned())),
    }
}

pub(crate) async fn act(request: &PageRequest<'_>) -> Result<Acted> {
    match request.path {
        "/gateway/start" => gateway::start(request).await,
        "/gateway/stop" => gateway::stop(request).await,
        "/access/create" => gateway::create_token(request).await,
        "/access/revoke" => gateway::revoke_token(request),
        "/servers/add" => server_form::add(request).await,
        "/servers/paste" => importing::paste(request).await,
        "/servers/import" => importing::import(request).await,
        "/servers/index" => servers::index(request).await,
        "/server/save" => server_form::save(request).await,
        "/server/enable" => server::enable(request).await,
        "/server/switch" => server::switch(request).await,
        "/server/test" => server::test(request).await,
        "/server/approve" => changed_tools::approve(request).await,
        "/server/sandbox" => guards::save_sandbox(request).await,
        "/server/secret" => guards::save_secret(request).await,
        "/server/lock" => guards::lock_tools(request).await,
        "/server/refresh" => server::refresh(request).await,
        "/server/stop" => server::stop(request).await,
        "/server/remove" => server::remove(request).await,
        "/server/login" => server::login(request).await,
        "/server/login/wait" => server::await_login(request).await,
        "/server/logout" => server::logout(request).await,
        "/server/call" => tool::call(request).await,
        "/server/tool/form" => tool::other_form(request),
        "/call/answer" => calling::answer(request).await,
        "/call/cancel" => Ok(calling::cancel(request)),
        "/code/run" => code::run(request).await,
        "/code/save" => code::save(request).await,
        "/packages/add" => packages::add(request).await,
        "/packages/outdated" => updates::outdated(request).await,
        "/packages/changes" => updates::changes(request).await,
        "/packages/update" => updates::apply(request).await,
        "/package/rollback" => updates::roll_back(request).await,
        "/package/remove" => packages::remove(request).await,
        "/workspaces/add" => workspaces::add(request).await,
        "/workspace/switch" => workspace::switch(request).await,
        "/workspace/describe" => workspace::describe(request).await,
        "/workspace/remove" => workspace::remove(request).await,
        "/generate/preview" => generate::preview(request).await,
        "/generate/export" => generate::export(request).await,
        "/generate/install" => generate::install(request).await,
        "/skills/add" => folders::add(request).await,
        "/skills/remove" => folders::remove(request).await,
        "/skill/review" => review::review(request).await,
        "/skill/approve" => review::approve(request).await,
        "/skill/revoke" => review::revoke(request),
        "/installed/check" => installed::check(request).await,
        "/installed/update" => installed::update(request).await,
        "/installed/update-all" => installed::update_all(request).await,
        "/installed/compare" => installed::compare(request).await,
        "/installed/restore" => installed::restore(request).await,
        "/installed/remove" => installed::remove(request),
        "/agents/add" => agents::add(request).await,
        "/agents/remove" => agents::remove(request).await,
        "/setup/plan" => setup::plan(request).await,
        "/setup/run" => setup::run(request).await,
        "/setup/undo" => setup::undo(request),
        _ => bail!(Usage("There is no such action.".to_owned())),
    }
}
