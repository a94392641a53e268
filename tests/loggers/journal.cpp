// The logger that docs/logging.md shows.
#include <fstream>
#include <iomanip>
#include <utility>

#include <levin/core/messages.h>
#include <levin/plugin.h>

class Journal : public levin::Logger {
 public:
  static constexpr std::string_view name() { return "journal"; }

  explicit Journal(const levin::Options& options)
      : filename_(options.get("filename", "journal.txt")) {}

  void on_log(levin::Run& run, int64_t step,
              const levin::Results& row) override {
    for (const auto& [name, value] : row) {
      write(run, step, name, value);
    }
  }

  void on_log_text(levin::Run& run, int64_t step, std::string_view name,
                   std::string_view text) override {
    write(run, step, name, std::quoted(text));
  }

 private:
  void write(levin::Run& run, int64_t step, std::string_view name,
             const auto& value) {
    std::ofstream file(run.log_dir() / filename_, std::ios::app);
    file << step << ' ' << std::quoted(name) << ' ' << value << std::endl;
    if (!file && !std::exchange(has_warned_, true)) {
      levin::warn(filename_ + ": cannot be written");
    }
  }

  std::string filename_;
  bool has_warned_ = false;
};

LEVIN_PLUGIN(Journal)
