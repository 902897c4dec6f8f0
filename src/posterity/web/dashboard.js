// Keeps #panel in step with the store and with the form. The server draws everything.
"use strict";

const panel = document.getElementById("panel");
const state = document.getElementById("state");
const form = document.querySelector("form");
const query = new URLSearchParams(location.search);
const PAUSE = 1000;

let shown = { query: null, version: "", html: "" };
let timer;
let busy = false;

function showControls() {
  const last = panel.querySelector("[data-last]")?.dataset.last;
  const past = query.has("at") || query.has("as_of");
  state.textContent = past ? "Looking back" : "Live";
  if (!form) return;
  form.latest.disabled = !past;
  if (last === undefined) return;
  form.at.max = last;
  form.at.value = query.get("at") ?? last;
  form.number.value = Number(form.at.value).toLocaleString("en");
}

async function load() {
  const asked = query.toString();
  const answer = await fetch(new URL(`panel?${asked}`, location.origin + location.pathname), {
    cache: "no-store",
    headers: asked === shown.query && shown.version ? { "If-None-Match": shown.version } : {},
  });
  if (answer.status !== 304) {
    if (!answer.headers.get("Content-Type").startsWith("text/html")) throw new Error((await answer.json()).detail);
    const html = await answer.text();
    if (html !== shown.html) panel.innerHTML = html;
    shown = { query: asked, version: answer.headers.get("ETag"), html };
  }
  showControls();
  if (asked !== query.toString()) await load(); // the form changed meanwhile
}

async function refresh() {
  clearTimeout(timer);
  if (busy || document.hidden) return;
  busy = true;
  const start = performance.now();
  try {
    await load();
  } catch (error) {
    state.textContent = `Not up to date, and trying again: ${error.message}`;
  }
  busy = false;
  // Drawing takes the server from other work, so a page that is slow to draw asks less often.
  timer = setTimeout(refresh, Math.max(PAUSE, 3 * (performance.now() - start)));
}

function ask(changes) {
  for (const [name, value] of Object.entries(changes)) value ? query.set(name, value) : query.delete(name);
  showControls();
  refresh();
}

form?.at.addEventListener("input", () => ask({ at: form.at.value === form.at.max ? "" : form.at.value }));
form?.latest.addEventListener("click", () => ask({ at: "", as_of: "" }));
form?.addEventListener("submit", (event) => event.preventDefault());
for (const type of ["change", "click"]) {
  form?.addEventListener(type, ({ target }) => {
    if (type === "change" && target.type === "text") ask({ [target.name]: target.value.trim() });
    history.replaceState(null, "", `?${query}`);
  });
}
document.addEventListener("visibilitychange", refresh);

shown = { query: query.toString(), version: panel.dataset.version, html: "" };
showControls();
timer = setTimeout(refresh, PAUSE);
