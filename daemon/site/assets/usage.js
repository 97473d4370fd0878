import { page } from "./widgets.js";
/** @param {import("./widgets.js").View} view */
export async function show({ root }) {
  page(root, "Usage", "");
}
