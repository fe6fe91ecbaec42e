// Small helpers. Text from a site only ever becomes text nodes.

export function el(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else if (isGiven(value)) element.setAttribute(name, value);
  }
  element.append(...children.filter(isGiven));
  return element;
}

const isGiven = (value) => value !== null && value !== undefined && value !== false;

export const byId = (id) => document.getElementById(id);
export const number = (value) => value.toLocaleString("en");
export const counted = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const capitalised = (text) => text[0].toUpperCase() + text.slice(1);
export const muted = (text) => el("span", { class: "muted" }, text);

export function bytes(size) {
  if (size < 1e3) return `${size} B`;
  return size < 1e6 ? `${(size / 1e3).toFixed(0)} kB` : `${(size / 1e6).toFixed(1)} MB`;
}

// Replaces the children only if they would look different, which spares the focus and a selection.
export function redraw(container, ...children) {
  const wanted = el("div", {}, ...children);
  if (wanted.innerHTML !== container.innerHTML) container.replaceChildren(...wanted.childNodes);
}

// The address is #crawl/tab/url. In a report the first part is empty.
export function place() {
  const [crawl, tab, url] = location.hash.slice(1).split("/");
  return { crawl, tab: tab || "overview", url: url ? Number(url) : null };
}

export function hrefOf(change) {
  const { crawl, tab, url } = { ...place(), url: null, ...change };
  return `#${crawl}/${tab}${url ? `/${url}` : ""}`;
}
