"""What diffusers makes of a request, stage by stage, from the noise that Keel draws."""

from unittest import mock

import diffusers
import torch
from diffusers.models.autoencoders.vae import DiagonalGaussianDistribution
from noise import diffusion_noise

CHANNELS = 16


def noise(seed, width, height, number=0):
    """Channels by lines by latents."""
    normal = diffusion_noise(seed, width * height // 64, CHANNELS, number)
    return torch.tensor(normal.T.reshape(CHANNELS, height // 8, width // 8)).float()


def by_latent(latents):
    return latents.float().reshape(CHANNELS, -1).T.flatten().numpy()


class Reference:
    """One run of a pipeline. Its results are flat, in the order that Keel's stages have."""

    def __init__(self, pipeline, request, size, pictures=(), **options):
        self.pipeline, self.size = pipeline, size
        self.is_joy = isinstance(pipeline, diffusers.JoyImageEditPipeline)
        self.texts, self.references, self.first = [], [], None
        self._steps = []
        hooks = [
            pipeline.transformer.register_forward_pre_hook(self._note_text, with_kwargs=True),
            pipeline.text_encoder.register_forward_pre_hook(self._mark_pictures, with_kwargs=True),
        ]
        step, encode = pipeline.scheduler.step, pipeline.vae.encode
        with (
            mock.patch.object(
                pipeline.scheduler, "step", lambda *a, **k: self._step(step, *a, **k)
            ),
            mock.patch.object(pipeline.vae, "encode", lambda x: self._encode(encode, x)),
            # JoyImage would draw them from a generator that nobody seeds.
            mock.patch.object(DiagonalGaussianDistribution, "sample", lambda self: self.mode()),
        ):
            result = pipeline(**self._arguments(request, list(pictures)) | options)
        for hook in hooks:
            hook.remove()
        self.latents = self._steps[-1]
        self.pixels = result.images[0].flatten() * 2 - 1

    def _arguments(self, request, pictures):
        width, height = self.size
        start = noise(request["seed"], width, height).to(self.pipeline.dtype)
        scale = request.get("guidance_scale", 4)
        arguments = {key: request[key] for key in ("prompt", "num_inference_steps")}
        arguments |= {"output_type": "np"}
        if "size" in request:
            arguments |= {"width": width, "height": height}
        if pictures:
            arguments["image"] = pictures if len(pictures) > 1 else pictures[0]
        if self.is_joy:
            arguments |= {"latents": start[None, None, :, None], "guidance_scale": scale}
            return arguments | {"negative_prompt": request.get("negative_prompt")}
        packed = self.pipeline._pack_latents(start.contiguous(), 1, *start.shape)
        arguments |= {"latents": packed, "true_cfg_scale": scale}
        return arguments | {"negative_prompt": request.get("negative_prompt", " ")}

    def _note_text(self, _module, _args, kwargs):
        if not self._steps:
            self.texts.append(kwargs["encoder_hidden_states"].float().flatten().numpy())

    def _mark_pictures(self, module, args, kwargs):
        """Without these, transformers 5 gives pictures other positions than in training."""
        types = (kwargs["input_ids"] == module.config.image_token_id).int()
        return args, {"mm_token_type_ids": types} | kwargs

    def _encode(self, encode, pixels):
        encoded = encode(pixels)
        config = self.pipeline.vae.config
        latents = by_latent(encoded.latent_dist.mode()).reshape(-1, CHANNELS)
        self.references.append(((latents - config.latents_mean) / config.latents_std).flatten())
        return encoded

    def _step(self, step, velocity, time, latents, **options):
        if not self._steps:
            self.first = self._unpack(latents - velocity)
        moved = step(velocity, time, latents, **options)
        self._steps.append(self._unpack(moved[0]))
        return moved

    def _unpack(self, latents):
        if self.is_joy:
            return by_latent(latents[0, -1])
        return by_latent(self.pipeline._unpack_latents(latents, *self.size[::-1], 8))
