"use strict";
const byId = (id) => document.getElementById(id);
const ACTIVE = ["queued", "running", "stopping"];
const chosenId = () => location.hash.slice(1);
// What is on the page now, so that an update leaves focus and open branches alone.
const shown = { list: "", tree: "", treeAt: 0 };
let timer = null;

async function api(method, path, body) {
  const headers = { "Content-Type": "application/json" };
  if (sessionStorage.token) headers.Authorization = `Bearer ${sessionStorage.token}`;
  const answer = await fetch(path, { method, headers, body: body && JSON.stringify(body) }).catch(() => {
    throw new Error("The server does not answer.");
  });
  byId("login").hidden = answer.status !== 401;
  if (answer.status === 401) throw new Error(sessionStorage.token ? "That token is wrong." : "");
  if (answer.ok) return answer;
  const { detail } = await answer.json();
  throw new Error(Array.isArray(detail) ? detail.map((fault) => fault.msg).join("; ") : detail);
}

function showError(error, fromUpdate = false) {
  byId("error").textContent = error?.message ?? "";
  byId("error").fromUpdate = fromUpdate;
}

function action(run) {
  return async (event) => {
    event.preventDefault();
    showError(null);
    try {
      await run();
    } catch (error) {
      showError(error);
    }
    update();
  };
}

function drawList(jobs) {
  const rows = jobs.map((job) => [job.id, job.url, job.state, job.id === chosenId()]);
  if (shown.list === (shown.list = JSON.stringify(rows))) return;
  const items = jobs.map((job) => {
    const when = new Date(job.created_at * 1000).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
    const state = el("small", { class: job.state === "failed" ? "bad" : "muted" }, `${job.state} · ${when}`);
    const current = job.id === chosenId() ? "true" : null;
    return el("li", {}, el("a", { class: "url", href: `#${job.id}`, "aria-current": current }, job.url, state));
  });
  byId("jobs").replaceChildren(...(items.length ? items : [el("li", { class: "muted" }, "None yet.")]));
}

async function drawJob(job) {
  const { done = 0, failed = 0, pending = 0, claimed = 0 } = job.counts;
  const active = ACTIVE.includes(job.state);
  byId("title").textContent = job.url;
  Object.assign(byId("bar"), { max: done + failed + pending + claimed || 1, value: done + failed });
  byId("progress").textContent =
    `${job.state[0].toUpperCase()}${job.state.slice(1)}: ${number(done)} done, ${number(pending + claimed)} pending, ` +
    `${number(failed)} failed, ${number(job.pages_per_second)} pages a second`;
  byId("failure").textContent = job.error ?? "";
  byId("stop").hidden = !active;
  byId("stop").disabled = job.state === "stopping";
  byId("resume").hidden = active || job.state === "finished";
  byId("report").hidden = byId("database").hidden = !done;
  const version = `${job.id} ${done + failed}`;
  const sameJob = shown.tree.startsWith(job.id);
  // While a crawl runs, the tree is redrawn now and then, but not under the user's hands.
  const leaveAlone = active && (Date.now() < shown.treeAt || byId("tree").matches(":focus-within"));
  if (shown.tree === version || (sameJob && leaveAlone)) return;
  if (!sameJob) byId("tree").replaceChildren();
  if (!done) return;
  const started = Date.now();
  const data = await (await api("GET", `/jobs/${job.id}/tree`)).json();
  if (job.id !== chosenId()) return;
  Object.assign(shown, { tree: version, treeAt: Date.now() + 2000 + 10 * (Date.now() - started) });
  new SiteTree(data).mount(byId("tree"));
}

async function update() {
  let wait = 3000;
  try {
    const jobs = await (await api("GET", "/jobs")).json();
    const job = jobs.find((each) => each.id === chosenId());
    if (jobs.some((each) => ACTIVE.includes(each.state))) wait = 400;
    if (byId("error").fromUpdate) showError(null);
    if (!job || !shown.tree.startsWith(job.id)) shown.tree = "";
    drawList(jobs);
    byId("empty").hidden = Boolean(job);
    byId("job").hidden = !job;
    if (job) await drawJob(job);
  } catch (error) {
    showError(error, true);
  }
  clearTimeout(timer);
  timer = setTimeout(update, wait);
}

async function download(path, name) {
  const href = URL.createObjectURL(await (await api("GET", `/jobs/${chosenId()}/${path}`)).blob());
  el("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

byId("new").onsubmit = action(async () => {
  const depth = byId("depth").value;
  const answer = await api("POST", "/jobs", { url: byId("url").value, max_depth: depth === "" ? null : Number(depth) });
  location.hash = (await answer.json()).id;
});
byId("login-form").onsubmit = action(() => (sessionStorage.token = byId("token").value));
byId("stop").onclick = action(() => api("POST", `/jobs/${chosenId()}/stop`));
byId("resume").onclick = action(() => api("POST", `/jobs/${chosenId()}/resume`));
byId("report").onclick = action(() => download("report", "report.html"));
byId("database").onclick = action(() => download("database", "crawl.db"));
byId("delete").onclick = action(() => confirm("Delete this crawl and its database?") && api("DELETE", `/jobs/${chosenId()}`));
addEventListener("hashchange", update);
update();
