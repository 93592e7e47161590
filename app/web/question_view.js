// Shows a message of the user's, and the form that edits it.

import { copyButton, element, fitToText, iconButton, submitOnEnter } from "./dom.js";
import { picture, showRemovable } from "./images.js";

export class QuestionView {
  node = element("article", { className: "user" });
  #edit = iconButton("edit", "Edit", () => this.edit(this.message));
  #onEdited;

  constructor(message, onEdited) {
    this.message = message;
    this.#onEdited = onEdited;
    this.#edit.classList.add("changes");
    this.#show();
  }

  #show() {
    const { content, images } = this.message;
    this.node.replaceChildren(
      element("h2", { className: "unseen" }, "You"),
      element("div", { className: "pictures" }, ...images.map(picture)),
      element("div", { className: "bubble", dir: "auto" }, content),
      element("footer", {}, copyButton("Copy message", () => content), this.#edit),
    );
  }

  #cancel() {
    this.#show();
    this.#edit.focus();
  }

  edit(draft) {
    const images = [...draft.images];
    const strip = element("div", { className: "pictures" });
    const text = element("textarea", { value: draft.content, dir: "auto", ariaLabel: "Edited message" });
    const send = element("button", { className: "primary changes" }, "Send");
    const cancel = element("button", { type: "button", onclick: () => this.#cancel() }, "Cancel");
    const form = element("form", {}, strip, text, element("div", { className: "buttons" }, send, cancel));
    form.onsubmit = (event) => {
      event.preventDefault();
      if (text.value.trim() || images.length) this.#onEdited({ role: "user", content: text.value, images });
    };
    form.onkeydown = (event) => {
      if (event.key !== "Escape" || event.isComposing) return;
      event.stopPropagation();
      this.#cancel();
    };
    text.oninput = () => fitToText(text);
    submitOnEnter(text);
    showRemovable(strip, images, () => text.focus());
    this.node.replaceChildren(form);
    fitToText(text);
    text.focus();
  }
}
