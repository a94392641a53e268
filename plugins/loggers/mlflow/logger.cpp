#include <array>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <utility>

#include <levin/core/messages.h>
#include <levin/data/image.h>
#include <levin/plugin.h>

#include "run_key.h"
#include "uploader.h"

namespace mlflow {
namespace {

using levin::Run;
using levin::Stage;

Seconds read_seconds(const levin::Options& options, std::string_view key,
                     double fallback) {
  constexpr levin::Range kUpToADay{
      .low = 0, .high = 86400, .excludes_low = true};
  return Seconds(options.get(key, fallback, kUpToADay));
}

std::string read_experiment(const levin::Options& options) {
  const char* variable = std::getenv("MLFLOW_EXPERIMENT_NAME");
  const bool is_set = variable != nullptr && *variable != '\0';
  auto name = options.find<std::string>("experiment_name")
                  .value_or(is_set ? variable : "levin");
  if (name.empty()) {
    options["experiment_name"].fail("is empty, expected a name");
  }
  return name;
}

Pairs read_tags(const levin::Options& object) {
  constexpr size_t kLongestTag = 8000;
  Pairs tags;
  for (const std::string& key : object.keys()) {
    tags[accepted_name(key)] =
        first_bytes(object.get<std::string>(key), kLongestTag);
  }
  return tags;
}

/// Levin encodes a PNG only into a file.
std::string png_of(const at::Tensor& image, const std::filesystem::path& in) {
  const auto path = in / ".mlflow.png";
  levin::write_png(path, image);
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  std::filesystem::remove(path);
  return std::move(bytes).str();
}

/// A fit and the evaluations after it each have a logger, and share a warning.
bool is_first_warning_for(const std::string& run_and_server) {
  struct Warned {
    std::mutex mutex;
    std::set<std::string> runs;
  };
  static auto* const warned = new Warned;  // it outlives a static Stepper
  const std::scoped_lock lock(warned->mutex);
  return warned->runs.insert(run_and_server).second;
}

class MlflowLogger final : public levin::Logger {
 public:
  static constexpr std::string_view name() { return "mlflow"; }
  static constexpr std::string_view help() {
    return "Sends values, the config, texts and images to an MLflow server.";
  }

  static levin::OptionTable option_table() {
    return {
        {"tracking_uri", "string", "",
         "The server's address. The default is MLFLOW_TRACKING_URI."},
        {"experiment_name", "string", "",
         "It is created if need be. The default is MLFLOW_EXPERIMENT_NAME, or "
         "else levin."},
        {"run_name", "string", "", "Without it, the server makes one up."},
        {"tags", "object", "", "The run's tags, each a string."},
        {"queue_size", "integer", "100000",
         "How many values may wait for the server. Then the oldest give way."},
        {"request_timeout", "number", "60",
         "Seconds after which a request is given up and tried again."},
        {"shutdown_timeout", "number", "10",
         "Seconds that the end of a run waits for the server."}};
  }

  explicit MlflowLogger(const levin::Options& options)
      : tracking_uri_(read_tracking_uri(options)),
        info_{.experiment = read_experiment(options),
              .name = options.find<std::string>("run_name").value_or(""),
              .tags = read_tags(options["tags"])},
        limits_{
            .queue_size = options.get<size_t>("queue_size", 100'000,
                                              levin::Range::at_least(1)),
            .request_timeout = read_seconds(options, "request_timeout", 60),
            .shutdown_timeout = read_seconds(options, "shutdown_timeout", 10)},
        uploader_(std::make_unique<Uploader>(limits_)) {}

  MlflowLogger(const MlflowLogger&) = delete;
  MlflowLogger& operator=(const MlflowLogger&) = delete;

  // A failed run has no teardown, and neither has a Stepper without finish().
  ~MlflowLogger() override {
    has_failed_ |= std::uncaught_exceptions() > exceptions_at_start_;
    try {
      if (is_prepared_ && (has_failed_ || has_waiting_entries())) {
        start();
      }
      finish();
    } catch (const std::exception& error) {
      levin::warn(error.what());
    }
  }

  // A prediction needs a server only if it logs something.
  void setup(Run& run) override {
    if (run.group().rank() == 0 && run.stage() != Stage::kPredict) {
      server_ = find_server(tracking_uri_);
    }
  }

  // The upload starts only with the first batch. Until then, a Stepper may load
  // a checkpoint that says which run this is.
  void on_fit_start(Run& run) override { prepare(run); }
  void on_validation_start(Run& run) override { keep_going(run); }
  void on_test_start(Run& run) override { keep_going(run); }

  // A Stepper may go on after a step that failed.
  void on_train_batch_end(Run& run, const levin::Step& /*step*/,
                          const levin::Batch& /*batch*/) override {
    has_failed_ = false;
    keep_going(run);
  }

  void on_exception(Run& /*run*/, const std::exception& /*error*/) override {
    has_failed_ = true;
  }

  void teardown(Run& run) override {
    has_failed_ = false;
    if (run.stage() != Stage::kPredict || has_waiting_entries()) {
      keep_going(run);
    }
    finish();
  }

  void on_log(Run& run, int64_t step, const levin::Results& row) override {
    const int64_t time = timestamp();
    for (const auto& [name, value] : row) {
      std::string& accepted = accepted_names_[name];
      if (accepted.empty()) {
        accepted = accepted_name(name);
      }
      uploader_->outbox().add(
          Point{.name = accepted, .value = value, .step = step, .time = time});
    }
    keep_going(run);
  }

  void on_log_text(Run& run, int64_t step, std::string_view name,
                   std::string_view text) override {
    add_artifact(run, step, "texts/" + accepted_name(name), ".txt",
                 std::string(text));
  }

