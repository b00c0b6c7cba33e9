"""The requests on which talkers meet their references. `ref_audio` is in seconds."""

RATE = 24000
TEXT = "We walk to the island, if the tide is out."
SAID = {"input": TEXT, "max_new_tokens": 70}
CASES = {
    "short": ("custom_voice", {"input": "Hello", "voice": "vivian", "max_new_tokens": 6}),
    "voice": ("custom_voice", SAID | {"voice": "Vivian", "language": "English"}),
    "dialect": ("custom_voice", SAID | {"voice": "eric", "input": "你好，世界。"}),
    "instructed": ("custom_voice", SAID | {"voice": "eric", "instructions": "Speak softly."}),
    "designed": ("voice_design", SAID | {"instructions": "An old sailor.", "language": "chinese"}),
    "speaker_alone": ("base", SAID | {"ref_audio": 0.7}),
    "clip_outlasts_text": ("base", SAID | {"ref_audio": 0.733, "ref_text": "Hello."}),
    "text_outlasts_clip": ("base", SAID | {"ref_audio": 0.5251, "ref_text": TEXT}),
}
COSYVOICE_CASES = {
    "transcribed": SAID | {"ref_audio": 1.31, "ref_text": "Hello [laughter] [ǚ].", "seed": 1},
    "untranscribed": {"input": "你好。", "ref_audio": 4.33, "max_new_tokens": 200, "seed": 2},
    "instructed": SAID | {"ref_audio": 0.5, "ref_text": "Hi.", "instructions": "Hush.", "seed": 3},
    "long": {"input": f"{TEXT} {TEXT} {TEXT}", "ref_audio": 2.02, "max_new_tokens": 190, "seed": 4},
    "one_token": {"input": "a", "ref_audio": 0.97, "max_new_tokens": 1, "seed": 5},
}
MOSS_RATES = {"delay": 24000, "local": 48000}
MOSS_CASES = {
    "plain": SAID,
    "instructed": SAID | {"instructions": "An old sailor.", "language": "English"},
    "cloned": SAID | {"ref_audio": 3.03},
    "cut": {"input": "你好。", "ref_audio": 0.5, "max_new_tokens": 3},
}
