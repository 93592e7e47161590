// The message box, with its images and the buttons that send and stop.

import { byId, fitToText, submitOnEnter } from "./dom.js";
import { readImage, showRemovable } from "./images.js";
import { showError } from "./notice.js";

const DRAFT = "inlay.draft";
const [form, prompt, attach, files, send, stop] = ["composer", "prompt", "attach", "files", "send", "stop"].map(byId);
let images = [];
let reading = Promise.resolve();

const isEmpty = () => !prompt.value.trim() && !images.length;

function textChanged() {
  fitToText(prompt);
  send.disabled = isEmpty();
  sessionStorage.setItem(DRAFT, prompt.value);
}

function fill(text, newImages) {
  prompt.value = text;
  images = newImages;
  showRemovable(byId("attachments"), images, () => {
    textChanged();
    prompt.focus();
  });
  textChanged();
}

function addFiles(chosen) {
  if (attach.hidden) return showError(new Error("This model does not take images."));
  for (const file of chosen) {
    const add = (image) => fill(prompt.value, [...images, image]);
    reading = reading.then(() => readImage(file)).then(add).catch(showError);
  }
  prompt.focus();
}

function acceptFiles() {
  attach.onclick = () => files.click();
  files.onchange = () => {
    addFiles(files.files);
    files.value = "";
  };
  prompt.onpaste = (event) => {
    // Office programs put a picture of the copied text beside it.
    const { files: pasted, types } = event.clipboardData;
    if (!pasted.length || (types.includes("text/plain") && types.includes("text/html"))) return;
    event.preventDefault();
    addFiles(pasted);
  };
  for (const type of ["dragover", "dragleave", "drop"]) {
    document.addEventListener(type, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      document.body.classList.toggle("dropping", type === "dragover" && !attach.hidden);
      if (type === "drop") addFiles(event.dataTransfer.files);
    });
  }
}

/** Returns a message that was not answered to the box, before whatever has been typed since. */
export function giveBack(message) {
  fill([message.content, prompt.value].filter(Boolean).join("\n\n"), [...message.images, ...images]);
}

export function allowImages(allowed) {
  attach.hidden = !allowed;
}

export function showStop(shown) {
  if ([send, stop].includes(document.activeElement)) prompt.focus();
  send.hidden = shown;
  stop.hidden = !shown;
}

export function startComposer({ onSend, onStop }) {
  fill(prompt.value || (sessionStorage.getItem(DRAFT) ?? ""), []);
  prompt.oninput = textChanged;
  addEventListener("resize", () => fitToText(prompt));
  submitOnEnter(prompt);
  acceptFiles();
  stop.onclick = onStop;
  form.onsubmit = async (event) => {
    event.preventDefault();
    await reading;
    if (send.hidden || isEmpty()) return;
    onSend({ role: "user", content: prompt.value, images });
    fill("", []);
    prompt.focus();
  };
}
