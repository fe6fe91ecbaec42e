// The tabs. Each is made once, and so keeps what was typed, opened and scrolled to.

import { ruleTitle } from "./details.js";
import { bytes, capitalised, counted, el, hrefOf, muted, number, redraw } from "./dom.js";
import {
  branch,
  countBelow,
  detailsLink,
  namedList,
  PagedList,
  pageCount,
  urlItem,
  urlLink,
} from "./lists.js";

const SEVERITIES = ["error", "warning", "notice"];
const TYPING_PAUSE = 120;
const KINDS = {
  "": "All fetched",
  page: "Pages",
  broken: "Broken",
  redirect: "Redirects",
  file: "Other files",
  unfetched: "Not fetched",
  any: "Every URL",
};
const COLUMNS = [
  ["status", "Status", String],
  ["findings", "Findings", number],
  ["depth", "Depth", number],
  ["linksIn", "Links in", number],
  ["rank", "Rank", number],
  ["words", "Words", number],
  ["size", "Size", bytes],
  ["time", "ms", number],
];

function bars(heading, counts, toneOf = () => null) {
  const most = Math.max(...counts.map(([, count]) => count));
  const line = ([label, count]) => {
    const bar = el("i", { class: toneOf(label) });
    bar.style.width = `${(100 * count) / most}%`;
    return el("div", { class: "bar" }, el("span", {}, label), bar, el("span", {}, number(count)));
  };
  return el("section", {}, el("h2", {}, heading), ...counts.map(line));
}

function statusTone(status) {
  if (status < 300) return "good";
  return status < 400 ? "warning" : "error";
}

export function drawOverview(container, overview, remedyFor) {
  const { caveat, gaps } = overview.coverage;
  // Finding nothing is good news only if the whole site was seen.
  const allClear = caveat ? null : "good";
  const card = (tab, label, count = 0, tone = null) =>
    el(
      "a",
      { class: "card", href: hrefOf({ tab }) },
      el("strong", { class: tone && (count ? tone : allClear) }, number(count)),
      label,
      caveat && el("small", {}, "in part of the site"),
    );
  const gap = (each) => el("li", {}, each.text, muted(` · ${remedyFor(each)}`));
  const coverage = el(
    "section",
    { id: "coverage" },
    el("h2", { class: caveat && "warning" }, caveat ? `This covers ${caveat}` : "Not checked"),
    el("ul", {}, ...gaps.map(gap)),
  );
  const cards = [
    card("pages", "Pages", overview.kinds.page),
    card("findings", "Broken links", overview.kinds.broken, "error"),
    ...SEVERITIES.map((each) =>
      card("findings", `${capitalised(each)}s`, overview.severities[each], each),
    ),
  ];
  redraw(
    container,
    el("div", { class: "cards" }, ...cards),
    (caveat || gaps.length > 0) && coverage,
    el(
      "div",
      { class: "columns" },
      bars("Status", overview.statuses, statusTone),
      bars("Clicks from the start page", overview.depths),
    ),
  );
}

export function findingsTab(source) {
  const pagesOf = (fault) =>
    namedList(source, `group:${fault.key}`, urlItem, { first: 20 }).element;
  const describeFault = (row) => {
    const pages = pageCount(row.pages);
    if (!row.target) return { name: "Pages", label: row.detail || "All", parts: [pages] };
    return {
      name: `Pages with ${row.detail}`,
      parts: [detailsLink(row.target, row.detail), pages],
    };
  };
  const faultItem = (row) => branch(row, describeFault, () => pagesOf(row), !row.detail);
  const describeRule = (row) => ({
    name: row.rule,
    label: el("strong", {}, ruleTitle(row.rule)),
    parts: [row.faults > 1 && muted(number(row.faults)), pageCount(row.pages)],
  });
  const ruleItem = (row) =>
    branch(row, describeRule, () => {
      const faults = namedList(source, `rule:${row.rule}`, faultItem, { first: 20 });
      return el("div", {}, el("p", { class: "muted" }, row.advice), faults.element);
    });
  const section = (severity) => {
    const none = el("p", { class: "muted", hidden: "" }, "None found.");
    const onLoad = (total) => {
      none.hidden = total > 0;
    };
    const rules = namedList(source, `severity:${severity}`, ruleItem, { onLoad });
    const heading = el("h2", { class: severity }, `${capitalised(severity)}s`);
    return el("section", {}, heading, none, rules.element);
  };
  return el("div", {}, ...SEVERITIES.map(section));
}

function searchField(hint, onChange) {
  let timer = null;
  const field = el("input", { type: "search", placeholder: hint, "aria-label": hint });
  field.oninput = () => {
    clearTimeout(timer);
    timer = setTimeout(onChange, TYPING_PAUSE);
  };
  field.cancelChange = () => clearTimeout(timer);
  return field;
}

