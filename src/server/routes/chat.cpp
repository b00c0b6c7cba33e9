#include <algorithm>
#include <mutex>

#include "base/error.h"
#include "server/audio/speech_options.h"
#include "server/errors.h"
#include "server/lag_gate.h"
#include "server/routes/chat_reply.h"
#include "server/routes/chat_request.h"

namespace keel::routes {
namespace {

// A reply that is spoken as it is written. Its text comes on the model's text thread, and its
// sound on one of the threads for speech, which also ends it.
class SpokenChat : public std::enable_shared_from_this<SpokenChat> {
 public:
  SpokenChat(Call& call, const ChatVoice& voice)
      : model_(call.model),
        responder_(call.responder),
        generation_(prepare_chat(call, Overflow::refused, true)),
        conditioning_{generation_->request().seed.value_or(random_bits()), voice.voice},
        feed_(model_.speaker->roles(), generation_->request().prompts[0].tokens,
              generation_->request().prompts[0].media),
        reply_(call, generation_->request()),
        writer_(
            media::open_writer(voice.format, model_.speaker->sample_rate(), reply_.streamed())) {}

  void start() {
    queue_utterance(model_, [self = shared_from_this()] { self->speak(); }, stop_.get_token());
    if (reply_.streamed()) responder_->begin_events();
    generation_->start(std::make_unique<Sink>(shared_from_this()));
    responder_->on_abandoned([weak = weak_from_this()] {
      if (const auto self = weak.lock()) self->cancel();
    });
    responder_->on_lagging([weak = weak_from_this()](bool is_lagging) {
      const auto self = weak.lock();
      if (!self) return;
      self->gate_.set(is_lagging);
      self->generation_->hold(is_lagging);
    });
  }

 private:
  struct Sink final : TextSink {
    explicit Sink(std::shared_ptr<SpokenChat> owner) : chat(std::move(owner)) {}

    void on_prompt_logprobs(int prompt, std::vector<Logprobs>&& scores) override {
      chat->reply_.on_prompt_logprobs(prompt, std::move(scores));
    }
    void on_media_rows(std::span<const float> rows) override { chat->feed_.set_media_rows(rows); }
    void on_piece(Piece piece, const Usage& usage) override { chat->take(std::move(piece), usage); }
    void on_end(Outcome outcome, const Usage&, const std::string& error) override {
      outcome == Outcome::complete ? chat->feed_.end() : chat->end(outcome, error);
    }

    std::shared_ptr<SpokenChat> chat;
  };

  // Only content is spoken, so a token waits until the parser has shown what it is.
  void take(Piece piece, const Usage& usage) {
    using enum reply::Part::Kind;
    if (piece.token) unsure_.push_back(*piece.token);
    const bool has_content = std::ranges::count(piece.parts, content, &reply::Part::kind) > 0;
    const bool is_spoken = has_content || (piece.parts.empty() && piece.finish &&
                                           !piece.stop_string && piece.calls == 0);
    const std::vector<Token> settled =
        is_spoken || !piece.parts.empty() ? std::exchange(unsure_, {}) : std::vector<Token>();
    const std::lock_guard lock(mutex_);
    usage_ = usage;
    last_ = {.finish = std::exchange(piece.finish, std::nullopt), .calls = piece.calls};
    reply_.on_piece(std::move(piece), usage);
    if (is_spoken) feed_.add(settled);
  }

  void speak() try {
    const auto take_samples = [&](std::span<const float> samples) {
      send(writer_->push(samples));
      gate_.pass(stop_.get_token());
    };
    if (!model_.speaker->speak_reply(feed_, conditioning_, take_samples, stop_.get_token()))
      return end(Outcome::cancelled);
    send(writer_->finish());
    end(Outcome::complete);
  } catch (const std::exception& error) {
    end(Outcome::failed, error.what());
  }

  void send(std::string_view bytes) {
    const std::lock_guard lock(mutex_);
    reply_.on_sound(bytes, usage_);
  }

  void cancel() {
    stop_.request_stop();
    generation_->cancel();
  }

  void end(Outcome outcome, const std::string& error = "") {
    const std::lock_guard lock(mutex_);
    if (std::exchange(has_ended_, true)) return;
    outcome == Outcome::complete ? reply_.on_piece(last_, usage_) : cancel();
    reply_.on_end(outcome, usage_, error);
  }

  ServedModel& model_;
  std::shared_ptr<http::Responder> responder_;
  std::shared_ptr<Generation> generation_;
  Conditioning conditioning_;
  speech::ReplyFeed feed_;
  std::vector<Token> unsure_;
  std::stop_source stop_;
  LagGate gate_;
  std::mutex mutex_;  // guards the next four
  ChatReply reply_;
  Usage usage_;
  Piece last_;  // the finish, which waits for the sound
  bool has_ended_ = false;
  std::unique_ptr<media::AudioWriter> writer_;
};

}  // namespace

void chat_completions(Call& call) {
  if (const std::optional<ChatVoice> voice = read_chat_voice(call.fields, call.model.speaker.get()))
    return std::make_shared<SpokenChat>(call, *voice)->start();
  const std::shared_ptr<Generation> generation = prepare_chat(call);
  Reply::start(std::make_unique<ChatReply>(call, generation->request()), generation);
}

}  // namespace keel::routes
