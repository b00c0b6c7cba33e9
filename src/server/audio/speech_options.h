#pragma once

#include "media/audio/writer.h"
#include "pipeline/speech/utterance.h"
#include "server/json/fields.h"

namespace keel {

struct SpeechRequest {
  enum class Delivery { whole, bytes, events };

  speech::Utterance utterance;
  media::AudioFormat format = media::AudioFormat::mp3;
  Delivery delivery = Delivery::bytes;
};

SpeechRequest read_speech_request(Fields& fields);

}  // namespace keel
