// The panel with one URL's facts, findings and links.

import { bytes, el, hrefOf, number } from "./dom.js";
import { moveFocus, namedList, urlItem } from "./lists.js";

const FIRST_LINKS = 20;
const FACTS = [
  ["status", "Status", String],
  ["type", "Type", String],
  ["indexing", "In search", String],
  ["description", "Description", String],
  ["heading", "Main heading", String],
  ["language", "Language", String],
  ["words", "Words", number],
  ["depth", "Clicks from start", number],
  ["rank", "Rank (1 is average)", number],
  ["size", "Size", bytes],
  ["time", "Time", (time) => `${number(time)} ms`],
];

export const ruleTitle = (name) => name[0].toUpperCase() + name.slice(1).replaceAll("-", " ");

function findingItem(row) {
  const name = el("strong", { class: row.severity }, ruleTitle(row.rule));
  return el("li", { class: "finding" }, name, ` ${row.detail}`);
}

export class Details {
  constructor(source) {
    this.source = source;
    this.shown = null;
    this.element = el("aside", { id: "page", tabindex: -1, hidden: "", "aria-label": "Details" });
    this.element.onkeydown = (event) => {
      if (event.key === "Escape") location.hash = hrefOf({});
      else moveFocus(event);
    };
  }

  async show(id) {
    if (id === this.shown) return;
    if (this.shown === null) this.opener = document.activeElement;
    this.shown = id;
    if (id === null) {
      this.element.hidden = true;
      this.opener?.focus({ preventScroll: true });
      return;
    }
    const row = await this.source.url(id);
    if (id !== this.shown) return;
    this.element.replaceChildren(...this.content(row));
    this.element.hidden = false;
    this.element.scrollTop = 0;
    this.element.focus({ preventScroll: true });
  }

  content(row) {
    const facts = FACTS.filter(([key]) => key in row).flatMap(([key, name, format]) => [
      el("dt", {}, name),
      el("dd", {}, format(row[key])),
    ]);
    const part = (heading, count, name, draw) => [
      el("h3", {}, `${heading} (${number(count)})`),
      namedList(this.source, `${name}:${row.id}`, draw, { first: FIRST_LINKS }).element,
    ];
    const close = () => {
      location.hash = hrefOf({});
    };
    return [
      el("button", { class: "action close", onclick: close }, "Close"),
      el("h2", {}, row.title || row.path),
      el("a", { href: row.url, target: "_blank", rel: "noreferrer" }, row.path),
      el("p", { class: row.kind }, row.mark),
      el("dl", {}, ...facts),
      ...(row.findings ? part("Findings", row.findings, "findings", findingItem) : []),
      ...part("Links in", row.linksIn, "in", urlItem),
      ...part("Links out", row.linksOut, "out", urlItem),
    ];
  }
}
