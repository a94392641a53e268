// Jobs with large files or many names, each at one and at ten times its size.
#include <filesystem>

#include <sys/resource.h>

#include "cost.h"

namespace bench {
namespace {

namespace fs = std::filesystem;

const fs::path kJob = "job";
const fs::path kRun = kJob / "version_0";
const fs::path kLast = kRun / "checkpoints/last.ckpt";

/// Its loss is the sum of its weights, and it can log a new name now and then.
class Weights : public levin::Module {
 public:
  Weights(int64_t tensors, int64_t length) {
    for (int64_t i = 0; i < tensors; ++i) {
      register_parameter(fmt::format("w{}", i), torch::zeros({length}));
    }
  }

  levin::Step training_step(const levin::Batch& batch) override {
    if (logs_new_names) {
      log(fmt::format("name{}", run().global_step() / 20), 1.0);
    }
    torch::Tensor loss = torch::zeros({});
    for (const torch::Tensor& weight : parameters()) {
      loss = loss + weight.sum();
    }
    return {.loss = loss, .output = batch["x"]};
  }

  bool logs_new_names = false;
};

levin::Options config_with(std::string_view more = "{}") {
  return logged_epoch()
      .with("trainer.default_root_dir", kJob.string())
      .merged(levin::Options::parse(R"({"trainer": {"resume": "auto",
          "enable_checkpointing": true, "log_every_n_steps": 1}})"))
      .merged(levin::Options::parse(more));
}

void fit(Weights& model, const levin::Options& config, int64_t epochs,
         int64_t batches = 1) {
  levin::Trainer(config.with("trainer.max_epochs", std::to_string(epochs)))
      .fit(model, levin::TensorLoader(random_samples({batches, 1}),
                                      {.batch_size = 1}));
}

double megabytes_in(const fs::path& path) {
  double bytes = 0;
  for (const auto& entry : fs::recursive_directory_iterator(path)) {
    bytes +=
        entry.is_regular_file() ? static_cast<double>(entry.file_size()) : 0;
  }
  return bytes / (1 << 20);
}

void show(const std::string& job, const Cost& cost,
          const std::string& more = "") {
  fmt::print("  {:52}{:7.2f} s {:7.0f} MB{}\n", job, cost.seconds,
             cost.peak_megabytes, more.empty() ? "" : "   " + more);
}

void show_with_files(const std::string& job, const Cost& cost) {
  show(job, cost, fmt::format("{:.1f} MB of files", megabytes_in(kJob)));
}

/// Runs the levin command. Its memory includes LibTorch's own.
Cost cost_of_tool(const std::string& arguments) {
  const std::string command =
      fmt::format("'{}' {} >/dev/null & ", LEVIN_TOOL, arguments) +
      "while grep VmHWM /proc/$!/status >>peak 2>/dev/null; do sleep 0.02; "
      "done; "
      "wait $!";
  fs::remove("peak");
  const double seconds = seconds_of([&] {
    // NOLINTNEXTLINE(bugprone-command-processor): the command is fixed
    if (std::system(command.c_str()) != 0) {
      throw levin::Error("levin " + arguments + " failed");
    }
  });

  std::ifstream peaks("peak");
  double kilobytes = 0;
  for (std::string label, unit; peaks >> label >> kilobytes >> unit;) {
  }
  return {seconds, kilobytes / 1024};
}

void large_checkpoint(int64_t scale) {
  const int64_t length = scale * 83'000;
  const auto fit_for = [&](int64_t epochs) {
    Weights model(100, length);
    fit(model, config_with(), epochs);
  };
  const Cost fresh = cost_of([&] { fit_for(1); });
  const auto size =
      fmt::format("a checkpoint of {} MB", fs::file_size(kLast) >> 20);
  show("a fresh fit that writes " + size, fresh);
  show("a resume from it", cost_of([&] { fit_for(2); }));

  Weights model(100, length);
  show("load_weights from it",
       cost_of([&] { levin::load_weights(model, kLast); }));
  show("levin inspect on it", cost_of_tool("inspect " + kLast.string()));
}

void all_checkpoints_kept(int64_t scale) {
  Weights model(1, 1);
  const auto config = config_with(R"({"callbacks": [
      {"name": "model_checkpoint", "options": {"save_top_k": -1}}]})");
  show_with_files(fmt::format("save_top_k -1, {} epochs", 200 * scale),
                  cost_of([&] { fit(model, config, 200 * scale); }));
}

