"""Published Whisper models against transformers' generate(), on the same features, in float32."""

import pytest
import torch
import transformers
from parity import folder_of
from recordings import RATE, clip, joined, silence, word_error_rate
from seq2seq_models import run_driver
from text_driver import spell

MAX_TOKENS = 100


def requests_for(settings, timestamps, features):
    """Greedy decoding, and searches with one beam and with five."""
    plain = settings.no_timestamps_token_id
    prompt = [
        settings.decoder_start_token_id,
        settings.lang_to_id["<|en|>"],
        settings.task_to_id["transcribe"],
    ]
    lines = [
        f"stop {settings.eos_token_id}",
        f"ban_first {spell(settings.begin_suppress_tokens)}",
        f"prompt {spell(prompt if timestamps else [*prompt, plain])}",
        f"ban {spell(settings.suppress_tokens + [plain] * timestamps)}",
    ]
    if timestamps:
        latest = settings.max_initial_timestamp_index
        lines.append(f"timestamps {settings.eos_token_id} {plain + 1} {latest}")
    return lines + [f"generate {beams} {MAX_TOKENS} 1500 {features}" for beams in (0, 1, 5)]


def generate(model, encoded, timestamps, beams):
    row = model.generate(
        encoder_outputs=transformers.modeling_outputs.BaseModelOutput(encoded),
        language="en",
        task="transcribe",
        return_timestamps=timestamps,
        num_beams=beams,
        max_new_tokens=MAX_TOKENS,
        force_unique_generate_call=True,
    )[0].tolist()
    return row[3 if timestamps else 4 :]


@pytest.mark.hub
@pytest.mark.parametrize("name", ["openai/whisper-tiny", "openai/whisper-base"])
def test_tokens_are_those_of_transformers(pytestconfig, device, tmp_path, name):
    folder = folder_of(name)
    model = transformers.WhisperForConditionalGeneration.from_pretrained(folder)
    speech = joined(clip(1), silence(1), clip(4))
    extract = transformers.WhisperFeatureExtractor.from_pretrained(folder)
    features = torch.tensor(extract(speech.samples, sampling_rate=RATE).input_features)
    features[0].T.numpy().tofile(tmp_path / "features")

    with torch.no_grad():
        encoded = model.model.encoder(features).last_hidden_state

    lines, expected = [], []
    for timestamps in (False, True):
        lines += requests_for(model.generation_config, timestamps, tmp_path / "features")
        greedy, searched = (generate(model, encoded, timestamps, beams) for beams in (1, 5))
        expected += [greedy, greedy, searched]
    done = run_driver(pytestconfig, [folder, device, "float32", "generate"], lines)
    answers = [list(map(int, line.split())) for line in done.stdout.splitlines()]
    assert answers == expected

    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    for tokens in answers:
        heard = tokenizer.decode(tokens, skip_special_tokens=True)
        assert word_error_rate(speech.text, heard) < 0.35, heard
