// Usage.

/** @param {import("./widgets.js").View} view */
export async function show({ root }) {
  root.append("x");
}
