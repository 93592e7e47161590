// The drawer of earlier chats.

import { byId, element, iconButton } from "./dom.js";
import { listChats } from "./store.js";

const dialog = byId("chats");

export function chatTitle({ messages: [first] }) {
  return first ? first.content.trim().slice(0, 80).replace(/\s+/g, " ") || first.images[0].name : "";
}

export function startChatList({ currentId, onOpen, onDelete }) {
  const row = (chat) => {
    const closing = (act) => () => {
      dialog.close();
      act(chat);
    };
    const title = chatTitle(chat);
    const properties = { className: "name", ariaCurrent: chat.id === currentId(), onclick: closing(onOpen) };
    const remove = iconButton("delete", `Delete ${title}`, closing(onDelete));
    return element("li", {}, element("button", properties, title), remove);
  };
  byId("open-chats").onclick = async () => {
    byId("chat-list").replaceChildren(...(await listChats()).map(row));
    dialog.showModal();
  };
}
