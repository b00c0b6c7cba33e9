#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/function_ref.h"
#include "text/tokenizer/pattern.h"

namespace keel::tokenizer {

using TextSink = FunctionRef<void(std::string_view)>;

// One step from spellings to text, with its state for one sequence. Steps are written as streams,
// so whole and incremental decoding are the same code.
class DecodeStep {
 public:
  virtual ~DecodeStep() = default;

  virtual void push(std::string_view piece, TextSink next) = 0;
  virtual void finish(TextSink /*next*/) {}
  // Lets go of every whole character that is held back, because a context ends here.
  virtual void end_context(TextSink /*next*/) {}

  // What one token becomes in the middle of a text, with no repair of broken characters.
  virtual std::string bytes_of(std::string_view piece) const { return std::string(piece); }
};

using DecodeSteps = std::vector<std::unique_ptr<DecodeStep>>;

// A list of steps. They work token by token until one fuses the tokens into a single text.
class Decoder {
 public:
  void add_byte_level();
  void add_byte_fallback();
  void add_fuse();
  void add_join(const std::string& separator);
  void add_replace(const Pattern& pattern, const std::string& with);
  void add_metaspace(const std::string& replacement, bool drop_in_first);
  // Puts a space before each token that lacks `prefix`. `clean_up` takes it from before "." or
  // "'s".
  void add_word_piece(const std::string& prefix, bool clean_up);
  // Removes up to so many copies of `character` from each end.
  void add_strip(const std::string& character, std::size_t left, std::size_t right);

  DecodeSteps start() const;

 private:
  template <class Step>
  void add(const Step& step);

  std::vector<std::function<std::unique_ptr<DecodeStep>()>> makers_;
  bool fused_ = false;
};

}  // namespace keel::tokenizer
