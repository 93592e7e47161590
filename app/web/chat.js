// The open chat, and all that changes it. A request that fails before its first word leaves the chat as it was.

import { chatTitle } from "./chat_list.js";
import { giveBack, showStop } from "./composer.js";
import { announce } from "./dom.js";
import { chosenModel } from "./models.js";
import { clearNotice, showError, showNotice } from "./notice.js";
import { newReply, writeReply } from "./reply.js";
import { deleteChat, loadChat, saveChat } from "./store.js";
import { Transcript } from "./transcript.js";

const OPEN = "inlay.chat";
const SAVE_MILLISECONDS = 1000;

const transcript = new Transcript({ onEdited: edit, onRegenerate: regenerate });
const otherTabs = new BroadcastChannel("inlay");
let chat = emptyChat();
let running = null; // {controller, done} while a reply is being written.

function emptyChat() {
  return { id: crypto.getRandomValues(new Uint32Array(2)).join("-"), messages: [] };
}

function save() {
  const { id, messages } = chat;
  const saved = messages.length ? saveChat({ id, messages, changed: Date.now() }) : deleteChat(id);
  saved.then(() => otherTabs.postMessage(id), showError);
}

function show(live) {
  transcript.show(chat.messages, live);
  document.title = [chatTitle(chat), "Inlay"].filter(Boolean).join(" · ");
  sessionStorage.setItem(OPEN, chat.id);
}

function setMessages(messages, live) {
  chat.messages = messages;
  show(live);
  save();
}

/** Gives the error, if there is one. */
async function stream(reply, history, signal) {
  const view = transcript.views.at(-1);
  const saving = setInterval(save, SAVE_MILLISECONDS);
  try {
    reply.model = await chosenModel();
    await writeReply(reply, history, signal, (piece) => view.append(piece));
    return null;
  } catch (error) {
    reply.ending = signal.aborted ? "stopped" : "error";
    return signal.aborted ? null : error;
  } finally {
    clearInterval(saving);
    view.finish();
  }
}

function setRunning(value) {
  running = value;
  transcript.busy = Boolean(running);
  showStop(Boolean(running));
}

/** Makes the chat `history` and a reply to it. `onRefused` returns what was typed to where it was typed. */
function ask(history, onRefused) {
  if (running) return;
  const before = chat.messages;
  const reply = newReply();
  clearNotice();
  if (before.length > history.length + 1) {
    showNotice("The later messages were removed.", { Undo: () => stop().then(() => setMessages(before)) });
  }
  setMessages([...history, reply], reply);

  const controller = new AbortController();
  const done = stream(reply, history, controller.signal).then((error) => {
    setRunning(null);
    if (error) showError(error);
    if (error && !reply.content && !reply.reasoning) {
      setMessages(before);
      onRefused?.();
    } else {
      save();
      announce(transcript.views.at(-1).spoken);
    }
  });
  setRunning({ controller, done });
}

export function send(message) {
  ask([...chat.messages, message], () => giveBack(message));
}

function edit(index, message) {
  ask([...chat.messages.slice(0, index), message], () => transcript.views[index].edit(message));
}

function regenerate(index) {
  ask(chat.messages.slice(0, index));
}

export async function stop() {
  running?.controller.abort();
  await running?.done;
}

export const currentId = () => chat.id;

export async function openChat(id) {
  await stop();
  clearNotice();
  chat = (id && (await loadChat(id))) || emptyChat();
  show();
}

export async function removeChat({ id }) {
  if (id === chat.id) await openChat(null);
  const removed = await loadChat(id);
  await deleteChat(id);
  otherTabs.postMessage(id);
  showNotice("The chat was deleted.", { Undo: () => saveChat(removed).then(() => openChat(id)) });
}

export function startChat() {
  // Otherwise the next message here would overwrite what another tab has added.
  otherTabs.onmessage = ({ data }) => data === chat.id && !running && openChat(data);
  // Leaving breaks the connection, which must not pass for a refusal.
  const leave = () => {
    if (running) save();
    stop();
  };
  for (const type of ["beforeunload", "pagehide"]) addEventListener(type, leave);
  return openChat(sessionStorage.getItem(OPEN));
}
