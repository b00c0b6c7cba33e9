import { button, errorBox, iconButton } from "../lib/controls.js";
import { el } from "../lib/dom.js";
import { modelPicker, setOptions } from "../lib/picker.js";
import { request, server, watchServer } from "../lib/server.js";

const TASK = "speak";

function takeCard(text, sound, onRemove) {
  const address = URL.createObjectURL(sound);
  const remove = iconButton("close", "Remove", () => {
    URL.revokeObjectURL(address);
    card.remove();
    onRemove();
  });
  const card = el(
    "article",
    { class: "card" },
    el("header", {}, el("p", { dir: "auto" }, text), remove),
    el("audio", { src: address, controls: true, autoplay: true }),
  );
  return card;
}

function mount(panel) {
  const picker = modelPicker(TASK);
  const voice = el("select", {});
  const speed = el("input", { type: "number", min: 0.25, max: 4, step: 0.05, value: 1 });
  const text = el("textarea", { rows: 5, dir: "auto", "aria-label": "Text to speak" });
  const error = errorBox();
  const takes = el("div", { class: "takes" });

  async function listVoices() {
    if (server.state !== "ready" || !picker.value) return;
    const listed = request("v1/audio/voices").then((response) => response.json());
    const names = (await listed.catch(() => ({}))).by_model?.[picker.value] ?? [];
    setOptions(voice, names.map((name) => [name, name]));
  }

  async function speak() {
    error.textContent = "";
    start.disabled = true;
    const body = {
      model: picker.value,
      input: text.value,
      voice: voice.value || undefined,
      speed: Number(speed.value),
      response_format: "wav",
    };
    try {
      const sound = await (await request("v1/audio/speech", { body })).blob();
      for (const player of takes.querySelectorAll("audio")) player.pause();
      takes.prepend(takeCard(body.input, sound, () => text.focus()));
      listVoices();
    } catch (refusal) {
      error.textContent = refusal.message;
    }
    start.disabled = false;
  }

  const start = button("send", "Speak", speak);
  picker.addEventListener("change", listVoices);
  watchServer(listVoices);
  const choices = [el("label", {}, "Voice", voice), el("label", {}, "Speed", speed)];
  panel.append(
    el("div", { class: "toolbar choices column" }, picker, choices),
    el("div", { class: "scroller" }, el("div", { class: "column" }, text, start, error, takes)),
  );
}

export default {
  id: "speak",
  title: "Speak",
  task: TASK,
  example: "rhasspy/piper-voices:en_US-ljspeech-medium",
  mount,
};
