#include <csignal>
#include <fstream>
#include <thread>

#include <unistd.h>

#include "scenarios.h"

namespace worker {
namespace {

/// Each entry is {"rank", "step", "what"}, and may have a "when".
class Mishaps : public levin::Callback {
 public:
  explicit Mishaps(const Options& list) : list_(list.items()) {}

  void on_train_batch_end(levin::Run& run, const Step&, const Batch&) override {
    reach("after the batch", run);
  }

  void on_before_backward(levin::Run& run, const Tensor&) override {
    reach("before backward", run);
  }

  void on_save_checkpoint(levin::Run& run, StateDict&) override {
    reach("in a save", run);
  }

 private:
  void reach(const std::string& point, levin::Run& run) const {
    for (const Options& entry : list_) {
      if (entry.get("when", "after the batch") == point &&
          entry.get<int>("rank") == run.group().rank() &&
          entry.get<int64_t>("step") == run.global_step()) {
        suffer(entry.get<std::string>("what"), run);
      }
    }
  }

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
  // A hook in the middle of a step would split every other test's replays.
  return list.has_value() ? std::make_shared<Mishaps>(list)
                          : std::make_shared<levin::Callback>();
}

}  // namespace worker
