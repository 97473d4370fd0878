// The parts that pages are made of.

import { fill, h, icon } from "./dom.js";
import { exact, relative, sentence } from "./format.js";

/** @typedef {import("./dom.js").Child} Child */
/** @typedef {import("./dom.js").Icon} Icon */
/** @typedef {{root: HTMLElement, args: string[], signal: AbortSignal}} View */

const TONES = {
  good: ["ok", "sent", "allowed", "exited", "done", "granted", "active", "completed"],
  busy: ["running", "pending", "in_progress"],
  warn: [
    "waiting",
    "parked",
    "interrupted",
    "skipped",
    "budget_exhausted",
    "asked",
    "tainted",
    "blocked",
    "needs_review",
    "paused",
  ],
  bad: ["error", "failed", "denied", "dropped", "timeout", "revoked", "unreadable"],
};

/** @param {string} status */
export const tone = (status) => Object.entries(TONES).find(([, all]) => all.includes(status))?.[0] ?? "plain";

/** @param {string} status */
export const badge = (status) => h("span", `badge ${tone(status)}`, status.replaceAll("_", " "));

/** @param {string} time */
export const when = (time) => h("time", { datetime: time, title: exact(time) }, relative(time));

/** Words in backticks become code. @param {string} text */
export const prose = (text) => text.split("`").map((part, at) => (at % 2 ? h("code", "", part) : part));

/** @param {unknown} message */
export function toast(message) {
  const note = h("div", `toast ${message instanceof Error ? "bad" : ""}`, prose(sentence(message)));
  document.querySelector(".toasts")?.append(note);
  setTimeout(() => note.remove(), message instanceof Error ? 9000 : 4000);
}

/**
 * It cannot be pressed again while its action goes on, and a failure is shown.
 * @param {Child} label @param {() => unknown} act @param {string} [kind]
 */
export function button(label, act, kind = "") {
  const element = h("button", { type: "button", class: `button ${kind}` }, label);
  element.addEventListener("click", async () => {
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    await (async () => act())().catch(toast);
    element.ariaBusy = null;
  });
  return element;
}

/** @param {Icon} name @param {string} label @param {() => unknown} act */
export function iconButton(name, label, act, kind = "quiet") {
  return Object.assign(button(icon(name), act, `square ${kind}`), { title: label, ariaLabel: label });
}

/** @param {string} label @param {boolean} isOn @param {(isOn: boolean) => Promise<unknown>} set */
export function toggle(label, isOn, set, isLocked = false) {
  const box = h("input", {
    type: "checkbox",
    role: "switch",
    "aria-label": label,
    checked: isOn,
    disabled: isLocked,
  });
  box.addEventListener("change", () =>
    set(box.checked).catch((error) => {
      box.checked = !box.checked;
      toast(error);
    }),
  );
  return box;
}

/** @param {import("./dom.js").Attributes} attributes @param {(string | string[])[]} options Each a value, or a value and its label. @param {string} [chosen] */
export function select(attributes, options, chosen) {
  const pairs = options.map((option) => [option].flat());
  return h(
    "select",
    attributes,
    pairs.map(([value, label]) => h("option", { value, selected: value === chosen }, label ?? value)),
  );
}

/** @param {string} label @param {(words: string) => Promise<unknown>} search */
export function searchBox(label, search) {
  const box = h("input", { type: "search", placeholder: label, "aria-label": label });
  let timer = 0;
  box.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(() => search(box.value.trim()).catch(toast), 180);
  });
  return box;
}

/** @param {string} label @param {HTMLElement} control @param {Child} [hint] */
export function field(label, control, hint) {
  return h("div", "field", h("label", "", h("span", "", label), control), hint && h("small", "", hint));
}

