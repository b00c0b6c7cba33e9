#pragma once

#include <gmock/gmock.h>

#include <string>

#include "base/error.h"

namespace keel::tokenizer {

template <class Action>
void expect_error(const Action& action, const std::string& part) {
  EXPECT_THAT(action, testing::ThrowsMessage<Error>(testing::HasSubstr(part)));
}

}  // namespace keel::tokenizer
