#pragma once

#include "server/routes/reply.h"

namespace keel::routes {

class ChatReply final : public Reply {
 public:
  ChatReply(Call& call, const TextRequest& request)
      : Reply(call, request, {"chatcmpl", "chat.completion", "chat.completion.chunk"}) {}

  void on_piece(Piece piece, const Usage& usage) override;

  // For a spoken reply, after its first piece: the next bytes of its audio file.
  void on_sound(std::string_view bytes, const Usage& usage);

  using Delivery::streamed;

 private:
  void send_roles(const Usage& usage);
  void write_choice(JsonWriter& json, const Piece& piece) const override;
  void write_audio(JsonWriter& json, const std::string& transcript) const;
  void write_calls(JsonWriter& json, const Piece& piece, int index) const;
  void write_extras(JsonWriter& json) const override { write_prompt_logprobs(json, 0); }

  bool introduced_ = false;
  std::string sound_;  // unless it is streamed
};

}  // namespace keel::routes
