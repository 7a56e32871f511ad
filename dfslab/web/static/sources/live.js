// A running cluster. Addresses are relative, so that the page works under any proxy's prefix.

import { linkTo } from "../lib/route.js";
import { clockTime } from "../lib/text.js";

const POLL_MS = 400;
const PATIENCE_MS = 10_000;
const PROGRESS_MS = 250;
const MAX_LINES = 5000;
const LOGIN_ITEM = `minidfs-login ${location.pathname}`;

export class LiveSource {
  isLive = true;
  frame = null;
  lines = [];
  /** Set while the web process itself is out of reach. */
  trouble = null;
  /** How long a move stays on the picture. */
  afterglowS = 3;
  #cursor = {};
  /** Who is logged in. It is empty on a local cluster, which has no accounts. */
  account = "";
  #whyNoLogin = "";

  async start(onChange) {
    await logIn().catch((error) => (this.#whyNoLogin = error.status && error.message));
    for (;;) {
      if (!document.hidden) {
        await this.#poll();
        onChange();
      }
      await sleep(POLL_MS);
    }
  }

  async ask(name, parameters) {
    const signal = AbortSignal.timeout(PATIENCE_MS);
    return (await call(name, parameters, { signal })).json();
  }

  act(parameters) {
    return call("act", parameters, { method: "POST" });
  }

  async upload(path, file, onProgress) {
    const [ticket, ending] = [newTicket(), new AbortController()];
    onProgress({ moved_bytes: 0, size: file.size });
    const options = { method: "PUT", body: file, signal: ending.signal };
    const sent = call("content", { path, ticket }, options);
    // A browser would send all of a refused file before it read the refusal.
    const refused = this.#follow(ticket, onProgress, () => ending.signal.aborted).then(
      (problem) => (problem ? Promise.reject(new Error(problem)) : sent),
      () => sent,
    );
    await Promise.race([sent, refused]).finally(() => ending.abort());
  }

  /**
   * The browser fetches the file itself, so that it need not fit in memory. Its link can carry no
   * header, and is kept in the history, so it has a code. Only the reply names the file, and no
   * refusal does.
   */
  async download(path, onProgress) {
    await this.ask("readable", { path });
    const code = await (await call("download-code", { path }, { method: "POST" })).text();
    const [ticket, beganMs] = [newTicket(), performance.now()];
    const href = urlOf("content", { path, code, ticket });
    Object.assign(document.createElement("a"), { href, download: "" }).click();
    const isOverdue = (transfer) => !transfer && performance.now() > beganMs + PATIENCE_MS;
    const problem = await this.#follow(ticket, onProgress, isOverdue);
    if (problem !== "") throw new Error(problem ?? "the browser may have blocked it, or `web` restarted");
  }

  /** Resolves to why a transfer failed, to "" if it did not, or to null once `givesUp` holds. */
  async #follow(ticket, onProgress, givesUp) {
    for (;;) {
      await sleep(PROGRESS_MS);
      const transfer = await this.ask("transfer", { ticket }).catch((error) => {
        if (error.status || error.isOutOfReach) throw error;
        return {}; // Transfers can take up all of the browser's connections.
      });
      if (givesUp(transfer)) return null;
      if (transfer?.is_over) return transfer.problem;
      if (transfer?.size) onProgress(transfer);
    }
  }

  timeOf = clockTime;

  async #poll() {
    try {
      const update = await this.ask("frame", this.#cursor);
      const kept = update.cursor.feed === this.#cursor.feed ? this.lines : [];
      this.lines = kept.concat(update.lines).slice(-MAX_LINES);
      this.frame = update.frame;
      this.account = update.account;
      this.isLocal = !update.account;
      this.#whyNoLogin = "";
      this.isTemporary = update.is_temporary;
      this.#cursor = update.cursor;
      this.trouble = null;
    } catch (error) {
      const isLoggedOut = error.status === 401;
      if (isLoggedOut) [this.frame, this.lines, this.account, this.#cursor] = [null, [], "", {}];
      const [headline, detail] = isLoggedOut
        ? ["Not logged in", this.#whyNoLogin || error.message]
        : ["The dashboard has lost the cluster", `The picture below is old. ${this.#advice(error)}`];
      this.trouble = { tone: "bad", headline, detail };
    }
  }

  /** Never `dfs cluster up`, which would also start the daemons that were killed on purpose. */
  #advice(error) {
    if (error.status && !error.isOutOfReach) return error.message;
    if (this.account)
      return `Run “dfs web” for a link to a dashboard that is up. If none is, the administrator runs it on this one's machine.`;
    const where = this.isTemporary ? " with this temporary cluster's DFS_HOME, unless it has ended" : "";
    return `Run “dfs web”${where}. It starts only the dashboard, and this page then carries on.`;
  }
}

const storedLogin = () => JSON.parse(localStorage.getItem(LOGIN_ITEM));

/** A login link leaves its code in the address. It is traded for a key, which is kept. */
async function logIn() {
  const code = new URLSearchParams(location.hash.slice(1)).get("code");
  if (code === null) return;
  history.replaceState(null, "", location.pathname);
  const login = await (await call("login", { code }, { method: "POST" })).json();
  // Any page can send a browser to its author's own link, so that uploads would go to the author.
  const [was, next] = [storedLogin() ?? login, login].map(({ user }) => user || "the administrator");
  if (was !== next && !confirm(`You are logged in as ${was}. Log in as ${next} instead?`)) return;
  localStorage.setItem(LOGIN_ITEM, JSON.stringify(login));
  if (login.home) location.replace(linkTo({ folder: login.home }));
}

const urlOf = (name, parameters) => `api/${name}?${new URLSearchParams(parameters)}`;

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

const newTicket = () => crypto.getRandomValues(new Uint32Array(2)).join("-");

/** Its errors have the reply's `status`, if one came, and `isOutOfReach` if `web` seems to be down. */
async function call(name, parameters, options) {
  const headers = { "X-Minidfs-Key": storedLogin()?.key ?? "" };
  const response = await fetch(urlOf(name, parameters), { ...options, headers }).catch((error) => {
    const isSlow = error.name === "TimeoutError";
    const words = isSlow ? "No answer came in time." : "The connection to the dashboard failed.";
    throw Object.assign(new Error(words), { isOutOfReach: !isSlow });
  });
  if (response.ok) return response;
  const { status } = response;
  const isOurs = response.headers.get("Content-Type")?.startsWith("text/plain");
  const words = isOurs ? await response.text() : `A proxy in front of the dashboard ${ofProxy(status)}`;
  throw Object.assign(new Error(words), { status, isOutOfReach: !isOurs && status >= 502 });
}

const ofProxy = (status) =>
  status === 413
    ? "refused a file this large. Raise its limit (client_max_body_size in nginx), or use “dfs put”."
    : `answered with error ${status}.`;
