// Shows a reply: its folded reasoning, its text, and how it went.

import { copyButton, element, iconButton } from "./dom.js";
import { Markdown } from "./markdown.js";

const LONGEST_SPOKEN = 10000;
const ENDINGS = {
  length: "Cut off at the length limit",
  stopped: "Stopped",
  error: "Ended by an error",
  unfinished: "Interrupted",
};

const count = (number) => number.toLocaleString("en", { maximumSignificantDigits: 3 });

function facts({ ending, tokens, speed, wait, model }) {
  return [
    ENDINGS[ending],
    tokens && `${tokens.toLocaleString("en")} ${tokens === 1 ? "token" : "tokens"}`,
    speed && `${count(speed)} tokens/s`,
    wait && `first after ${wait.toFixed(wait < 1 ? 2 : 1)} s`,
    model,
  ]
    .filter(Boolean)
    .flatMap((fact) => [" · ", element("span", {}, fact)])
    .slice(1);
}

export class ReplyView {
  #parts = { reasoning: new Markdown(), content: new Markdown() };
  #summary = element("summary");
  #reasoning = element("details", { className: "reasoning", hidden: true }, this.#summary, this.#parts.reasoning.node);
  #facts = element("span", { className: "facts" }, "Waiting for the model");

  constructor(message, onRegenerate) {
    this.message = message;
    const again = iconButton("again", "Regenerate", onRegenerate);
    again.classList.add("changes");
    this.node = element(
      "article",
      { className: "assistant", ariaBusy: "true" },
      element("h2", { className: "unseen" }, "Model"),
      this.#reasoning,
      this.#parts.content.node,
      element("footer", {}, copyButton("Copy reply", () => message.content), again, this.#facts),
    );
  }

  append({ reasoning, content }) {
    this.#parts.reasoning.append(reasoning);
    this.#parts.content.append(content);
    if (reasoning) this.#reasoning.hidden = false;
    this.#summary.textContent = this.message.content ? "Reasoning" : "Thinking…";
    this.#facts.textContent = "";
  }

  finish() {
    for (const part of Object.values(this.#parts)) part.flush();
    this.#summary.textContent = "Reasoning";
    this.#facts.replaceChildren(...facts(this.message));
    this.node.ariaBusy = "false";
  }

  /** For a screen reader. */
  get spoken() {
    const isLong = this.message.content.length > LONGEST_SPOKEN;
    return isLong ? "A long reply has arrived." : this.#parts.content.node.innerText;
  }
}
