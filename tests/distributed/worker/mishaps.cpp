#include <csignal>
#include <fstream>
#include <thread>

#include <unistd.h>

#include "scenarios.h"

namespace worker {
namespace {

/// Each entry is {"rank", "step", "what"}.
class Mishaps : public levin::Callback {
 public:
  explicit Mishaps(const Options& list) : list_(list.items()) {}

  void on_train_batch_end(levin::Run& run, const Step&, const Batch&) override {
    for (const Options& entry : list_) {
      if (entry.get<int>("rank") == run.group().rank() &&
          entry.get<int64_t>("step") == run.global_step()) {
        suffer(entry.get<std::string>("what"), run);
      }
    }
  }

 private:
  static void suffer(const std::string& what, levin::Run& run) {
    if (what == "throw") {
      throw std::runtime_error("the sensor is on fire");
    }
    if (what == "stop") {
      run.request_stop();
    } else if (what == "kill" || what == "term") {
      std::raise(what == "kill" ? SIGKILL : SIGTERM);
    } else {
      std::ofstream("asleep." + std::to_string(run.group().rank()))
          << ::getpid() << '\n';
      std::this_thread::sleep_for(
          std::chrono::seconds(what == "nap" ? 1 : 600));
    }
  }

  std::vector<Options> list_;
};

}  // namespace

std::shared_ptr<levin::Callback> make_mishaps(const Options& list) {
  return std::make_shared<Mishaps>(list);
}

}  // namespace worker
