// Keeps #panel in step with the store and with the address. The server draws everything, the controls too.
"use strict";

const panel = document.getElementById("panel");
const state = document.getElementById("state");
const base = new URL(".", location.origin + location.pathname);

// In milliseconds.
const PAUSE = 1000;
const LONGEST_PAUSE = 5000;
const PATIENCE = 5000; // after so long without an answer, the page no longer claims to be up to date
const GIVE_UP = 40000; // the server gives up on a query a little sooner

let shown = { address: location.search, version: panel.dataset.version };
let heard = new Date();
let timer;
let busy = false;
let editing = null; // the control that is being typed in, or dragged

function showState(trouble) {
  const query = new URLSearchParams(location.search);
  const past = query.has("as_of") ? "Looking back" : query.has("at") ? "Looking back, as corrected" : "Live";
  const text = trouble ? `Not up to date since ${heard.toLocaleTimeString()}: ${trouble}` : past;
  if (state.textContent !== text) state.textContent = text;
  state.className = trouble ? "stale" : "";
}

// Makes `old` look like `fresh` while keeping its nodes, and with them the scroll, the focus and what is typed.
function patch(old, fresh) {
  if (old.isEqualNode(fresh) && !old.closest?.("form")) return; // a control's value is no part of its markup
  if (old.nodeName !== fresh.nodeName || old.nodeType !== Node.ELEMENT_NODE || old.nodeName === "svg") {
    return old.replaceWith(fresh);
  }
  const value = fresh.value;
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  patchChildren(old, fresh);
  if (old.matches("input, select") && old !== editing && old.value !== value) old.value = value;
}

function patchChildren(old, fresh) {
  const [olds, freshes] = [[...old.childNodes], [...fresh.childNodes]];
  freshes.forEach((node, at) => (olds[at] ? patch(olds[at], node) : old.append(node)));
  olds.slice(freshes.length).forEach((node) => node.remove());
}

// Behind a proxy, only the browser knows the server's address.
function fillAddresses(root) {
  for (const each of root.querySelectorAll("[data-base]")) each.textContent = base;
}

function show(html) {
  const fresh = Object.assign(document.createElement("template"), { innerHTML: html }).content;
  const { href, parentElement } = document.activeElement;
  const section = parentElement?.closest("section");
  fillAddresses(fresh);
  patchChildren(panel, fresh);
  // A link that had the focus may have moved to another row.
  if (href && section && document.activeElement.href !== href) {
    [...section.querySelectorAll("a")].find((each) => each.href === href)?.focus({ preventScroll: true });
  }
}

// The server may know a lasting address for what was asked: a step's commit, or the key that a search found.
function settleAddress() {
  shown.address = panel.querySelector("[data-address]").dataset.address.replace(/^\?$/, "");
  if (shown.address !== location.search) history.replaceState(null, "", base + shown.address + location.hash);
}

async function load() {
  const asked = location.search;
  const answer = await fetch(new URL(`panel${asked}`, base), {
    cache: "no-store",
    headers: asked === shown.address && shown.version ? { "If-None-Match": shown.version } : {},
    signal: AbortSignal.timeout(GIVE_UP),
  });
  const html = await answer.text();
  if (asked !== location.search) return load(); // the reader has moved on meanwhile
  if (answer.status === 304) return;
  if (answer.status >= 500 || !html.includes("data-address")) throw new Error(`the server answered ${answer.status}`);
  show(html);
  shown.version = answer.headers.get("ETag");
  settleAddress();
}

async function refresh() {
  clearTimeout(timer);
  if (busy || document.hidden) return;
  busy = true;
  const start = performance.now();
  const impatient = setTimeout(showState, PATIENCE, "waiting for the server");
  try {
    await load();
    heard = new Date();
    showState();
  } catch (error) {
    showState(`${error.message}; trying again`);
  }
  clearTimeout(impatient);
  busy = false;
  // Drawing takes the server from other work, so a page that is slow to draw asks less often.
  timer = setTimeout(refresh, Math.min(Math.max(PAUSE, 3 * (performance.now() - start)), LONGEST_PAUSE));
}

// Each view that the reader picks is an entry in the browser's history; a whole drag of the slider is one.
function ask(changes, replace = false) {
  const query = new URLSearchParams(location.search);
  for (const [name, value] of Object.entries(changes)) value ? query.set(name, value) : query.delete(name);
  history[replace ? "replaceState" : "pushState"](null, "", `?${query}`);
  refresh();
}

panel.addEventListener("input", ({ target }) => {
  if (target.type === "range") ask({ step: target.value, at: "", as_of: "" }, editing === target);
  editing = target;
});
panel.addEventListener("change", ({ target }) => {
  editing = null;
  if (target.type !== "range") ask({ [target.name]: target.value.trim() });
});
panel.addEventListener("focusout", () => (editing = null));
panel.addEventListener("click", ({ target }) => {
  if (target.type === "button") ask({ step: target.value, at: "", as_of: "" });
});
panel.addEventListener("submit", (event) => event.preventDefault());
document.addEventListener("visibilitychange", refresh);
window.addEventListener("popstate", refresh);

fillAddresses(panel);
settleAddress();
showState();
timer = setTimeout(refresh, PAUSE);
