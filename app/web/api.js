// Requests to the server. Addresses are relative, so the page also works under a proxy's prefix.

import { askForKey, currentKey } from "./key.js";

const serverSaid = (error) => new Error(`The server said: ${error.message ?? error}`);

async function refusal(response) {
  const { error } = await response.json().catch(() => ({}));
  return error ? serverSaid(error) : new Error(`The server answered with status ${response.status}.`);
}

async function request(path, body, signal) {
  for (;;) {
    const headers = { "Content-Type": "application/json" };
    if (currentKey()) headers.Authorization = `Bearer ${currentKey()}`;
    const options = { method: body ? "POST" : "GET", body: JSON.stringify(body), headers, signal };
    const response = await fetch(path, options).catch(() => {
      throw new Error("The server cannot be reached. Is inlay serve still running?");
    });
    if (response.ok) return response;
    if (response.status !== 401) throw await refusal(response);
    if (!(await askForKey())) throw new Error("This server needs an API key.");
  }
}

export async function listModels() {
  const { data } = await (await request("v1/models")).json();
  return data.map((model) => model.id);
}

/** Words such as "completion" and "vision". */
export async function capabilitiesOf(model) {
  return (await (await request("api/show", { model })).json()).capabilities;
}

/** Yields a chat completion's chunks, as an array of those that arrived together. */
export async function* streamChat(body, signal) {
  const streamed = { ...body, stream: true, stream_options: { include_usage: true } };
  const response = await request("v1/chat/completions", streamed, signal);
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ; ) {
    const { value } = await reader.read().catch(() => ({}));
    if (value === undefined) throw new Error("The connection to the server was lost.");
    const lines = (rest + value).split("\n");
    rest = lines.pop();
    const events = lines.filter((line) => line.startsWith("data:")).map((line) => line.slice("data:".length).trim());
    const chunks = events.filter((event) => event !== "[DONE]").map((event) => JSON.parse(event));
    yield chunks.filter((chunk) => !chunk.error);
    const error = chunks.find((chunk) => chunk.error)?.error;
    if (error) throw serverSaid(error);
    if (events.includes("[DONE]")) return;
  }
}
