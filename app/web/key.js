// The API key, which is asked for when the server refuses a request.

import { byId } from "./dom.js";

const NAME = "inlay.key";
const dialog = byId("key");
const form = dialog.querySelector("form");

export const currentKey = () => sessionStorage.getItem(NAME) ?? localStorage.getItem(NAME);

/** Tells whether one was given. */
export async function askForKey() {
  byId("key-refused").hidden = !currentKey();
  dialog.returnValue = "";
  dialog.showModal();
  form.elements.key.select();
  await new Promise((resolve) => dialog.addEventListener("close", resolve, { once: true }));
  if (dialog.returnValue !== "accepted") return false;
  for (const storage of [sessionStorage, localStorage]) storage.removeItem(NAME);
  (form.elements.remember.checked ? localStorage : sessionStorage).setItem(NAME, form.elements.key.value.trim());
  return true;
}
