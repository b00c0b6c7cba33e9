import { iconButton } from "./controls.js";
import { el } from "./dom.js";
import { fileInput } from "./files.js";

const TYPES = ["image/png", "image/jpeg", "image/webp"];
// In base64, a larger file would pass the limit on a request's body.
const MOST_MIB = 47;

/** The pictures of a draft, each a `name`, a data `url` and its `file`. */
export function makePictures({ onError, onRemove }) {
  const node = el("ul", { class: "attached", "aria-label": "Attached pictures" });
  const input = fileInput(TYPES.join(), attach);
  const chooser = [input, iconButton("picture", "Attach a picture", () => input.click())];
  let pictures = [];

  function set(list) {
    pictures = list;
    node.replaceChildren(...pictures.map(thumbnail));
  }

  function thumbnail(picture) {
    function remove() {
      set(pictures.filter((other) => other !== picture));
      onRemove();
    }
    const image = el("img", { src: picture.url, alt: picture.name });
    return el("li", {}, image, iconButton("close", `Remove ${picture.name}`, remove, ""));
  }

  async function attach(files) {
    const problems = [];
    for (const file of files) {
      try {
        const url = await dataUrlOf(file);
        set([...pictures, { name: file.name, url, file }]);
      } catch (error) {
        problems.push(`${file.name} ${error.message}.`);
      }
    }
    onError(problems.join(" "));
  }

  function take() {
    const taken = pictures;
    set([]);
    return taken;
  }
  const restore = (earlier) => set([...earlier, ...pictures]);
  return { node, chooser, attach, take, restore, list: () => pictures };
}

function dataUrlOf(file) {
  if (!TYPES.includes(file.type)) throw new Error("is not a PNG, JPEG or WebP picture");
  if (file.size > MOST_MIB * 2 ** 20) throw new Error(`is larger than ${MOST_MIB} MiB`);
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(new Error("cannot be read"));
    reader.readAsDataURL(file);
  });
}
