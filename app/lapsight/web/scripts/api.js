// Requests to the service. Addresses are relative, so that the page works under a path prefix.

import { clearNotice, showNotice } from "./notice.js";

/** Its message is written for the user. `status` is 0 if no answer came. */
export class ServiceError extends Error {
  constructor(status, problem = null) {
    const fallback = status
      ? `The server answered with error ${status}. Try again, or tell whoever runs Lapsight.`
      : "Lapsight can't be reached. Check your connection, and that the service is running.";
    super(problem?.detail ?? fallback);
    this.status = status;
  }
}

export async function request(url, options = {}) {
  const response = await fetch(url, options).catch((error) => {
    throw error.name === "AbortError" ? error : new ServiceError(0);
  });
  if (response.ok) return response;
  throw new ServiceError(response.status, await response.json().catch(() => null));
}

export const requestJson = async (url, options) => (await request(url, options)).json();

export const jobUrl = (id) => `v1/videos/${encodeURIComponent(id)}`;

export async function pause(seconds, signal) {
  await new Promise((resolve) => setTimeout(resolve, seconds * 1000));
  signal.throwIfAborted();
}

/** Repeats `attempt` for as long as the service is down: its jobs outlive a restart. */
export async function persist(attempt, signal) {
  for (let failed = false; ; failed = true) {
    try {
      const result = await attempt();
      if (failed) clearNotice();
      return result;
    } catch (error) {
      if (![0, 502, 503, 504].includes(error.status)) throw error;
      showNotice(`${error.message} The page keeps trying.`);
      await pause(2, signal);
    }
  }
}

/** Resolves once the export at `url` is made, without downloading it. */
export async function untilReady(url, signal, onProgress) {
  for (;;) {
    const options = { headers: { Range: "bytes=0-0" }, cache: "no-store", signal };
    const response = await persist(() => request(url, options), signal);
    if (response.status !== 202) return response.body.cancel();
    onProgress((await response.json()).progress);
    await pause(1, signal);
  }
}
