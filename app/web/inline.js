// One line's Markdown: code, emphasis and links, in one pass.

import { element } from "./dom.js";

const MOST_OPEN = 16; // Bounds both the search for an opener and the depth of the nodes.
const SCHEMES = ["http:", "https:", "mailto:"];
const MARK = /\\[!-/:-@[-`{-~]|`+|\*+|_+|~+|!?\[|\]|<br ?\/?>|<(?:https?|mailto):[^\s<>]+>|\bhttps?:\/\/[^\s<>`*\]]+/g;
const DESTINATION = /\(((?:[^\s()]|\([^\s()]*\))*)(?: "[^"]*")?\)/y;
const WORD = /[\p{L}\p{N}]/u;

function link(address, label) {
  if (!URL.canParse(address) || !SCHEMES.includes(new URL(address).protocol)) return null;
  const { href } = new URL(address);
  return element("a", { href, title: href, target: "_blank", rel: "noopener noreferrer" }, label);
}

/** Maps the start of each run of backticks to that of the next run as long. */
function pairBackticks(text) {
  const pairs = new Map();
  const latest = new Map();
  for (const { 0: run, index } of text.matchAll(/`+/g)) {
    pairs.set(latest.get(run), index);
    latest.set(run, index);
  }
  return pairs;
}

/** A bare address, without the sentence's punctuation after it. */
function trimAddress(address) {
  const punctuation = address.includes("(") ? ".,;:!?'\"_~" : ".,;:!?'\"_~)";
  let end = address.length;
  while (punctuation.includes(address[end - 1])) end--;
  return address.slice(0, end);
}

class Line {
  nodes = [];
  open = []; // {mark, index}: nodes[index] is what is left of a mark that may yet be closed.
  position = 0;

  constructor(text) {
    this.text = text;
    this.backticks = pairBackticks(text);
  }

  parse() {
    for (;;) {
      MARK.lastIndex = this.position;
      const match = MARK.exec(this.text);
      if (!match) break;
      this.nodes.push(this.text.slice(this.position, match.index));
      this.position = MARK.lastIndex;
      this.take(match[0], match.index);
    }
    this.nodes.push(this.text.slice(this.position));
    return this.gather(0);
  }

  take(mark, start) {
    // LaTeX's brackets keep their backslashes, so that a formula can still be read and copied.
    if (mark[0] === "\\") this.nodes.push("()[]{},;\\".includes(mark[1]) ? mark : mark[1]);
    else if (mark[0] === "`") this.code(mark, start);
    else if ("*_~".includes(mark[0])) this.emphasis(mark, start);
    else if (mark.endsWith("[")) this.opener("[", mark);
    else if (mark === "]") this.closeLink();
    else if (mark.startsWith("<br")) this.nodes.push(element("br"));
    else if (mark[0] === "<") this.nodes.push(link(mark.slice(1, -1), mark.slice(1, -1)) ?? mark);
    else this.bareAddress(mark);
  }

  /** Takes the nodes from this index on, with neighbouring texts joined. */
  gather(index) {
    const fragment = new DocumentFragment();
    let text = "";
    for (const node of this.nodes.splice(index)) {
      if (typeof node === "string") {
        text += node;
      } else {
        fragment.append(text, node);
        text = "";
      }
    }
    fragment.append(text);
    return fragment;
  }

  opener(mark, text) {
    this.open.push({ mark, index: this.nodes.push(text) - 1 });
    if (this.open.length > MOST_OPEN) this.open.shift();
  }

  code(run, start) {
    const end = this.backticks.get(start);
    if (end === undefined) return this.nodes.push(run);
    const code = this.text.slice(this.position, end);
    this.nodes.push(element("code", {}, run.length > 1 ? code.replace(/^ (.+) $/, "$1") : code));
    this.position = end + run.length;
  }

  emphasis(run, start) {
    const mark = run[0];
    if (mark === "~" ? run.length !== 2 : run.length > 3) return this.nodes.push(run);
    const before = this.text[start - 1] ?? " ";
    const after = this.text[this.position] ?? " ";
    // Neither snake_case nor 2*3*4 and x**2 is emphasis. Scripts without spaces do use stars inside words.
    const joining = mark === "_" ? WORD : /[A-Za-z0-9]/;
    let left = run;
    if (before.trim() && !joining.test(after)) left = this.closeEmphasis(mark, run);
    if (left && after.trim() && !joining.test(before)) this.opener(mark, left);
    else this.nodes.push(left);
  }

  /** Gives what is left of the run. */
  closeEmphasis(mark, run) {
    for (let at; run && (at = this.open.findLastIndex((opener) => opener.mark === mark)) >= 0; ) {
      const { index } = this.open[at];
      const length = Math.min(run.length, this.nodes[index].length, 2);
      const tag = mark === "~" ? "del" : length === 2 ? "strong" : "em";
      this.nodes.push(element(tag, {}, this.gather(index + 1)));
      this.nodes[index] = this.nodes[index].slice(length);
      this.open.length = this.nodes[index] ? at + 1 : at;
      run = run.slice(length);
    }
    return run;
  }

  // An image becomes a link to it, since loading it would tell its host what the model put in the address.
  closeLink() {
    const at = this.open.findLastIndex((opener) => opener.mark === "[");
    if (at < 0) return this.nodes.push("]");
    DESTINATION.lastIndex = this.position;
    const address = DESTINATION.exec(this.text)?.[1];
    const anchor = address && link(address, "");
    if (!anchor) {
      this.open.splice(at, 1);
      return this.nodes.push("]");
    }
    const { index } = this.open[at];
    const label = this.gather(index + 1);
    for (const inner of label.querySelectorAll("a")) inner.replaceWith(inner.textContent);
    anchor.append(label.textContent ? label : address);
    this.nodes[index] = anchor;
    this.open.length = at;
    this.position = DESTINATION.lastIndex;
  }

  bareAddress(mark) {
    const address = trimAddress(mark);
    this.nodes.push(link(address, address) ?? address, mark.slice(address.length));
  }
}

export const inline = (text) => new Line(text).parse();
