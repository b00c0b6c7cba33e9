#include "server/audio/speech_options.h"

#include "base/error.h"
#include "server/text/generation.h"

namespace keel {
namespace {

SpeechRequest::Delivery read_delivery(Fields& fields, media::AudioFormat format) {
  using enum SpeechRequest::Delivery;
  const Field kind = fields["stream_format"];
  const std::optional<bool> streams = fields["stream"].boolean();
  if (kind && !kind.is_one_of(R"(["audio", "sse"])")) kind.must_be("audio or sse");
  if (kind && kind.text() == "sse") return events;
  return streams.value_or(kind || !media::states_length(format)) ? bytes : whole;
}

}  // namespace

SpeechRequest read_speech_request(Fields& fields) {
  SpeechRequest request;
  speech::Utterance& utterance = request.utterance;
  utterance.input = fields["input"].text();
  if (const Field voice = fields["voice"]) utterance.voice = voice.text();
  utterance.speed = fields["speed"].number(speech::kSlowest, speech::kFastest).value_or(1);
  utterance.seed = fields["seed"].bits().value_or(random_bits());
  if (const Field name = fields["response_format"]) {
    const std::optional format = media::audio_format_named(name.text());
    if (!format) name.must_be(media::kAudioFormats);
    request.format = *format;
  }
  request.delivery = read_delivery(fields, request.format);
  for (const char* key : {"instructions", "ref_audio", "ref_text", "max_new_tokens"}) {
    if (const Field field = fields[key]; field && !field.is_one_of(R"([""])"))
      refuse(key, "{} does not apply to this model", key);
  }
  return request;
}

}  // namespace keel
