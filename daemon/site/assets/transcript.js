// A session's items as elements, and the reply in the making.

import { CallView } from "./calls.js";
import { fill, h, icon } from "./dom.js";
import { count, exact, sentence, share } from "./format.js";
import { copyButton, markdown } from "./markdown.js";
import { approvalCard, clarifyCard } from "./questions.js";
import { badge, callout, prose } from "./widgets.js";

/** @typedef {import("./api.js").Item} Item */
/** @typedef {{say: (text: string) => Promise<unknown>, extras: (end: Item) => import("./dom.js").Child}} Actions */

const CHOICES = {
  once: "Approved",
  trust: "Approved for this session",
  always: "Approved for good",
  deny: "Denied",
  expired: "Nobody answered in time",
};

/** @param {string} text @param {string[]} attachments */
export function bubble(text, attachments) {
  const chips = attachments.map((name) => h("span", "chip", icon("file"), h("span", "", name)));
  return h(
    "article",
    { class: "user", "aria-label": "You" },
    chips.length > 0 && h("div", "chips", chips),
    h("p", "", text),
  );
}

export class Transcript {
  element = h("div", "items");
  /** @type {Map<string, CallView>} */
  #calls = new Map();
  /** @type {Map<string, HTMLElement>} */
  #questions = new Map();
  /** @type {Draft | null} */
  #draft = null;
  /** @type {HTMLElement | null} */
  #plan = null;
  #answer = "";
  #actions;

  /** @param {Actions} actions */
  constructor(actions) {
    this.#actions = actions;
  }

  /** @param {{text: string, reasoning: string}} pieces */
  stream(pieces) {
    if (!this.#draft) {
      this.#draft = new Draft();
      this.element.append(this.#draft.element);
    }
    this.#draft.grow(pieces);
  }

  /** @param {Item} item */
  add(item) {
    // A reply takes its draft's place. Any other record means that the draft was given up.
    const draft = this.#draft;
    if (item.type !== "reply") draft?.element.remove();
    this.#draft = null;
    const element = this.#draw(item, draft);
    if (element && !element.parentNode) this.element.append(element);
  }

  /** Nothing will come of the calls that are still open. */
  settle() {
    for (const call of this.#calls.values()) call.finish("interrupted", "");
  }

  /** @param {Item} item @param {Draft | null} draft */
  #draw(item, draft) {
    switch (item.type) {
      case "user":
        return Object.assign(bubble(item.text, item.attachments), { title: exact(item.at) });
      case "reply":
        return this.#reply(item, draft ?? new Draft());
      case "question":
        return this.#question(item);
      case "answer":
        this.#questions.get(item.call_id)?.replaceWith(h("p", "notice", Object(CHOICES)[item.choice]));
        this.#questions.delete(item.call_id);
        this.#calls.get(item.call_id)?.start();
        return null;
      case "result":
        return this.#result(item);
      case "notice":
        return h("p", "notice", prose(sentence(item.text)));
      case "plan":
        this.#plan?.remove();
        this.#plan = h(
          "ol",
          { class: "plan", "aria-label": "Plan" },
          item.steps.map((step) => h("li", "", h("span", "", step.title), badge(step.status))),
        );
        return this.#plan;
      case "end":
        return this.#end(item);
      default:
        return null;
    }
  }

  /** @param {Item & {type: "reply"}} reply @param {Draft} draft */
  #reply(reply, draft) {
    draft.finish(reply);
    this.#answer = reply.text;
    for (const call of reply.calls) {
      const view = new CallView(call);
      this.#calls.set(call.id, view);
      draft.element.append(view.element);
    }
    return draft.element;
  }

  /** @param {Item & {type: "question"}} question */
  #question(question) {
    const card =
      question.tool === "clarify" ? clarifyCard(question, this.#actions.say) : approvalCard(question);
    // A run that is taken up again asks again.
    this.#questions.get(question.call_id)?.remove();
    this.#questions.set(question.call_id, card);
    this.#calls.get(question.call_id)?.finish("waiting", "");
    return card;
  }

  /** @param {Item & {type: "result"}} result */
  #result({ call_id, tool, outcome, text }) {
    // Its call may be on an earlier page.
    const view = this.#calls.get(call_id) ?? new CallView({ id: call_id, tool, arguments: {} });
    view.finish(outcome, text);
    this.#calls.delete(call_id);
    this.#questions.get(call_id)?.remove();
    return view.element;
  }

  /** @param {Item & {type: "end"}} end */
  #end(end) {
    this.settle();
    for (const card of this.#questions.values()) card.remove();
    const { usage } = end;
    const cached = usage.cache_read > 0 && `${share(usage.cache_read, usage.input)} cached`;
    const facts = [end.model, count(usage.input + usage.output, "token"), cached].filter(Boolean).join(" · ");
    const trouble =
      end.status !== "ok" &&
      callout(end.error ?? end.status.replaceAll("_", " "), end.status === "error" ? "bad" : "warn");
    const copy = this.#answer && copyButton(this.#answer);
    this.#answer = "";
    return h("div", "end", trouble, h("footer", "", copy, this.#actions.extras(end), h("span", "", facts)));
  }
}

class Draft {
  #said = { text: "", reasoning: "" };
  #frame = 0;
  #label = h("summary", "", "Thinking…");
  #thought = h("p");
  #reasoning = h("details", { class: "reasoning", hidden: true }, this.#label, this.#thought);
  #text = h("div", "markdown");
  element = h(
    "article",
    { class: "reply", "aria-label": "odek", "aria-busy": "true" },
    this.#reasoning,
    this.#text,
  );

  /** @param {{text: string, reasoning: string}} pieces */
  grow({ text, reasoning }) {
    this.#said = { text: this.#said.text + text, reasoning: this.#said.reasoning + reasoning };
    this.#frame ||= requestAnimationFrame(() => this.#paint());
  }

  /** @param {{text: string, reasoning: string}} whole */
  finish(whole) {
    cancelAnimationFrame(this.#frame);
    [this.#said, this.element.ariaBusy] = [whole, null];
    this.#paint();
  }

  #paint() {
    const { text, reasoning } = this.#said;
    this.#frame = 0;
    this.#reasoning.hidden = !reasoning;
    fill(this.#thought, reasoning);
    if (text || !this.element.ariaBusy) fill(this.#label, "Reasoning");
    // Blocks that are as they were stay, and with them whatever the user has selected.
    const [blocks, shown] = [markdown(text), [...this.#text.children]];
    const changed = blocks.findIndex((block, at) => !block.isEqualNode(shown[at] ?? null));
    const kept = changed < 0 ? blocks.length : changed;
    for (const old of shown.slice(kept)) old.remove();
    for (const block of blocks.slice(kept)) this.#text.append(block);
  }
}
