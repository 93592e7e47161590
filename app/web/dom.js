// Builds nodes. No text on this page is ever parsed as HTML.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function icon(name) {
  const [svg, use] = ["svg", "use"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  use.setAttribute("href", `#icon-${name}`);
  svg.ariaHidden = "true";
  svg.append(use);
  return svg;
}

export function iconButton(name, title, onclick) {
  return element("button", { type: "button", className: "icon small", title, onclick }, icon(name));
}

/** Has a screen reader say the text. */
export function announce(text) {
  byId("announcer").replaceChildren(element("p", {}, text));
}

// navigator.clipboard is missing from a page that another machine serves over plain HTTP.
function copy(text) {
  const fill = (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", fill);
  const copied = document.execCommand("copy");
  document.removeEventListener("copy", fill);
  return copied;
}

export function copyButton(title, getText) {
  const button = iconButton("copy", title, async () => {
    await (navigator.clipboard?.writeText(getText()) ?? copy(getText()));
    announce("Copied");
    button.replaceChildren(icon("done"));
    setTimeout(() => button.replaceChildren(icon("copy")), 1500);
  });
  return button;
}

export function fitToText(textarea) {
  const borders = textarea.offsetHeight - textarea.clientHeight;
  textarea.style.height = "auto";
  textarea.style.height = `${textarea.scrollHeight + borders}px`;
}

/** Enter submits the form, but not with Shift, on a touch screen, or when it ends an input method's word. */
export function submitOnEnter(textarea) {
  textarea.addEventListener("keydown", (event) => {
    const composing = event.isComposing || event.keyCode === 229;
    const touch = matchMedia("(pointer: coarse)").matches && !event.ctrlKey && !event.metaKey;
    if (event.key !== "Enter" || event.shiftKey || composing || touch) return;
    event.preventDefault();
    textarea.form.requestSubmit();
  });
}
