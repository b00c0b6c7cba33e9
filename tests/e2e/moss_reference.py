"""Writes tiny MOSS-TTS models into a folder, and what their modules say. See moss_parts.py.

The prompts and Delay's loop are written out here, as the authors' own are in no package.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from moss_parts import BOOKS, CODES, MOSS, write_checkpoint
from omni_package import omni
from talker_parts import warble
from talker_samples import MOSS_CASES, MOSS_RATES

LEAST_FRAMES = 25
FIELDS = ["Instruction", "Tokens", "Quality", "Sound Event", "Ambient Sound", "Language"]


def hear(parts, seconds):
    clip = torch.tensor(warble(seconds, MOSS_RATES[parts.form]))
    decibels = 10 * clip.square().mean().log10()
    clip = clip * 10 ** ((-20 - decibels).clamp(-3, 3) / 20)
    heard = parts.codec.batch_encode([clip if parts.form == "delay" else clip.repeat(2, 1)], BOOKS)
    return heard.audio_codes[:, 0, : heard.audio_codes_lengths[0]].T


def staggered(codes):
    rows = torch.full((len(codes) + BOOKS - 1, BOOKS), CODES)
    for book in range(BOOKS):
        rows[book : book + len(codes), book] = codes[:, book]
    return rows


def write_prompt(parts, fields):
    """A row has a text token, and then CODES for each codebook that has no code."""
    is_delay = parts.form == "delay"

    def text(*pieces):
        pieces = ["".join(pieces)] if is_delay else pieces
        return [
            [token] + [CODES] * BOOKS for piece in pieces for token in parts.words.encode(piece)
        ]

    opening = "<|im_start|>user\n", "<user_inst>\n- Reference(s):\n"
    given = {"Instruction": fields.get("instructions"), "Language": fields.get("language")}
    notes = "".join(f"\n- {name}:\n{given.get(name)}" for name in FIELDS) + "\n- Text:\n"
    ending = (
        notes,
        fields["input"],
        "\n</user_inst><|im_end|>\n<|im_start|>assistant\n<|audio_start|>",
    )
    if "ref_audio" not in fields:
        return torch.tensor(text(*opening, "None", *ending))
    codes = hear(parts, fields["ref_audio"])
    clip = [
        [parts.audio_user_slot, *row] for row in (staggered(codes) if is_delay else codes).tolist()
    ]
    before = text(*opening, "[S1]:\n" * is_delay + "<|audio_start|>")
    return torch.tensor(before + clip + text("<|audio_end|>", *ending))


class Backbone:
    def __init__(self, model, tables):
        self.model, self.tables, self.cache = model, tables, None

    def __call__(self, rows):
        inputs = self.model.embed_tokens(rows[:, 0])
        for table, codes in zip(self.tables, rows[:, 1:].T, strict=True):
            inputs += torch.nn.functional.pad(table.weight, (0, 0, 0, 1))[codes]
        step = self.model(inputs_embeds=inputs[None], past_key_values=self.cache, use_cache=True)
        self.cache = step.past_key_values
        return step.last_hidden_state[:, -1]


def draw_delayed(parts, rows, limit):
    model = parts.talker
    backbone = Backbone(model.language_model, model.emb_ext)
    slots = [parts.audio_assistant_gen_slot, parts.audio_assistant_delay_slot]
    steps, frames = [], None
    while len(steps) < min(frames or limit, limit) + BOOKS - 1:
        state, step = backbone(rows)[0], len(steps)
        if not frames and step >= LEAST_FRAMES and model.lm_heads[0](state)[slots].argmax():
            frames = step + 1
        codes = [
            int(head(state)[:CODES].argmax()) if 0 <= step - book < (frames or step + 1) else CODES
            for book, head in enumerate(model.lm_heads[1:])
        ]
        steps.append(codes)
        rows = torch.tensor([[slots[bool(frames)], *codes]])
    return torch.tensor(steps).unfold(0, BOOKS, 1).diagonal(dim1=1, dim2=2)


def draw_local(parts, rows, limit):
    model = parts.talker
    omni(f"{MOSS}.modeling_moss_tts_local_depth")._sample_token = lambda x, *_, **__: x.argmax(-1)
    backbone = Backbone(model.transformer, model.audio_embeddings)
    heads = [lambda state, table=table: state @ table.weight.T for table in model.audio_embeddings]
    frames = []
    while len(frames) < limit:
        goes_on, codes = model.local_transformer.generate_frame(
            backbone(rows), heads, model.audio_embeddings, model.local_text_lm_head, n_vq=BOOKS
        )
        if not goes_on and len(frames) >= LEAST_FRAMES:
            break
        frames.append(codes[0].tolist())
        rows = torch.tensor([[parts.audio_assistant_gen_slot, *frames[-1]]])
    return torch.tensor(frames)


@torch.no_grad()
def main(folder):
    for form, draw in (("delay", draw_delayed), ("local", draw_local)):
        parts = write_checkpoint(folder / form, form)
        for name, fields in MOSS_CASES.items():
            prompt = write_prompt(parts, fields)
            frames = draw(parts, prompt, fields["max_new_tokens"])
            sound = parts.codec.batch_decode([frames.T]).audio[0].mean(0)
            np.savez(folder / f"{form}_{name}", prompt=prompt, frames=frames, sound=sound)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