export function pagesTab(source) {
  let sort = "";
  const status = el("p", { class: "muted", role: "status" });
  const field = searchField("Search by title, URL or “broken”", () => list.reload(true));
  const options = Object.entries(KINDS).map(([value, name]) => el("option", { value }, name));
  const kind = el(
    "select",
    { "aria-label": "Show", onchange: () => list.reload(true) },
    ...options,
  );
  const heading = (key, name) => {
    const cell = el("th", { scope: "col" });
    const onclick = () => {
      const first = key === "path" ? key : `-${key}`;
      const second = key === "path" ? `-${key}` : key;
      sort = sort === first ? second : first;
      for (const other of cell.parentNode.children) other.removeAttribute("aria-sort");
      cell.setAttribute("aria-sort", sort.startsWith("-") ? "descending" : "ascending");
      list.reload(true);
    };
    cell.append(el("button", { onclick }, name));
    return cell;
  };
  const headings = [heading("path", "Page"), ...COLUMNS.map(([key, name]) => heading(key, name))];
  const line = (row) => {
    const cells = COLUMNS.map(([key, , format]) =>
      el("td", {}, key in row ? format(row[key]) : ""),
    );
    return el("tr", {}, el("td", {}, urlLink(row)), ...cells);
  };
  const body = el("tbody", {});
  const table = el("table", {}, el("thead", {}, el("tr", {}, ...headings)), body);
  const load = (offset, limit) =>
    source.list({ name: "urls", kind: kind.value, search: field.value, sort, offset, limit });
  const onLoad = (total) => {
    status.textContent = counted(total, "URL");
  };
  const list = new PagedList(load, line, { body, frame: table, onLoad });
  field.onkeydown = async (event) => {
    if (event.key !== "Enter" && event.key !== "ArrowDown") return;
    event.preventDefault();
    field.cancelChange();
    await list.reload(true);
    body.querySelector("a")?.focus();
  };
  return el("section", {}, el("div", { class: "controls" }, field, kind), status, list.element);
}

export function treeTab(source) {
  const describePage = (row) => ({
    name: row.below ? `Pages under ${row.path}` : null,
    parts: [urlLink(row), countBelow(row)],
  });
  const pageItem = (row, isOpen = false) =>
    branch(row, describePage, () => namedList(source, `links:${row.id}`, pageItem).element, isOpen);
  const describeFolder = (row) => ({ name: row.key, label: row.folder, parts: [countBelow(row)] });
  const folderItem = (row) => {
    if (!row.folder) return branch(row, (url) => ({ parts: [urlLink(url)] }));
    const open = () => namedList(source, `folder:${row.key}`, folderItem).element;
    return branch(row, describeFolder, open, row.key === "/");
  };
  const trees = {
    "By links": namedList(source, "links:", (row) => pageItem(row, row.depth === 0)).element,
    "By folder": namedList(source, "folder:", folderItem).element,
  };
  const choose = (chosen) => {
    for (const [name, tree] of Object.entries(trees)) tree.hidden = name !== chosen;
  };
  const choice = (name, position) => {
    const checked = position === 0 ? "" : null;
    const input = el("input", {
      type: "radio",
      name: "tree",
      checked,
      onchange: () => choose(name),
    });
    return el("label", { class: "choice" }, input, name);
  };
  choose("By links");
  const controls = el("div", { class: "controls" }, ...Object.keys(trees).map(choice));
  return el("section", { id: "tree" }, controls, ...Object.values(trees));
}

export function changesTab(source) {
  const item = (row) =>
    el(
      "li",
      { class: "finding" },
      el("strong", {}, capitalised(row.change)),
      ` ${row.path}`,
      ...row.lines.map((line) => el("p", { class: "muted" }, line)),
    );
  const heading = el("h2", {});
  const onLoad = (total) => {
    heading.textContent = `${counted(total, "change")} in the last refresh`;
  };
  return el("section", {}, heading, namedList(source, "changes:", item, { onLoad }).element);
}

// Only the server has it.
export function searchTab(source) {
  const status = el("p", { class: "muted", role: "status" });
  const results = el("ul", {});
  const snippet = (hit) => {
    const characters = [...hit.snippet];
    const bounds = [0, ...hit.highlights.flat(), characters.length];
    const pieces = bounds.slice(1).map((end, n) => characters.slice(bounds[n], end).join(""));
    return el("p", {}, ...pieces.map((piece, n) => (n % 2 ? el("mark", {}, piece) : piece)));
  };
  const item = (hit) =>
    el("li", { class: "finding" }, detailsLink(hit.id, hit.title || hit.url), snippet(hit));
  const run = async () => {
    const words = field.value;
    if (!/[\p{L}\p{N}]/u.test(words)) return;
    status.textContent = "Searching. The first search reads all pages, which can take a while.";
    const hits = await source.search(words);
    if (words !== field.value) return;
    status.textContent = hits.length ? "" : "No page has all of these words.";
    results.replaceChildren(...hits.map(item));
  };
  const field = searchField("Search the text of the pages", run);
  return el("section", {}, field, status, results);
}
