// The line above the message box, for errors and for what can be undone.

import { byId, element, iconButton } from "./dom.js";

const notice = byId("notice");

export function clearNotice() {
  if (notice.contains(document.activeElement)) byId("prompt").focus();
  notice.replaceChildren();
}

/** `actions` maps the buttons' labels to what they do. */
export function showNotice(text, actions = {}, className = "") {
  const buttons = Object.entries(actions).map(([label, act]) => {
    const onclick = () => {
      clearNotice();
      act();
    };
    return element("button", { onclick }, label);
  });
  notice.className = className;
  notice.replaceChildren(element("span", {}, text), ...buttons, iconButton("close", "Dismiss", clearNotice));
}

export const showError = (error, actions) => showNotice(error.message, actions, "error");
