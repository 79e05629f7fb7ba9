"use strict";

// In milliseconds. Silence is counted from a request, not from the last answer,
// since a browser slows the timers of a hidden tab.
const interval = 3000, patience = 15000, requestLimit = 30000;

const $ = (selector, within = document) => within.querySelector(selector);
const keyOf = node => node.nodeName + (node.dataset?.key ?? node.id ?? "");
const inUse = node => node.contains(document.activeElement) || getSelection().containsNode(node, true);

// update makes old equal to fresh. It keeps every node that it can, and with
// them the reader's place, selection, focus and open fixes.
function update(old, fresh) {
  if (old.isEqualNode(fresh) || old.nodeName === "BUTTON") return;
  if (old.nodeType !== Node.ELEMENT_NODE) {
    old.data = fresh.data;
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const {name, value} of fresh.attributes) {
    if (name !== "open" && old.getAttribute(name) !== value) old.setAttribute(name, value);
  }

  const unmatched = new Map();
  for (const node of old.childNodes) {
    const key = keyOf(node);
    if (!unmatched.has(key)) unmatched.set(key, []);
    unmatched.get(key).push(node);
  }
  const children = [...fresh.childNodes].map(node => {
    const match = unmatched.get(keyOf(node))?.shift();
    if (match) update(match, node);
    return match ?? node;
  });
  for (const node of [...unmatched.values()].flat()) node.remove();

  let next = old.firstChild;
  for (const node of children) {
    // A node that is moved loses focus and selection, so others move round it.
    while (node.parentNode === old && next !== node && node.nodeType === Node.ELEMENT_NODE && !inUse(next)) {
      next = next.nextSibling;
      next.previousSibling.remove();
    }
    if (next === node) next = next.nextSibling;
    else old.insertBefore(node, next);
  }
}

// keepingPlace holds what is being read still while what is above it changes.
// Not every browser does that itself, and none prefers the selection.
function keepingPlace(change) {
  const top = part => part.getBoundingClientRect().top, bottom = part => part.getBoundingClientRect().bottom;
  const parts = [...document.querySelectorAll("#summary, article, section:not(#findings)")];
  const visible = parts.filter(part => bottom(part) > innerHeight / 4 && top(part) < innerHeight);
  const read = scrollY > 0 ? visible.find(inUse) ?? visible[0] : undefined;
  const before = read && top(read);
  change();
  if (read?.isConnected && top(read) !== before) scrollBy(0, top(read) - before);
}

function show(page) {
  // Another version of the exporter has answered.
  if (["script", "style"].some(tag => $(tag, page).textContent !== $(tag).textContent)) location.reload();
  for (const part of ["nav", "main"]) update($(part), $(part, page));
  document.title = page.title;
  document.body.classList.remove("old");
  $("#contact").textContent = "Live";
  $("#lost").textContent = "";
  checkLink();
}

function showNoContact() {
  const since = `No contact since ${$("main").dataset.time}.`;
  document.body.classList.add("old");
  document.title = `${since} ${document.title}`;
  $("h1").textContent = `${since} Last seen: ${$("h1").textContent}`;
  $("#contact").textContent = "Retrying";
  $("#lost").textContent = `This page is old: the exporter does not answer. It shows ${$("main").dataset.time}.`;
}

function checkLink() {
  $("#gone").hidden = !location.hash.startsWith("#finding-") || document.getElementById(location.hash.slice(1)) !== null;
}

let silence;
async function poll() {
  silence ??= setTimeout(showNoContact, patience);
  try {
    // The address may hold a password, which fetch refuses.
    const response = await fetch(location.origin + location.pathname, {signal: AbortSignal.timeout(requestLimit)});
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    // A proxy may answer in the exporter's place.
    if (response.ok && $("main #summary", page)) {
      keepingPlace(() => show(page));
      clearTimeout(silence);
      silence = undefined;
    }
  } catch (error) {
    console.warn(error);
  }
  setTimeout(poll, interval);
}

async function copy(button) {
  const fix = $("pre", button.parentNode);
  let copied = true;
  try {
    await navigator.clipboard.writeText(fix.textContent);
  } catch {
    // Only HTTPS and localhost have the clipboard API.
    getSelection().selectAllChildren(fix);
    copied = document.execCommand("copy");
  }
  button.textContent = copied ? "Copied" : "Selected";
  setTimeout(() => button.textContent = "Copy", interval);
}

addEventListener("click", event => event.target.matches("button.copy") && copy(event.target));
addEventListener("hashchange", checkLink);
document.body.classList.add("live");
$("#contact").textContent = "Live";
checkLink();
setTimeout(poll, interval);
