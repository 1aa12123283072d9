//! One client's session with a wrapped server: the state, and what starts and stops the server.
//!
//! The session only fills two buffers and says whether the server should run. `pump` does the rest.

mod checking;
mod from_client;
mod from_server;

use std::collections::{HashMap, HashSet, VecDeque};
use std::process::ExitStatus;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::cache::{Cache, RenewalLock};
use super::calls::{Call, Calls};
use super::gate::Gate;
use super::message::{Answer, ClientProfile, Message, id_key, notification, replace_part};
use super::transcript::{Kind, Lookup, Topic, Transcript};
use crate::limits::{ROOTS_PATIENCE, ROOTS_SETTLING};
use crate::sys::failure_record::FailureRecord;
use crate::{Error, ErrorKind, Outcome};

/// A cached answer older than this is renewed in the background.
const FRESH_FOR: Duration = Duration::from_secs(24 * 60 * 60);
/// The cache's age is checked this long after a cached answer, when the client has asked for all its lists.
const FIRST_CHECK: Duration = Duration::from_millis(200);
/// How often it is checked again: while another process renews it, and otherwise.
const CHECK_DURING_RENEWAL: Duration = Duration::from_secs(1);
const CHECK_INTERVAL: Duration = Duration::from_secs(10 * 60);
/// How long a renewal may take, and how long it waits afterwards for a server that adds tools late.
const RENEWAL_LIMIT: Duration = Duration::from_secs(120);
const RENEWAL_LINGER: Duration = Duration::from_secs(1);

/// Cache keys of facts about a server, as opposed to its answers.
const ASKS_FOR_ROOTS: &str = "asks for roots after the handshake";
const ANSWERS_INITIALIZE: &str = "answers initialize";

/// Repeated requests are numbered from here, far above any client's own ids, and within 32 bits.
const FIRST_REPEAT_ID: u32 = 2_000_000_000;

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// The server is not running.
    Asleep,
    /// It has been started, and has not yet answered the repeated `initialize`.
    Greeting,
    /// It is listing its tools and taking the client's roots. Waiting requests go ahead at `latest`.
    Settling { latest: Instant },
    /// Every message passes.
    Awake,
}

/// A request that the server has yet to answer.
enum Pending {
    /// A handshake or a list that the client sent. It is `fresh` if no call can have changed the answer yet.
    Cacheable {
        lookup: Lookup,
        is_fresh: bool,
    },
    /// A request that we repeated. The client has had its answer already.
    Repeated(Option<Lookup>),
    /// A call that ran out of time. The client has been told so.
    TimedOut,
    /// A page of our own listing, for locked tools.
    Check,
    Other,
}

/// A start of the server for no other reason than to renew the cache.
struct Renewal {
    _lock: RenewalLock,
    ends: Instant,
}

pub(super) struct Session {
    pub to_client: VecDeque<u8>,
    pub to_server: VecDeque<u8>,
    name: String,
    cache: Cache,
    gate: Gate,
    calls: Calls,
    last_start: FailureRecord,
    transcript: Transcript,
    check: checking::Check,
    phase: Phase,
    /// Present once the client has sent `initialize`.
    legacy_client: Option<ClientProfile>,
    /// The client's messages that wait for the server to be ready, each with its id if it is a request.
    waiting: VecDeque<(Option<String>, Vec<u8>)>,
    /// The transcript's lines that wait for the answer to `initialize`.
    to_repeat: VecDeque<String>,
    pending: HashMap<String, Pending>,
    /// Subscriptions that we have acknowledged ourselves, so that the server's acknowledgement is dropped.
    acknowledged: HashSet<String>,
    /// Whether the server has had a request that may change what it lists, such as a call.
    is_used: bool,
    /// Whether the server has answered any request since it was started.
    has_answered: bool,
    /// Resources that the client follows. The server is not idle while there are any.
    followed_resources: usize,
    /// The capabilities whose lists differed from the cache when the server started.
    changed_lists: HashSet<&'static str>,
    /// Whether the server is known to ask for roots after its handshake, and has not done so yet.
    expects_roots_request: bool,
    open_roots_requests: HashSet<String>,
    roots_given_at: Option<Instant>,
    renewal: Option<Renewal>,
    last_renewal: Option<Instant>,
    next_cache_check: Option<Instant>,
    next_repeat_id: u32,
    began: Instant,
    started_at: Instant,
    last_activity: Instant,
    start_timeout: Option<Duration>,
    idle_timeout: Option<Duration>,
    is_stopping: bool,
    /// Why the session cannot go on, if it cannot.
    pub failure: Option<String>,
    /// What to do about a server that does not start.
    pub advice: &'static str,
}