void new_names(int64_t scale) {
  Weights model(1, 1);
  model.logs_new_names = true;
  show_with_files(fmt::format("a new name every 20 of {} steps", 1000 * scale),
                  cost_of([&] { fit(model, config_with(), 1, 1000 * scale); }));
}

void long_log(int64_t scale) {
  Weights model(1, 1);
  const auto config = config_with(R"({"trainer": {"logger": "csv"}})");
  const int64_t rows = 100'000 * scale;
  fit(model, config, 1, rows);
  show_with_files(fmt::format("a resume with a log of {} rows", rows),
                  cost_of([&] { fit(model, config, 2); }));

  const Cost plot = cost_of_tool("plot " + kRun.string());
  show("levin plot on it", plot,
       fmt::format("{} kB of SVG", fs::file_size(kRun / "curves.svg") >> 10));
}

// bench.py gives the same file to pandas afterwards.
void wide_table(int64_t scale) {
  const fs::path path = fmt::format("pixels-{}.csv", 6000 * scale);
  std::ofstream file(path);
  for (int64_t row = 0; row < 6000 * scale; ++row) {
    const auto pixels =
        torch::randint(256, {784}) * (torch::rand({784}) < 0.35);
    file << fmt::format(
        "{}\n",
        fmt::join(std::span(pixels.const_data_ptr<int64_t>(), 784), ","));
  }
  file.close();
  show(fmt::format("read_csv of {} x 784 numbers, {} MB", 6000 * scale,
                   fs::file_size(path) >> 20),
       cost_of([&] {
         levin::read_csv(path, {.header = false}).numbers_except({});
       }));
}

void many_classes(int64_t scale) {
  const int64_t classes = scale == 1 ? 316 : 1000;  // ten times the cells
  Weights model(1, 1);
  const levin::TensorLoader data(random_samples({1000, classes}),
                                 {.batch_size = 100});
  levin::Trainer trainer(
      config_with(R"({"metrics": [{"name": "confusion_matrix"}]})"));
  show_with_files(fmt::format("confusion_matrix of {} classes", classes),
                  cost_of([&] { trainer.fit(model, data); }));
}

void show_error(const std::string& job, const std::function<void()>& work) {
  std::string message;
  const Cost cost = cost_of([&] {
    try {
      work();
    } catch (const levin::Error& error) {
      message = error.what();
    }
  });
  show(job, cost, fmt::format("an error of {} characters", message.size()));
}

void many_mismatches(int64_t scale) {
  levin::save_weights(Weights(2000 * scale, 1), kJob / "weights");
  Weights model(2000 * scale, 2);
  show_error(fmt::format("a mismatch in {} tensors", 2000 * scale),
             [&] { levin::load_weights(model, kJob / "weights"); });
}

// The file is one hole, and a limit stands in for a small memory.
void huge_array(int64_t scale) {
  const int64_t bytes = scale << 36;
  const std::string header = fmt::format(
      "{:117}\n",
      fmt::format(
          "{{'descr': '|u1', 'fortran_order': False, 'shape': ({},), }}",
          bytes));
  std::ofstream(kJob / "huge.npy")
      << std::string("\x93NUMPY\x01\x00\x76\x00", 10) << header;
  fs::resize_file(kJob / "huge.npy", 128 + bytes);

  rlimit before{};
  ::getrlimit(RLIMIT_AS, &before);
  const rlimit limit{.rlim_cur = static_cast<rlim_t>(bytes),
                     .rlim_max = before.rlim_max};
  ::setrlimit(RLIMIT_AS, &limit);
  show_error(fmt::format("a .npy of {} GB", bytes >> 30),
             [] { levin::read_npy(kJob / "huge.npy"); });
  ::setrlimit(RLIMIT_AS, &before);
}

}  // namespace

void show_large_jobs() {
  for (const auto job :
       {large_checkpoint, all_checkpoints_kept, new_names, long_log,
        many_classes, many_mismatches, huge_array, wide_table}) {
    for (const int64_t scale : {1, 10}) {
      fs::create_directory(kJob);
      job(scale);
      fs::remove_all(kJob);
    }
  }
}

}  // namespace bench
