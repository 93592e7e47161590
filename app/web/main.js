// Connects the page's parts.

import { currentId, openChat, removeChat, send, startChat, stop } from "./chat.js";
import { startChatList } from "./chat_list.js";
import { startComposer } from "./composer.js";
import { byId } from "./dom.js";
import { startModels } from "./models.js";
import { showError } from "./notice.js";
import { startSettings } from "./settings.js";

addEventListener("unhandledrejection", ({ reason }) => showError(reason));
addEventListener("keydown", (event) => {
  if (event.key === "Escape" && !event.isComposing && !document.querySelector("dialog[open]")) stop();
});
byId("new-chat").onclick = () => {
  openChat(null);
  byId("prompt").focus();
};

startSettings();
await startChat().catch(showError);
startComposer({ onSend: send, onStop: stop });
startChatList({ currentId, onOpen: ({ id }) => openChat(id), onDelete: removeChat });
startModels();
