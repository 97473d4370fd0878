// What is always allowed.

import { get, path, send } from "./api.js";
import { h } from "./dom.js";
import { sentence } from "./format.js";
import { button, card, empty, page, painter, prose, row, when } from "./widgets.js";

/** @typedef {{id: string, scope: string, workspace: string, created_at: string, expires_at: string | null}} Grant */

/** @param {import("./widgets.js").View} view */
export async function show({ root }) {
  const body = page(
    root,
    "Grants",
    "Calls that run without asking. A revocation applies at once, to running sessions too.",
  );
  /** @param {Grant} grant */
  const entry = ({ id, scope, workspace, created_at, expires_at }) =>
    row(
      h("span", "", prose(sentence(scope))),
      [
        workspace,
        h("span", "", "granted ", when(created_at)),
        expires_at && h("span", "", "ends ", when(expires_at)),
      ],
      button("Revoke", () => send("DELETE", path`grants/${id}`).then(refresh)),
    );
  /** @param {Grant[]} grants */
  const draw = (grants) =>
    card(
      "",
      grants.length
        ? grants.map(entry)
        : empty(
            "shield",
            "Nothing is granted",
            "When you answer an approval with Always, its grant is listed here.",
          ),
    );
  /** @type {() => Promise<void>} */
  const refresh = painter(body, () => get("grants"), draw);
  await refresh();
}
