// The interface to one crawl. Its source is the data in a report, or the routes of the server.

import { Details } from "./details.js";
import { el, hrefOf, place, redraw } from "./dom.js";
import { moveFocus, reloadListsIn } from "./lists.js";
import { changesTab, drawOverview, findingsTab, pagesTab, searchTab, treeTab } from "./views.js";

const TABS = {
  overview: { name: "Overview", make: () => el("div", {}) },
  findings: { name: "Findings", make: findingsTab },
  pages: { name: "Pages", make: pagesTab },
  tree: { name: "Tree", make: treeTab },
  changes: { name: "Changes", make: changesTab },
  search: { name: "Text search", make: searchTab },
};

export class Explorer {
  // A source has `list(query)`, `url(id)` and `remedyFor(gap)`, and may have `search(words)`.
  constructor(source) {
    this.source = source;
    this.overview = null;
    this.tabs = new Map();
    this.details = new Details(source);
    this.nav = el("nav", { class: "tabs", "aria-label": "Views" });
    this.panes = el("div", { onkeydown: moveFocus });
    this.element = el("div", {}, this.nav, this.panes, this.details.element);
  }

  // For the first data, and for each later moment of a crawl that runs.
  update(overview) {
    this.overview = overview;
    reloadListsIn(this.element);
    drawOverview(this.tab("overview"), overview, this.source.remedyFor);
    this.showPlace();
  }

  tab(key) {
    if (!this.tabs.has(key)) {
      this.tabs.set(key, TABS[key].make(this.source));
      this.panes.append(this.tabs.get(key));
    }
    return this.tabs.get(key);
  }

  isOffered(key) {
    if (key === "changes") return this.overview.changes !== null;
    return key === "search" ? Boolean(this.source.search) : key in TABS;
  }

  showPlace() {
    if (!this.overview) return;
    const { tab, url } = place();
    const chosen = this.isOffered(tab) ? tab : "overview";
    const keys = Object.keys(TABS).filter((key) => this.isOffered(key));
    if (this.nav.children.length !== keys.length) {
      redraw(
        this.nav,
        ...keys.map((key) => el("a", { href: hrefOf({ tab: key }) }, TABS[key].name)),
      );
    }
    keys.forEach((key, position) => {
      this.nav.children[position].ariaCurrent = key === chosen ? "page" : null;
    });
    const shown = this.tab(chosen);
    for (const pane of this.tabs.values()) pane.hidden = pane !== shown;
    this.details.show(url);
  }
}
