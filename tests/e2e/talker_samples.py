"""The requests on which Qwen3-TTS is compared with its reference. `ref_audio` is in seconds."""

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
