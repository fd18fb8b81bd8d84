// Talk to the server. A failure is an Error whose message can be shown as it is.

import { h } from "./dom.js";

export async function get(path) {
  return (await request(path)).json();
}

export async function post(path, body = {}) {
  const headers = { "Content-Type": "application/json" };
  return (await request(path, { method: "POST", headers, body: JSON.stringify(body) })).json();
}

/** Save a file. A plain link would show an error as a page of its own. */
export async function download(path) {
  const response = await request(path);
  const [, plain, encoded] = response.headers.get("Content-Disposition").match(/filename(?:="(.*)"|\*=utf-8''(.*))/);
  const href = URL.createObjectURL(await response.blob());
  h("a", { href, download: plain ?? decodeURIComponent(encoded) }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** Wrap a call so that only one is under way, and the last one asked for is always made. */
export function latest(call) {
  let running = null;
  let again = false;
  async function run() {
    try {
      do {
        again = false;
        await call();
      } while (again);
    } finally {
      running = null;
    }
  }
  return () => {
    again = true;
    return (running ??= run());
  };
}

async function request(path, options) {
  const response = await fetch(path, options).catch(() => {
    const error = new Error("The map has lost its server. Start `overlens view` again: saved reviews are safe.");
    throw Object.assign(error, { offline: true });
  });
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({}));
  const error = new Error(detail ?? `That went wrong (${response.status}). The terminal may say how.`);
  throw Object.assign(error, { status: response.status });
}