/** @param {HTMLElement} root @param {string} title @param {string} about @param {Child[]} actions @returns The body to fill. */
export function page(root, title, about, ...actions) {
  const body = h("div", "stack");
  const heading = h("div", "", h("h1", "", title), h("p", "muted", prose(about)));
  fill(root, h("div", "page", h("header", "", heading, h("div", "actions", ...actions)), body));
  return body;
}

/** @param {string} title @param {Child[]} content */
export const card = (title, ...content) => h("section", "card", title && h("h2", "", title), ...content);

/** @param {Icon} name @param {string} title @param {string} help @param {Child} [action] */
export function empty(name, title, help, action) {
  return h("div", "empty", icon(name), h("strong", "", title), h("p", "", prose(help)), action);
}

/** @param {Child} title @param {Child[]} facts @param {Child[]} actions */
export function row(title, facts, ...actions) {
  const known = facts.filter(Boolean).map((fact) => h("span", "", fact));
  return h(
    "div",
    "row",
    h("div", "grow", h("div", "title", title), h("div", "facts", known)),
    h("div", "actions", ...actions),
  );
}

/** @param {string} label @param {string} value */
export const stat = (label, value) => h("div", "stat", h("span", "muted", label), h("strong", "", value));

/** @param {string} text @param {string} [kind] */
export const callout = (text, kind = "warn") =>
  h("div", `callout ${kind}`, icon(kind === "good" ? "check" : "alert"), h("div", "", prose(sentence(text))));

/** @param {string} title @param {Child[]} content */
export function dialog(title, ...content) {
  /** @type {HTMLDialogElement} */
  const element = h("dialog", { "aria-label": title, onclose: () => element.remove() });
  const close = iconButton("close", "Close", () => element.close());
  document.body.append(fill(element, h("h2", "", title), ...content, close));
  addEventListener("hashchange", () => element.close(), { once: true });
  element.showModal();
  return element;
}

/** A form that stays open, and says why, if `submit` fails. @param {string} title @param {string} verb @param {Child[]} fields @param {() => Promise<unknown>} submit */
export function formDialog(title, verb, fields, submit, kind = "primary") {
  const fault = h("div", { role: "alert" });
  const done = h("button", `button ${kind}`, verb);
  const form = h(
    "form",
    "stack",
    ...fields,
    fault,
    h(
      "div",
      "actions",
      button("Cancel", () => element.close()),
      done,
    ),
  );
  const element = dialog(title, form);
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    done.disabled = true;
    await submit().then(
      () => element.close(),
      (error) => fill(fault, callout(error.message, "bad")),
    );
    done.disabled = false;
  });
}

/** @param {string} question @param {string} consequence @param {string} verb @param {() => Promise<unknown>} act */
export const confirm = (question, consequence, verb, act) =>
  formDialog(question, verb, [h("p", "muted", consequence)], act, "danger");

/** @param {string} label @param {[string, () => unknown][]} entries */
export function menu(label, entries) {
  /** @type {HTMLElement} */
  const list = h(
    "div",
    { class: "menu", popover: true, onclick: () => list.hidePopover() },
    entries.map(([name, act]) => button(name, act, "quiet")),
  );
  const opener = iconButton("more", label, () => {
    const { bottom, right } = opener.getBoundingClientRect();
    list.style.top = `${Math.min(bottom + 4, innerHeight - 44 * entries.length)}px`;
    list.style.right = `${innerWidth - right}px`;
  });
  opener.popoverTargetElement = list;
  return h("span", "", opener, list);
}

/**
 * Returns a function that loads and draws. It leaves the element alone while the data is the same, so that focus stays.
 * @template T @param {HTMLElement} element @param {() => Promise<T>} load @param {(data: T) => Child} draw */
export function painter(element, load, draw) {
  let [drawn, latest] = ["", 0];
  return async () => {
    const turn = ++latest;
    const data = await load();
    if (turn !== latest || JSON.stringify(data) === drawn) return;
    drawn = JSON.stringify(data);
    fill(element, draw(data));
  };
}
