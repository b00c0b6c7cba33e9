#include "server/audio/speech_options.h"

#include "base/error.h"
#include "server/text/generation.h"
#include "server/text/sounds.h"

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
  utterance.is_streamed = request.delivery != SpeechRequest::Delivery::whole;
  for (const auto& [key, text] : {std::pair("instructions", &utterance.instructions),
                                  {"language", &utterance.language},
                                  {"ref_text", &utterance.clip_text}}) {
    if (const Field field = fields[key]) *text = field.text();
  }
  if (const Field url = fields["ref_audio"]; url && !url.text().empty())
    utterance.clip = read_audio_url(url);
  utterance.most_frames = fields["max_new_tokens"].integer(1, std::numeric_limits<int>::max());
  return request;
}

std::optional<ChatVoice> read_chat_voice(Fields& fields, const speech::Speaker* speaker) {
  if (speaker == nullptr) return std::nullopt;
  const Field modalities = fields["modalities"];
  const Field audio = fields["audio"];
  if (!modalities || modalities.is_one_of(R"([["text"]])")) {
    if (audio) refuse("audio", R"(audio needs modalities to be ["text", "audio"])");
    return std::nullopt;
  }
  if (!modalities.is_one_of(R"([["text", "audio"], ["audio", "text"], ["audio"]])"))
    modalities.must_be(R"(["text"] or ["text", "audio"])");
  ChatVoice chosen;
  if (const Field voice = audio.or_empty()["voice"])
    chosen.voice = speaker->voice_of(voice.text(), "audio.voice");
  if (const Field name = audio.or_empty()["format"]) {
    const std::optional format =
        media::audio_format_named(name.text() == "pcm16" ? "pcm" : name.text());
    if (!format) name.must_be("wav, mp3, opus, aac, flac or pcm16");
    chosen.format = *format;
  }
  return chosen;
}

}  // namespace keel
