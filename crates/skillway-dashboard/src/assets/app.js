// Sends the pages' forms without leaving them, so that what was typed is kept.
//
// On a form:     data-into     the id of the element that shows the outcome; a button may name another
//                data-with     the id of another form whose fields go along
//                data-auto     sent when it appears; "always", also after each change
//                data-search   a query for this page, applied as it is typed
// On a checkbox: data-post     where its change is sent
// On a part:     data-load     where its content comes from
//                data-live     taken anew after each change, and every so many seconds
"use strict";

/**
 * @typedef {object} Answer
 * @property {string} [html]
 * @property {string} [go]
 * @property {string} [said]
 * @property {string} [then]
 * @property {[string, string][]} [notes] each with its tone
 * @property {string} [question] what the person has to agree to first
 * @property {string} [seal] the field `agreed` that says so
 * @property {string} [from] the id of the form that was sent
 * @property {string} [error]
 * @property {[string, string][]} [fields]
 */

const root = document.documentElement;
const UNREACHABLE = "Skillway does not answer. Is `skillway ui` still running?";
const TYPING_PAUSE_MS = 150;
const TOAST_MS = 5000;
/** How long a live part waits for its content before the page says that it is not live. */
const LIVE_PATIENCE_MS = 15000;
const PULSES = { good: "Live", plain: "Paused while text is selected", warn: "Out of date", bad: "Not connected" };

/** The header that lets a request in. gate.js has stored its token. */
const credentials = () => ({ Authorization: `Bearer ${localStorage.getItem("token")}` });

// Before the first paint.
root.dataset.theme = localStorage.getItem("theme") ?? "";

/** @type {(selector: string, within?: ParentNode) => HTMLElement[]} */
const all = (selector, within = document) => [...within.querySelectorAll(selector)].filter((one) => one instanceof HTMLElement);

/** A paragraph of `text`, in which backticks mark code.
 * @type {(className: string, text: string) => HTMLElement} */
function paragraph(className, text) {
  const made = Object.assign(document.createElement("p"), { className });
  const code = (/** @type {string} */ textContent) => Object.assign(document.createElement("code"), { textContent });
  made.append(...text.split("`").map((part, at) => (at % 2 ? code(part) : part)));
  return made;
}

/** Only good news goes by itself.
 * @type {(tone: string, text: string) => void} */
function toast(tone, text) {
  const made = paragraph(`toast ${tone}`, text);
  const close = Object.assign(document.createElement("button"), { textContent: "×", ariaLabel: "Dismiss", className: "quiet" });
  close.addEventListener("click", () => made.remove());
  made.append(close);
  document.getElementById("toasts")?.append(made);
  if (tone === "good" || tone === "plain") setTimeout(() => made.remove(), TOAST_MS);
}

/** @type {(answer: Answer) => void} */
function tell({ said, notes }) {
  if (said) toast("good", said);
  notes?.forEach(([tone, note]) => toast(tone, note));
}

/** The HTML that each part was last given. @type {WeakMap<Element, string>} */
const given = new WeakMap();

/** Gives `part` new content, which only Skillway's own pages supply. The focus, and what was unfolded, stay.
 * @type {(part: HTMLElement, html: string) => void} */
function fill(part, html) {
  const [focused, unfolded] = [document.activeElement, all("details[open][id]", part)];
  const place = all("a, button, input, summary, [tabindex]", part).findIndex((one) => one === focused);
  given.set(part, html);
  part.innerHTML = html;
  part.removeAttribute("aria-busy");
  unfolded.forEach(({ id }) => document.getElementById(id)?.setAttribute("open", ""));
  if (place >= 0) {
    const same = document.getElementById(focused?.id ?? "") ?? all("a, button, input, summary, [tabindex]", part)[place];
    same?.focus({ preventScroll: true });
  }
  arrive(part);
}

/** Starts whatever is new in `part`. @type {(part: ParentNode) => void} */
function arrive(part) {
  for (const time of all("time[datetime]", part)) {
    const date = new Date(time.getAttribute("datetime") ?? "");
    time.textContent = date.toDateString() === new Date().toDateString() ? date.toLocaleTimeString() : date.toLocaleString();
  }
  all("[data-filter]").forEach(filter);
  all("form[data-auto]", part).forEach(sendUnasked);
}

/** @type {(box: HTMLElement) => void} */
function filter(box) {
  const [wanted, list] = [box instanceof HTMLInputElement ? box.value.trim().toLowerCase() : "", document.getElementById(box.dataset.filter ?? "")];
  for (const row of list ? all("tbody tr", list) : []) row.hidden = !row.textContent?.toLowerCase().includes(wanted);
}

/** Counts the requests for each part, so that a slow answer never replaces a later one. @type {Map<unknown, number>} */
const turns = new Map();

/** @type {(key: unknown) => () => boolean} */
function takeTurn(key) {
  const turn = (turns.get(key) ?? 0) + 1;
  turns.set(key, turn);
  return () => turns.get(key) === turn;
}

