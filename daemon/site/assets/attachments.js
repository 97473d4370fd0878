// The files that go with the next message.

import { fill, h, icon } from "./dom.js";
import { size } from "./format.js";
import { iconButton, toast } from "./widgets.js";

const MOST_EACH = 5 * 2 ** 20;
const MOST_TOGETHER = 10 * 2 ** 20;

/** @param {File} file @returns {Promise<{name: string, data: string}>} */
function encode(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () =>
      resolve({ name: file.name, data: String(reader.result).split(";base64,")[1] ?? "" });
    reader.onerror = () => reject(new Error(`cannot read ${file.name}; attach files, not folders`));
    reader.readAsDataURL(file);
  });
}

export class Attachments {
  element = h("div", "chips");
  /** @type {File[]} */
  files = [];

  /** @param {Iterable<File>} files */
  add(files) {
    for (const file of files) {
      const total = this.files.reduce((sum, other) => sum + other.size, file.size);
      if (file.size > MOST_EACH)
        toast(new Error(`the file ${file.name} is over the limit of ${size(MOST_EACH)}`));
      else if (total > MOST_TOGETHER)
        toast(new Error(`with ${file.name}, the files would be over ${size(MOST_TOGETHER)} together`));
      else this.files.push(file);
    }
    this.remove([]);
  }

  /** @param {File[]} files */
  remove(files) {
    this.files = this.files.filter((file) => !files.includes(file));
    const chips = this.files.map((file) =>
      h(
        "span",
        "chip",
        icon("file"),
        h("span", "", file.name),
        h("small", "", size(file.size)),
        iconButton("close", `Remove ${file.name}`, () => this.remove([file])),
      ),
    );
    fill(this.element, chips);
  }

  encoded() {
    return Promise.all(this.files.map(encode));
  }

  /** @param {HTMLElement} area */
  takeDropsOn(area) {
    area.addEventListener("dragover", (event) => {
      if (!event.dataTransfer?.types.includes("Files")) return;
      event.preventDefault();
      area.classList.add("dropping");
    });
    area.addEventListener("dragleave", () => area.classList.remove("dropping"));
    area.addEventListener("drop", (event) => {
      area.classList.remove("dropping");
      if (!event.dataTransfer?.files.length) return;
      event.preventDefault();
      this.add(event.dataTransfer.files);
    });
  }
}
