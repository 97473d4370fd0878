// Numbers, times and messages as people read them.

const compactly = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const relatively = new Intl.RelativeTimeFormat("en", { numeric: "auto", style: "short" });
/** @type {[Intl.RelativeTimeFormatUnit, number][]} */
const UNITS = [
  ["day", 86400],
  ["hour", 3600],
  ["minute", 60],
];

/** @param {number} number */
export const compact = (number) => compactly.format(number);

/** @param {number} number @param {string} noun */
export const count = (number, noun) => `${compact(number)} ${noun}${number === 1 ? "" : "s"}`;

/** @param {number | null | undefined} dollars */
export const money = (dollars) =>
  dollars == null ? "–" : `$${dollars.toFixed(dollars && dollars < 0.01 ? 4 : 2)}`;

/** @param {number} part @param {number} whole */
export const share = (part, whole) => (whole ? `${Math.round((100 * part) / whole)}%` : "–");

/** @param {string} time */
export const exact = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

/** @param {number} bytes */
export function size(bytes) {
  if (bytes < 1024) return `${bytes} B`;
  return bytes < 2 ** 20 ? `${Math.round(bytes / 1024)} KB` : `${+(bytes / 2 ** 20).toFixed(1)} MB`;
}

/** @param {string} time */
export function relative(time) {
  const seconds = (Date.parse(time) - Date.now()) / 1000;
  const unit = UNITS.find(([, length]) => Math.abs(seconds) >= length);
  return unit
    ? relatively.format(Math.round(seconds / unit[1]), unit[0])
    : seconds > 1
      ? "in a moment"
      : "just now";
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 90) return `${+seconds.toFixed(1)} s`;
  if (seconds < 5400) return `${Math.round(seconds / 60)} min`;
  return seconds < 172800 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86400)} days`;
}

/** The daemon's messages start in lower case. @param {unknown} message */
export function sentence(message) {
  const text = message instanceof Error ? message.message : String(message);
  return text.charAt(0).toUpperCase() + text.slice(1);
}
