#include "pipeline/speech/passages.h"

#include <algorithm>

#include "base/ascii.h"
#include "base/error.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/tensor_store.h"
#include "pipeline/speech/sentences.h"

namespace keel::speech {

Passages::Passages(const Checkpoint& checkpoint, const SpeechModel::Info& info)
    : tokenizer_(load_tokenizer(checkpoint)), info_(info) {
  if (tokenizer_) return;
  require(checkpoint.tensors().is_random(), "{} has no tokenizer", checkpoint.path());
  tokenizer_ = placeholder_tokenizer(info.vocabulary);
}

Passages::Written Passages::write(const Utterance& utterance) const {
  // Once they are worded, a refusal could not tell the fields apart.
  encode("instructions", utterance.instructions);
  encode("ref_text", utterance.clip_text);
  SpeechModel::Wording wording{
      .instructions = utterance.instructions,
      .language = ascii_lower(utterance.language) == "auto" ? "" : utterance.language,
      .clip_text = utterance.clip_text,
      .has_clip = utterance.clip.has_value(),
      .encode = [this](const std::string& text) { return encode("input", text); }};
  Written written;
  for (const std::string_view passage : split_passages(utterance.input, info_.passage_bytes)) {
    wording.passage = passage;
    written.tokens += std::ssize(encode("input", passage));
    Packet packet = info_.word(wording);
    packet.number = static_cast<int>(written.packets.size());
    packet.rows = static_cast<int>(packet.codes.size());
    written.packets.push_back(std::move(packet));
  }
  return written;
}

std::vector<Token> Passages::encode(const char* field, std::string_view text) const {
  std::vector<Token> tokens = tokenizer_->encode(text, false);
  if (!tokens.empty() && std::ranges::max(tokens) >= info_.vocabulary)
    refuse(field, "{} has token {}, which the model lacks", field, std::ranges::max(tokens));
  return tokens;
}

}  // namespace keel::speech
