import { button, errorBox } from "../lib/controls.js";
import { el } from "../lib/dom.js";
import { acceptDrops, fileInput } from "../lib/files.js";
import { modelPicker } from "../lib/picker.js";
import { makeRecorder } from "./recorder.js";
import { transcriptCard } from "./transcript.js";

const TASK = "transcribe";

function mount(panel) {
  const picker = modelPicker(TASK);
  const language = el("input", { placeholder: "Detect", autocomplete: "off", size: 8 });
  const translate = el("input", { type: "checkbox" });
  const error = errorBox();
  const transcripts = el("div", { class: "transcripts" });
  const input = fileInput("audio/*,video/*", add);
  const recorder = makeRecorder({
    onRecording: (file) => add([file]),
    onError: (text) => (error.textContent = text),
  });

  function options() {
    return {
      path: translate.checked ? "v1/audio/translations" : "v1/audio/transcriptions",
      fields: { model: picker.value, language: language.value.trim().toLowerCase() },
    };
  }

  function add(files) {
    error.textContent = "";
    const onRemove = () => choose.focus();
    transcripts.prepend(...files.map((file) => transcriptCard(file, { options, onRemove })));
  }

  const choose = button("upload", "Choose a file", () => input.click());
  const target = el(
    "div",
    { class: "target" },
    el("h2", {}, "Drop a recording here"),
    el("p", {}, "WAV, MP3, M4A, Ogg, FLAC, or a video with sound"),
    el("div", { class: "row" }, input, choose, recorder.node),
  );
  const choices = [
    el("label", {}, "Language", language),
    el("label", {}, translate, "Into English"),
  ];
  panel.append(
    el("div", { class: "toolbar choices column" }, picker, choices),
    el("div", { class: "scroller" }, el("div", { class: "column" }, target, error, transcripts)),
  );
  acceptDrops(panel, add);
  // The microphone is never left on out of sight.
  return (inView) => {
    if (!inView) recorder.stop();
  };
}

export default {
  id: "transcribe",
  title: "Transcribe",
  task: TASK,
  example: "openai/whisper-tiny",
  mount,
};
