import { lost, request } from "./server.js";

const BROKEN = "The connection to the server broke.";

/** The JSON events of a streamed request. It throws unless the stream is complete. */
export async function* streamEvents(path, { body, signal }) {
  const response = await request(path, { body, signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let partial = "";
  let complete = false;
  for (;;) {
    const { done, value } = await reader.read().catch((error) => {
      throw error.name === "AbortError" ? error : lost(BROKEN);
    });
    if (done) break;
    const lines = (partial + value).split("\n");
    partial = lines.pop();
    for (const line of lines.filter((text) => text.startsWith("data:"))) {
      const data = line.slice("data:".length).trim();
      complete = data === "[DONE]";
      if (complete) continue;
      const event = JSON.parse(data);
      if (event.error) throw new Error(event.error.message);
      complete = event.type?.endsWith(".completed");
      yield event;
    }
  }
  if (!complete) throw lost(BROKEN);
}
