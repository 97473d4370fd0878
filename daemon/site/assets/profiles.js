// The choice of whose data a page shows.

import { get } from "./api.js";
import { select, toast } from "./widgets.js";

/** It is hidden where there are no profiles. @param {() => Promise<unknown>} refresh */
export async function profilePicker(refresh) {
  const { names, default: own } = await get("profiles");
  return select(
    { "aria-label": "Profile", hidden: !names.length, onchange: () => refresh().catch(toast) },
    [["", "No profile"], ...names],
    own,
  );
}
