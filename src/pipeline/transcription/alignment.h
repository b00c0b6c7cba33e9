#pragma once

#include <span>
#include <vector>

namespace keel::transcription {

// Cross-attention weights by row, head and step.
struct Attention {
  std::span<const float> weights;
  int rows = 0;
  int heads = 0;
  int steps = 0;
};

// How well each row matches each of the first `steps` steps: the heads' mean, after each step is
// standardized over the rows, and each row is smoothed by a median of `median_width` steps.
std::vector<float> match_scores(const Attention& attention, int steps, int median_width);

// Dynamic time warping: the step at which the best path from corner to corner enters each row.
std::vector<int> warp(std::span<const float> scores, int rows);

}  // namespace keel::transcription
