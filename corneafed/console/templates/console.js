// Every page works without this script. It keeps live parts fresh, and stops a second click.
"use strict";

const POLL_MILLISECONDS = 2000;
const here = new URL(location);
here.searchParams.delete("note"); // a message is shown once, not again after a reload
history.replaceState(null, "", here);

const liveParts = (page) => [...page.querySelectorAll("[data-live]")];
const shown = new Map(liveParts(document).map((part) => [part.id, part.innerHTML]));
let leaving = false;

function follow() {
  const link = document.querySelector("a[data-follow]");
  if (link) location.replace(link.href);
}

// Replaces a part, and keeps what the person has typed, opened or reached with the keyboard.
function replace(part, html) {
  const key = (each) => each.id || each.getAttribute("href") || each.textContent;
  const focused = part.contains(document.activeElement) && key(document.activeElement);
  const kept = [...part.querySelectorAll("input[id], details[id]")];
  part.innerHTML = html;
  for (const old of kept) {
    const now = document.getElementById(old.id);
    if (now) Object.assign(now, "open" in old ? { open: old.open } : { value: old.value, checked: old.checked });
  }
  [...part.querySelectorAll("a, button, input, summary")].find((each) => key(each) === focused)?.focus();
}

async function refresh() {
  const reply = await fetch(here).catch(() => null);
  const lost = !reply || reply.status === 403;
  if (leaving) return;
  document.getElementById("lost").hidden = !lost;
  if (lost) return;
  if (reply.redirected) return location.replace(reply.url);
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  if (liveParts(page).map((part) => part.id).join() !== [...shown.keys()].join()) return location.reload();
  document.title = page.title;
  for (const { id, innerHTML } of liveParts(page)) {
    if (innerHTML !== shown.get(id)) replace(document.getElementById(id), innerHTML);
    shown.set(id, innerHTML);
  }
  follow();
}

async function poll() {
  await refresh().catch(() => {});
  setTimeout(poll, POLL_MILLISECONDS);
}

addEventListener("submit", (event) => {
  if (leaving) event.preventDefault();
  leaving = true;
  document.body.classList.add("busy");
});
addEventListener("pageshow", () => {
  leaving = false;
  document.body.classList.remove("busy");
});
for (const button of document.querySelectorAll("[data-print]")) {
  button.hidden = false;
  button.addEventListener("click", () => print());
}
document.querySelector(".problem[tabindex]")?.focus();
follow();
if (shown.size) setTimeout(poll, POLL_MILLISECONDS);
