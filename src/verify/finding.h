#pragma once

#include <map>
#include <string>

namespace keel::verify {

// From best to worst.
enum class Verdict { passed, skipped, failed };

struct Finding {
  Verdict verdict = Verdict::failed;
  std::string detail;
  std::map<std::string, double> figures;
};

inline Verdict passed_if(bool condition) { return condition ? Verdict::passed : Verdict::failed; }

}  // namespace keel::verify
