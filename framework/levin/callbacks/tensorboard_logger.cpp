#include <chrono>

#include <fmt/format.h>

#include <levin/callbacks/builtin.h>
#include <levin/io/tf_event.h>
#include <levin/support/file.h>

namespace levin::detail {
namespace {

class TensorBoardLogger final : public Logger {
 public:
  static constexpr std::string_view name() { return "tensorboard"; }
  static constexpr std::string_view help() {
    return "Writes an event file for TensorBoard in the run's folder.";
  }

  void on_train_start(Run& run) override {
    if (run.group().rank() == 0) {
      write(run, "");
    }
  }

  void on_log(Run& run, int64_t step, const Results& row) override {
    write(run, scalars_record(step, row));
  }

  void on_log_image(Run& run, int64_t step, std::string_view name,
                    const at::Tensor& image) override {
    write(run, image_record(step, name, image));
  }

  void on_log_histogram(Run& run, int64_t step, std::string_view name,
                        const at::Tensor& values) override {
    write(run, histogram_record(step, name, values));
  }

  void on_log_text(Run& run, int64_t step, std::string_view name,
                   std::string_view text) override {
    write(run, text_record(step, name, text));
  }

  void save(StateDict& state) const override {
    if (file_) {
      file_->sync();
    }
    if (!name_.empty()) {
      state.set_text("file", name_);
      state.set_integer("size", static_cast<int64_t>(size_));
    }
  }

  void load(const StateDict& state) override {
    name_ = fs::path(state.text("file")).filename();
    size_ = static_cast<uint64_t>(state.integer("size"));
    file_.reset();
  }

  // An evaluation of a restored checkpoint must not cut the log back.
  void on_load_checkpoint(Run& run, const StateDict& /*extra*/) override {
    if (run.stage() != Stage::kFit && !file_) {
      name_.clear();
    }
  }

 private:
  void write(Run& run, std::string_view record) {
    // The folder may have been moved or deleted.
    const fs::path folder = run.log_dir();
    try {
      if (!file_ || !file_->is_at(folder / name_)) {
        open(folder, run.config());
      }
      file_->write(record);
      size_ += record.size();
    } catch (const WriteError&) {
      file_.reset();  // it may end in half a record
      throw;
    }
  }

  void open(const fs::path& folder, const Options& config) {
    // A resumed fit appends to its old event file, after truncating it to the
    // size that it had at the checkpoint.
    constexpr std::string_view kPrefix = "events.out.tfevents.";
    const bool continues_file = name_.starts_with(kPrefix) &&
                                fs::is_regular_file(folder / name_) &&
                                fs::file_size(folder / name_) >= size_;
    if (continues_file) {
      fs::resize_file(folder / name_, size_);
    } else {
      const auto now = std::chrono::system_clock::now().time_since_epoch() /
                       std::chrono::microseconds(1);
      name_ = fmt::format("{}{}.{:06}.levin", kPrefix, now / 1'000'000,
                          now % 1'000'000);
    }

    file_ = std::make_unique<File>(folder / name_, File::Mode::kAppend);
    if (!continues_file) {
      size_ = UINT64_MAX;  // without its first records, it cannot be continued
      file_->write(file_version_record() + hyperparameters_record(config));
      size_ = file_->size();
    }
  }

  std::unique_ptr<File> file_;
  std::string name_;
  uint64_t size_ = 0;  // of its whole records
};

}  // namespace

void add_tensorboard_logger(Registry& registry) {
  registry.add<TensorBoardLogger>();
}

}  // namespace levin::detail