  void on_log_image(Run& run, int64_t step, std::string_view name,
                    const at::Tensor& image) override {
    std::string png;
    try {
      png = png_of(image, run.log_dir());
    } catch (const levin::Error& error) {
      uploader_->trouble().report(error.what());
      return;
    }
    add_artifact(run, step, "images/" + accepted_name(name), ".png",
                 std::move(png));
  }

  // With the values that are still waiting, a killed run's curves have no gap.
  void save(levin::StateDict& state) const override {
    if (!info_.key.empty()) {
      state.set_text("key", info_.key);
      state.set_text("unsent",
                     format_points(uploader_->outbox().unsent_points()));
    }
  }

  void load(const levin::StateDict& state) override {
    const std::string key = state.text("key");
    if (!is_run_key(key)) {
      throw levin::Error("the key of its run in the checkpoint is damaged");
    }
    if (key == info_.key && uploader_->is_started()) {
      return;
    }
    finish();
    info_.key = key;
    loaded_points_ = parse_points(state.text("unsent"));
  }

  // Every rank loads the state, but only rank 0 may send it.
  void on_load_checkpoint(Run& run,
                          const levin::StateDict& /*extra*/) override {
    auto points = std::exchange(loaded_points_, std::nullopt);
    if (!points || run.group().rank() != 0 || run.stage() == Stage::kPredict) {
      return;
    }
    uploader_->outbox().forget_points();
    for (Point& point : *points) {
      uploader_->outbox().add(std::move(point));
    }
    is_prepared_ = false;
    prepare(run);
  }

 private:
  /// Takes all that start() needs from the run, which the destructor cannot.
  void prepare(Run& run) {
    if (is_prepared_ || run.group().rank() != 0) {
      return;
    }
    if (server_.uri.empty()) {
      server_ = find_server(tracking_uri_);
    }
    info_.key = choose_run_key(run.log_dir(), info_.key);
    info_.params = params_of(run.config());
    info_.start_time = timestamp();
    info_.is_fit = run.stage() == Stage::kFit;
    is_prepared_ = true;
  }

  void start() {
    if (!uploader_->is_started()) {
      uploader_->start(server_, info_);
    }
  }

  /// Starts the upload if need be, and passes on what has gone wrong with it.
  void keep_going(Run& run) {
    if (run.group().rank() != 0) {
      return;
    }
    prepare(run);
    start();
    if (!has_told_ && !problem().empty()) {
      tell(problem() + ". The run goes on, but MLflow may miss some of it");
    }
  }

  void finish() {
    if (!uploader_->is_started()) {
      return;
    }
    uploader_->finish(has_failed_ ? "FAILED" : "FINISHED");

    const Amount missing = uploader_->outbox().missing();
    const bool is_complete = missing.points == 0 && missing.artifacts == 0;
    const std::string count = std::to_string(missing.points) + " values and " +
                              std::to_string(missing.artifacts) +
                              " files did not arrive";
    if (!has_told_ && !problem().empty()) {
      tell(is_complete ? problem() : problem() + ". " + count);
    } else if (!is_complete) {
      tell(count);
    }
    uploader_ = std::make_unique<Uploader>(limits_);
  }

  bool has_waiting_entries() const {
    const Amount waiting = uploader_->outbox().waiting();
    return waiting.points > 0 || waiting.artifacts > 0;
  }

  std::string problem() const {
    std::string problem = uploader_->trouble().problem();
    return problem.empty() && uploader_->outbox().has_overflowed()
               ? "the server does not keep up, and the queue is full"
               : problem;
  }

  /// There is one warning for a run. Whatever follows it is a notice.
  void tell(const std::string& problem) {
    has_told_ = true;
    const std::string message = "mlflow: " + server_.uri + ": " + problem;
    if (is_first_warning_for(info_.key + server_.uri)) {
      levin::warn(message);
    } else {
      levin::notice(message);
    }
  }

  /// Further files of one name and step are numbered, so that none is replaced.
  void add_artifact(Run& run, int64_t step, const std::string& folder,
                    std::string_view extension, std::string bytes) {
    constexpr std::array kStages = {"fit", "validate", "test", "predict"};
    if (std::exchange(artifact_step_, step) != step) {
      files_in_step_.clear();
    }
    const int earlier = files_in_step_[folder]++;

    // MLflow sorts files by name, so the steps have leading zeros.
    std::string digits = std::to_string(step);
    digits.insert(0, 8 - std::min<size_t>(digits.size(), 8), '0');
    uploader_->outbox().add(Artifact{
        .path = folder + "/" + kStages.at(static_cast<size_t>(run.stage())) +
                "_" + digits +
                (earlier == 0 ? "" : "_" + std::to_string(earlier)) +
                std::string(extension),
        .bytes = std::move(bytes)});

    if (run.stage() == Stage::kPredict) {
      keep_going(run);
    }
  }

  std::optional<std::string> tracking_uri_;
  RunInfo info_;
  Limits limits_;
  Server server_;
  std::unique_ptr<Uploader> uploader_;
  std::optional<std::vector<Point>> loaded_points_;

  bool is_prepared_ = false;
  bool has_failed_ = false;
  bool has_told_ = false;
  int exceptions_at_start_ = std::uncaught_exceptions();

  std::map<std::string, std::string> accepted_names_;
  int64_t artifact_step_ = 0;
  std::map<std::string, int> files_in_step_;
};

}  // namespace
}  // namespace mlflow

using mlflow::MlflowLogger;
LEVIN_PLUGIN(MlflowLogger)
