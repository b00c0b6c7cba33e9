#pragma once

#include <span>
#include <stop_token>

#include "base/function_ref.h"
#include "pipeline/speech/passages.h"
#include "pipeline/speech/reply_feed.h"
#include "pipeline/speech/spelling.h"
#include "pipeline/speech/utterance.h"
#include "pipeline/stage_graph.h"
#include "state/speech_model.h"

namespace keel::speech {

// Turns texts, or a chat's replies, into sound. Safe to share between threads.
class Speaker {
 public:
  using Take = FunctionRef<void(std::span<const float>)>;

  // The model and the plan must outlive it; the checkpoint need not.
  Speaker(SpeechModel& model, const Checkpoint& checkpoint, Supervision supervision,
          ops::Plan& plan);

  int sample_rate() const { return info_.sample_rate; }
  // The default comes first.
  const std::vector<std::string>& voices() const { return voices_; }
  bool healthy() const { return graph_.healthy(); }

  // Throws InvalidRequest, naming the field. speak() checks too.
  void check(const Utterance& utterance) const;

  // Spells the text and waits for the stages on the caller's thread, so texts are batched with each
  // other only if each has one. Returns the symbols or tokens that were spoken, or nothing if it
  // was stopped. While `take` does not return, little more is made.
  std::optional<long> speak(const Utterance& utterance, Take take,
                            const std::stop_token& stop = {});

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
  std::vector<std::string> voices_;
  std::optional<Spelling> spelling_;  // one of these three
  std::optional<Passages> passages_;
  std::optional<Roles> roles_;
  StageGraph graph_;
};

// Its place among them. Throws InvalidRequest, naming `field`, if it has none.
int find_voice(std::span<const std::string> voices, const std::string& name,
               const std::string& field);

}  // namespace keel::speech
