#pragma once

#include "models/qwen_image/transformer.h"
#include "runtime/message.h"

namespace keel::models::qwen_image {

// Has the other ranks, if there are any, repeat rank 0's calls on their transformers.
class Crew {
 public:
  Crew(Transformer& transformer, Links* links) : transformer_(transformer), links_(links) {}
  Crew(const Crew&) = delete;
  // Tells them to end.
  ~Crew();

  // These two are for rank 0.
  void seat(int seat, Scene scene);
  std::vector<std::vector<float>> predict(std::span<const Query> queries);

  // And this is for the others.
  void follow();

 private:
  void together(FunctionRef<Message()> order, FunctionRef<void()> own_part);

  Transformer& transformer_;
  Links* links_;
  bool is_in_step_ = true;
};

}  // namespace keel::models::qwen_image
