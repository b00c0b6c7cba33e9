#pragma once

#include <optional>
#include <vector>

#include "state/step.h"

namespace keel {

class Drafter;
class MediaEncoder;
class SourceEncoder;

struct DecoderInfo {
  int vocabulary = 0;
  int context = 0;  // the most positions that the model can take
  int layers = 0;
  int hidden = 0;
  int streams = 1;  // the residual stream is `streams * hidden` wide
  std::vector<StateSpec> states;
  int encoder_context = 0;  // the most positions that an encoder state can take
  int alignment_heads = 0;  // the cross-attention heads that follow the source in time
  int max_drafts = 0;       // the most that its slots can take back
  bool wants_axes = false;  // it reads Batch::axis_positions
  int adapters = 0;
  std::optional<int> handed_layer;  // a later stage may want the media's rows as they leave it

  int residual_columns() const { return streams * hidden; }
};

// What the engine knows of a model. Each call only queues ops on the device, on memory that was
// planned at load, so a sequence of calls can be recorded as a graph. The caller owns every
// matrix; they are fp32, with no gap between rows.
class Decoder {
 public:
  virtual ~Decoder() = default;

  virtual const DecoderInfo& info() const = 0;

  // Fills the first stream of `residual` from the step's tokens. The caller may then overwrite rows
  // with embeddings of its own, such as a picture's.
  virtual void embed(const Step& step, Matrix residual) const = 0;

  // Runs the layers over `residual` in place, and advances the step's states.
  virtual void forward(const Step& step, Matrix residual) const = 0;

  // These two take any rows that forward() left. The first gives `hidden` columns, after the
  // final norm; the second gives `vocabulary` columns.
  virtual void last_hidden(Matrix residual, Matrix output) const = 0;
  virtual void logits(Matrix residual, Matrix output) const = 0;

  // Null unless the model has one and it was loaded.
  virtual const Drafter* drafter() const { return nullptr; }
  virtual const MediaEncoder* media_encoder() const { return nullptr; }
  virtual const SourceEncoder* source_encoder() const { return nullptr; }
};

}  // namespace keel
