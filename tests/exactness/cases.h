#pragma once

#include <gtest/gtest.h>

#include <ostream>
#include <string>
#include <vector>

#include "base/log.h"
#include "exactness/trials.h"

namespace keel::test {

struct Case {
  friend std::ostream& operator<<(std::ostream& out, const Case& c) { return out << c.name; }

  std::string name;
  Subject subject;
  Workload workload;
  bool slow = false;  // too slow for what it would add under the sanitizers
};

std::vector<Case> every_family();
// Of weights and of caches, but for those that every_family() has.
std::vector<Case> every_format();
// Those with sparse attention, whose budgets drop most of a long prompt.
std::vector<Case> sparse_families();
std::vector<Case> encoder_decoders();
std::vector<Case> one_with_a_source_for_each_target();
// Two layers of real models, which take the kernels that ship.
std::vector<Case> full_width_dense();
std::vector<Case> full_width_hybrid();
// The cheapest that goes through every trial.
Case small_case(Target target, std::string_view family);

class OnTarget : public testing::TestWithParam<Case> {
 protected:
  void SetUp() override {
    log::set_level(log::Level::warning);
    if (!is_present(subject.target)) GTEST_SKIP() << "no " << name_of(subject.target) << " here";
  }

  Subject subject = GetParam().subject;
  const Workload& workload = GetParam().workload;
};

}  // namespace keel::test
