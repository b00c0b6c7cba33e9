#pragma once

#include "models/speaking/parts.h"

namespace keel::models::moss {

// A frame of the token loop has a text token and then a code for each codebook.
struct TalkerShape {
  // Delay draws all codebooks at once, each a step later than the one before. Local draws a frame's
  // codes in turn, with a small model.
  enum class Form { delay, local };

  TalkerShape(const Checkpoint& checkpoint, Form form);

  bool is_delayed() const { return form == Form::delay; }
  // The rows after a sound's last frame that its later codebooks take.
  int lag() const { return is_delayed() ? books - 1 : 0; }
  std::string table_of(int book) const;

  Form form;
  LlamaBlocks blocks;
  std::string root;
  int books;
  int codes;
  Token no_code;
  // Text tokens. Slots go with the codes of a clip, of the speech, and of its lag.
  Token turn_start, turn_end, sound_start, sound_end, clip_slot, speech_slot, lag_slot = 0;
  ops::SampleRow text_draw, code_draw;
  int least_frames;
};

// One of the codec's transformers. Between two of them, neighbouring rows are joined or split.
struct RungShape {
  std::string root;
  int rate;  // its rows for each frame
  int hidden, heads, layers, inner, window;
  double theta;
  bool scales_layers;
  int code_side;  // the width toward the codes
  // Toward the samples, a row here holds its joined rows one after another. This is the stored
  // channel for each column.
  std::vector<int> order;
};

// The encoder or the decoder.
struct LadderShape {
  std::vector<RungShape> rungs;  // from the samples to the codes
  std::vector<int> order;        // as above, of a frame's row
};

struct CodecShape {
  static constexpr const char* kRoot = "audio_tokenizer.";

  CodecShape(const Config& config, const TalkerShape& talker);

  int sample_rate;
  int channels;  // whose samples alternate
  int frame_samples;
  LadderShape encoder, decoder;
  int books, codes;
  int width;        // of the residual
  int entry_width;  // in a codebook
};

}  // namespace keel::models::moss
