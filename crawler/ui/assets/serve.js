// The page of `crawler serve`: starts crawls, shows their progress, and opens the interface on one.

import { call, download, get } from "./api.js";
import { byId, bytes, capitalised, el, number, place, redraw } from "./dom.js";
import { Explorer } from "./explorer.js";

const ACTIVE = ["queued", "running", "stopping"];
const BUSY_INTERVAL = 500;
const IDLE_INTERVAL = 3000;
const RATE_WINDOW = 5000;
const JOBS_AT_ONCE = 50;
const NOT_FOUND = 404;
const OPTIONS = ["assets", "external", "sitemaps", "archive", "robots"];
// What helps here, in place of the flags that the command line would name.
const REMEDIES = {
  pending: "Resume goes on",
  robots: "on a site of your own, crawl again without “Obey robots.txt”",
  asset: "crawl again with “Check images and scripts”",
  scope: "crawl again with “Check off-site links”",
  depth: "crawl again with a higher depth",
};
const ON_THE_COMMAND_LINE = "download the database, and on the command line: ";
const DOWNLOADS = {
  "Report (HTML)": "report?format=html",
  "Findings (CSV)": "report?format=csv&table=findings",
  "Pages (CSV)": "report?format=csv",
  "Page audit (CSV)": "report?format=csv&table=audit",
  "Links (CSV)": "report?format=csv&table=links",
  "Pages (JSON lines)": "report?format=json",
  "JSON-LD (JSON lines)": "report?format=json&table=json_ld",
  "Markdown (ZIP)": "report?format=markdown",
  "Chunks (JSON lines)": "report?format=chunks",
  "llms.txt": "report?format=llms",
  "llms-full.txt": "report?format=llms-full",
  "Sitemap (XML)": "report?format=sitemap",
  "Tree (text)": "report?format=tree",
  "Links (text)": "report?format=flat",
  "Graph (DOT)": "report?format=dot",
  "Graph (GraphML)": "report?format=graphml",
  "Web archive (WACZ)": "report?format=wacz",
  "Web archive (WARC)": "report?format=warc",
  "Database (SQLite)": "database",
};

// The crawl that is open: its id, its explorer, and recent counts of its ended URLs.
let open = null;
let jobsShown = JOBS_AT_ONCE;
let timer = null;
let isUpdateError = false;

function showError(error, fromUpdate = false) {
  isUpdateError = fromUpdate;
  byId("error").textContent = error?.message ?? "";
  if (error?.needsToken) byId("login").hidden = false;
}

// Runs at most once at a time, however often it is clicked.
function action(run) {
  let isRunning = false;
  return async (event) => {
    event.preventDefault();
    if (isRunning) return;
    isRunning = true;
    showError(null);
    await run().catch(showError);
    isRunning = false;
    update();
  };
}

function sourceFor(id) {
  return {
    list: (query) => get(`jobs/${id}/view/list`, query),
    url: (url) => get(`jobs/${id}/view/url/${url}`),
    search: (words) => get(`jobs/${id}/search`, { words, limit: 30 }),
    remedyFor: (gap) =>
      REMEDIES[gap.reason] ?? ON_THE_COMMAND_LINE + gap.remedy.replaceAll("`", ""),
  };
}

function drawJobs(jobs) {
  const item = (job) => {
    const style = { dateStyle: "medium", timeStyle: "short" };
    const when = new Date(job.created_at * 1000).toLocaleString([], style);
    const tone = job.state === "failed" ? "error" : "muted";
    const attributes = { class: "url", href: `#${job.id}`, "aria-current": job.id === open?.id };
    const state = el("small", { class: tone }, `${job.state} · ${when}`);
    return el("li", {}, el("a", attributes, job.url, state));
  };
  const none = el("li", { class: "muted" }, "None yet.");
  redraw(byId("jobs"), ...(jobs.length ? jobs.map(item) : [none]));
  byId("older").hidden = jobs.length < jobsShown;
}

function recentRate(ended) {
  const now = Date.now();
  open.samples = [...open.samples.filter(([at]) => now - at < RATE_WINDOW), [now, ended]];
  const [since, before] = open.samples[0];
  return now > since ? Math.max(0, Math.round((1000 * (ended - before)) / (now - since))) : 0;
}

function progressText(job) {
  const { done = 0, failed = 0, pending = 0, claimed = 0 } = job.counts;
  const parts = [`${number(done + failed)} fetched`];
  if (pending + claimed) parts.push(`${number(pending + claimed)} to come`);
  if (open.explorer.overview)
    parts.push(`${number(open.explorer.overview.kinds.broken ?? 0)} broken`);
  if (job.state === "running") parts.push(`${number(recentRate(done + failed))} a second`);
  const state = job.down.length && job.state === "running" ? "Waiting" : capitalised(job.state);
  return `${state}: ${parts.join(", ")}${open.isAnalysing ? ". Auditing the pages…" : ""}`;
}

