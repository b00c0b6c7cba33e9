#pragma once

#include <ctime>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/engine.h"
#include "engine/pooling/pooling_engine.h"
#include "media/audio/sound_processor.h"
#include "media/picture_cache.h"
#include "media/processor.h"
#include "pipeline/pictures/painter.h"
#include "pipeline/speech/speaker.h"
#include "pipeline/transcription/transcriber.h"
#include "server/metrics/tally.h"
#include "server/task_queue.h"
#include "server/text/structured.h"
#include "server/text/text_to_text.h"
#include "text/chat_template.h"
#include "text/reply/style.h"
#include "text/tokenizer.h"

namespace keel {

// What a request gets when it does not say.
struct GenerationDefaults {
  SamplingParams sampling;
  std::optional<int> max_tokens;
  std::vector<Token> end_tokens;
  std::optional<TextToText> text_to_text;  // if prompts go to an encoder
};

// What the operator lets a request do with pictures.
struct PicturePolicy {
  int most_pictures = 999;         // 0 leaves the vision tower out
  std::vector<std::string> hosts;  // that pictures may be downloaded from
};

// What a model does, which decides the routes that it serves.
enum class Task { generate, embed, rerank, transcribe, speak, paint };

// A running model with all that turns text into its tokens and back.
struct ServedModel {
  // The engine's last events must find the text thread's queue, and that thread uses the engine.
  ~ServedModel() { text_thread.stop(); }

  // Of whichever engine runs.
  int max_model_len() const;
  int vocabulary() const;
  bool healthy() const;

  // The adapter that a request's `model` names, if any, and the name for its reply.
  AdapterId adapter_called(std::string_view name) const;
  const std::string& name_with(AdapterId adapter) const;

  // These three throw InvalidRequest, naming `field`, for a text that is far too long for the
  // context.
  void check_size(const std::string& field, std::string_view text) const;
  std::vector<Token> encode(const std::string& field, std::string_view text,
                            bool add_special) const;
  // The text as the tokenizer should get it.
  std::string prepare(const std::string& field, std::string_view text) const;

  Task task = Task::generate;
  std::vector<std::string> names;  // replies carry the first
  bool logs_requests = true;
  std::time_t created = std::time(nullptr);
  std::shared_ptr<Metrics> metrics = std::make_shared<Metrics>();
  std::unique_ptr<Tokenizer> tokenizer;
  bool lowercases = false;  // before the tokenizer
  TaskQueue text_thread{1};

  // For Task::generate.
  std::unique_ptr<ChatTemplate> chat_template;    // null if the model has none
  std::shared_ptr<const Json> template_defaults;  // null, or more variables for it
  reply::Style style;
  std::optional<media::PictureProcessor> picture_processor;  // empty with no vision tower
  std::unique_ptr<media::PictureCache> picture_cache;
  PicturePolicy picture_policy;
  std::optional<media::SoundProcessor> sound_processor;  // empty with no audio tower
  std::vector<std::string> adapters;                     // their names
  GenerationDefaults defaults;
  std::unique_ptr<Grammars> grammars = std::make_unique<Grammars>();
  std::unique_ptr<Engine> engine;

  // For Task::embed and Task::rerank.
  std::unique_ptr<PoolingEngine> pooling;

  // For Task::transcribe, beside `engine`. A recording holds one of the queue's threads to its end.
  std::unique_ptr<transcription::Transcriber> transcriber;
  std::unique_ptr<TaskQueue> recordings;

  // For Task::speak, which has no tokenizer, or beside `engine` to speak its replies. A text holds
  // one of the queue's threads to its end.
  std::unique_ptr<speech::Speaker> speaker;
  std::unique_ptr<TaskQueue> utterances;

  // For Task::paint, which has no `tokenizer` either. A request holds a thread likewise.
  std::unique_ptr<pictures::Painter> painter;
  std::unique_ptr<TaskQueue> commissions;
};

}  // namespace keel
