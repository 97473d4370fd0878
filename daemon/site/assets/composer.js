// Where a message is written, with its files, model and profile.

import { get, path, send } from "./api.js";
import { Attachments } from "./attachments.js";
import { fill, h } from "./dom.js";
import { Mentions } from "./mentions.js";
import { iconButton, select, toast } from "./widgets.js";

/** @typedef {{session_id: string, steering: boolean, receipt: number}} Started */
/** @typedef {(started: Started, text: string, names: string[]) => void} OnSent */

export class Composer {
  attachments = new Attachments();
  box = h("textarea", { rows: 1, "aria-label": "Message", "aria-autocomplete": "list" });
  /** @type {HTMLSelectElement} */
  #profile = h("select", {
    "aria-label": "Profile",
    hidden: true,
    onchange: () => this.#listModels(this.#profile.value).catch(toast),
  });
  #model = select({ "aria-label": "Model" }, [["", "Model"]]);
  #thinking = select({ "aria-label": "Thinking" }, [
    ["", "Thinking"],
    ["disabled", "No thinking"],
    ["low", "Think a little"],
    ["medium", "Think more"],
    ["high", "Think hard"],
  ]);
  #stop = iconButton("stop", "Stop", () => send("POST", path`sessions/${this.#id ?? ""}/cancel`), "");
  #send = iconButton("send", "Send", () => this.#submit(), "primary");
  /** @type {string | undefined} */
  #id;
  /** @type {OnSent} */
  #onSent;

  /** @param {string | undefined} id @param {OnSent} onSent */
  constructor(id, onSent) {
    [this.#id, this.#onSent] = [id, onSent];
    const mentions = new Mentions(this.box, () => ({ session_id: id, profile: this.#chosenProfile() }));
    const picker = h("input", { type: "file", multiple: true, hidden: true });
    picker.addEventListener("change", () => {
      this.attachments.add(picker.files ?? []);
      picker.value = "";
    });
    this.#listen(mentions);
    const choices = h("div", "choices", this.#profile, this.#model, this.#thinking);
    const tools = h(
      "div",
      "tools",
      picker,
      iconButton("clip", "Attach files", () => picker.click()),
      choices,
      this.#stop,
      this.#send,
    );
    this.element = h("div", "composer", mentions.element, this.attachments.element, this.box, tools);
    this.setRunning(false);
  }

  /** @param {Mentions} mentions */
  #listen(mentions) {
    this.box.value = sessionStorage.getItem(`draft/${this.#id}`) ?? "";
    this.box.addEventListener("input", () => this.#keep());
    this.box.addEventListener("paste", (event) => {
      if (!event.clipboardData?.files.length) return;
      event.preventDefault();
      this.attachments.add(event.clipboardData.files);
    });
    this.box.addEventListener("keydown", (event) => {
      // A phone's keyboard has no Shift+Enter.
      const isSending = event.key === "Enter" && !event.shiftKey && !matchMedia("(pointer: coarse)").matches;
      if (event.isComposing) return;
      if (mentions.press(event.key)) event.preventDefault();
      else if (event.key === "Escape" && !this.#stop.hidden) this.#stop.click();
      else if (isSending) {
        event.preventDefault();
        this.#send.click();
      }
    });
  }

  /** @param {string} text */
  write(text) {
    this.box.value = text;
    this.#keep();
  }

  /** What is typed outlives a reload, as far as the browser has room for it. */
  #keep() {
    this.box.style.height = "auto";
    this.box.style.height = `${this.box.scrollHeight}px`;
    if (this.box.value.length < 2 ** 18) sessionStorage.setItem(`draft/${this.#id}`, this.box.value);
  }

  /** @param {boolean} isRunning */
  setRunning(isRunning) {
    this.#stop.hidden = !isRunning;
    this.box.placeholder = isRunning ? "Steer the run…" : "Message odek, or @ a file";
  }

  /** @param {{profile?: string, model: string}} [session] */
  async offerChoices(session) {
    this.#keep();
    if (session) return this.#listModels(session.profile ?? "", session.model);
    /** @type {{names: string[], default: string}} */
    const { names, default: own } = await get("profiles");
    fill(this.#profile, [...select({}, [["", "No profile"], ...names], own).options]).hidden = !names.length;
    this.#profile.value = own;
    return this.#listModels(own);
  }

  /** @param {string} profile @param {string} [current] */
  async #listModels(profile, current) {
    /** @type {{chain: string[], providers: {provider: string, models: string[]}[]}} */
    const { chain, providers } = await get("models", { profile });
    const listed = providers.flatMap(({ provider, models }) => models.map((model) => `${provider}/${model}`));
    const inForce = current ?? chain[0] ?? "No model is set up";
    const others = [...new Set([...chain, ...listed])].filter((name) => name !== inForce);
    fill(this.#model, [...select({}, [["", inForce], ...others]).options]).value = "";
  }

  #chosenProfile() {
    return this.#profile.hidden ? undefined : this.#profile.value;
  }

  async #submit() {
    const [text, files] = [this.box.value, [...this.attachments.files]];
    if (!text.trim() && !files.length) return;
    const attachments = await this.attachments.encoded();
    const started = await this.#post(text.trim() ? text : "(no words, only the files)", attachments);
    // More may have been typed meanwhile.
    this.write(this.box.value.replace(text, ""));
    this.attachments.remove(files);
    this.#onSent(
      started,
      text,
      files.map((file) => file.name),
    );
  }

  /** Sends a text, and leaves what is being typed alone. @param {string} text */
  async say(text) {
    this.#onSent(await this.#post(text, []), text, []);
  }

  /** @param {string} content @param {{name: string, data: string}[]} attachments @returns {Promise<Started>} */
  #post(content, attachments) {
    const [, provider, model] = /^([^/]+)\/(.+)/.exec(this.#model.value) ?? [];
    const [profile, thinking] = [this.#chosenProfile(), this.#thinking.value || undefined];
    return send("POST", "prompt", {
      content,
      attachments,
      session_id: this.#id,
      profile,
      provider,
      model,
      thinking,
    });
  }
}
