#include <c10/core/DeviceGuard.h>
#include <c10/util/ScopeExit.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <levin/app/assembly.h>
#include <levin/app/trainer.h>
#include <levin/runtime/signals.h>
#include <levin/support/modules.h>
#include <levin/train/checkpoint/checkpointer.h>
#include <levin/train/checkpoint/resume_point.h>
#include <levin/train/loop/fit_loop.h>
#include <levin/train/weights.h>

namespace levin {
namespace {

namespace fs = std::filesystem;
using detail::RunState;

Loaders references_to(const std::vector<std::unique_ptr<Loader>>& loaders) {
  Loaders references;
  for (const auto& loader : loaders) {
    if (loader) {
      references.emplace_back(*loader);
    }
  }
  return references;
}

const Loader& required(const std::unique_ptr<Loader>& loader,
                       std::string_view method) {
  if (!loader) {
    throw Error(fmt::format("the data module does not override {}", method));
  }
  return *loader;
}

/// Runs `body` between a data module's setup and teardown.
template <typename Body>
auto with_data(DataModule& data, Stage stage, const Body& body) {
  data.setup(stage);
  auto result = body();
  data.teardown(stage);
  return result;
}

}  // namespace

struct Trainer::Data {
  detail::Environment environment;
  std::vector<std::shared_ptr<Callback>> callbacks{};

  // What the latest fit or restore leaves for the evaluations after it.
  std::optional<fs::path> folder{};
  std::optional<fs::path> best_checkpoint{};
  detail::Progress progress{};
  StateDict restored{};
  int stop_signal = 0;

  /// What all four calls do around their loop. `prepare` runs before the run's
  /// folder is opened, and so before anything is written.
  void run(Trainable& model, Stage stage,
           const std::function<void(RunState&)>& prepare,
           const std::function<void(RunState&)>& loop) {
    const detail::ProcessSettingsGuard process(environment.settings.process);
    const c10::DeviceGuard device(environment.placement.device);
    detail::Tuning tuning(environment.settings.tuning);
    const detail::Tuning::Scope tuned(tuning);

    RunState run(environment, model, stage,
                 stage == Stage::kFit ? std::nullopt : folder);
    const RunState::Attachment attachment(run);
    const auto remember_folder =
        c10::make_scope_exit([&] { folder = run.folder.path(); });

    detail::reporting_failure(run, [&] {
      detail::compare_ranks(run);
      detail::add_callbacks(run, callbacks);
      prepare(run);
      detail::open_folders(run);
      run.set_up();
      loop(run);
      run.call(&Hooks::teardown);
    });
  }

  /// Runs a loop that is not a fit, from the state that one left.
  void evaluate(Trainable& model, Stage stage,
                const std::function<void(RunState&)>& loop) {
    run(
        model, stage, [&](RunState& run) { run.progress = progress; },
        [&](RunState& run) {
          run.context.set_step(progress.global_step, progress.epoch);
          if (!restored.empty()) {
            run.callbacks.load(restored.under("callbacks/"));
            run.call(&Hooks::on_load_checkpoint, restored.under("extra/"));
          }
          loop(run);
        });
  }

