"use strict";
// The site tree, shared by the report and the web page. Text from the site only ever
// becomes text nodes, and only what is open is in the document.

function el(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else if (value !== null) element.setAttribute(name, value);
  }
  element.append(...children.filter((child) => child !== null));
  return element;
}

const number = (value) => value.toLocaleString("en");
const counted = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

function pagedList(items, draw, pageSize = 200) {
  const list = el("ul", {});
  const showFrom = (start) => {
    const end = start + (start ? Math.max(pageSize, 200) : pageSize);
    const added = items.slice(start, end).map(draw);
    list.append(...added);
    if (end < items.length) {
      const showMore = () => {
        more.remove();
        showFrom(end)[0].querySelector("a, button, summary")?.focus();
      };
      const label = `Show more (${number(items.length - end)} left)`;
      const more = el("li", {}, el("button", { class: "more", onclick: showMore }, label));
      list.append(more);
    }
    return added;
  };
  showFrom(0);
  return list;
}

class SiteTree {
  // With `onChoose` each page is a button; without, a link to the page.
  constructor(data, onChoose = null) {
    this.data = data;
    this.onChoose = onChoose;
    this.order = [...data.roots];
    for (const index of this.order) for (const child of data.urls[index][4]) this.order.push(child);
    this.below = new Map();
    for (const index of [...this.order].reverse()) {
      const totals = { pages: 0, broken: 0 };
      for (const child of data.urls[index][4]) {
        totals.pages += this.below.get(child).pages + 1;
        totals.broken += this.below.get(child).broken + (data.urls[child][2] === "broken");
      }
      this.below.set(index, totals);
    }
  }

  address(index) {
    const label = this.data.urls[index][0];
    return label.startsWith("/") ? this.data.origin + label : label;
  }

  label(index) {
    const [path, title, kind, mark] = this.data.urls[index];
    const parts = [
      title || path,
      title ? el("small", { class: "muted" }, path) : null,
      mark ? el("small", { class: ["broken", "redirect"].includes(kind) ? kind : "muted" }, mark) : null,
    ];
    if (!this.onChoose) {
      return el("a", { class: "url", href: this.address(index), target: "_blank", rel: "noreferrer" }, ...parts);
    }
    return el("button", { class: "url", onclick: (event) => this.onChoose(index, event.currentTarget) }, ...parts);
  }

  item(index, open = false) {
    const children = this.data.urls[index][4];
    const row = el("div", { class: "row" }, el("span", { class: "toggle" }), this.label(index));
    const item = el("li", {}, row);
    if (!children.length) return item;
    const { pages, broken } = this.below.get(index);
    const faults = broken ? el("span", { class: "broken" }, ` · ${number(broken)} broken`) : null;
    row.append(el("span", { class: "count" }, number(pages), faults));
    let list = null;
    const setOpen = (wanted) => {
      if (wanted && !list) item.append((list = pagedList(children, (child) => this.item(child))));
      if (list) list.hidden = !wanted;
      toggle.setAttribute("aria-expanded", wanted);
    };
    const name = `Pages under ${this.data.urls[index][0]}`;
    const toggle = el("button", { class: "toggle", "aria-label": name, onclick: () => setOpen(!list || list.hidden) });
    row.firstChild.replaceWith(toggle);
    row.onkeydown = (event) => {
      if (event.key === "ArrowRight" || event.key === "ArrowLeft") setOpen(event.key === "ArrowRight");
    };
    setOpen(open);
    return item;
  }

  mount(container) {
    const whole = pagedList(this.data.roots, (index, place) => this.item(index, place === 0));
    const view = el("div", { class: "tree", onkeydown: (event) => moveFocus(view, event) }, whole);
    const status = el("p", { class: "muted", role: "status" });
    const texts = this.order.map((index) => {
      const [path, title, , mark] = this.data.urls[index];
      return `${path} ${title ?? ""} ${mark ?? ""}`.toLowerCase();
    });
    const search = (event) => {
      const words = event.target.value.toLowerCase().split(/\s+/).filter(Boolean);
      const found = this.order.filter((_, place) => words.every((word) => texts[place].includes(word)));
      status.textContent = words.length ? `${counted(found.length, "page")} found` : "";
      view.replaceChildren(words.length ? pagedList(found, (index) => this.item(index)) : whole);
    };
    const hint = "Search by title, path or “broken”";
    const field = el("input", { type: "search", placeholder: hint, "aria-label": hint, oninput: search });
    container.replaceChildren(field, status, view);
  }
}

function moveFocus(view, event) {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step) return;
  event.preventDefault();
  const stops = [...view.querySelectorAll(".url, .more")].filter((stop) => stop.offsetParent);
  const current = event.target.closest(".row")?.querySelector(".url") ?? event.target;
  stops[stops.indexOf(current) + step]?.focus();
}
