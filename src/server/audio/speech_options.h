#pragma once

#include "media/audio/writer.h"
#include "pipeline/speech/speaker.h"
#include "server/json/fields.h"

namespace keel {

struct SpeechRequest {
  enum class Delivery { whole, bytes, events };

  speech::Utterance utterance;
  media::AudioFormat format = media::AudioFormat::mp3;
  Delivery delivery = Delivery::bytes;
};

SpeechRequest read_speech_request(Fields& fields);

struct ChatVoice {
  int voice = 0;
  media::AudioFormat format = media::AudioFormat::wav;
};

// From a chat's `modalities` and `audio`; empty unless they ask for speech. With no speaker, they
// are left unread.
std::optional<ChatVoice> read_chat_voice(Fields& fields, const speech::Speaker* speaker);

}  // namespace keel
