"""Imports the plain PyTorch modules of `vllm-omni`, which would otherwise need vLLM itself."""

import importlib
import importlib.util
import sys
import types
from pathlib import Path
from unittest import mock

ABSENT = [
    "omegaconf",
    "vllm",
    "vllm.logger",
    "vllm_omni.diffusion.attention.backends.abstract",
    "vllm_omni.diffusion.attention.layer",
    "vllm_omni.metrics",
    "vllm_omni.model_executor.models.moss_tts.modeling_moss_tts_local",
    "vllm_omni.outputs",
    "vllm_omni.platforms",
]
sys.modules.update({name: mock.MagicMock() for name in ABSENT})
sys.modules["vllm.triton_utils"] = mock.MagicMock(HAS_TRITON=False)


def skip_initializers(package):
    """Makes a package and all within it importable without running their __init__.py."""
    root = Path(importlib.util.find_spec(package).origin).parent
    for folder in {file.parent for file in root.rglob("*.py")}:
        module = types.ModuleType(".".join(folder.relative_to(root.parent).parts))
        module.__path__ = [str(folder)]
        sys.modules.setdefault(module.__name__, module)


def omni(name):
    return importlib.import_module(f"vllm_omni.{name}")


skip_initializers("vllm_omni")
