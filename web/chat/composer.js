import { iconButton } from "../lib/controls.js";
import { el } from "../lib/dom.js";
import { makePictures } from "../lib/pictures.js";

// A touch screen's keyboard has no Shift+Enter, and covers half of the page when it opens.
const touch = matchMedia("(pointer: coarse)");

/** Where a message is written. A draft is its `text` and its `pictures`. */
export function makeComposer({ onSend, onStop, onError }) {
  const pictures = makePictures({ onError, onRemove: focus });
  const names = { "aria-label": "Message", placeholder: "Write a message", dir: "auto" };
  const input = el("textarea", { rows: 1, oninput: fit, onkeydown, onpaste, ...names });
  const send = iconButton("send", "Send", onSend, "primary");
  const stop = iconButton("stop", "Stop", onStop, "primary");
  const row = el("div", { class: "row" }, pictures.chooser, input, send, stop);
  stop.hidden = true;

  function fit() {
    input.style.height = "";
    if (input.value && input.scrollHeight) input.style.height = `${input.scrollHeight}px`;
  }

  function focus() {
    if (!touch.matches) input.focus();
  }

  function onkeydown(event) {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || touch.matches) return;
    event.preventDefault();
    onSend();
  }

  // An office program puts a picture of the copied text beside the text itself.
  function onpaste({ clipboardData }) {
    const { files, types } = clipboardData;
    if (files.length > 0 && !types.includes("text/plain")) pictures.attach([...files]);
  }

  /** Empties the composer and returns its draft, or null if there is none. */
  function take() {
    const draft = { text: input.value.trim() && input.value.trimEnd(), pictures: pictures.take() };
    if (!draft.text && draft.pictures.length === 0) return null;
    input.value = "";
    fit();
    return draft;
  }

  /** Puts a draft back, before whatever has been written since. */
  function restore(draft) {
    input.value = [draft.text, input.value].filter(Boolean).join("\n\n");
    pictures.restore(draft.pictures);
    fit();
  }

  function setBusy(busy) {
    if ([send, stop].includes(document.activeElement)) focus();
    send.hidden = busy;
    stop.hidden = !busy;
  }

  const node = el("div", { class: "composer" }, pictures.node, row);
  return { node, take, restore, setBusy, focus, attach: pictures.attach };
}
