#pragma once

#include <span>
#include <stop_token>

#include "base/function_ref.h"
#include "pipeline/speech/passages.h"
#include "pipeline/speech/reply_feed.h"
#include "pipeline/speech/spelling.h"
#include "pipeline/speech/utterance.h"
#include "pipeline/speech/voice_shelf.h"
#include "pipeline/stage_graph.h"
#include "state/speech_model.h"

namespace keel::speech {

// Turns texts, or a chat's replies, into sound. Safe to share between threads.
class Speaker {
 public:
  using Take = FunctionRef<void(std::span<const float>)>;

  // The model and the plan must outlive it; the checkpoint need not.
  Speaker(SpeechModel& model, const Checkpoint& checkpoint, Supervision supervision,
          ops::Plan& plan, const VoiceShelf& shelf);

  int sample_rate() const { return info_.sample_rate; }
  const VoiceList& voices() const { return voices_; }
  // Even if this model cannot use them.
  const VoiceShelf& uploads() const { return shelf_; }
  bool healthy() const { return graph_.healthy(); }

  // Puts an uploaded voice's clip in the place of its name, and checks all. Throws InvalidRequest,
  // naming the field. speak() does this too.
  Utterance prepare(Utterance utterance) const;
  // Throws the same if a clip could not be imitated.
  std::vector<float> read_clip(std::string file, const std::string& field) const;

  // Spells the text and waits for the stages on the caller's thread, so texts are batched with each
  // other only if each has one. Returns the symbols or tokens that were spoken, or nothing if it
  // was stopped. While `take` does not return, little more is made.
  std::optional<long> speak(const Utterance& asked, Take take, const std::stop_token& stop = {});

  // These three are for a model that speaks replies. The last is as speak(), and false if stopped.
  const Roles& roles() const { return roles_.value(); }
  int voice_of(const std::string& name, const char* field = "voice") const;
  bool speak_reply(ReplyFeed& feed, Conditioning conditioning, Take take,
                   const std::stop_token& stop);

 private:
  void check_extras(const Utterance& utterance) const;
  std::optional<int> language_of(const std::string& name) const;
  Conditioning conditioning_of(const Utterance& utterance) const;
  void spell(std::string_view text, FunctionRef<bool(Packet)> push) const;

  SpeechModel::Info info_;
  VoiceShelf shelf_;
  VoiceList voices_;
  std::optional<Spelling> spelling_;  // one of these three
  std::optional<Passages> passages_;
  std::optional<Roles> roles_;
  StageGraph graph_;
};

void check_text(const char* field, const std::string& text, std::size_t longest);

// Its place among them. Throws InvalidRequest, naming `field`, if it has none.
int find_voice(std::span<const std::string> voices, const std::string& name,
               const std::string& field);

}  // namespace keel::speech