  Results measure(Trainable& model, Stage stage, const Loaders& loaders) {
    const bool is_test = stage == Stage::kTest;
    if (loaders.empty()) {
      throw Error(fmt::format(
          "there is no {} loader. Pass one, or override {} in the data module",
          is_test ? "test" : "validation",
          is_test ? "test_dataloader" : "val_dataloader"));
    }

    const bool is_new_folder = !folder;
    Results results;
    evaluate(model, stage, [&](RunState& run) {
      detail::Evaluation evaluation(
          run, is_test ? detail::kTesting : detail::kValidation, loaders,
          is_test ? run.settings.test_limit : run.settings.val_limit);
      if (is_new_folder) {
        detail::write_config(run);
      }
      results = evaluation.run();
    });
    return results;
  }
};

Trainer::Trainer(const Options& config, const Registry& registry,
                 std::optional<Group> group)
    : data_(std::make_unique<Data>(
          Data{.environment = detail::read_config(config, registry,
                                                  detail::Driver::kTrainer)})) {
  detail::enter(data_->environment, std::move(group));
}

Trainer::Trainer(Trainer&& other) noexcept = default;
Trainer& Trainer::operator=(Trainer&& other) noexcept = default;
Trainer::~Trainer() = default;

void Trainer::add_callback(std::shared_ptr<Callback> callback) {
  if (!callback) {
    throw Error("add_callback: the callback is null");
  }
  data_->callbacks.push_back(std::move(callback));
}

Results Trainer::fit(Trainable& model, const Loader& train,
                     const Loaders& val) {
  std::optional<detail::SignalWatch> signals;
  if (data_->environment.settings.handles_signals) {
    signals.emplace();
  }
  data_->restored = {};

  std::optional<detail::Checkpoint> resume_point;
  Results results;
  data_->run(
      model, Stage::kFit,
      [&](RunState& run) { resume_point = detail::find_resume_point(run); },
      [&](RunState& run) {
        detail::fit(run, train, val, std::exchange(resume_point, std::nullopt));
        run.agree();  // a signal may have come during the last save
        results = run.results();
        data_->progress = run.progress;
        data_->best_checkpoint = run.best_checkpoint;
        data_->stop_signal = run.verdict.signal;
      });
  return results;
}

Results Trainer::fit(Trainable& model, const Loader& train) {
  return fit(model, train, Loaders());
}

Results Trainer::fit(Trainable& model, const Loader& train, const Loader& val) {
  return fit(model, train, Loaders{val});
}

Results Trainer::fit(Trainable& model, DataModule& data) {
  return with_data(data, Stage::kFit, [&] {
    const auto train = data.train_dataloader();
    const auto val = data.val_dataloaders();
    return fit(model, required(train, "train_dataloader"), references_to(val));
  });
}

Results Trainer::validate(Trainable& model, const Loaders& val) {
  return data_->measure(model, Stage::kValidate, val);
}

Results Trainer::validate(Trainable& model, const Loader& val) {
  return validate(model, Loaders{val});
}

Results Trainer::validate(Trainable& model, DataModule& data) {
  return with_data(data, Stage::kValidate, [&] {
    return validate(model, references_to(data.val_dataloaders()));
  });
}

Results Trainer::test(Trainable& model, const Loaders& test) {
  return data_->measure(model, Stage::kTest, test);
}

Results Trainer::test(Trainable& model, const Loader& test) {
  return this->test(model, Loaders{test});
}

Results Trainer::test(Trainable& model, DataModule& data) {
  return with_data(data, Stage::kTest, [&] {
    return test(model, references_to(data.test_dataloaders()));
  });
}

at::Tensor Trainer::predict(Trainable& model, const Loader& loader) {
  at::Tensor outputs;
  data_->evaluate(model, Stage::kPredict, [&](RunState& run) {
    outputs = detail::predict(run, loader);
  });
  return outputs;
}

at::Tensor Trainer::predict(Trainable& model, DataModule& data) {
  return with_data(data, Stage::kPredict, [&] {
    return predict(model,
                   required(data.predict_dataloader(), "predict_dataloader"));
  });
}

void Trainer::restore(Trainable& model,
                      const std::optional<fs::path>& checkpoint) {
  const detail::Environment& environment = data_->environment;
  const fs::path& root = environment.settings.root_dir;
  const auto saved = checkpoint ? detail::read_checkpoint(*checkpoint)
                                : detail::read_latest_state(environment);
  if (!saved) {
    throw Error(
        fmt::format("{}: holds no checkpoint. Fit first, or set trainer.resume "
                    "to a checkpoint's path",
                    root.string()));
  }

  // Cast first, or float64 weights would pass through float32.
  const detail::Placement& placement = environment.placement;
  detail::move_module(model.as_module(), placement.device,
                      placement.storage_type);
  const NamedTensors weights = detail::weights_of(model.as_module());
  if (const auto lines = detail::differences(weights, saved->weights);
      !lines.empty()) {
    throw Error(fmt::format("{}: does not fit the model:\n  {}",
                            saved->path.string(), fmt::join(lines, "\n  ")));
  }
  detail::assign_weights(weights, saved->weights);
  if (!checkpoint && environment.group.rank() == 0) {
    detail::notice("restored " + saved->path.string());
  }

  // Not the loggers' state: it would make them rewind their files.
  data_->restored = {};
  for (const auto& name : saved->state.names()) {
    const bool is_logger = name.starts_with("callbacks/#csv") ||
                           name.starts_with("callbacks/#tensorboard");
    if (!is_logger &&
        (name.starts_with("callbacks/") || name.starts_with("extra/"))) {
      data_->restored.set(name, saved->state.tensor(name));
    }
  }
  data_->progress.load(saved->state.under("progress/"));
}

const Options& Trainer::config() const {
  return data_->environment.config;
}

const Group& Trainer::group() const {
  return data_->environment.group;
}

std::optional<fs::path> Trainer::log_dir() const {
  return data_->folder;
}

std::optional<fs::path> Trainer::best_checkpoint() const {
  return data_->best_checkpoint;
}

int Trainer::stop_signal() const {
  return data_->stop_signal;
}

}  // namespace levin
