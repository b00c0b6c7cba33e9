#include "verify/kernels/diagnosis.h"

#include <fmt/format.h>

#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "base/json.h"
#include "base/units.h"

namespace keel::verify {
namespace {

// Of those that the backend or the model's plan has.
std::set<std::string> unchecked_ops(const Diagnosis& diagnosis) {
  std::set<std::string> names;
  for (const ops::Plan::Entry& entry : diagnosis.plan) names.insert(entry.op);
  for (const KernelResult& result : diagnosis.kernels) names.insert(result.op);
  for (const KernelResult& result : diagnosis.kernels) {
    if (result.cases > 0) names.erase(result.op);
  }
  return names;
}

std::string format_devices(const Diagnosis& diagnosis) {
  std::string text = "Devices\n";
  for (const auto& [flag, description, memory] : diagnosis.devices) {
    text += fmt::format("  {:7}  {}", flag,
                        flag == "cpu" ? fmt::format("{} threads", diagnosis.threads) : description);
    if (memory) {
      text += fmt::format(", {} free of {}", format_bytes(memory->available),
                          format_bytes(memory->total));
    }
    text += '\n';
  }
  text += fmt::format("\nCeilings of {}\n", diagnosis.device);
  for (const auto& [name, rate, unit, kernel] : diagnosis.ceilings) {
    text += fmt::format("  {:17}  {:9.1f} {:7}  {}\n", name, rate, unit, kernel);
  }
  return text;
}

std::string format_kernels(const Diagnosis& diagnosis) {
  std::string text = "\nKernels against their twins\n";
  text += fmt::format("  {:17}  {:13}  cases  error, of the limit\n", "op", "kernel");
  std::map<std::string, std::vector<std::string>> ops_by_excuse;
  for (const auto& [op, kernel, cases, worst, fault, objection] : diagnosis.kernels) {
    if (cases == 0) {
      ops_by_excuse[kernel.empty() ? objection : fmt::format("{} ({})", kernel, objection)]
          .push_back(op);
    } else {
      text += fmt::format("  {:17}  {:13}  {:5}  {}\n", op, kernel, cases,
                          fault.empty() ? fmt::format("{:.0f}%", 100 * worst) : "FAILED: " + fault);
    }
  }
  text += "\nNot checked\n";
  for (const auto& [excuse, names] : ops_by_excuse) {
    text += fmt::format("  {}: {}\n", excuse, fmt::join(names, ", "));
  }
  const std::set<std::string> names = unchecked_ops(diagnosis);
  return text + fmt::format("  ops with no kernel checked: {}\n",
                            names.empty() ? "none" : fmt::to_string(fmt::join(names, ", ")));
}

std::string format_plan(const Diagnosis& diagnosis) {
  std::string text = diagnosis.plan.empty() ? "" : "\nKernel plan\n";
  for (const ops::Plan::Entry& entry : diagnosis.plan) {
    text += fmt::format(
        "  {:17}  {:44}  {}\n", entry.op, entry.spec,
        entry.prompt_kernel == entry.decode_kernel
            ? entry.prompt_kernel
            : fmt::format("{} (prompt), {} (decode)", entry.prompt_kernel, entry.decode_kernel));
  }
  return text;
}

Json json_for(const KernelResult& result) {
  const bool checked = result.cases > 0;
  return {{"op", result.op},
          {"kernel", result.kernel},
          {"verdict", !checked               ? "skipped"
                      : result.fault.empty() ? "passed"
                                             : "failed"},
          {"detail", checked ? result.fault : result.objection},
          {"cases", result.cases},
          {"share_of_limit", result.worst}};
}

}  // namespace

std::string format_table(const Diagnosis& diagnosis) {
  return format_devices(diagnosis) + format_kernels(diagnosis) + format_plan(diagnosis);
}

std::string format_json(const Diagnosis& diagnosis) {
  Json json{{"device", diagnosis.device}, {"threads", diagnosis.threads}};
  for (const char* list : {"devices", "ceilings", "kernels", "plan"}) json[list] = Json::array();
  for (const auto& [flag, description, memory] : diagnosis.devices) {
    Json device{{"device", flag}, {memory ? "name" : "error", description}};
    if (memory) device.update({{"free_bytes", memory->available}, {"total_bytes", memory->total}});
    json["devices"].push_back(std::move(device));
  }
  for (const auto& [name, rate, unit, kernel] : diagnosis.ceilings) {
    json["ceilings"].push_back(
        {{"name", name}, {"rate", rate}, {"unit", unit}, {"kernel", kernel}});
  }
  for (const KernelResult& result : diagnosis.kernels) json["kernels"].push_back(json_for(result));
  json["unchecked_ops"] = unchecked_ops(diagnosis);
  for (const ops::Plan::Entry& entry : diagnosis.plan) {
    json["plan"].push_back({{"op", entry.op},
                            {"spec", entry.spec},
                            {"prompt_kernel", entry.prompt_kernel},
                            {"decode_kernel", entry.decode_kernel},
                            {"skipped", entry.skipped}});
  }
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace keel::verify
