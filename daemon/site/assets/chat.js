// The chat page: one session, followed live whichever surface drives it.

import { follow, get, path, send } from "./api.js";
import { Composer } from "./composer.js";
import { fill, h, icon } from "./dom.js";
import { compact, count, money, share } from "./format.js";
import { runActions, sessionList, sessionMenu } from "./sessions.js";
import { bubble, Transcript } from "./transcript.js";
import { button, iconButton, toast } from "./widgets.js";

const SUGGESTIONS = [
  "What can you do?",
  "Summarise the files in your workspace",
  "Remember that I prefer short answers",
];
const NEAR_THE_END = 80;

/** @param {import("./widgets.js").View} view */
export async function show({ root, args: [id], signal }) {
  const sessions = sessionList(id, signal);
  const conversation = id ? new Conversation(id, sessions.refresh) : null;
  const composer =
    conversation?.composer ??
    new Composer(undefined, (started) => location.assign(path`#/chat/${started.session_id}`));
  const opener = iconButton(
    "panel",
    "Sessions",
    () => root.classList.toggle("sessions-open"),
    "quiet opener",
  );
  const head = h("header", "", opener, conversation?.heading ?? h("div", "grow", h("h1", "", "New chat")));
  const chat = h(
    "section",
    "chat",
    head,
    conversation?.scroller ?? welcome(composer),
    h("div", "dock", composer.element),
  );
  composer.attachments.takeDropsOn(chat);
  root.classList.add("split");
  fill(root, sessions.element, chat);
  if (matchMedia("(pointer: fine)").matches) composer.box.focus();
  sessions.refresh().catch(toast);
  if (conversation) await conversation.open(signal);
  else composer.offerChoices().catch(toast);
}

/** @param {Composer} composer */
function welcome(composer) {
  const offers = SUGGESTIONS.map((text) => button(text, () => composer.say(text)));
  const help = h("p", "muted", "odek reads and writes files, runs commands, and asks before anything risky.");
  return h(
    "div",
    "welcome",
    icon("logo"),
    h("h2", "", "What shall we work on?"),
    help,
    h("div", "actions", offers),
  );
}

class Conversation {
  #title = h("h1");
  #facts = h("div", "facts");
  #earlier = h("div", "earlier");
  #status = h("div", { class: "status", role: "status" });
  #queue = h("div", "queue");
  /** The messages that a run has yet to take, by receipt. @type {Map<number, {text: string, element: HTMLElement}>} */
  #queued = new Map();
  /** @type {Set<number>} */
  #taken = new Set();
  /** @type {import("./api.js").Item | undefined} */
  #last;
  #isRunning = false;
  /** @type {string} */
  #id;
  #transcript;
  /** @type {() => Promise<unknown>} */
  #refreshList;

