#include <levin/callbacks/builtin.h>
#include <levin/config/run_config.h>
#include <levin/train/callback_list.h>

namespace levin::detail {

Registry with_builtin_callbacks(Registry registry) {
  for (const auto add :
       {add_early_stopping, add_model_checkpoint, add_lr_monitor, add_freeze,
        add_ema, add_model_summary, add_profiler, add_csv_logger,
        add_tensorboard_logger}) {
    add(registry);
  }
  return registry;
}

void add_callbacks(CallbackList& list, const RunConfig& config,
                   const Context& context,
                   const std::vector<std::shared_ptr<Callback>>& own) {
  for (const PluginSpec& spec : config.callbacks) {
    list.add(PluginInstance(spec, context));
  }
  for (const auto& callback : own) {
    list.add_own(callback);
  }

  const TrainerConfig& trainer = config.trainer;
  for (const auto& [is_on, name] :
       {std::pair(trainer.enable_checkpointing, "model_checkpoint"),
        std::pair(trainer.enable_model_summary, "model_summary")}) {
    if (is_on && !config.lists_callback(name)) {
      list.add(name, context.create<Callback>(name));
    }
  }
  if (trainer.enable_progress_bar && context.group().rank() == 0) {
    list.add("#progress_bar", make_progress_bar());
  }
  for (const PluginSpec& spec : config.loggers) {
    list.add(PluginInstance(spec, context), /*prefix=*/"#");
  }
}

}  // namespace levin::detail
