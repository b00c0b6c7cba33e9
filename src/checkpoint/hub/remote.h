#pragma once

#include <memory>
#include <optional>
#include <string>

#include "checkpoint/hub/http.h"
#include "checkpoint/hub/listing.h"

namespace keel::hub {

// One model on the hub. Every request is retried while the failure may pass.
class RemoteRepo {
 public:
  RemoteRepo(std::unique_ptr<HttpClient> http, std::string model);

  struct Revision {
    std::string commit;
    Listing listing;
  };

  Revision list_main();

  // Hands over each byte from `from` to the file's end, once and in order.
  void download(const std::string& commit, const std::string& name, std::uint64_t from,
                std::uint64_t size, BodySink sink);

 private:
  struct Attempt {
    HttpResponse response;
    bool progressed = false;
  };
  struct Page {
    std::string body;
    std::string next_url;
  };

  Revision list(const std::string& commit);
  std::string commit_of_files();
  HttpRequest request_for(std::string url, std::uint64_t from) const;
  HttpResponse persist(std::string_view what, FunctionRef<Attempt()> attempt);
  Page get_page(const std::string& url);
  [[noreturn]] void explain(std::string_view what, const HttpResponse& response) const;

  std::unique_ptr<HttpClient> http_;
  std::string model_;
  std::string endpoint_;
  std::optional<std::string> token_;
  bool reached_ = false;
};

}  // namespace keel::hub
