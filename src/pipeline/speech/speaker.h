#pragma once

#include <span>
#include <stop_token>

#include "base/function_ref.h"
#include "pipeline/speech/spelling.h"
#include "pipeline/speech/utterance.h"
#include "pipeline/stage_graph.h"
#include "state/speech_model.h"

namespace keel::speech {

// Turns texts into sound, a sentence at a time. Safe to share between threads.
class Speaker {
 public:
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
  // other only if each has one. Returns the symbols that were spoken, or nothing if it was stopped.
  // While `take` does not return, little more is made.
  std::optional<long> speak(const Utterance& utterance,
                            FunctionRef<void(std::span<const float>)> take,
                            const std::stop_token& stop = {});

 private:
  int voice_of(const std::string& name) const;

  SpeechModel::Info info_;
  std::vector<std::string> voices_;
  Spelling spelling_;
  StageGraph graph_;
};

}  // namespace keel::speech
