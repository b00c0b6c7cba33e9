#include <iostream>
#include <span>
#include <string_view>

#include "rig.h"

int main(int count, char** arguments) {
  using keel::test::Size;
  testing::InitGoogleTest(&count, arguments);
  for (const std::string_view argument : std::span(arguments, count).subspan(1)) {
    if (argument != "--cases=small" && argument != "--cases=medium") {
      std::cerr << "expected --cases=small or --cases=medium, not " << argument << '\n';
      return 2;
    }
    keel::test::largest_size = argument.ends_with("small") ? Size::small : Size::medium;
  }
  return RUN_ALL_TESTS();
}