function mayBePlainHttp(job) {
  return job.url.startsWith("https:") && /\((tls|connect):/.test(job.error ?? "");
}

function troubleText(job) {
  if (mayBePlainHttp(job)) return `${job.url} does not answer over https. It may use plain http.`;
  if (job.error) return job.error.replace("--no-robots ignores it", "untick “Obey robots.txt”");
  return job.down.map((host) => `The site is down: ${host}. It is being tried again.`).join(" ");
}

function drawJob(job) {
  const { done = 0, failed = 0, pending = 0, claimed = 0 } = job.counts;
  const isActive = ACTIVE.includes(job.state);
  open.job = job;
  byId("title").textContent = job.url;
  byId("bar").hidden = !isActive;
  Object.assign(byId("bar"), { max: done + failed + pending + claimed || 1, value: done + failed });
  byId("progress").textContent = progressText(job);
  byId("trouble").textContent = troubleText(job);
  byId("plain").hidden = !mayBePlainHttp(job);
  byId("stop").hidden = !(job.is_own && isActive);
  byId("stop").disabled = job.state === "stopping";
  byId("resume").hidden = !job.is_own || isActive || job.state === "finished";
  byId("refresh").hidden = !(job.is_own && job.state === "finished");
  byId("delete").hidden = !job.is_own;
  byId("downloads").hidden = !done;
}

async function updateJob(id) {
  if (open?.id !== id) {
    open = { id, explorer: new Explorer(sourceFor(id)), samples: [] };
    byId("explorer").replaceChildren(open.explorer.element);
  }
  const own = open;
  const job = await get(`jobs/${id}`);
  if (own !== open) return false;
  drawJob(job);
  byId("job").hidden = false;
  if (job.counts.done || job.counts.failed) updateView(own).catch(showError);
  return ACTIVE.includes(job.state) || own.isAnalysing || own.isLoading;
}

// A large crawl's view takes a while to make, and its progress does not wait for that.
async function updateView(own) {
  if (own.isLoading) return;
  own.isLoading = true;
  byId("loading").hidden = Boolean(own.explorer.overview);
  try {
    const overview = await get(`jobs/${own.id}/view/overview`);
    if (own !== open) return;
    own.isAnalysing = overview.isAnalysing;
    if (overview.version !== own.explorer.overview?.version) own.explorer.update(overview);
    drawJob(own.job);
  } finally {
    own.isLoading = false;
    byId("loading").hidden = true;
  }
}

async function update() {
  let isBusy = false;
  try {
    const jobs = await get("jobs", { limit: jobsShown });
    byId("login").hidden = true;
    if (isUpdateError) showError(null);
    const opened = jobs.find((job) => !job.is_own);
    if (opened && !location.hash) location.replace(`#${opened.id}`);
    const { crawl } = place();
    if (!crawl) open = null;
    byId("empty").hidden = Boolean(crawl);
    byId("job").hidden ||= !crawl;
    isBusy = crawl && (await updateJob(crawl));
    drawJobs(jobs);
    isBusy ||= jobs.some((job) => ACTIVE.includes(job.state));
  } catch (error) {
    if (error.status === NOT_FOUND) byId("job").hidden = true;
    showError(error, true);
  }
  clearTimeout(timer);
  timer = setTimeout(update, isBusy ? BUSY_INTERVAL : IDLE_INTERVAL);
}

async function start(settings) {
  location.hash = (await call("POST", "jobs", settings)).id;
}

async function save(name) {
  const status = byId("saving");
  status.textContent = `Preparing ${name}…`;
  try {
    await download(`jobs/${open.id}/${DOWNLOADS[name]}`, (size) => {
      status.textContent = `Downloading ${name}: ${bytes(size)}`;
    });
  } finally {
    status.textContent = "";
  }
}

byId("new").onsubmit = action(async () => {
  const options = Object.fromEntries(OPTIONS.map((name) => [name, byId(name).checked]));
  const depth = byId("depth").value;
  await start({ url: byId("url").value, max_depth: depth ? Number(depth) : null, ...options });
  // The second click of a double click then has no URL to send.
  byId("url").value = "";
});
byId("login-form").onsubmit = action(async () => {
  sessionStorage.token = byId("token").value.trim();
});
byId("plain").onclick = action(() =>
  start({ ...open.job.settings, url: open.job.url.replace("https:", "http:") }),
);
for (const name of ["stop", "resume", "refresh"]) {
  byId(name).onclick = action(() => call("POST", `jobs/${open.id}/${name}`));
}
byId("delete").onclick = action(async () => {
  if (!confirm("Delete this crawl and its database?")) return;
  await call("DELETE", `jobs/${open.id}`);
  location.hash = "/";
});
byId("older").onclick = action(async () => {
  jobsShown += JOBS_AT_ONCE;
});
for (const name of Object.keys(DOWNLOADS)) {
  const button = el("button", { class: "action", onclick: action(() => save(name)) }, name);
  byId("formats").append(button);
}
addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  showError(event.reason, true);
});
addEventListener("hashchange", () => {
  if (open?.id === place().crawl) open.explorer.showPlace();
  else update();
});
update();
