#pragma once

#include <stop_token>

#include "base/function_ref.h"
#include "pipeline/pictures/briefing.h"
#include "pipeline/stage_graph.h"

namespace keel::pictures {

// Makes pictures with a model's stages, for many threads at once.
class Painter {
 public:
  // After a step.
  struct Progress {
    int number;  // of the picture
    int steps;
    std::optional<media::Picture> picture;  // a preview, or after the last step the result
  };

  // The model and the plan must outlive it.
  Painter(PictureModel& model, Briefing briefing, Supervision supervision, ops::Plan& plan);

  const Briefing& briefing() const { return briefing_; }
  bool healthy() const { return graph_.healthy(); }

  // Makes `count` pictures in turn. False if it was stopped.
  bool paint(std::shared_ptr<const PictureBrief> brief, std::uint64_t seed, int count,
             FunctionRef<void(const Progress&)> report, const std::stop_token& stop = {});

 private:
  Briefing briefing_;
  StageGraph graph_;
};

}  // namespace keel::pictures
