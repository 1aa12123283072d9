//! Which tools are worth pinning. A pinned tool costs its schema in every turn, and saves each task that uses it one
//! turn of searching. The estimate treats each hour with calls as one task.

use std::cmp::Reverse;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use itertools::Itertools;
use serde::Serialize;
use skillway::Catalog;

use crate::history;
use crate::history::query::{Filter, Usage};

pub const DAYS: u64 = 30;
/// The input of one more turn: mostly the agent's own prompt.
const TURN_TOKENS: usize = 26_000;
/// A task is taken to have at least so many turns, and one for each call.
const MIN_TURNS: usize = 30;
/// A tool is suggested only if it was used in at least this many different hours.
const MIN_HOURS: usize = 2;
/// What the suggested pins may add to every turn.
const BUDGET: usize = 4000;

#[derive(Serialize)]
pub struct Pin {
    pub skill: String,
    pub tool: String,
    /// What it adds to every turn.
    pub tokens: usize,
    /// Hours in which the tool was called, and in which any was.
    pub hours: usize,
    pub of_hours: usize,
}

/// The tools of `catalog` that would pay for a pin and have none, the best first.
pub fn suggest(catalog: &Catalog, history: &Path) -> Result<Vec<Pin>> {
    if !history.exists() {
        return Ok(Vec::new());
    }
    let recent = Filter { since: Some(Duration::from_hours(24 * DAYS)), ..Filter::default() };
    let Usage { calls_by_hour, hours_by_tool } = recent.usage_by_models(&history::open(history)?)?;
    let turns: usize = calls_by_hour.iter().map(|calls| MIN_TURNS.max(*calls)).sum();
    let gain = |pin: &Pin| (pin.hours * TURN_TOKENS).saturating_sub(pin.tokens * turns);

    let candidate = |(skill, tool, hours): (String, String, usize)| {
        let entry = catalog.get(&skill).filter(|entry| entry.server().is_some() && entry.is_for_model())?;
        let own = entry.tools().iter().find(|own| own.name == tool && entry.pinned().all(|pin| pin.name != tool))?;
        let tokens = super::direct(std::slice::from_ref(own));
        Some(Pin { skill, tool, tokens, hours, of_hours: calls_by_hour.len() }).filter(|pin| gain(pin) > 0)
    };
    let habits = hours_by_tool.into_iter().filter(|(_, _, hours)| *hours >= MIN_HOURS);
    let mut pins: Vec<Pin> = habits.filter_map(candidate).sorted_by_key(|pin| Reverse(gain(pin))).collect();
    let mut left = BUDGET;
    pins.retain(|pin| left.checked_sub(pin.tokens).map(|rest| left = rest).is_some());
    Ok(pins)
}
