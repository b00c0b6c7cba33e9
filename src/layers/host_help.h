#pragma once

namespace keel {

class ThreadPool;

namespace ops {
class Plan;
}

// What the host may do for a model on another device. Both must outlive the model.
struct HostHelp {
  ThreadPool* threads = nullptr;  // to look up tables that stay in files
  ops::Plan* plan = nullptr;      // on the CPU, for as many rows
  int expert_layers = 0;          // the first so many keep their experts there
};

}  // namespace keel
