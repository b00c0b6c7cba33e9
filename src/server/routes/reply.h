#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/function_ref.h"
#include "server/json/writer.h"
#include "server/routes/logprobs.h"
#include "server/routes/routes.h"
#include "server/text/generation.h"

namespace keel {

// Sends a generation to its client, whole or as events. A route says what a choice looks like.
class Reply : public TextSink {
 public:
  struct Names {
    std::string_view id_prefix;
    std::string_view object;
    std::string_view chunk_object;
  };

  // Reads the fields that shape a reply. `request` is the generation's own.
  Reply(Call& call, const TextRequest& request, Names names);

  // Starts `generation`, and cancels it if the client leaves.
  static void start(std::unique_ptr<Reply> reply, const std::shared_ptr<Generation>& generation);

  void on_prompt_logprobs(int prompt, std::vector<Logprobs>&& scores) final;
  void on_piece(Piece piece, const Usage& usage) override;
  void on_end(Outcome outcome, const Usage& usage, const std::string& error) final;

 protected:
  // The members of a choice besides `index` and `finish_reason`.
  virtual void write_choice(JsonWriter& json, const Piece& piece) const = 0;
  // The members of an unstreamed reply besides the usual ones.
  virtual void write_extras(JsonWriter& /*json*/) const {}

  // Adds the member `prompt_logprobs`, if it was asked for.
  void write_prompt_logprobs(JsonWriter& json, int prompt) const;
  // Opens an event's only choice, has `write` fill it, and sends it.
  void send_chunk(const Piece& piece, const Usage& usage, FunctionRef<void(JsonWriter&)> write);

  const TextRequest& request() const { return request_; }
  const LogprobWriter& logprobs() const { return logprobs_; }
  bool streamed() const { return streamed_; }

 private:
  void log_end(Outcome outcome, const Usage& usage) const;
  void send_whole(const Usage& usage);
  void end_stream(const Usage& usage);

  const TextRequest& request_;
  std::shared_ptr<http::Responder> responder_;
  LogprobWriter logprobs_;
  bool logged_;
  bool streamed_;
  bool final_usage_ = false;
  bool running_usage_ = false;
  std::string id_;
  JsonWriter head_;  // up to the opening of `choices`
  std::vector<Piece> gathered_;
  std::vector<std::vector<Logprobs>> prompt_logprobs_;
  std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
};

}  // namespace keel
