// Every page works without this file. It adds live updates, keys, and forms that keep their edits on an error.
"use strict";

const POLL_MS = 2000;
const main = document.querySelector("main");
const notice = document.getElementById("notice");
const served = new WeakMap(); // a part of the page, and the HTML that the server sent for it
let noticeTimer, replayTimer;
let latest = 0; // a poll that started before an action must not bring back what the action removed

function tell(text, bad = false) {
  notice.textContent = text;
  notice.className = bad ? "bad" : "";
  clearTimeout(noticeTimer);
  if (!bad) noticeTimer = setTimeout(() => (notice.textContent = ""), 4000);
}

function adopt(part) {
  served.set(part, part.outerHTML);
  for (const time of part.querySelectorAll("time")) {
    time.textContent = new Date(time.dateTime).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  }
  return part;
}

async function load(url, options) {
  const reply = await fetch(url, { ...options, headers: { Accept: "text/html" } }).catch(() => {
    throw new Error("The server does not answer. Is `lessonloop serve` still running?");
  });
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  if (reply.ok) return { page, url: reply.url };
  const signedOut = reply.status === 401 && "You are signed out. Reload the page to sign in.";
  throw new Error(signedOut || page.getElementById("problem")?.textContent || `The server answered ${reply.status}.`);
}

const isEdited = (part) => [...part.querySelectorAll("textarea, input")].some((it) => it.value !== it.defaultValue);

// Replaces only the parts that changed, so that focus, open details and half-written text stay.
function patch(page) {
  const fresh = page.querySelector("main");
  const parts = [...fresh.children].map((part) => {
    const old = document.getElementById(part.id);
    if (old && (served.get(old) === part.outerHTML || isEdited(old))) return old;
    adopt(part);
    for (const open of old?.querySelectorAll("details[open][id]") ?? []) {
      part.querySelector(`#${CSS.escape(open.id)}`)?.setAttribute("open", "");
    }
    return part;
  });
  for (const old of [...main.children]) if (!parts.includes(old)) old.remove();
  parts.forEach((part, at) => main.children[at] === part || main.insertBefore(part, main.children[at] ?? null));
  main.toggleAttribute("data-live", fresh.hasAttribute("data-live"));
  document.title = page.title;
}

async function poll() {
  if (main.hasAttribute("data-live") && !document.hidden && !main.querySelector("[aria-busy]")) {
    const mine = ++latest;
    try {
      const { page } = await load(location.href);
      if (mine === latest) patch(page);
      if (notice.dataset.stale === notice.textContent) tell("");
    } catch (error) {
      tell((notice.dataset.stale = `This page is out of date. ${error.message}`), true);
    }
  }
  setTimeout(poll, POLL_MS);
}

const items = () => [...main.querySelectorAll("[data-item]")];
const post = (url, form, button) => load(url, { method: "POST", body: new URLSearchParams(new FormData(form, button)) });

document.addEventListener("submit", async (event) => {
  const { target: form, submitter: button } = event;
  if (form.method !== "post" || !main.contains(form)) return;
  event.preventDefault();
  if (form.hasAttribute("aria-busy")) return;
  form.setAttribute("aria-busy", "true");
  const following = items().slice(items().indexOf(form) + 1);
  latest++;
  try {
    const { page, url } = await post(button?.getAttribute("formaction") ?? form.getAttribute("action"), form, button);
    if (!form.matches("[data-item]")) return location.assign(url);
    form.reset();
    patch(page);
    tell(page.getElementById("notice").textContent);
    (following.find((item) => item.isConnected) ?? items().at(-1))?.focus();
  } catch (error) {
    tell(error.message, true);
  } finally {
    form.removeAttribute("aria-busy");
  }
});

// A guard is replayed as it is typed.
document.addEventListener("input", ({ target }) => {
  const form = target.form;
  if (!target.matches("[data-replayed]")) return;
  clearTimeout(replayTimer);
  const mine = (replayTimer = setTimeout(async () => {
    const shown = await post(form.dataset.replay, form).then(
      ({ page }) => page.body.childNodes,
      (error) => [Object.assign(document.createElement("p"), { className: "note bad text", textContent: error.message })],
    );
    if (mine === replayTimer) form.querySelector("[data-replay-result]").replaceChildren(...shown);
  }, 350));
});

document.addEventListener("change", ({ target }) => target.matches("[data-submits]") && target.form.requestSubmit());
document.addEventListener("click", ({ target }) => {
  if (target === notice) tell("");
  if (target.closest("[data-help]")) document.getElementById("keys").showModal();
});

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  const item = target.closest("[data-item]");
  if (target.matches("input, textarea, select")) {
    if (key === "Escape") (item ?? main).focus();
    // Enter alone would press the first button, and a reason typed for a denial would approve the call.
    if (key === "Enter" && item && target.matches("input")) event.preventDefault();
    return;
  }
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
  if (key === "j" || key === "k") {
    const all = items();
    return all[item ? all.indexOf(item) + (key === "j" ? 1 : -1) : 0]?.focus();
  }
  const bound = `[data-key="${CSS.escape(key)}"]`;
  const control = item?.querySelector(bound) ?? document.querySelector(`${bound}:not([data-item] *)`);
  if (!control) return;
  event.preventDefault();
  if (event.repeat) return; // a key held down must not answer the next item unseen
  if (!control.matches("input, textarea")) return control.click();
  control.closest("details")?.setAttribute("open", "");
  control.focus();
  control.setSelectionRange(control.value.length, control.value.length);
});

for (const part of main.children) adopt(part);
document.querySelector("details:target")?.setAttribute("open", "");
if (notice.textContent) {
  tell(notice.textContent);
  const url = new URL(location);
  url.searchParams.delete("done");
  history.replaceState(null, "", url);
}
setTimeout(poll, POLL_MS);