/** Says on the page whether what it shows is still true. @type {(tone: keyof typeof PULSES) => void} */
function pulse(tone) {
  root.classList.toggle("offline", tone === "bad");
  root.classList.toggle("outdated", tone === "warn");
  all("#pulse").forEach((badge) => Object.assign(badge, { className: `badge ${tone}`, textContent: PULSES[tone] }));
}

/** Brings `parts` up to date from the page at `address`, or from the part that is there.
 * @type {(parts: HTMLElement[], address: string, force?: boolean) => Promise<void>} */
async function update(parts, address, force = false) {
  if (parts.length === 0) return;
  const isLatest = takeTurn(parts[0]);
  const signal = parts[0].dataset.live ? AbortSignal.timeout(LIVE_PATIENCE_MS) : null;
  const response = await fetch(address, { headers: credentials(), signal }).catch(() => undefined);
  const text = await response?.text().catch(() => undefined);
  if (text === undefined || response?.status === 401) return pulse("bad");
  pulse("good");
  const page = new DOMParser().parseFromString(text, "text/html");
  for (const part of isLatest() ? parts : []) {
    const html = (part.dataset.load ? (page.querySelector("main") ?? page.body) : page.getElementById(part.id))?.innerHTML;
    const isSelected = !getSelection()?.isCollapsed && getSelection()?.containsNode(part, true);
    if (html === undefined) pulse("warn");
    else if (force || (html !== given.get(part) && !isSelected && !part.querySelector("[aria-busy]"))) fill(part, html);
    else if (isSelected) pulse("plain");
  }
}

/** The live parts whose content comes with this page. */
const ownParts = () => all("[data-live]:not([data-load])");

function load() {
  for (const part of all("[data-load]")) void update([part], part.dataset.load ?? "");
}

/** @type {(address: string, body: URLSearchParams) => Promise<Answer>} */
async function post(address, body) {
  try {
    const response = await fetch(address, { method: "POST", headers: credentials(), body });
    const isOurs = response.headers.get("content-type") === "application/json";
    return isOurs ? await response.json() : { error: await response.text() };
  } catch {
    return { error: UNREACHABLE };
  }
}

/** Like `post`, and if Skillway has a question, puts that and sends the form again. A no gives nothing.
 * @type {(address: string, body: URLSearchParams) => Promise<Answer | undefined>} */
async function postAgreed(address, body) {
  const answer = await post(address, body);
  if (answer.question === undefined) return answer;
  if (!confirm(answer.question.replaceAll("`", ""))) return undefined;
  body.set("agreed", answer.seal ?? "");
  return postAgreed(address, body);
}

/** What was said on arriving here, if this page is about to load again. @type {Answer} */
let unread = {};

/** Does what a good answer says. @type {(answer: Answer) => void} */
function proceed(answer) {
  if (answer.go !== undefined) {
    const [said, notes] = [`${unread.said ?? ""} ${answer.said ?? ""}`.trim(), [...(unread.notes ?? []), ...(answer.notes ?? [])]];
    sessionStorage.setItem("arrival", JSON.stringify({ ...answer, said, notes }));
    return answer.go ? location.assign(answer.go) : location.reload();
  }
  tell(answer);
  void update(ownParts(), location.href, true);
  load();
  all('form[data-auto="always"]').forEach(sendUnasked);
}

/** Puts each fault beside its field, and any other at the form's end.
 * @type {(form: HTMLFormElement, answer: Answer) => void} */
function complain(form, { error, fields = [], notes }) {
  const rest = error ? [error] : [];
  fields.forEach(([name, message], at) => {
    const control = all(`[name="${CSS.escape(name)}"]`, form)[0];
    if (!control) return void rest.push(message);
    const shown = Object.assign(paragraph("error", message), { id: `fault-${at}`, role: "alert" });
    control.closest(".field")?.append(shown);
    control.closest("details")?.setAttribute("open", "");
    control.setAttribute("aria-invalid", "true");
    control.setAttribute("aria-describedby", shown.id);
    if (at === 0) control.focus();
  });
  for (const message of rest) {
    if (form.classList.contains("inline")) toast("bad", message);
    else form.append(Object.assign(paragraph("error", message), { role: "alert" }));
  }
  tell({ notes });
}

/** @type {(form: HTMLFormElement, button?: HTMLElement | null) => URLSearchParams} */
const fieldsOf = (form, button) => new URLSearchParams([...new FormData(form, button)].map(([name, value]) => [name, String(value)]));