impl Session {
    pub fn new(name: String, cache: Cache, gate: Gate, calls: Calls, last_start: FailureRecord) -> Self {
        Self {
            to_client: VecDeque::new(),
            to_server: VecDeque::new(),
            name,
            cache,
            gate,
            calls,
            last_start,
            transcript: Transcript::default(),
            check: checking::Check::default(),
            phase: Phase::Asleep,
            legacy_client: None,
            waiting: VecDeque::new(),
            to_repeat: VecDeque::new(),
            pending: HashMap::new(),
            acknowledged: HashSet::new(),
            is_used: false,
            has_answered: false,
            followed_resources: 0,
            changed_lists: HashSet::new(),
            expects_roots_request: false,
            open_roots_requests: HashSet::new(),
            roots_given_at: None,
            renewal: None,
            last_renewal: None,
            next_cache_check: None,
            next_repeat_id: FIRST_REPEAT_ID,
            began: Instant::now(),
            started_at: Instant::now(),
            last_activity: Instant::now(),
            start_timeout: None,
            idle_timeout: None,
            is_stopping: false,
            failure: None,
            advice: "its standard error may say why",
        }
    }

    pub fn wants_server(&self) -> bool {
        self.phase != Phase::Asleep
    }

    /// Whether we may stop this run of the server ourselves, and so must be able to end its children too.
    pub fn may_stop_server(&self) -> bool {
        self.renewal.is_some() || self.idle_timeout.is_some() || self.start_timeout.is_some()
    }

    /// The bytes from the client that the server has not taken yet.
    pub fn unsent_bytes(&self) -> usize {
        self.to_server.len()
            + self.waiting.iter().map(|(_, line)| line.len()).sum::<usize>()
            + self.check.held.iter().map(|(_, line)| line.len()).sum::<usize>()
    }

    /// Keeps the output of a secret's command out of the cache, the history and the record of tools.
    pub fn note_secret(&mut self, value: &str) {
        self.cache.never_keep(value);
        self.calls.secrets.note("SECRET", value);
        self.gate.review.secrets.note("SECRET", value);
    }

    fn tell_client(&mut self, line: &str) {
        self.to_client.extend(line.as_bytes());
    }

    fn refuse(&mut self, call: Call, error: &Error) {
        self.tell_client(&Answer::tool_failure(&error.to_string(), call.is_modern()).to_line(&call.raw_id));
        self.calls.report_refusal(call, error);
    }

    /// Has the server started, and the transcript repeated to it.
    fn wake(&mut self) {
        let rules = self.gate.rules().unwrap_or_default();
        self.start_timeout = rules.start_timeout;
        self.idle_timeout = rules.idle_timeout;
        self.started_at = Instant::now();
        self.next_cache_check = None;
        let has_roots = self.legacy_client.as_ref().is_some_and(|client| client.capabilities.get("roots").is_some());
        self.expects_roots_request = has_roots && self.cache.get(ASKS_FOR_ROOTS).is_some();
        self.phase = Phase::Greeting;

        let mut through_initialize = 0;
        for position in 0..self.transcript.messages().len() {
            if self.queue_repeat(position) == Some(Topic::Initialize) {
                through_initialize = position + 1;
            }
        }
        self.send_repeats(through_initialize);
        if through_initialize == 0 {
            self.expects_roots_request = false;
            self.begin_settling();
        }
    }

    /// Queues one message of the transcript. A request gets an id of ours, which marks its answer as ours.
    fn queue_repeat(&mut self, position: usize) -> Option<Topic> {
        let said = &self.transcript.messages()[position];
        let lookup = match &said.kind {
            Kind::Cacheable { lookup, .. } => Some(lookup.clone()),
            Kind::Setting { .. } => None,
            // Its notifications carry its id, so that has to stay.
            Kind::Listen { id, .. } => {
                self.acknowledged.insert(id_key(&id.to_string()));
                self.to_repeat.push_back(said.line.clone());
                return None;
            }
        };
        let topic = lookup.as_ref().map(|lookup| lookup.topic);
        let mut line = said.line.clone();
        if let Some(id) = Message::parse(&said.line).and_then(|message| message.id) {
            self.next_repeat_id += 1;
            line = replace_part(&said.line, id.get(), &self.next_repeat_id.to_string());
            self.pending.insert(self.next_repeat_id.to_string(), Pending::Repeated(lookup));
        }
        self.to_repeat.push_back(line);
        topic
    }

    fn send_repeats(&mut self, count: usize) {
        self.to_repeat.drain(..count).for_each(|line| self.to_server.extend(line.as_bytes()));
    }

