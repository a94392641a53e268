// levin fit, and the other commands of levin::cli, for a model and data that
// the config names.
#include <levin/app/cli.h>

#include "commands.h"
#include "exported_task.h"
#include "named_data.h"

namespace levin::tool {

int run_on_config(int argc, const char* const* argv) {
  using detail::ExportedTask;
  std::shared_ptr<NamedData> data;

  const auto make_data = [&](const Options& options) {
    return data = std::make_shared<NamedData>(options);
  };
  const auto make_model = [&](const Options& options,
                              const DataModule& /*data*/) {
    auto task = std::make_shared<ExportedTask>(options);
    data->float_type = [task] { return task->float_type(); };
    return task;
  };
  const auto write_onnx = [](Trainable& model, const Batch& example,
                             const std::filesystem::path& file) {
    static_cast<ExportedTask&>(model).write_onnx(example, file);
  };

  return detail::run_cli(argc, argv,
                         {.make_model = make_model,
                          .make_data = make_data,
                          .registry = {},
                          .commands_without_data = {},
                          .write_onnx = write_onnx});
}

}  // namespace levin::tool
