// The choice of model.

import { capabilitiesOf, listModels } from "./api.js";
import { allowImages } from "./composer.js";
import { byId } from "./dom.js";
import { clearNotice, showError } from "./notice.js";
import { changeSetting, setting } from "./settings.js";

const select = byId("model");
let loading;

async function adaptToModel() {
  const model = select.value;
  allowImages(false);
  const capabilities = await capabilitiesOf(model);
  if (model !== select.value) return;
  allowImages(capabilities.includes("vision"));
  if (!capabilities.includes("completion")) showError(new Error(`${model} cannot chat. Choose another model.`));
}

async function loadModels() {
  const names = await listModels();
  if (!names.length) throw new Error("The server has no models. Get one with inlay pull, then try again.");
  select.replaceChildren(...names.map((name) => new Option(name, name, false, name === setting("model"))));
  adaptToModel().catch(showError);
}

/** Asks for the list again if it could not be had before. */
export async function chosenModel() {
  if (!select.value) await (loading ??= loadModels().finally(() => (loading = null)));
  return select.value;
}

export function startModels() {
  select.onchange = () => {
    changeSetting("model", select.value);
    clearNotice();
    adaptToModel().catch(showError);
  };
  chosenModel().catch((error) => showError(error, { "Try again": startModels }));
}
