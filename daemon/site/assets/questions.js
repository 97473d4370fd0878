// The cards on which a run asks: may it make a call, or what does its user want.

import { path, send } from "./api.js";
import { h, icon } from "./dom.js";
import { relative, sentence } from "./format.js";
import { button, prose, toast } from "./widgets.js";

/** @param {import("./api.js").Question} question @param {import("./dom.js").Child} [context] */
export function approvalCard(question, context) {
  /** @param {string} action */
  const answer = (action) => async () => {
    const { warning } = await send("POST", path`approvals/${question.id}`, { action });
    if (warning) toast(new Error(warning));
    dispatchEvent(new Event("odek:answered"));
  };
  /** @param {string} label @param {string} action @param {string | null} scope */
  const wider = (label, action, scope) =>
    scope && h("div", "wider", button(label, answer(action)), h("small", "", prose(sentence(scope))));
  const rights = [...question.rights, ...(question.sandboxed ? [] : ["run without the sandbox"])];
  return h(
    "section",
    { class: "question approval", "aria-label": "Approval needed" },
    h(
      "header",
      "",
      icon("shield"),
      h("strong", "", `Allow this ${question.tool} call?`),
      h("span", "badge warn", question.class.replaceAll("_", " ")),
    ),
    context,
    h("pre", { tabindex: 0 }, question.call),
    h("p", "", prose(sentence(question.reason))),
    rights.length > 0 && h("p", "", `It may ${rights.join("; ")}.`),
    question.purpose && h("p", "muted", `The model says: ${question.purpose}`),
    h(
      "div",
      "actions",
      button("Approve", answer("approve"), "primary"),
      button("Deny", answer("deny")),
      h("small", "", `Expires ${relative(question.expires_at)}`),
    ),
    (question.trust || question.always) &&
      h(
        "details",
        "",
        h("summary", "", "Allow more than this once"),
        wider("For this session", "trust", question.trust),
        wider("Always", "always", question.always),
      ),
  );
}

/** @param {import("./api.js").Question} question @param {(answer: string) => Promise<unknown>} say */
export function clarifyCard(question, say) {
  return h(
    "section",
    { class: "question clarify", "aria-label": "A question for you" },
    h("header", "", icon("ask"), h("strong", "", question.call)),
    h(
      "div",
      "actions",
      question.choices.map((choice) => button(choice, () => say(choice))),
    ),
    h("small", "", question.choices.length ? "Or write your own answer below." : "Write your answer below."),
  );
}
