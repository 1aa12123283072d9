//! The HTTP gateway, and the tokens that let clients use it.

use anyhow::Result;
use maud::{Markup, html};
use skillway_app::daemon::{self, Order, Status};
use skillway_app::gateway::{DEFAULT_ADDRESS, client_config, has_authentication};
use skillway_config::tokens::{self, Token, Tokens};

use super::workspaces;
use crate::answer::{Acted, Shown, invalid};
use crate::request::PageRequest;
use crate::widgets::{self, Button, Tone, badge, callout, copyable, field, input, named, tick};

/// Stands for a token in a client's config. Only a token's hash is kept, so the page cannot fill it in.
const PLACEHOLDER: &str = "YOUR_TOKEN";

/// The address of the whole catalog, or of one `workspace`.
pub(super) fn endpoint(status: &Status, workspace: Option<&str>) -> String {
    let root = status.gateway.clone().unwrap_or_else(|| format!("http://{DEFAULT_ADDRESS}"));
    workspace.map_or_else(|| format!("{root}/mcp"), |name| format!("{root}/workspaces/{name}/mcp"))
}

/// The config with which a client reaches `endpoint`.
pub(super) fn config_for(request: &PageRequest, status: &Status, label: &str, endpoint: &str) -> Result<Markup> {
    let needs_token = has_authentication(request.invocation, &request.config)?;
    let token = if needs_token { Some(PLACEHOLDER) } else { status.gateway_token.as_deref() };
    Ok(html! {
        (copyable(label, &format!("{:#}", client_config(endpoint, token))))
        @if needs_token { p.muted { "Put " a href="/access" { "a token" } " in place of " code { (PLACEHOLDER) } "." } }
    })
}

pub(super) fn card(request: &PageRequest, status: &Status) -> Result<Markup> {
    let endpoint = endpoint(status, None);
    let tokens = html! { a.button href="/access" { "Access tokens" } };
    let body = html! {
        div #gateway-state data-live="2" {
            @if status.gateway.is_some() {
                p { (badge(Tone::Good, "On")) " It stays up after the dashboard closes." }
                @if let Some(lag) = &status.gateway_lag { (callout(Tone::Warn, &format!("In the gateway, {lag}"))) }
                (copyable("Endpoint", &endpoint))
                details #client-config { summary { "A client's config" } (config_for(request, status, "For any MCP client", &endpoint)?) }
                div.actions { (Button { id: Some("gateway"), ..Button::default() }.to("/gateway/stop", "Stop the gateway")) (tokens) }
            } @else {
                p { (badge(Tone::Plain, "Off")) " It lets any MCP client on this machine connect by URL." }
                form #gateway .row method="post" action="/gateway/start" {
                    (field("Address", "", &input("address", DEFAULT_ADDRESS, "")))
                    button data-busy="Starting…" { "Start the gateway" }
                }
            }
        }
    };
    Ok(widgets::card("HTTP gateway", &body))
}

pub async fn start(request: &PageRequest<'_>) -> Result<Acted> {
    let address = request.given("address").unwrap_or(DEFAULT_ADDRESS).to_owned();
    let order = Order::OpenGateway { invocation: Box::new(request.invocation.clone()), address };
    daemon::give(request.invocation, &order).await.map_err(|error| invalid("address", error))?;
    Ok(Acted::reload("The gateway is on."))
}

pub async fn stop(request: &PageRequest<'_>) -> Result<Acted> {
    daemon::give(request.invocation, &Order::CloseGateway).await?;
    Ok(Acted::reload("The gateway is off."))
}

pub fn tokens_page(request: &PageRequest<'_>) -> Result<Shown> {
    let all = Tokens::read(&tokens::file(request.invocation, &request.config)?)?.tokens;
    let if_none = match has_authentication(request.invocation, &request.config)? {
        true => "There is none, and the gateway still asks for one. Make one to let a client in.",
        false => "There is none, so the gateway answers only your own programs.",
    };
    let list = html! {
        div #token-list data-live {
            @if all.is_empty() { p.muted { (if_none) } }
            ul.rows {
                @for token in &all {
                    li {
                        div { strong { (token.name) } small { (token.reach()) } }
                        div.actions {
                            @if token.has_expired() { (badge(Tone::Warn, "expired")) }
                            (widgets::danger_button(&named("/access/revoke", &token.name), "Revoke"))
                        }
                    }
                }
            }
        }
    };
    let form = html! {
        form method="post" action="/access/create" data-into="made" {
            (field("Name", "Whose it is, as Activity will say.", &input("name", "", "laptop")))
            @if !request.config.workspaces.is_empty() {
                fieldset.field {
                    legend.label { "Workspaces" }
                    div.choices { @for workspace in &request.config.workspaces { (tick("workspace", &workspace.name, &workspace.name, false)) } }
                    small { "With none chosen, it has everything." }
                }
            }
            (field("Lasts for", "", &input("expires", "", "For ever, or a time such as 90d")))
            (tick("read_only", "on", "Only tools that are marked read-only", false))
            button.primary { "Make the token" }
        }
    };
    let body =
        html! { div #made {} div.split.even { (widgets::card("Tokens", &list)) (widgets::card("New token", &form)) } };
    Ok(workspaces::frame(request, &body))
}

pub async fn create_token(request: &PageRequest<'_>) -> Result<Acted> {
    let name = request.given("name").ok_or_else(|| invalid("name", "Give it a name."))?;
    let lifetime = request.given("expires").map(humantime::parse_duration).transpose();
    let lifetime = lifetime.map_err(|_| invalid("expires", "Give a time such as 12h or 90d."))?;
    let names = request.all("workspace");
    let workspaces = names.iter().map(|name| request.config.workspace(name)).collect::<Result<Vec<_>>>()?;
    let (token, secret) = Token::new(name.to_owned(), &workspaces, request.has("read_only"), false, lifetime)?;
    if !has_authentication(request.invocation, &request.config)? {
        request
            .ask("Make the first token? From then on every client over HTTP needs one, also on this machine.", &[])?;
    }
    Tokens::add(request.invocation, &tokens::file(request.invocation, &request.config)?, &token)?;
    let endpoint = endpoint(&request.status().await?, None);
    let body = html! {
        (callout(Tone::Warn, "Copy it now. Skillway keeps only its hash, and cannot show it again."))
        (copyable("Token", &secret))
        (copyable("A client's config", &format!("{:#}", client_config(&endpoint, Some(&secret)))))
    };
    Ok(Acted::Part(widgets::card(&format!("The token {name}"), &body)))
}

pub fn revoke_token(request: &PageRequest<'_>) -> Result<Acted> {
    let name = request.get("name").to_owned();
    request.ask(&format!("Revoke the token `{name}`? Its clients are shut out at once."), &[])?;
    Tokens::revoke(
        request.invocation,
        &tokens::file(request.invocation, &request.config)?,
        std::slice::from_ref(&name),
    )?;
    Ok(Acted::reload(format!("Revoked `{name}`.")))
}