    fn begin_settling(&mut self) {
        self.send_repeats(self.to_repeat.len());
        self.phase = Phase::Settling { latest: Instant::now() + ROOTS_PATIENCE };
    }

    fn is_repeating(&self, topic: Option<Topic>) -> bool {
        self.pending.values().any(|pending| {
            matches!(pending, Pending::Repeated(Some(lookup)) if topic.is_none_or(|topic| lookup.topic == topic))
        })
    }

    /// When the waiting requests may go ahead. A server that was started with the agent would have
    /// had the roots long before its first call, and a file server refuses paths until it has them.
    fn settled_at(&self, latest: Instant) -> Instant {
        if self.is_repeating(Some(Topic::Tools)) || self.expects_roots_request || !self.open_roots_requests.is_empty() {
            return latest;
        }
        self.roots_given_at.map_or(self.started_at, |given| latest.min(given + ROOTS_SETTLING))
    }

    fn finish_settling(&mut self) {
        if std::mem::take(&mut self.expects_roots_request) {
            self.cache.remove(ASKS_FOR_ROOTS);
        }
        self.phase = Phase::Awake;
        self.last_activity = Instant::now();
        if self.changed_lists.contains("tools") {
            self.refuse_confirmed_calls();
        }
        self.waiting.drain(..).for_each(|(_, line)| self.to_server.extend(line));
        self.calls.note_sent();
    }

    /// Has the server stopped. The transcript stays, for its next start.
    fn sleep(&mut self) {
        self.refuse_held_calls("its server has stopped, so nothing was run");
        self.phase = Phase::Asleep;
        self.renewal = None;
        self.is_used = false;
        self.has_answered = false;
        self.changed_lists.clear();
        self.roots_given_at = None;
        self.to_server.clear();
        self.to_repeat.clear();
        self.pending.clear();
        self.acknowledged.clear();
        self.open_roots_requests.clear();
        self.next_cache_check = Some(Instant::now() + CHECK_INTERVAL);
    }

    /// When a server with nothing to do is stopped, if ever.
    fn stops_at(&self) -> Option<Instant> {
        match (&self.renewal, self.phase) {
            (Some(renewal), Phase::Awake) if !self.is_repeating(None) => {
                Some(renewal.ends.min(self.last_activity + RENEWAL_LINGER))
            }
            (Some(renewal), _) => Some(renewal.ends),
            (None, Phase::Awake) => {
                let is_busy =
                    |pending: &Pending| matches!(pending, Pending::Cacheable { .. } | Pending::Check | Pending::Other);
                let limit = self.idle_timeout.filter(|_| self.followed_resources == 0)?;
                self.last_activity.checked_add(limit).filter(|_| !self.pending.values().any(is_busy))
            }
            (None, _) => None,
        }
    }

    fn start_deadline(&self) -> Option<Instant> {
        self.started_at.checked_add(self.start_timeout.filter(|_| self.phase == Phase::Greeting)?)
    }

    /// When [`advance`](Self::advance) next has something to do.
    pub fn next_deadline(&self) -> Option<Instant> {
        let settled = if let Phase::Settling { latest } = self.phase { Some(self.settled_at(latest)) } else { None };
        let deadlines =
            [settled, self.start_deadline(), self.stops_at(), self.next_cache_check, self.calls.next_deadline()];
        deadlines.into_iter().flatten().min()
    }

    /// Does whatever is due.
    pub fn advance(&mut self) {
        let is_due = |deadline: Option<Instant>| deadline.is_some_and(|deadline| deadline <= Instant::now());
        if matches!(self.phase, Phase::Settling { latest } if is_due(Some(self.settled_at(latest)))) {
            self.finish_settling();
        }
        if is_due(self.start_deadline()) {
            let limit = self.start_timeout.unwrap_or_default();
            self.fail_to_start(&format!(
                "it was not ready within {limit:?}; `start_timeout` in the config allows more time"
            ));
        }
        for (call, error) in self.calls.take_overdue() {
            let id: Value = serde_json::from_str(&call.raw_id).unwrap_or_default();
            self.to_server.extend(notification("notifications/cancelled", &json!({"requestId": id})).as_bytes());
            self.pending.insert(id_key(&call.raw_id), Pending::TimedOut);
            self.refuse(call, &error);
        }
        if is_due(self.stops_at()) {
            if self.renewal.is_some() && self.is_repeating(None) {
                self.cache.clear();
            }
            self.sleep();
        }
        if is_due(self.next_cache_check) {
            self.check_cache();
        }
    }

