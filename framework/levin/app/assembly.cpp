#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <ATen/ops/scalar_tensor.h>
#include <fmt/format.h>

#include <levin/app/assembly.h>
#include <levin/callbacks/builtin.h>
#include <levin/distributed/collectives.h>
#include <levin/distributed/fingerprint.h>
#include <levin/distributed/launch.h>
#include <levin/loader/plugin_catalog.h>
#include <levin/plugin/context_data.h>
#include <levin/support/random.h>

namespace levin::detail {
namespace {

void add_plugin_paths(const Options& config, Registry& registry) {
  for (const auto& entry : config["plugin_paths"].items()) {
    registry.add_path(entry.as<fs::path>());
  }
}

/// A missing folder is no error, since every plugin was found without it. But
/// it may have held one that was meant to take a shipped one's place.
void warn_of_missing_plugin_paths(const Options& config) {
  for (const auto& entry : config["plugin_paths"].items()) {
    const auto path = entry.as<fs::path>();
    if (std::error_code ignored; !fs::exists(path, ignored)) {
      warn(fmt::format("{}: there is no folder or file \"{}\"", entry.place(),
                       path.string()));
    }
  }
}

/// Finds every plugin that the config names, so that a wrong name fails early.
void check_plugin_names(const Options& config, const Registry& registry) {
  std::vector<Options> logged;
  for (const auto& [list, kind] :
       {std::pair("losses", PluginKind::kLoss),
        std::pair("regularizers", PluginKind::kRegularizer),
        std::pair("metrics", PluginKind::kMetric),
        std::pair("callbacks", PluginKind::kCallback)}) {
    for (const auto& spec : config[list].items()) {
      find_factory(*registry.catalog(), kind, spec);
      if (kind != PluginKind::kCallback) {
        logged.push_back(spec);
      }
    }
  }
  check_labels(logged);
  check_labels(config["callbacks"].items());
}

bool names_callback(const Options& config, std::string_view name) {
  return std::ranges::any_of(config["callbacks"].items(),
                             [&](const Options& spec) {
                               return spec.get<std::string>("name") == name;
                             });
}

void add_default_callback(RunState& run, const std::string& name) {
  if (!names_callback(run.config(), name)) {
    run.callbacks.add(name, run.context.create<Callback>(name));
  }
}

}  // namespace

Registry with_builtin_callbacks(Registry registry) {
  for (const auto add :
       {add_early_stopping, add_model_checkpoint, add_lr_monitor, add_ema,
        add_model_summary, add_profiler}) {
    add(registry);
  }
  return registry;
}

Environment read_config(const Options& config, const Registry& registry,
                        Driver driver) {
  // A fresh copy has no memory of what the caller has read from the original.
  Environment environment{.config = config.merged({}),
                          .settings = {},
                          .registry = with_builtin_callbacks(registry),
                          .group = {},
                          .placement = {}};
  const Options& own = environment.config;
  own.find<int64_t>("seed", Range::at_least(0));

  const Options trainer = own["trainer"];
  environment.settings = Settings::from(trainer, driver);
  environment.placement = Placement::from(trainer, 0);
  environment.settings.process.default_type =
      environment.placement.storage_type;
  const Launch launch(trainer);

  // These are read once there is a model, or by the user.
  for (const char* key :
       {"optimizer", "lr_scheduler", "plugin_paths", "losses", "regularizers",
        "metrics", "callbacks", "model", "data", "$schema"}) {
    own.contains(key);
  }
  own.reject_unknown_keys();

  add_plugin_paths(own, environment.registry);
  check_plugin_names(own, environment.registry);
  if (trainer.find<bool>("enable_checkpointing") == false &&
      names_callback(own, "model_checkpoint")) {
    trainer["enable_checkpointing"].fail(
        "is false, but \"callbacks\" lists model_checkpoint");
  }
  return environment;
}

void enter(Environment& environment, std::optional<Group> own_group) {
  const Options trainer = environment.config["trainer"];

  // NCCL chooses its algorithms by this setting when it is connected.
  const ProcessSettingsGuard determinism(
      {.deterministic = environment.settings.process.deterministic});
  const JoinedGroup joined = Launch(trainer).join(std::move(own_group));
  environment.group = joined.group;
  if (auto& threads = environment.settings.process.threads; !threads) {
    threads = joined.threads;
  }
  environment.placement = Placement::from(trainer, joined.local_rank);
  if (environment.group.rank() == 0) {
    warn_of_missing_plugin_paths(environment.config);
  }

  // Without a seed, the program's own torch::manual_seed decides the shuffles.
  const auto configured = environment.config.find<int64_t>("seed");
  const auto seed = at::scalar_tensor(
      configured.value_or(
          static_cast<int64_t>(global_generator().current_seed() << 1 >> 1)),
      at::kLong);
  environment.group.broadcast(seed);
  environment.seed = seed.item<int64_t>();
  if (configured || environment.group.size() > 1) {
    at::manual_seed(environment.seed);
  }
  if (environment.config["seed"].type() == Options::Type::kAbsent) {
    environment.config.get("seed",
                           environment.seed);  // for the resolved config
  }
}

void add_callbacks(RunState& run,
                   const std::vector<std::shared_ptr<Callback>>& own) {
  const Settings& settings = run.settings;
  for (const auto& spec : run.config()["callbacks"].items()) {
    run.callbacks.add(PluginInstance(PluginKind::kCallback, spec, run.context));
    spec.reject_unknown_keys();
  }
  for (const auto& callback : own) {
    run.callbacks.add_own(callback);
  }

  if (settings.saves_checkpoints) {
    add_default_callback(run, "model_checkpoint");
  }
  if (settings.shows_summary) {
    add_default_callback(run, "model_summary");
  }
  if (settings.shows_progress && run.group().rank() == 0) {
    run.callbacks.add("#progress_bar", make_progress_bar());
  }
  for (const auto& logger : settings.loggers) {
    run.callbacks.add("#" + logger, logger == "csv"
                                        ? make_csv_logger()
                                        : make_tensorboard_logger());
  }
}

void compare_ranks(const RunState& run) {
  constexpr std::array kCalls = {"fit", "validate", "test", "predict"};
  check_ranks_match(run.group(), kCalls.at(static_cast<size_t>(run.stage())),
                    run.config(), run.weights());
}

void open_folders(RunState& run) {
  const bool saves = run.stage() == Stage::kFit && !run.settings.is_dev_run &&
                     (run.settings.saves_checkpoints ||
                      names_callback(run.config(), "model_checkpoint"));
  const bool logs =
      run.stage() != Stage::kPredict && !run.settings.loggers.empty();
  if (saves || logs) {
    run.folder.open(run.group());
  } else if (run.group().size() > 1) {
    run.folder.agree_on_path(run.group());
  }
  for (const Monitor* monitor : run.callbacks.monitors()) {
    if (const auto folder = monitor->own_folder();
        folder && saves && run.group().rank() == 0) {
      run.folder.lock(*folder);
    }
  }
}

void reporting_failure(RunState& run, const std::function<void()>& body) {
  try {
    body();
  } catch (const std::exception& error) {
    if (Collectives* collectives = run.group().collectives()) {
      collectives->abandon(message_of(error));
    }
    run.log_target = {};
    try {
      run.call(&Hooks::on_exception, error);
    } catch (...) {
      warn("on_exception failed too: " + current_message());
    }
    throw;
  }
}

}  // namespace levin::detail
