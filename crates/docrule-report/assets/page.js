// Tab navigation, and the DOM helpers of the other scripts. Input text only ever becomes text nodes.
"use strict";

const getElement = (id) => document.getElementById(id);

/** Creates an element with the CSS `classes` and with `children`, which are nodes or strings. Skips falsy ones. */
function createElement(tag, classes, ...children) {
  const node = document.createElement(tag);
  if (classes) node.className = classes;
  node.append(...children.filter(Boolean));
  return node;
}

function createButton(classes, onClick, ...children) {
  return Object.assign(createElement("button", classes, ...children), { type: "button", onclick: onClick });
}

/** Returns whether `text` contains every word of `query`, ignoring case. */
function matchesQuery(text, query) {
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  if (words.length === 0) return true;
  const lowercaseText = text.toLowerCase();
  return words.every((word) => lowercaseText.includes(word));
}

/** Returns the distinct `values`, the most frequent first, each as `{ value, count }`. Ties keep their order. */
function rankByFrequency(values) {
  const counts = new Map();
  for (const value of values) counts.set(value, (counts.get(value) ?? 0) + 1);
  return Array.from(counts, ([value, count]) => ({ value, count })).sort((first, second) => second.count - first.count);
}

/** Returns the segments of the URL fragment, such as `["documents", "3"]` for `#documents/3`. */
const parseFragment = () => location.hash.slice(1).split("/");

/** Shows the tab that the URL fragment names, or else the first. */
function showActiveTab() {
  const tabs = [...document.querySelectorAll(".tab")];
  const links = document.querySelectorAll("nav a");
  const [tabId] = parseFragment();
  const activeTab = tabs.find((tab) => tab.dataset.tab === tabId) ?? tabs[0];
  tabs.forEach((tab, index) => {
    tab.hidden = tab !== activeTab;
    links[index].setAttribute("aria-current", tab === activeTab);
  });
}

addEventListener("hashchange", showActiveTab);
showActiveTab();