/** @type {(form: HTMLFormElement, button: HTMLElement | null) => Promise<void>} */
async function send(form, button) {
  // A second click must not repeat a call.
  if (button && form.ariaBusy) return;
  const [body, other] = [fieldsOf(form, button), document.getElementById(form.dataset.with ?? "")];
  if (other instanceof HTMLFormElement) fieldsOf(other).forEach((value, name) => body.append(name, value));
  const [label, target] = [button?.textContent ?? "", document.getElementById(button?.dataset.into ?? form.dataset.into ?? "")];
  all(".error", form).forEach((old) => old.remove());
  all("[aria-invalid]", form).forEach((control) => control.removeAttribute("aria-invalid"));
  form.ariaBusy = "true";
  target?.classList.add("stale");
  button?.classList.add("working");
  if (button?.dataset.busy) button.textContent = button.dataset.busy;

  const isLatest = takeTurn(form);
  const answer = await postAgreed(button?.getAttribute("formaction") ?? form.getAttribute("action") ?? "", body);
  if (!isLatest()) return;
  if (answer?.go !== undefined) return proceed({ ...answer, from: form.getAttribute("id") ?? "main" });
  form.ariaBusy = null;
  target?.classList.toggle("stale", Boolean(answer?.error || answer?.fields) && !target.contains(form));
  button?.classList.remove("working");
  if (button) button.textContent = label;
  if (!answer) return;
  if (answer.error || answer.fields) {
    if (!button) [form, target].forEach((part) => part?.querySelector("p.working")?.remove());
    complain(form, answer);
  } else if (target && answer.html !== undefined) {
    fill(target, answer.html);
    if (button) {
      Object.assign(target, { tabIndex: -1 }).focus({ preventScroll: true });
      target.scrollIntoView({ block: "nearest" });
      void update(ownParts(), location.href);
      load();
    }
  } else {
    proceed(answer);
  }
}

/** @type {(form: HTMLElement) => void} */
function sendUnasked(form) {
  if (form instanceof HTMLFormElement) void send(form, null);
}

let typing = 0;

/** @type {(form: HTMLFormElement) => void} */
function search(form) {
  clearTimeout(typing);
  typing = setTimeout(() => {
    history.replaceState(null, "", `?${fieldsOf(form)}`);
    void update(ownParts(), location.href);
  }, TYPING_PAUSE_MS);
}

document.addEventListener("submit", (event) => {
  if (!(event.target instanceof HTMLFormElement)) return;
  event.preventDefault();
  if ("search" in event.target.dataset) search(event.target);
  else void send(event.target, event.submitter);
});

document.addEventListener("input", ({ target }) => {
  if (!(target instanceof HTMLElement)) return;
  const form = target.closest("form");
  if (target.dataset.filter) filter(target);
  else if (form && "search" in form.dataset) search(form);
});

/** Switches are sent one after another, since each edits what the last has written. */
let switching = Promise.resolve();
let switches = 0;

document.addEventListener("change", ({ target }) => {
  if (!(target instanceof HTMLInputElement)) return;
  const [address, isOn] = [target.dataset.post, target.checked];
  if (target.form?.dataset.auto === "always") sendUnasked(target.form);
  if (!address) return;
  // An answer that is on its way would show this switch as it was.
  all("[data-live]").forEach(takeTurn);
  switches += 1;
  switching = switching.then(async () => {
    const answer = await post(address, new URLSearchParams({ on: isOn ? "on" : "" }));
    switches -= 1;
    if (answer.error || answer.fields) {
      target.checked = !isOn;
      toast("bad", answer.error ?? answer.fields?.[0][1] ?? "");
    } else if (switches === 0) {
      proceed(answer);
    }
  });
});

addEventListener("beforeunload", (event) => switches > 0 && event.preventDefault());
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());

document.addEventListener("click", (event) => {
  const button = event.target instanceof Element ? event.target.closest("button") : null;
  // The first click's call may have ended before the second comes.
  if (button?.form && event.detail > 1) event.preventDefault();
  if (button?.id === "theme") {
    const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    root.dataset.theme = isDark ? "light" : "dark";
    localStorage.setItem("theme", root.dataset.theme);
  } else if (button && "copy" in button.dataset) {
    navigator.clipboard.writeText(button.previousElementSibling?.textContent ?? "").then(
      () => toast("good", "Copied."),
      () => toast("bad", "The browser does not allow copying here; select the text instead."),
    );
  }
});

/** @type {(part: HTMLElement) => Promise<void>} */
async function follow(part) {
  for (;;) {
    await new Promise((resume) => setTimeout(resume, Number(part.dataset.live) * 1000));
    if (!document.hidden) await update([part], part.dataset.load ?? location.href);
  }
}

document.addEventListener("DOMContentLoaded", () => {
  /** @type {Answer} */
  const answer = JSON.parse(sessionStorage.getItem("arrival") ?? "{}");
  sessionStorage.removeItem("arrival");
  ownParts().forEach((part) => given.set(part, part.innerHTML));
  all("[data-live]").filter((part) => part.dataset.live).forEach(follow);
  tell(answer);
  arrive(document);
  load();
  const [from, next] = [answer.from, answer.then].map((id) => document.getElementById(id ?? ""));
  (from instanceof HTMLFormElement ? from.querySelector("button") : from)?.focus({ preventScroll: true });
  unread = next ? answer : {};
  next?.querySelector("button")?.click();
});