  /** @param {string} id @param {() => Promise<unknown>} refreshList */
  constructor(id, refreshList) {
    [this.#id, this.#refreshList] = [id, refreshList];
    this.#transcript = this.#newTranscript();
    this.composer = new Composer(id, (started, text, names) => this.#sent(started.receipt, text, names));
    this.heading = [
      h("div", "grow", this.#title, this.#facts),
      sessionMenu(
        id,
        () => this.#title.textContent ?? "",
        () => this.#describe(),
      ),
    ];
    this.thread = h(
      "div",
      { class: "thread", role: "log" },
      this.#earlier,
      this.#transcript.element,
      this.#queue,
      this.#status,
    );
    this.scroller = h("div", { class: "scroller", tabindex: 0, "aria-label": "Messages" }, this.thread);
  }

  #newTranscript() {
    return new Transcript({
      say: (text) => this.composer.say(text),
      extras: (end) => runActions(this.#id, end),
    });
  }

  /** @param {AbortSignal} signal */
  async open(signal) {
    const page = await get(path`sessions/${this.#id}/messages`);
    for (const item of page.items) this.#transcript.add(item);
    this.#last = page.items.findLast(isStep);
    this.#offerEarlier(page);
    this.#stayAtTheEnd(signal);
    follow(this.#id, String(page.after), signal, {
      event: (event) => this.#take(event),
      broken: (isGone) =>
        fill(
          this.#status,
          isGone
            ? "This session was not saved, or has been deleted."
            : [h("span", "spinner"), "Connection lost. Trying again…"],
        ),
    });
    this.#describe()
      .then((session) => this.composer.offerChoices(session))
      .catch(toast);
  }

  /** Until the user scrolls up. @param {AbortSignal} signal */
  #stayAtTheEnd(signal) {
    const { scroller } = this;
    let [isAtEnd, top] = [true, 0];
    scroller.addEventListener("scroll", () => {
      const isNear = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_THE_END;
      [isAtEnd, top] = [isNear || (isAtEnd && scroller.scrollTop >= top), scroller.scrollTop];
    });
    const observer = new ResizeObserver(() => isAtEnd && scroller.scrollTo(0, scroller.scrollHeight));
    observer.observe(this.thread);
    observer.observe(scroller);
    signal.addEventListener("abort", () => observer.disconnect());
  }

  /** @param {{has_earlier: boolean, items: import("./api.js").Item[]}} shown */
  #offerEarlier(shown) {
    const load = async () => {
      const page = await get(path`sessions/${this.#id}/messages`, { before: shown.items[0].seq });
      const [older, below] = [this.#newTranscript(), this.scroller.scrollHeight - this.scroller.scrollTop];
      for (const item of page.items) older.add(item);
      older.element.classList.add("past");
      this.#earlier.after(older.element);
      this.#offerEarlier(page);
      this.scroller.scrollTop = this.scroller.scrollHeight - below;
    };
    fill(this.#earlier, shown.has_earlier && button("Show earlier messages", load));
  }

  async #describe() {
    const [session] = await Promise.all([get(path`sessions/${this.#id}`), this.#refreshList()]);
    const { context_tokens: tokens, context_window: room, cost_usd: cost } = session;
    const context = room ? `${share(tokens, room)} of ${compact(room)} context` : count(tokens, "token");
    const facts = [
      session.profile,
      context,
      cost != null && money(cost),
      session.tainted && "has read outside content",
      session.workspace.split("/").slice(-2).join("/"),
    ];
    fill(this.#title, session.title || "Untitled");
    fill(
      this.#facts,
      facts.map((fact) => fact && h("span", "", fact)),
    ).title = session.workspace;
    return session;
  }

  /** @param {number} receipt @param {string} text @param {string[]} names */
  #sent(receipt, text, names) {
    if (!this.#taken.has(receipt)) {
      this.#queued.set(receipt, { text, element: this.#queue.appendChild(bubble(text, names)) });
    }
    this.scroller.scrollTo(0, this.scroller.scrollHeight);
  }

  /** @param {import("./api.js").SessionEvent} event */
  #take(event) {
    if (event.type === "delta") return this.#transcript.stream(event);
    if (event.type === "progress")
      return fill(this.#status, h("span", "spinner"), `${event.label} ${share(event.done, event.total)}`);
    if (event.type === "state") this.#isRunning = event.running;
    else this.#add(event);
    this.composer.setRunning(this.#isRunning);
    this.#showStatus();
  }

  /** @param {import("./api.js").Item} item */
  #add(item) {
    this.#transcript.add(item);
    if (isStep(item)) this.#last = item;
    for (const receipt of item.type === "user" ? item.receipts : []) {
      this.#taken.add(receipt);
      this.#queued.get(receipt)?.element.remove();
      this.#queued.delete(receipt);
    }
    if (item.type === "end") this.#describe().catch(() => {});
    if (item.type === "end" && item.status === "cancelled" && this.#queued.size) this.#handBack();
  }

  /** A run that was stopped has dropped the messages that it had not taken. */
  #handBack() {
    this.composer.write(
      [...this.#queued.values()]
        .map(({ text }) => text)
        .concat(this.composer.box.value || [])
        .join("\n"),
    );
    this.#queued.clear();
    fill(this.#queue);
  }

  #showStatus() {
    const last = this.#last;
    if (this.#isRunning)
      return fill(this.#status, last?.type !== "question" && [h("span", "spinner"), "Working…"]);
    const resume = button("Resume", () => send("POST", path`sessions/${this.#id}/resume`));
    if (last?.type === "end") return fill(this.#status, last.status !== "ok" && resume);
    // An approval outlives its daemon, and the answer takes the run up.
    if (!last || (last.type === "question" && last.tool !== "clarify")) return fill(this.#status);
    this.#transcript.settle();
    return fill(this.#status, "This run did not finish.", resume);
  }
}

/** A fork may end with the opening of a run that it does not have. @param {import("./api.js").Item} item */
function isStep(item) {
  return item.type !== "run" && item.type !== "notice";
}
