// Markdown's blocks, built as the text streams in. A line only ever appends nodes, and is final once the next line is
// whole. Until then it is a draft, which is taken back and drawn again, so the work is linear in the text's length.

import { copyButton, element } from "./dom.js";
import { inline } from "./inline.js";

const DEEPEST = 16;
const LONG_DRAFT = 4096; // A longer one is drawn again only when it has grown by a share of its length.

const QUOTE = /^ {0,3}> ?/;
const ITEM = /^([ \t]*)(?:[-+*]|(\d{1,9})[.)])(?:[ \t]{1,4}|$)/;
const FENCE = /^([ \t]*)(`{3,}(?=[^`]*$)|~{3,})\s*(\S*)/;
const HEADING = /^ {0,3}(#{1,6})[ \t]/;
const RULE = /^ {0,3}([-*_])(?: *\1){2,} *$/;
const UNDERLINE = /^(?:={3,}|-{3,}) *$/;

const indentOf = (line) => /^[ \t]*/.exec(line)[0].length;
const outdent = (line, width) => line.slice(Math.min(width, indentOf(line)));

function cells(line) {
  const parts = line.trim().split(/(?<!\\)\|/);
  if (!parts[0]) parts.shift();
  if (!parts.at(-1)) parts.pop();
  return parts.map((part) => part.trim().replaceAll("\\|", "|"));
}

/** The columns' alignments, if these two lines start a table. */
function tableColumns(line, next) {
  if (!line.includes("|") || !next.includes("|")) return null;
  const marks = cells(next.replace(/^[\s>]+/, ""));
  if (marks.length !== cells(line).length || !marks.every((mark) => /^:?-+:?$/.test(mark))) return null;
  return marks.map((mark) => (!mark.endsWith(":") ? "left" : mark.startsWith(":") ? "center" : "right"));
}

function tableRow(tag, line, columns) {
  const row = element("tr");
  cells(line).forEach((cell, i) => row.append(element(tag, { className: columns[i] ?? "left" }, inline(cell))));
  return row;
}

/** What follows a container's mark or indentation, or null if the line is outside it. */
function inside(container, line) {
  if (container.quote) return QUOTE.test(line) ? line.replace(QUOTE, "") : null;
  // Models often indent an item's contents by two spaces or a tab, whatever the marker's width.
  const belongs = !line.trim() || line[0] === "\t" || indentOf(line) >= container.start + 2;
  return belongs ? outdent(line, line[0] === "\t" ? 1 : container.width) : null;
}

export class Markdown {
  node = element("div", { className: "markdown" });
  #containers = []; // The open quotes and list items.
  #leaf = null; // The open paragraph, table or code block.
  #skip = false; // The line before has used this one up.
  #draft = "";
  #fresh = "";
  #undo = null; // The state before the draft, and the draft's nodes.

  append(text) {
    this.#fresh += text;
    const length = this.#draft.length;
    if (length < LONG_DRAFT || this.#fresh.length * 32 > length) this.flush();
  }

  flush() {
    if (!this.#fresh) return;
    this.#takeBackDraft();
    const lines = (this.#draft + this.#fresh).split(/\r?\n/);
    const settled = Math.max(lines.length - 2, 0);
    for (let i = 0; i < settled; i++) this.#line(lines[i], lines[i + 1]);

    const [first, second] = lines.slice(settled);
    this.#draft = lines.slice(settled).join("\n");
    this.#fresh = "";
    this.#undo = { containers: [...this.#containers], leaf: this.#leaf, skip: this.#skip, nodes: [] };
    this.#line(first, second ?? "");
    if (second) this.#line(second, "");
  }

  #takeBackDraft() {
    if (!this.#undo) return;
    for (const node of this.#undo.nodes) node.remove();
    ({ containers: this.#containers, leaf: this.#leaf, skip: this.#skip } = this.#undo);
    this.#undo = null;
  }

  get #parent() {
    return this.#containers.at(-1)?.node ?? this.node;
  }

  #add(node, parent = this.#parent) {
    this.#undo?.nodes.push(node);
    return parent.appendChild(node);
  }

  #line(line, next) {
    if (this.#skip) {
      this.#skip = false;
      return;
    }
    let depth = 0;
    for (const container of this.#containers) {
      const rest = inside(container, line);
      if (rest === null) break;
      line = rest;
      depth++;
    }
    if (depth < this.#containers.length) {
      this.#containers.length = depth;
      this.#leaf = null;
    }
    if (this.#leaf?.fence) this.#codeLine(line);
    else this.#block(this.#openContainers(line), next);
  }

  /** Gives what follows the marks of the quotes and items that the line starts. */
  #openContainers(line) {
    while (this.#containers.length < DEEPEST && !RULE.test(line)) {
      const match = QUOTE.exec(line) ?? ITEM.exec(line);
      if (!match) break;
      const quote = match.length === 1;
      this.#containers.push(quote ? { quote, node: this.#add(element("blockquote")) } : this.#item(match));
      this.#leaf = null;
      line = line.slice(match[0].length);
    }
    return line;
  }

  #item([marker, indent, number]) {
    const tag = number ? "ol" : "ul";
    const previous = this.#parent.lastChild;
    const list = previous?.localName === tag ? previous : this.#add(element(tag));
    const node = this.#add(element("li", number ? { value: number } : {}), list);
    return { node, start: indent.length, width: marker.length };
  }

  #block(line, next) {
    let match;
    if (!line.trim()) {
      this.#leaf = null;
    } else if ((match = FENCE.exec(line))) {
      this.#openCode(match);
    } else if ((match = HEADING.exec(line))) {
      this.#heading(match[1].length, line.slice(match[0].length).trim().replace(/ #+$/, ""));
    } else if (RULE.test(line)) {
      this.#add(element("hr"));
      this.#leaf = null;
    } else if (this.#leaf?.columns && line.includes("|")) {
      this.#add(tableRow("td", line, this.#leaf.columns), this.#leaf.node);
    } else if ((match = tableColumns(line, next))) {
      this.#openTable(line, match);
    } else if (this.#leaf?.paragraph) {
      this.#add(element("span", {}, inline(line.trimEnd())), this.#leaf.node);
    } else if (!this.#containers.length && UNDERLINE.test(next)) {
      this.#heading(next[0] === "=" ? 1 : 2, line.trim());
      this.#skip = true;
    } else {
      this.#leaf = { paragraph: true, node: this.#add(element("p", {}, inline(line.trimEnd()))) };
    }
  }

  // The page has the first level, and each message's author the second.
  #heading(level, text) {
    this.#add(element(`h${Math.min(level + 2, 6)}`, {}, inline(text)));
    this.#leaf = null;
  }

  #openTable(line, columns) {
    const node = element("tbody");
    const table = element("table", {}, element("thead", {}, tableRow("th", line, columns)), node);
    this.#add(element("div", { className: "table" }, table));
    this.#leaf = { columns, node };
    this.#skip = true;
  }

  #openCode([, indent, fence, language]) {
    const node = element("code");
    const copy = copyButton("Copy code", () => node.textContent.replace(/\n$/, ""));
    const caption = element("div", { className: "caption" }, element("span", {}, language), copy);
    this.#add(element("div", { className: "code" }, caption, element("pre", {}, node)));
    this.#leaf = { fence, indent: indent.length, node };
  }

  #codeLine(line) {
    const { fence, indent, node } = this.#leaf;
    const bare = line.trim();
    if (bare.startsWith(fence) && /^(?:`+|~+)$/.test(bare) && indentOf(line) < indent + 4) this.#leaf = null;
    else this.#add(element("span", {}, `${outdent(line, indent)}\n`), node);
  }
}
