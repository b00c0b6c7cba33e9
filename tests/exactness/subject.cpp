#include "exactness/subject.h"

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "base/error.h"
#include "checkpoint/checkpoint.h"

namespace keel::test {
namespace {

std::unique_ptr<Checkpoint> open_dummy(const Subject& subject) {
  std::string folder = std::filesystem::temp_directory_path() / "keel-exactness-XXXXXX";
  require(::mkdtemp(folder.data()) != nullptr, "cannot create {}", folder);
  std::ofstream(folder + "/config.json") << subject.config;
  if (subject.sources == Sources::sound) {
    std::ofstream(folder + "/generation_config.json") << R"({"alignment_heads": [[1, 0], [0, 0]]})";
  }
  std::unique_ptr<Checkpoint> checkpoint = open_checkpoint(folder, LoadFormat::dummy);
  std::filesystem::remove_all(folder);
  return checkpoint;
}

}  // namespace

bool is_present(Target target) {
  ThreadPool pool(1);
  return open_target(target, pool) != nullptr;
}

LoadedSubject::LoadedSubject(const Subject& subject, int threads, int max_rows)
    : pool(threads), backend(open_target(subject.target, pool)), plan(*backend, max_rows) {
  subject.tamper(*backend);
  ModelOptions options = subject.options;
  options.host.threads = &pool;
  if (options.host.expert_layers > 0) {
    host = open_target(Target::cpu, pool);
    options.host.plan = &host_plan.emplace(*host, max_rows);
  }
  decoder = load_model(*open_dummy(subject), plan, options).decoder;
}

}  // namespace keel::test
