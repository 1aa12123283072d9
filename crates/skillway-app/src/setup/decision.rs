//! What a step of planning decides about a server. The steps only read the plan, and [`apply`] alone changes it.

use super::{Part, Placement, Tried, Via, Way};

/// The position of a part in the plan, and of a server in that part.
pub(super) type ServerAt = (usize, usize);

pub(super) type Decisions = Vec<(ServerAt, Decision)>;

pub(super) enum Decision {
    /// It takes this way for this reason, and no later step looks at it.
    Settle(Way, String),
    /// It takes this way, unless a later step finds an obstacle.
    Take(Way),
    /// It cannot take the way that this `Via` asks for, perhaps with a reason to show.
    FallBack(Via, Option<String>),
    /// It was started, and showed this.
    Tried(Tried),
    /// It gets this key in our config.
    Key(String),
}

/// Each server of `parts`, with its position and its part.
pub(super) fn servers(parts: &[Part]) -> impl Iterator<Item = (ServerAt, &Part, &Placement)> + Clone {
    parts.iter().enumerate().flat_map(|(part_at, part)| {
        part.servers.iter().enumerate().map(move |(server_at, server)| ((part_at, server_at), part, server))
    })
}

pub(super) fn apply(parts: &mut [Part], decisions: Decisions) {
    for ((part, server), decision) in decisions {
        parts[part].servers[server].apply(decision);
    }
}

impl Placement {
    fn apply(&mut self, decision: Decision) {
        match decision {
            Decision::Settle(way, reason) => {
                self.way = way;
                self.reason = Some(reason);
                self.is_settled = true;
            }
            Decision::Take(way) => self.way = way,
            Decision::FallBack(via, reason) => self.fall_back(via, reason),
            Decision::Tried(tried) => self.tried = Some(tried),
            Decision::Key(key) => self.key = Some(key),
        }
    }

    /// Wraps a server that is not to move. If the user asked for another way, it is left as it is instead.
    fn fall_back(&mut self, via: Via, reason: Option<String>) {
        self.key = None;
        if !self.found.is_local() {
            let reason = reason.unwrap_or_else(|| "it is a remote server, so there is no process to save".to_owned());
            return self.apply(Decision::Settle(Way::Direct, reason));
        }
        let is_wrapped = matches!(via, Via::Auto | Via::Wrap) || matches!(self.was, Way::Gateway | Way::Skill);
        self.way = if is_wrapped { Way::Wrapped } else { self.as_written() };
        self.reason = reason;
    }
}
