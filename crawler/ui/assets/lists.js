// Lists that show their rows a page at a time, and keep their place when the data changes.

import { counted, el, hrefOf, muted, number, place } from "./dom.js";

const MORE_AT_ONCE = 200;
const MOST_AT_ONCE = 5000;

export class PagedList {
  // `load(offset, limit)` gives `{ total, rows }`, and `draw(row)` an element.
  constructor(load, draw, { first = 100, body = el("ul", {}), frame = body, onLoad } = {}) {
    Object.assign(this, { load, draw, first, body, onLoad });
    this.drawn = new Map();
    this.loads = 0;
    this.more = el("button", { class: "more", hidden: "", onclick: () => this.showMore() });
    this.element = el("div", { class: "list" }, frame, this.more);
    this.element.list = this;
    this.reload();
  }

  // Keeps as many rows as it shows, unless it is told to start over.
  async reload(startOver = false) {
    const count = startOver ? 0 : this.drawn.size;
    await this.fetch(0, Math.min(Math.max(this.first, count), MOST_AT_ONCE));
  }

  async showMore() {
    const before = this.drawn.size;
    await this.fetch(before, MORE_AT_ONCE);
    this.body.children[before]?.querySelector("a, button")?.focus();
  }

  async fetch(offset, limit) {
    const load = ++this.loads;
    const { total, rows } = await this.load(offset, limit);
    if (load !== this.loads) return;
    const kept = [...this.drawn.values()].slice(0, offset).map((each) => each.row);
    this.show([...kept, ...rows]);
    this.more.hidden = this.drawn.size >= total;
    this.more.textContent = `Show more (${number(total - this.drawn.size)} left)`;
    this.onLoad?.(total);
  }

  show(rows) {
    const before = this.drawn;
    this.drawn = new Map();
    for (const row of rows) {
      const key = row.key ?? row.id;
      const old = before.get(key);
      const isSame = old && JSON.stringify(old.row) === JSON.stringify(row);
      const element = isSame ? old.element : this.renewed(old?.element, row);
      this.drawn.set(key, { row, element });
    }
    const wanted = new Set([...this.drawn.values()].map((each) => each.element));
    for (const child of [...this.body.children]) if (!wanted.has(child)) child.remove();
    let next = this.body.firstElementChild;
    for (const element of wanted) {
      if (element === next) next = next.nextElementSibling;
      else this.body.insertBefore(element, next);
    }
  }

  // Only a row's own line is drawn anew, so that a branch below it stays as it is.
  renewed(old, row) {
    if (!old) return this.draw(row);
    const focusable = () => [...old.querySelectorAll("a, button")];
    const focusAt = focusable().indexOf(document.activeElement);
    if (old.renew) old.renew(row);
    else old.replaceChildren(...this.draw(row).childNodes);
    focusable()[focusAt]?.focus({ preventScroll: true });
    return old;
  }
}

export function namedList(source, name, draw, options) {
  return new PagedList((offset, limit) => source.list({ name, offset, limit }), draw, options);
}

export function reloadListsIn(container) {
  for (const element of container.querySelectorAll(".list")) element.list.reload();
}

// A line that opens to show more. `describe(row)` gives its name and parts, or no name for a leaf.
export function branch(row, describe, open, isOpen = false) {
  const item = el("li", {}, el("div", {}));
  let below = null;
  const setOpen = (wanted) => {
    if (wanted && !below) {
      below = el("div", { class: "below" }, open());
      item.append(below);
    }
    if (below) below.hidden = !wanted;
    item.firstChild.querySelector(".toggle").setAttribute("aria-expanded", wanted);
  };
  const isShown = () => Boolean(below && !below.hidden);
  item.renew = (current) => {
    const { name, label, parts = [] } = describe(current);
    const attributes = { class: "toggle", "aria-label": label ? null : name };
    const onclick = () => setOpen(!isShown());
    const toggle = name
      ? el("button", { ...attributes, onclick }, label)
      : el("span", { class: "leaf" });
    const line = el("div", { class: "row" }, toggle, ...parts);
    item.firstChild.replaceWith(line);
    if (!name) return;
    line.onkeydown = ({ key }) => {
      if (key === "ArrowRight" || key === "ArrowLeft") setOpen(key === "ArrowRight");
    };
    setOpen(isShown());
  };
  item.renew(row);
  if (isOpen && describe(row).name) setOpen(true);
  return item;
}

export function detailsLink(id, ...content) {
  const link = el("a", { class: "url", href: hrefOf({ url: id }) }, ...content);
  // The tab may have changed since the link was drawn.
  link.onclick = () => {
    link.href = hrefOf({ url: id, tab: place().tab });
  };
  return link;
}

export function urlLink(row) {
  const tone = ["broken", "redirect"].includes(row.kind) ? row.kind : "muted";
  return detailsLink(
    row.id,
    row.title || row.path,
    row.title && el("small", { class: "muted" }, row.path),
    row.mark && el("small", { class: tone }, row.mark),
  );
}

export const urlItem = (row) => el("li", {}, urlLink(row));

export function countBelow(row) {
  if (!row.below) return null;
  const broken = el("span", { class: "broken" }, ` · ${number(row.brokenBelow)} broken`);
  return el("span", { class: "count" }, number(row.below), row.brokenBelow > 0 && broken);
}

export const pageCount = (count) => el("span", { class: "count" }, muted(counted(count, "page")));

// Up and down go from line to line.
export function moveFocus(event) {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  const line = event.target.closest(".row, tr, li");
  if (!step || !line) return;
  const lines = [...event.currentTarget.querySelectorAll(".row, tbody tr, li:not(:has(.row))")];
  const shown = lines.filter((each) => each.offsetParent);
  const next = shown[shown.indexOf(line) + step];
  (next?.querySelector("a") ?? next?.querySelector("button"))?.focus();
  event.preventDefault();
}
