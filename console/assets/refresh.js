"use strict";
const kind = node => [node.nodeName, node.id, node.dataset?.row].join();

function patch(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return old;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  const spare = Map.groupBy(old.childNodes, kind);
  const children = [...fresh.childNodes].map(child => {
    const match = spare.get(kind(child))?.shift();
    return match ? patch(match, child) : child;
  });
  spare.forEach(unused => unused.forEach(child => child.remove()));
  let next = old.firstChild;
  for (const child of children) {
    if (child === next) next = next.nextSibling;
    else old.insertBefore(child, next);
  }
  return old;
}

const selecting = () => !getSelection().isCollapsed && document.activeElement.nodeName !== "INPUT";

async function refresh() {
  try {
    if (document.hidden || selecting()) return;
    const response = await fetch(location.origin + location.pathname + location.search, {signal: AbortSignal.timeout(35000)});
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html").body;
    if (fresh.id !== "inorder") throw new Error("the answer was another page, with status " + response.status);
    if (selecting()) return;
    const focused = document.activeElement;
    patch(document.body, fresh);
    focused.focus({preventScroll: true});
  } catch (error) {
    document.getElementById("failure").textContent = "This page is out of date, because refreshing it failed: " + error.message;
  } finally {
    schedule();
  }
}

function schedule() {
  const seconds = document.body.dataset.refresh;
  if (seconds) setTimeout(refresh, seconds * 1000);
}

addEventListener("DOMContentLoaded", schedule);

// A link to the same view carries along, in its fragment, what was typed and not yet sent.
const fields = () => [...document.querySelectorAll("input[type=search]")];

addEventListener("click", event => {
  const link = event.target.closest("a[data-carries]");
  const typed = fields().filter(field => field.value !== field.defaultValue);
  if (link) link.hash = new URLSearchParams(typed.map(field => [field.id, field.value]));
});

addEventListener("DOMContentLoaded", () => {
  const typed = new URLSearchParams(location.hash.slice(1));
  for (const field of fields().filter(field => typed.has(field.id))) {
    field.value = typed.get(field.id);
    field.focus();
  }
  if (typed.size) history.replaceState(null, "", document.URL.split("#")[0]);
});
