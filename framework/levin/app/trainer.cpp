#include <c10/util/ScopeExit.h>
#include <fmt/format.h>

#include <levin/app/lr_sweep.h>
#include <levin/app/startup.h>
#include <levin/app/trainer.h>
#include <levin/runtime/signals.h>
#include <levin/train/runner.h>

namespace levin {
namespace {

namespace fs = std::filesystem;
using detail::Runner;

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
  const detail::Environment environment;
  std::vector<std::shared_ptr<Callback>> callbacks{};

  // What one call leaves for the calls after it.
  std::optional<fs::path> folder{};
  detail::EvaluationState state{};
  std::optional<fs::path> best_checkpoint{};
  int stop_signal = 0;

  /// Each call is a run of its own. An evaluation continues in the folder and
  /// from the state that the calls before it left, and a fit does not.
  void run(Trainable& model, Stage stage,
           c10::function_ref<void(Runner&)> body) {
    detail::RunOptions options{.stage = stage, .callbacks = callbacks};
    if (stage != Stage::kFit) {
      options.folder = folder;
      options.state = state;
    }

    Runner runner(environment, model, options);
    const auto remember_folder =
        c10::make_scope_exit([&] { folder = runner.folder().path(); });
    runner.call([&] {
      runner.set_up();
      body(runner);
      runner.tear_down();
    });
  }

  Results evaluate(Trainable& model, Stage stage, const Loaders& loaders) {
    const bool is_test = stage == Stage::kTest;
    if (loaders.empty()) {
      throw Error(fmt::format(
          "there is no {} loader. Pass one, or override {} in the data module",
          is_test ? "test" : "validation",
          is_test ? "test_dataloader" : "val_dataloader"));
    }

    Results results;
    run(model, stage,
        [&](Runner& runner) { results = runner.evaluate(loaders); });
    return results;
  }
};

Trainer::Trainer(const Options& config, const Registry& registry,
                 std::optional<Group> group)
    : data_(std::make_unique<Data>(Data{
          .environment = detail::start_up(config, registry, std::move(group),
                                          detail::Driver::kTrainer)})) {}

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
  if (data_->environment.config.trainer.handle_signals) {
    signals.emplace();
  }
  data_->state.hooks.reset();

  Results results;
  data_->run(model, Stage::kFit, [&](Runner& runner) {
    runner.fit(train, val);
    results = runner.view().results();
    data_->state.progress = runner.progress();
    data_->best_checkpoint = runner.best_checkpoint();
    data_->stop_signal = runner.control().signal();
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
  return data_->evaluate(model, Stage::kValidate, val);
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
  return data_->evaluate(model, Stage::kTest, test);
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
  data_->run(model, Stage::kPredict,
             [&](Runner& runner) { outputs = runner.predict(loader); });
  return outputs;
}

at::Tensor Trainer::predict(Trainable& model, DataModule& data) {
  return with_data(data, Stage::kPredict, [&] {
    return predict(model,
                   required(data.predict_dataloader(), "predict_dataloader"));
  });
}

LrFinderResult Trainer::find_lr(Trainable& model, const Loader& train,
                                const LrFinderOptions& options) {
  // A fit after this draws the same numbers as one without it.
  const detail::OwnGenerators::Scope generators(data_->environment.generators);
  const detail::RandomStateGuard keep_cpu_state;
  const detail::RandomStateGuard keep_device_state(device());

  const auto sweep = std::make_shared<detail::LrSweep>(options);
  Data{.environment = sweep->environment_from(data_->environment),
       .callbacks = {sweep}}
      .run(model, Stage::kFit, [&](Runner& runner) { runner.fit(train, {}); });
  return sweep->curve();
}

LrFinderResult Trainer::find_lr(Trainable& model, DataModule& data,
                                const LrFinderOptions& options) {
  return with_data(data, Stage::kFit, [&] {
    return find_lr(model, required(data.train_dataloader(), "train_dataloader"),
                   options);
  });
}

void Trainer::restore(Trainable& model,
                      const std::optional<fs::path>& checkpoint) {
  data_->state = detail::restore_for_evaluation(data_->environment,
                                                model.as_module(), checkpoint);
}

const Options& Trainer::config() const {
  return data_->environment.config.json;
}

const Group& Trainer::group() const {
  return data_->environment.group;
}

at::Device Trainer::device() const {
  return data_->environment.placement.device;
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
