#include "media/audio/stretcher.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace keel::media {

// The slack spans a period of a voice at 50 Hz.
Stretcher::Stretcher(int sample_rate, double speed)
    : hop_(std::max(sample_rate * 15 / 1000, 1)), slack_(sample_rate / 100), speed_(speed) {}

long Stretcher::target() const { return std::lround(static_cast<double>(made_) * speed_); }

long Stretcher::needed() const { return std::max(target() + slack_, next_) + hop_; }

std::vector<float> Stretcher::push(std::span<const float> samples) {
  input_.insert(input_.end(), samples.begin(), samples.end());
  const long known = dropped_ + std::ssize(input_);
  std::vector<float> out;
  while (needed() <= known &&
         static_cast<double>(made_ + hop_) * speed_ <= static_cast<double>(known))
    fade(out);
  const long unused = std::max(std::min(target() - slack_, next_) - dropped_, 0L);
  input_.erase(input_.begin(), input_.begin() + unused);
  dropped_ += unused;
  return out;
}

std::vector<float> Stretcher::finish() {
  const long left =
      std::lround(static_cast<double>(dropped_ + std::ssize(input_)) / speed_) - made_;
  std::vector<float> out;
  while (std::ssize(out) < left) {
    input_.resize(std::max(needed() - dropped_, std::ssize(input_)));
    fade(out);
  }
  out.resize(left);
  return out;
}

long Stretcher::best_start() const {
  long best = target();
  float highest = 0;
  for (long start = std::max(target() - slack_, 0L); made_ > 0 && start <= target() + slack_;
       ++start) {
    float product = 0;
    float energy = 1e-9F;
    for (int i = 0; i < hop_; ++i) {
      product += at(start)[i] * at(next_)[i];
      energy += at(start)[i] * at(start)[i];
    }
    if (const float likeness = product / std::sqrt(energy); likeness > highest) {
      highest = likeness;
      best = start;
    }
  }
  return best;
}

void Stretcher::fade(std::vector<float>& out) {
  const long start = best_start();
  for (int i = 0; i < hop_; ++i) {
    const auto share = static_cast<float>(0.5 - 0.5 * std::cos(std::numbers::pi * i / hop_));
    out.push_back(std::lerp(at(next_)[i], at(start)[i], share));
  }
  next_ = start + hop_;
  made_ += hop_;
}

}  // namespace keel::media
