// Bar charts, made of plain elements so that they fit any width.

import { h } from "./dom.js";

/** @typedef {{label: string, parts: number[]}} Column */

/** A round number that is no smaller. @param {number} most */
function ceiling(most) {
  const power = 10 ** Math.floor(Math.log10(most || 1));
  return power * ([1, 1.2, 1.6, 2, 3, 4, 6, 8].find((step) => step * power >= most) ?? 10);
}

/** @param {number[]} numbers */
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

/**
 * Each column stacks one part for each series. The arrow keys read them out one by one.
 * @param {Column[]} columns @param {string[]} series @param {(value: number) => string} format
 */
export function barChart(columns, series, format) {
  const top = ceiling(Math.max(...columns.map(({ parts }) => sum(parts))));
  const reading = h("div", { class: "facts legend", "aria-live": "polite" });
  const bars = columns.map(({ parts }, at) => {
    const pieces = parts.map((part, number) => {
      const piece = h("i", `series-${number}`);
      piece.style.height = `${(100 * part) / top}%`;
      return piece;
    });
    return h("div", { onpointerenter: () => read(at) }, pieces);
  });
  let chosen = 0;
  /** @param {number} at */
  function read(at) {
    bars[chosen].className = "";
    chosen = Math.max(0, Math.min(at, columns.length - 1));
    bars[chosen].className = "chosen";
    const { label, parts } = columns[chosen];
    reading.replaceChildren(
      h("strong", "", label),
      ...series.map((name, number) =>
        h("span", "", h("i", `series-${number}`), `${name} ${format(parts[number])}`),
      ),
    );
  }
  read(columns.length - 1);
  /** @param {KeyboardEvent} event */
  const onkeydown = ({ key }) => read(chosen + Number(key === "ArrowRight") - Number(key === "ArrowLeft"));
  const scale = h(
    "div",
    "scale",
    [top, top / 2, 0].map((value) => h("small", "", format(value))),
  );
  const ends = h(
    "div",
    "ends",
    [columns[0], columns[columns.length - 1]].map(({ label }) => h("small", "", label)),
  );
  return h(
    "div",
    "chart",
    reading,
    scale,
    h("div", { class: "bars", tabindex: 0, role: "img", "aria-label": series.join(", "), onkeydown }, bars),
    ends,
  );
}
