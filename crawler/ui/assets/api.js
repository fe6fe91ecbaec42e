// Talks to the server. Its addresses are relative, so that a proxy may serve it below a path.

import { el } from "./dom.js";

const UNAUTHORIZED = 401;
const KEEP_DOWNLOAD = 60_000;

export class ApiError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
    this.needsToken = status === UNAUTHORIZED;
  }
}

// A header holds bytes, so the token goes as UTF-8.
const asHeader = (text) => String.fromCharCode(...new TextEncoder().encode(text));

async function send(method, path, body) {
  const { token } = sessionStorage;
  const headers = { "Content-Type": "application/json" };
  if (token) headers.Authorization = `Bearer ${asHeader(token)}`;
  const answer = await fetch(path, { method, headers, body: body && JSON.stringify(body) }).catch(
    () => {
      throw new ApiError("The server does not answer.");
    },
  );
  if (answer.ok) return answer;
  if (answer.status === UNAUTHORIZED)
    throw new ApiError(token ? "Wrong token." : "", answer.status);
  const { detail } = await answer.json().catch(() => ({}));
  const message = Array.isArray(detail) ? detail.map((fault) => fault.msg).join("; ") : detail;
  throw new ApiError(message ?? `The server answered ${answer.status}.`, answer.status);
}

export async function call(method, path, body) {
  const answer = await send(method, path, body);
  return answer.status === 204 ? null : answer.json();
}

export const get = (path, query = {}) => call("GET", `${path}?${new URLSearchParams(query)}`);

export async function download(path, onProgress) {
  const answer = await send("GET", path);
  let received = 0;
  const counter = new TransformStream({
    transform(chunk, controller) {
      received += chunk.length;
      onProgress(received);
      controller.enqueue(chunk);
    },
  });
  const href = URL.createObjectURL(await new Response(answer.body.pipeThrough(counter)).blob());
  const [, name] = answer.headers.get("Content-Disposition").match(/filename="(.*)"/);
  el("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), KEEP_DOWNLOAD);
}
