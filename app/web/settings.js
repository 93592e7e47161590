// The settings dialog. A change applies at once, and is kept in this browser.

import { byId } from "./dom.js";

const dialog = byId("settings");
const fields = dialog.querySelector("form").elements;

export const setting = (name) => localStorage.getItem(`inlay.${name}`) ?? "";
export const changeSetting = (name, value) => localStorage.setItem(`inlay.${name}`, value);

function applyTheme() {
  document.documentElement.dataset.theme = setting("theme");
}

export function startSettings() {
  applyTheme();
  byId("open-settings").onclick = () => {
    for (const name of ["system", "temperature", "theme"]) fields[name].value = setting(name);
    dialog.showModal();
  };
  dialog.oninput = ({ target }) => {
    if (target.validity.valid) changeSetting(target.name, target.value);
    applyTheme();
  };
}
