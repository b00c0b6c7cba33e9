#pragma once

#include <memory>
#include <optional>

#include "media/processor.h"
#include "pipeline/pictures/commission.h"
#include "state/picture_brief.h"
#include "state/picture_model.h"
#include "text/tokenizer.h"

namespace keel::pictures {

// Empty for a model that takes no references.
std::optional<media::PictureProcessor> read_processor(const Checkpoint& pipeline,
                                                      const PictureModel::Habits& habits,
                                                      media::PixelBounds bounds);

// Turns commissions into what a model takes: tokens, and pictures at their sizes.
class Briefing {
 public:
  Briefing(const PictureModel::Info& info, std::unique_ptr<Tokenizer> tokenizer,
           const std::optional<media::PictureProcessor>& processor);

  const PictureModel::Info& info() const { return info_; }

  // Throws InvalidRequest. Sizes are checked before any file is decoded.
  PictureBrief write(const Commission& commission) const;

 private:
  void check(const Commission& commission) const;
  void measure(const Commission& commission, PictureBrief& brief) const;
  Size seen_size(Size original, Size reference) const;
  std::vector<Token> write_prompt(const char* field, const std::string& text,
                                  PictureBrief& brief) const;
  void check_tokens(const PictureBrief& brief) const;
  void decode(const std::string& file, PictureBrief::Reference& reference) const;

  PictureModel::Info info_;
  std::unique_ptr<Tokenizer> tokenizer_;
  std::optional<media::PictureProcessor> processor_;
};

}  // namespace keel::pictures
