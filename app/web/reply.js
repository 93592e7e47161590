// Asks the model, and fills in a reply as it streams.

import { streamChat } from "./api.js";
import { dataUrl } from "./images.js";
import { setting } from "./settings.js";

export const newReply = () => ({ role: "assistant", content: "", reasoning: "", ending: "unfinished" });

async function asRequested({ role, content, images }) {
  if (!images?.length) return { role, content };
  const urls = await Promise.all(images.map(dataUrl));
  const parts = urls.map((url) => ({ type: "image_url", image_url: { url } }));
  return { role, content: content ? [...parts, { type: "text", text: content }] : parts };
}

async function requestFor(model, history) {
  const messages = await Promise.all(history.map(asRequested));
  if (setting("system").trim()) messages.unshift({ role: "system", content: setting("system") });
  return { model, messages, temperature: setting("temperature") ? Number(setting("temperature")) : undefined };
}

/** `onPiece` gets each {reasoning, content} once it is in the reply. */
export async function writeReply(reply, history, signal, onPiece) {
  const started = performance.now();
  for await (const chunks of streamChat(await requestFor(reply.model, history), signal)) {
    const piece = { reasoning: "", content: "" };
    for (const { choices: [choice], usage, timings } of chunks) {
      piece.reasoning += choice?.delta.reasoning_content ?? "";
      piece.content += choice?.delta.content ?? "";
      reply.ending = choice?.finish_reason ?? reply.ending;
      if (usage) reply.tokens = usage.completion_tokens;
      // The first token comes with the prompt's time.
      if (timings?.predicted_ms) reply.speed = (1000 * (reply.tokens - 1)) / timings.predicted_ms;
    }
    if (!piece.reasoning && !piece.content) continue;
    reply.wait ??= (performance.now() - started) / 1000;
    reply.reasoning += piece.reasoning;
    reply.content += piece.content;
    onPiece(piece);
  }
}
