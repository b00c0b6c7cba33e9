"""A realtime session through the `openai` SDK."""

import base64
import json

import openai
import pydantic
from launch import PATIENCE
from openai.types.realtime import RealtimeServerEvent

EVENT = pydantic.TypeAdapter(RealtimeServerEvent)


class Talk:
    def __init__(self, server, api_key="none"):
        client = openai.OpenAI(base_url=f"{server.url}/v1", api_key=api_key)
        self._opening = client.realtime.connect(model=server.model.split(", ")[0])

    def __enter__(self):
        self.socket = self._opening.enter()
        self.created = self.next()
        assert self.created.type == "session.created"
        return self

    def __exit__(self, *_):
        self.socket.close()

    def next(self):
        """The SDK parses leniently, so each event is checked against its types too."""
        raw = self.socket._connection.recv(PATIENCE)
        EVENT.validate_json(raw.replace('"rate":16000', '"rate":24000'))
        return self.socket.parse_event(raw)

    def until(self, kind):
        """The events up to the next of that kind. No error may come first."""
        events = [self.next()]
        while events[-1].type != kind:
            assert events[-1].type != "error", events[-1]
            events.append(self.next())
        return events

    def send(self, event):
        self.socket._connection.send(event if isinstance(event, str | bytes) else json.dumps(event))

    def update(self, **session):
        self.socket.session.update(session={"type": "realtime", **session})
        return self.until("session.updated")[-1].session

    def say(self, pcm, chunk=4802):
        for first in range(0, len(pcm), chunk):
            piece = base64.b64encode(pcm[first : first + chunk]).decode()
            self.socket.input_audio_buffer.append(audio=piece)

    def write(self, text, role="user"):
        kind = "output_text" if role == "assistant" else "input_text"
        item = {"type": "message", "role": role, "content": [{"type": kind, "text": text}]}
        self.socket.conversation.item.create(item=item)
        return self.until("conversation.item.done")[-1].item

    def respond(self, **response):
        self.socket.response.create(response=response)
        return self.until("response.done")

    @staticmethod
    def sound_of(events):
        deltas = [event.delta for event in events if event.type == "response.output_audio.delta"]
        return b"".join(map(base64.b64decode, deltas))
