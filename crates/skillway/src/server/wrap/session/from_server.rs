//! What happens to each message from the server. All pass, but for the answers to what we repeated.

use serde_json::json;
use tokio::time::Instant;

use super::{ANSWERS_INITIALIZE, ASKS_FOR_ROOTS, Pending, Phase, Session};
use crate::server::wrap::message::{Answer, Message, id_key, replace_part};
use crate::server::wrap::transcript::{Lookup, SUBSCRIPTION_ID, Topic};
use crate::shorten;

impl Session {
    /// Takes one line from the server, with its line break.
    pub fn take_from_server(&mut self, bytes: &[u8]) {
        let text = String::from_utf8_lossy(bytes);
        let Some(message) = Message::parse(&text) else { return self.to_client.extend(bytes) };
        let Some(method) = message.method.as_deref() else { return self.take_answer(bytes, &text, &message) };
        match method {
            "notifications/progress" => self.calls.note_progress(&message),
            "notifications/subscriptions/acknowledged" => {
                let subscription = message.decoded_params()["_meta"][SUBSCRIPTION_ID].to_string();
                if self.acknowledged.remove(&id_key(&subscription)) {
                    return;
                }
            }
            "roots/list" if !self.is_used || self.phase != Phase::Awake => {
                self.expects_roots_request = false;
                self.open_roots_requests.insert(id_key(message.raw_id()));
                self.note_fact(ASKS_FOR_ROOTS);
            }
            _ => {
                let list = method.strip_prefix("notifications/").and_then(|rest| rest.strip_suffix("/list_changed"));
                list.into_iter().for_each(|capability| self.note_list_change(capability));
            }
        }
        self.to_client.extend(bytes);
    }

    fn note_fact(&self, key: &str) {
        self.cache.put(key, &Answer::result(json!({}), false));
    }

    /// Some servers add tools a moment after they start, so the list that we have just cached may be too early.
    fn note_list_change(&mut self, capability: &str) {
        self.check.is_current &= capability != "tools";
        if self.is_used && !self.changed_lists.contains(capability) {
            return;
        }
        let outdated = self.transcript.lookups().filter(|lookup| lookup.topic.capability() == Some(capability));
        outdated.for_each(|lookup| self.cache.remove(&lookup.key));
    }

    fn take_answer(&mut self, bytes: &[u8], text: &str, response: &Message) {
        if !std::mem::replace(&mut self.has_answered, true) {
            self.last_start.note_success();
        }
        let key = id_key(response.raw_id());
        let pending = self.pending.remove(&key);
        if pending.is_some() {
            self.last_activity = Instant::now();
        }
        match pending {
            Some(Pending::Repeated(lookup)) => {
                if let Some((lookup, answer)) = lookup.zip(Answer::of(response)) {
                    self.take_repeated_answer(&lookup, &answer);
                }
            }
            Some(Pending::TimedOut) => {}
            Some(Pending::Check) => self.take_checked_page(response),
            Some(Pending::Cacheable { lookup, is_fresh }) => {
                let answer = Answer::of(response);
                answer.iter().for_each(|answer| self.take_cacheable_answer(&lookup, answer, is_fresh));
                match response.result.zip(answer.and_then(|answer| self.gate.filter(lookup.topic, &answer))) {
                    Some((all, allowed)) => self.tell_client(&replace_part(text, all.get(), &allowed)),
                    None => self.to_client.extend(bytes),
                }
            }
            Some(Pending::Other) | None => {
                self.to_client.extend(bytes);
                self.transcript.close_subscription(&key);
                let Some(call) = self.calls.remove(&key) else { return };
                let confirmed = call.confirmed;
                let is_finished = self.calls.report_answer(call, response);
                if let Some(confirmed) = confirmed.filter(|_| !is_finished) {
                    self.gate.expect_next_round(confirmed);
                }
            }
        }
    }

    /// It is stored before the client gets it, since a client may end us as soon as it has its lists.
    fn take_cacheable_answer(&mut self, lookup: &Lookup, answer: &Answer, is_fresh: bool) {
        self.transcript.update(&lookup.key, answer);
        if lookup.topic == Topic::Initialize && answer.is_error {
            self.transcript.remove_request(&lookup.key);
        }
        if !is_fresh || !lookup.is_worth_keeping(answer) {
            return;
        }
        self.cache.put(&lookup.key, answer);
        match lookup.topic {
            Topic::Initialize => {
                self.note_fact(ANSWERS_INITIALIZE);
                self.note_unanswered_probe();
            }
            Topic::Tools => self.cache.note_first_listing(answer),
            _ => {}
        }
    }

    fn take_repeated_answer(&mut self, lookup: &Lookup, answer: &Answer) {
        if lookup.topic == Topic::Initialize && answer.is_error {
            return self.fail_to_start(&format!("it refused the handshake: {}", shorten(&answer.json, 500)));
        }
        // A change is recorded even if the client never lists again.
        self.gate.filter(lookup.topic, answer);
        if !lookup.is_worth_keeping(answer) {
            return self.cache.remove(&lookup.key);
        }
        let has_changed = self.announce_if_changed(lookup, answer);
        self.changed_lists.extend(lookup.topic.capability().filter(|_| has_changed));
        if has_changed && lookup.topic == Topic::Tools {
            self.cache.note_wrong_listing();
        }
        self.cache.put(&lookup.key, answer);
        if lookup.topic == Topic::Initialize {
            self.begin_settling();
        }
    }
}
