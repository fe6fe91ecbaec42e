// The report's summary, charts, findings and page panel.
const data = JSON.parse(document.getElementById("data").textContent);
const [STATUS, DEPTH, SIZE, TIME, IS_HTML] = [0, 1, 2, 3, 4];
const byId = (id) => document.getElementById(id);
const tree = new SiteTree(data, showPage);
const fetched = [...data.facts.keys()].filter((index) => data.facts[index]);
const pages = fetched.filter((index) => data.facts[index][IS_HTML]);
const isPartial = Boolean(data.coverage.caveat);
// Finding nothing is good news only if the whole site was seen.
const allClear = isPartial ? null : "good";
const urlItem = (index) => el("li", {}, tree.label(index));
const bytes = (size) =>
  size < 1e3 ? `${size} B` : size < 1e6 ? `${(size / 1e3).toFixed(0)} kB` : `${(size / 1e6).toFixed(1)} MB`;

function groupBy(indexes, keyOf) {
  const groups = new Map();
  for (const index of indexes) {
    const key = keyOf(index);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(index);
  }
  return [...groups];
}

function showPage(index, button) {
  const [path, title, kind, mark] = data.urls[index];
  const facts = data.facts[index];
  const sources = new Set(data.broken.find(([target]) => target === index)?.[1]);
  data.links.forEach((targets, source) => source !== index && targets.includes(index) && sources.add(source));
  const targets = data.links[index].filter((target) => target !== index);
  const summary = facts
    ? [`Status ${facts[STATUS] ?? "none"}`, `depth ${facts[DEPTH]}`,
       facts[SIZE] !== null && bytes(facts[SIZE]), facts[TIME] !== null && `${number(facts[TIME])} ms`]
    : ["Not fetched"];
  const panel = byId("page");
  const fromTree = byId("tree").contains(button);
  document.querySelector("[aria-current]")?.removeAttribute("aria-current");
  if (fromTree) button.setAttribute("aria-current", "true");
  panel.replaceChildren(
    el("h2", {}, title || path),
    el("a", { href: tree.address(index), target: "_blank", rel: "noreferrer" }, tree.address(index)),
    el("p", { class: "muted" }, summary.filter(Boolean).join(" · ")),
    el("p", { class: kind }, mark ?? ""),
    el("h3", {}, `Links in (${number(sources.size)})`),
    pagedList([...sources], urlItem, 8),
    el("h3", {}, `Links out (${number(targets.length)})`),
    pagedList(targets, urlItem, 8),
  );
  panel.scrollTop = 0;
  if (!fromTree) panel.focus();
}

function chart(id, groups, toneOf = () => null) {
  const most = Math.max(...groups.map(([, members]) => members.length));
  for (const [label, members] of groups) {
    const bar = el("i", { class: toneOf(label), style: `width:${(100 * members.length) / most}%` });
    byId(id).append(el("div", { class: "bar" }, el("span", {}, String(label)), bar, el("span", {}, number(members.length))));
  }
}

function card(target, count, label, tone) {
  const figure = el("strong", { class: tone ? (count ? tone : allClear) : null }, number(count));
  const where = isPartial ? el("small", {}, "in part of the site") : null;
  byId("cards").append(el("a", { class: "card", href: `#${target}` }, figure, label, where));
}

function section(id, heading, items, draw, parent = byId("findings")) {
  const content = (item) => el("li", { class: "finding" }, ...draw(item));
  const body = items.length ? pagedList(items, content, 10) : el("p", { class: allClear }, isPartial ? "None in this part of the site." : "None.");
  parent.append(el("section", { id }, el("h2", {}, heading), body));
}

function finding(id, heading, tone, items, draw) {
  card(id, items.length, heading, tone);
  section(id, `${heading} (${number(items.length)})`, items, draw);
}

function folded(summary, indexes) {
  const fill = () => details.children.length === 1 && details.append(pagedList(indexes, urlItem, 20));
  const details = el("details", { ontoggle: fill }, el("summary", {}, summary));
  return details;
}

function showCoverage({ caveat, gaps }) {
  if (!caveat && !gaps.length) return;
  const heading = el("h2", { class: caveat && "warn" }, caveat ? `This report covers ${caveat}` : "Not checked");
  const item = (gap) => el("li", {}, gap.text, el("span", { class: "muted" }, ` · ${gap.remedy.replaceAll("`", "")}`));
  byId("cards").before(el("section", { id: "coverage" }, heading, el("ul", {}, ...gaps.map(item))));
}

function redirectChains() {
  const next = new Map(data.redirects);
  const seen = new Set();
  const isTarget = new Set(next.values());
  const chains = [];
  // Heads first; whatever is left after them is a loop.
  for (const start of [...next.keys()].sort((a, b) => isTarget.has(a) - isTarget.has(b))) {
    if (seen.has(start)) continue;
    const chain = new Set();
    for (let at = start; at !== undefined && !chain.has(at); at = next.get(at)) chain.add(at), seen.add(at);
    chains.push([...chain]);
  }
  return chains.sort((a, b) => b.length - a.length);
}

function ranking(id, heading, column, show, parent) {
  const top = fetched.filter((index) => data.facts[index][column] !== null);
  top.sort((a, b) => data.facts[b][column] - data.facts[a][column]);
  const figure = (index) => el("span", { class: "figure" }, show(data.facts[index][column]));
  section(id, heading, top.slice(0, 100), (index) => [el("div", { class: "row" }, figure(index), tree.label(index))], parent);
}

byId("when").textContent = `Crawled on ${data.crawled}${data.finished ? "" : " (unfinished)"}: ${counted(fetched.length, "URL")} fetched.`;
showCoverage(data.coverage);
card("site", pages.length, "Pages", null);
const inOrder = ([a], [b]) => String(a).localeCompare(String(b), "en", { numeric: true });
chart("statuses", groupBy(fetched, (index) => data.facts[index][STATUS] ?? "no answer").sort(inOrder),
  (status) => (status < 300 ? "good" : status < 400 ? "warn" : "bad"));
chart("depths", groupBy(pages, (index) => (data.facts[index][DEPTH] < 10 ? data.facts[index][DEPTH] : "10+")).sort(inOrder));
tree.mount(byId("tree"));

const bySize = (a, b) => b[1].length - a[1].length;
const copies = new Set(data.duplicates.flatMap((group) => group.slice(1)));
const titled = pages.filter((index) => data.urls[index][1] && !copies.has(index));
finding("broken", "Broken links", "bad", [...data.broken].sort(bySize),
  ([target, sources]) => [tree.label(target), folded(`linked from ${counted(sources.length, "page")}`, sources)]);
finding("redirects", "Redirect chains", "warn", redirectChains(),
  ([first, ...rest]) => [tree.label(first), pagedList(rest, urlItem, 5)]);
finding("duplicates", "Duplicate pages", "warn", data.duplicates,
  (group) => [tree.label(group[0]), folded(`the same content at ${counted(group.length - 1, "other URL")}`, group.slice(1))]);
finding("untitled", "Missing titles", "warn", pages.filter((index) => !data.urls[index][1]), (index) => [tree.label(index)]);
finding("titles", "Duplicate titles", "warn",
  groupBy(titled, (index) => data.urls[index][1]).filter(([, group]) => group.length > 1).sort(bySize),
  ([title, group]) => [el("span", { class: "url" }, title), folded(`on ${counted(group.length, "page")}`, group)]);
const rankings = byId("findings").appendChild(el("div", { class: "columns" }));
ranking("slowest", "Slowest pages", TIME, (time) => `${number(time)} ms`, rankings);
ranking("largest", "Largest pages", SIZE, bytes, rankings);
