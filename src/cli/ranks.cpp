#include "cli/ranks.h"

#include <unistd.h>

#include <cstdlib>

#include "base/log.h"
#include "cli/planned_device.h"
#include "engine/leader.h"
#include "runtime/message.h"

namespace keel::cli {
namespace {

struct Settled {
  RankLayout layout;
  bool on_host;
  int max_rows;
  int max_picture_tokens;
  PictureLimits pictures;
};

void run_follower(LoadOptions options) {
  Links& links = *options.links;
  const auto settled = Message::receive(links, 0).take<Settled>();
  if (settled.on_host) options.device = "cpu";
  options.max_rows = settled.max_rows;
  options.weights.max_picture_tokens = settled.max_picture_tokens;
  std::optional<PlannedDevice> device;
  LoadedModel model;
  LoadedPictureModel painter;
  const auto report_failure_of = [&](FunctionRef<void()> work) {
    try {
      work();
    } catch (const Error& error) {
      report_failure_to_load(links, error.what());
      throw RankLost(0);  // which is about to be true
    }
  };
  report_failure_of([&] {
    require(settled.layout == options.ranks,
            "its flags divide the model in another way than rank 0's");
    device.emplace(options);
    require(device->device().is_host() == settled.on_host, "it has no GPU, and rank 0 has one");
  });
  report_success(links);
  options.weights.ranks = &device->join_ranks(options);
  report_failure_of([&] {
    const auto checkpoint = open_checkpoint(options.fetch_model(), options.format);
    options.weights.host = device->host_help(options);
    options.weights.links = &links;
    if (checkpoint->is_pipeline()) {
      painter = load_picture_model(*checkpoint, device->plan(), options.weights, settled.pictures);
    } else {
      model = load_model(*checkpoint, device->plan(), options.weights);
    }
  });
  if (painter.model) {
    report_success(links);
    painter.model->follow();
  } else {
    follow(*model.decoder, device->plan(), options.engine, links);
  }
  links.close();
}

[[noreturn]] void become_follower(const LoadOptions& options) {
  log::set_level(log::Level::warning);
  try {
    run_follower(options);
    std::_Exit(EXIT_SUCCESS);
  } catch (const RankLost&) {
    // Rank 0 says what went wrong, and ends this process. To end first would hide the cause.
    while (true) ::pause();
  } catch (const std::exception& error) {
    log::error("rank {}: {}", options.links->place().rank, error.what());
  }
  std::_Exit(EXIT_FAILURE);
}

}  // namespace

void start_ranks(LoadOptions& options) {
  const int ranks = options.ranks.ranks();
  if (ranks == 1 || options.model.empty()) return;
  const char* flags = options.ranks.sequence_shares == ranks
                          ? "--sequence-parallel-size"
                          : "--tensor-parallel-size times --pipeline-parallel-size";
  require(ranks <= kMostRanks, "{} is {}, but the limit is {}", flags, ranks, kMostRanks);
  require(options.adapters.empty(), "--lora-modules does not work with several ranks");
  options.links = join_mpi_ranks();
  if (!options.links) options.links = fork_ranks(ranks);
  const Links::Place place = options.links->place();
  require(place.ranks == ranks, "mpirun started {} processes, but {} is {}", place.ranks, flags,
          ranks);
  if (place.rank > 0) become_follower(options);
}

void release_followers(const LoadOptions& options, const ModelOptions& weights,
                       const ops::Plan& plan, const PictureLimits& pictures) {
  const Settled settled{options.ranks, plan.backend().device().is_host(), plan.max_rows(),
                        weights.max_picture_tokens, pictures};
  Message().put(settled).send(*options.links);
  for (int rank = 1; rank < options.ranks.ranks(); ++rank) receive_report(*options.links, rank);
}

}  // namespace keel::cli
