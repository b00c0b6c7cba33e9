#pragma once

#include <memory>
#include <vector>

#include "text/reply/syntax.h"

namespace keel::reply {

// Reads what follows the marker that opens a call, a byte at a time.
class CallReader {
 public:
  enum class Verdict { undecided, calls, text };

  virtual ~CallReader() = default;
  // Not to be called again once it has decided.
  virtual Verdict take(char byte) = 0;

  std::vector<ToolCall> calls;
};

// `tools` must outlive the reader. A call to any other is text.
std::unique_ptr<CallReader> read_json_call(CallSyntax syntax, const std::vector<Tool>& tools);
std::unique_ptr<CallReader> read_xml_call(const std::vector<Tool>& tools);
std::unique_ptr<CallReader> read_dsml_call(const std::vector<Tool>& tools);

}  // namespace keel::reply
