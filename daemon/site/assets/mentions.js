// The list that completes an `@`.

import { get } from "./api.js";
import { fill, h, icon } from "./dom.js";

const MOST_SESSIONS = 4;

/** @typedef {{text: string, label: string, kind: import("./dom.js").Icon}} Offer */

export class Mentions {
  element = h("ul", {
    class: "mentions",
    id: "mentions",
    role: "listbox",
    "aria-label": "Files and sessions",
  });
  /** @type {Offer[]} */
  #offers = [];
  #chosen = 0;
  #box;

  /** @param {HTMLTextAreaElement} box @param {() => Record<string, string | undefined>} workspace */
  constructor(box, workspace) {
    this.#box = box;
    box.setAttribute("aria-controls", this.element.id);
    box.addEventListener("input", () => this.#look(workspace()).catch(() => this.#show([])));
    box.addEventListener("blur", () => this.#show([]));
  }

  /** Says whether the key was for the list. @param {string} key */
  press(key) {
    const { length } = this.#offers;
    if (!length) return false;
    if (key === "Enter" || key === "Tab") this.#take(this.#offers[this.#chosen]);
    else if (key === "Escape") this.#show([]);
    else if (key === "ArrowDown") this.#show(this.#offers, (this.#chosen + 1) % length);
    else if (key === "ArrowUp") this.#show(this.#offers, (this.#chosen + length - 1) % length);
    else return false;
    return true;
  }

  #typed() {
    return /(?:^|[\s(])@(\S*)$/.exec(this.#box.value.slice(0, this.#box.selectionStart).slice(-300))?.[1];
  }

  /** @param {Record<string, string | undefined>} workspace */
  async #look(workspace) {
    const q = this.#typed();
    if (q === undefined) return this.#show([]);
    /** @type {[string[], {id: string, title: string}[]]} */
    const [files, sessions] = await Promise.all([get("files", { q, ...workspace }), get("sessions")]);
    const part = q.replace(/^sess:?/, "").toLowerCase();
    const others = sessions.filter(
      ({ id, title }) =>
        id !== workspace.session_id && (id.startsWith(part) || title.toLowerCase().includes(part)),
    );
    if (q !== this.#typed()) return;
    this.#show([
      ...files.map((file) => /** @type {Offer} */ ({ text: file, label: file, kind: "file" })),
      ...others
        .slice(0, MOST_SESSIONS)
        .map(({ id, title }) => /** @type {Offer} */ ({ text: `sess:${id}`, label: title, kind: "chat" })),
    ]);
  }

  /** @param {Offer[]} offers */
  #show(offers, chosen = 0) {
    [this.#offers, this.#chosen] = [offers, chosen];
    const options = offers.map((offer, at) => {
      /** @param {Event} event */
      const onmousedown = (event) => {
        event.preventDefault();
        this.#take(offer);
      };
      return h(
        "li",
        { id: `mention-${at}`, role: "option", "aria-selected": String(at === chosen), onmousedown },
        icon(offer.kind),
        h("span", "", offer.label),
      );
    });
    fill(this.element, options);
    this.#box.setAttribute("aria-activedescendant", options[chosen]?.id ?? "");
    options[chosen]?.scrollIntoView({ block: "nearest" });
  }

  /** @param {Offer} offer */
  #take(offer) {
    const end = this.#box.selectionStart;
    this.#box.setRangeText(`${offer.text} `, end - (this.#typed()?.length ?? 0), end, "end");
    this.#box.dispatchEvent(new Event("input"));
  }
}
