import { button, errorBox, iconButton } from "../lib/controls.js";
import { el } from "../lib/dom.js";
import { streamEvents } from "../lib/events.js";
import { acceptDrops } from "../lib/files.js";
import { modelPicker } from "../lib/picker.js";
import { makePictures } from "../lib/pictures.js";

const TASK = "image";
const PREVIEWS = 3;

function pictureCard(prompt, onRemove) {
  const image = el("img", { alt: prompt, hidden: true });
  const progress = el("progress", { max: PREVIEWS + 1, "aria-label": "Progress" });
  const remove = iconButton("close", "Remove", () => {
    card.remove();
    onRemove();
  });
  const header = el("header", {}, el("p", { dir: "auto" }, prompt), remove);
  const card = el("article", { class: "card" }, header, progress, image);

  function show(event) {
    image.src = `data:image/${event.output_format};base64,${event.b64_json}`;
    image.hidden = false;
    if (event.type.endsWith(".completed")) progress.remove();
    else progress.value = event.partial_image_index + 1;
  }
  return { card, show };
}

/** The route, and a body for it. Pictures to edit need a form. */
function requestFor(fields, pictures) {
  if (pictures.length === 0) return ["v1/images/generations", fields];
  const form = new FormData();
  for (const [name, value] of Object.entries(fields)) form.append(name, value ?? "");
  for (const { file } of pictures) form.append("image[]", file);
  return ["v1/images/edits", form];
}

function mount(panel) {
  const picker = modelPicker(TASK);
  const size = el("input", { placeholder: "auto", spellcheck: "false" });
  const steps = el("input", { type: "number", min: 1, max: 200, placeholder: "usual" });
  const seed = el("input", { type: "number", min: 0, placeholder: "random" });
  const prompt = el("textarea", { rows: 3, dir: "auto", "aria-label": "What to make or change" });
  const error = errorBox();
  const takes = el("div", { class: "takes" });
  const pictures = makePictures({
    onError: (problem) => (error.textContent = problem),
    onRemove: () => prompt.focus(),
  });

  async function draw() {
    error.textContent = "";
    const numberIn = (input) => (input.value === "" ? undefined : Number(input.value));
    const fields = {
      model: picker.value,
      prompt: prompt.value,
      size: size.value || "auto",
      num_inference_steps: numberIn(steps),
      seed: numberIn(seed),
      stream: true,
      partial_images: PREVIEWS,
    };
    const [route, body] = requestFor(fields, pictures.list());
    const stopper = new AbortController();
    const { card, show } = pictureCard(fields.prompt, () => {
      stopper.abort();
      prompt.focus();
    });
    takes.prepend(card);
    try {
      for await (const event of streamEvents(route, { body, signal: stopper.signal })) show(event);
    } catch (refusal) {
      card.remove();
      if (refusal.name !== "AbortError") error.textContent = refusal.message;
    }
  }

  const choices = Object.entries({ Size: size, Steps: steps, Seed: seed }).map(([name, input]) =>
    el("label", {}, name, input),
  );
  const actions = el("div", { class: "actions" }, button("send", "Draw", draw), pictures.chooser);
  const column = el("div", { class: "column" }, prompt, pictures.node, actions, error, takes);
  acceptDrops(panel, pictures.attach);
  panel.append(
    el("div", { class: "toolbar choices column" }, picker, choices),
    el("div", { class: "scroller" }, column),
  );
}

export default { id: "draw", title: "Draw", task: TASK, example: "Qwen/Qwen-Image", mount };
