#include <fstream>
#include <iomanip>

#include <levin/plugin.h>

namespace {

/// Writes each logged value as a line of a file in the run's folder. To take
/// more, override on_log_image(), on_log_histogram() and on_log_text().
class MyPlugin final : public levin::Logger {
 public:
  static constexpr std::string_view name() { return "my_plugin"; }

  explicit MyPlugin(const levin::Options& options)
      : file_(options.get("file", "my_plugin.txt")) {}

  void on_log(levin::Run& run, int64_t step,
              const levin::Results& row) override {
    std::ofstream file(run.log_dir() / file_, std::ios::app);
    for (const auto& [name, value] : row) {
      file << step << ' ' << std::quoted(name) << ' ' << value << '\n';
    }
    if (!file.flush()) {
      throw levin::Error("cannot write to " + file_);
    }
  }

 private:
  std::string file_;
};

}  // namespace

LEVIN_PLUGIN(MyPlugin)