    /// Announces what another process has renewed, or starts the server to renew stale answers.
    fn check_cache(&mut self) {
        self.next_cache_check = Some(Instant::now() + CHECK_INTERVAL);
        let lookups: Vec<Lookup> = self.transcript.lookups().cloned().collect();
        let is_stale = |cache: &Cache| lookups.iter().any(|lookup| cache.age(&lookup.key) > Some(FRESH_FOR));
        // A cache that cannot be written stays stale, which must not start the server at every check.
        if is_stale(&self.cache) && self.last_renewal.is_none_or(|last| last.elapsed() > FRESH_FOR) {
            let Some(lock) = self.cache.lock_for_renewal() else {
                self.next_cache_check = Some(Instant::now() + CHECK_DURING_RENEWAL);
                return;
            };
            if is_stale(&self.cache) {
                self.last_renewal = Some(Instant::now());
                self.renewal = Some(Renewal { _lock: lock, ends: Instant::now() + RENEWAL_LIMIT });
                return self.wake();
            }
        }
        for lookup in &lookups {
            if let Some(answer) = self.cache.get(&lookup.key) {
                self.announce_if_changed(lookup, &answer);
            }
        }
    }

    /// Tells the client if `answer` is not the list that it has. Returns whether it differs.
    fn announce_if_changed(&mut self, lookup: &Lookup, answer: &Answer) -> bool {
        let has_changed = self.transcript.update(&lookup.key, answer);
        if let Some(capability) = lookup.topic.capability().filter(|_| has_changed) {
            let notices = self.transcript.change_notices(capability, self.legacy_client.is_some());
            notices.iter().for_each(|notice| self.tell_client(notice));
        }
        has_changed
    }

    /// The cache promised a server that does not start. It is cleared, so that the agent's next start shows the fault.
    pub fn fail_to_start(&mut self, reason: &str) {
        self.cache.clear();
        self.last_start.note_failure(&self.calls.secrets.mask(reason));
        if self.renewal.is_some() {
            return self.sleep();
        }
        let error = Error::Start { server: self.name.clone(), cause: reason.into() };
        for raw_id in std::mem::take(&mut self.waiting).into_iter().filter_map(|(raw_id, _)| raw_id) {
            self.tell_client(&Answer::error(-32603, &error.to_string()).to_line(&raw_id));
        }
        self.refuse_held_calls(&error.to_string());
        self.calls.report_all(Outcome::Error(ErrorKind::Unavailable));
        self.failure = Some(error.to_string());
        self.sleep();
    }

    /// Takes note that the server has ended by itself, as `status` says. Returns whether the session goes on.
    pub fn note_server_exit(&mut self, status: ExitStatus) -> bool {
        if self.is_stopping {
            return false;
        }
        let was_renewing = self.renewal.is_some();
        let reason = format!("it ended with {status}; {}", self.advice);
        if !self.has_answered && !status.success() {
            self.last_start.note_failure(&reason);
        }
        if self.is_repeating(None) && self.phase != Phase::Awake {
            self.fail_to_start(&reason);
        } else if was_renewing {
            self.sleep();
        } else if !self.is_used {
            self.note_unanswered_probe();
        }
        self.calls.report_all(Outcome::Error(ErrorKind::Unavailable));
        was_renewing
    }

    /// Takes note that the client has closed its output. Returns whether the server's input can be closed too.
    pub fn note_client_exit(&mut self) -> bool {
        if self.renewal.is_some() {
            self.sleep();
        }
        self.next_cache_check = None;
        self.waiting.is_empty() && self.to_server.is_empty() && self.check.held.is_empty()
    }

    /// Takes note that the agent wants the server to stop, so that its exit ends the session even during a renewal.
    pub fn note_stop_signal(&mut self) {
        self.renewal = None;
        self.is_stopping = true;
    }

    /// Reports the calls that will never be answered.
    pub fn end(&mut self) {
        self.calls.report_all(Outcome::Cancelled);
    }

    /// Some older servers ignore `server/discover`, or exit when they get it. Next time we refuse it for them.
    fn note_unanswered_probe(&mut self) {
        let probes = self.pending.extract_if(
            |_, pending| matches!(pending, Pending::Cacheable { lookup, .. } if lookup.topic == Topic::Discover),
        );
        for (_, probe) in probes.collect::<Vec<_>>() {
            if let Pending::Cacheable { lookup, .. } = probe {
                self.cache.put(&unanswered_key(&lookup), &Answer::error(-32601, "Method not found"));
                self.cache.remove(&lookup.key);
                self.transcript.remove_request(&lookup.key);
            }
        }
    }
}

fn unanswered_key(probe: &Lookup) -> String {
    format!("never answers {}", probe.key)
}
