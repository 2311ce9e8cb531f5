// Starts the page: signs in, shows the view that the address names, and reports failures.

import { ServiceError, persist, request, requestJson } from "./api.js";
import { el, fill } from "./dom.js";
import { homeView } from "./home.js";
import { createIntake } from "./intake.js";
import { liveView } from "./live.js";
import { clearNotice, showNotice } from "./notice.js";
import { operationView } from "./operation.js";
import { pictureView } from "./picture.js";
import { signIn } from "./sign_in.js";

const main = document.querySelector("main");

async function start() {
  const { signal } = new AbortController();
  const session = await persist(() => requestJson("v1/session"), signal);
  if (session.keys_required) offerSignOut(session.name ? session : await signIn(main));
  const model = await persist(() => requestJson("v1/model"), signal);
  const intake = createIntake(document.getElementById("uploads"));
  let leaving = new AbortController();

  async function route() {
    leaving.abort();
    leaving = new AbortController();
    clearNotice();
    const [, name, id] = location.hash.split("/");
    for (const link of document.querySelectorAll("nav a")) {
      link.ariaCurrent = (link.hash === "#/live") === (name === "live") ? "page" : null;
    }
    // Each view gets an element of its own, so that a late answer can't draw over the next view.
    const root = el("div.view");
    fill(main, root).focus({ preventScroll: true });
    scrollTo(0, 0);
    const context = { root, model, intake, signal: leaving.signal };
    if (name === "operations" && id) await operationView(context, id);
    else if (name === "picture" && intake.picture) await pictureView(context);
    else if (name === "live") await liveView(context);
    else await homeView(context);
  }

  addEventListener("hashchange", route);
  await route();
}

function offerSignOut({ name }) {
  const button = document.getElementById("sign-out");
  button.textContent = `Sign out ${name}`;
  button.hidden = false;
  button.addEventListener("click", async () => {
    await request("v1/session", { method: "DELETE" });
    location.reload();
  });
}

addEventListener("unhandledrejection", (event) => {
  const error = event.reason;
  if (error.name === "AbortError") return event.preventDefault();
  if (!(error instanceof ServiceError)) return showNotice("Something went wrong. Reload the page.");
  event.preventDefault();
  showNotice(
    error.status === 401 ? "You were signed out. Reload the page to sign in." : error.message,
  );
});

start();
