"""Fetches published files for the references to read."""

from pathlib import Path

from huggingface_hub import hf_hub_download, snapshot_download


def download(model, *patterns):
    # A mirror may name another commit for a snapshot than the one whose files it serves.
    commit = Path(hf_hub_download(model, "config.json")).parent.name
    return Path(snapshot_download(model, revision=commit, allow_patterns=list(patterns)))
