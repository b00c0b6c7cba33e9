#pragma once

#include <optional>
#include <string>

#include "base/ids.h"
#include "layers/embedding.h"
#include "layers/norm.h"
#include "layers/trellis.h"
#include "ops/linear.h"

namespace keel::layers {

// The two ends of a language model: tokens to the residual stream, and that back to logits.
class Vocabulary {
 public:
  struct Spec {
    std::string embedding;  // tensor names
    std::string head;
    bool tied = false;
    int size = 0;
    int hidden = 0;
    Norm final_norm;
    bool stays_float = false;
    std::string bias;  // the name of a row that is added to the logits, or empty
  };

  Vocabulary(Loader& load, const Spec& spec);

  void embed(const Token* tokens, Matrix residual) const { embedding_(tokens, residual); }

  // These take the final norm, or one like it, as a draft head has its own.
  const Norm& final_norm() const { return final_norm_; }
  void last_hidden(const Norm& norm, Matrix residual, Matrix output) const;
  void logits(const Norm& norm, Matrix residual, Matrix output) const;

 private:
  struct Tables {
    const Weight* embedding;
    const Weight* head;  // null if it is the next
    std::optional<Trellis> trellis_head;
  };

  static Tables load_tables(Loader& load, const Spec& spec);

  Tables tables_;
  Embedding embedding_;
  Norm final_norm_;
  Vector bias_;
  ops::Planned<ops::Norm> normalize_;
  std::optional<ops::Planned<ops::Linear>> project_;
};

}  // namespace keel::layers
