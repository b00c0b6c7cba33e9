#pragma once

#include "pipeline/transcription/options.h"
#include "server/audio/formats.h"
#include "server/json/fields.h"

namespace keel {

namespace transcription {
class Transcriber;
}

// All that a transcription or translation asks for, but its file.
struct AudioRequest {
  transcription::Options options;
  TranscriptStyle style;
  bool streamed = false;
};

// Throws InvalidRequest, naming the field, for what `transcriber` cannot honour.
AudioRequest read_audio_request(Fields& fields, const transcription::Transcriber& transcriber,
                                bool translate);

}  // namespace keel
