// Starts the interface on the data that a report holds.

import { byId } from "./dom.js";
import { Explorer } from "./explorer.js";
import { UrlTable } from "./table.js";

const data = JSON.parse(byId("data").textContent);
const urls = new Map(data.urls.map((row) => [row.id, row]));
const urlTable = new UrlTable(data.urls);

// The file leaves out the lists that follow from others.
function itemsOf(name) {
  const [kind, key] = name.split(":");
  const holds = (list) => data.lists[list]?.includes(Number(key));
  if (kind === "in") return data.urls.filter((row) => holds(`out:${row.id}`));
  if (kind !== "findings") return data.lists[name] ?? [];
  const rules = Object.keys(data.lists).filter((list) => list.startsWith("rule:"));
  return rules.flatMap((list) => data.lists[list]).filter((fault) => holds(`group:${fault.key}`));
}

const explorer = new Explorer({
  async list({ name, offset, limit, ...query }) {
    const items = name === "urls" ? urlTable.select(query) : itemsOf(name);
    const rows = items.slice(offset, offset + limit).map((item) => urls.get(item) ?? item);
    return { total: items.length, rows };
  },
  url: async (id) => urls.get(id),
  remedyFor: (gap) => gap.remedy.replaceAll("`", ""),
});
const { crawled, isFinished } = data.overview;
byId("when").textContent = `Crawled on ${crawled}${isFinished ? "" : ", and not finished"}`;
byId("explorer").append(explorer.element);
explorer.update(data.overview);
addEventListener("hashchange", () => explorer.showPlace());
