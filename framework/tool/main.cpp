#include <CLI/CLI.hpp>

#include <levin/plugin/factory.h>
#include <levin/support/file.h>

#include "commands.h"

namespace {

using levin::tool::PluginArguments;

CLI::App* add_plugins_command(CLI::App& plugins, const char* name,
                              const char* help, PluginArguments& arguments) {
  CLI::App* command = plugins.add_subcommand(name, help);
  command->add_option("--path", arguments.paths, "A folder to search first")
      ->allow_extra_args(false);
  return command;
}

void declare_plugins(CLI::App& app, PluginArguments& arguments,
                     bool& has_passed) {
  CLI::App& plugins =
      *app.add_subcommand("plugins", "List, show, run and check plugins");
  plugins.require_subcommand(1);

  CLI::App* list = add_plugins_command(
      plugins, "list", "What is installed, and in which file", arguments);
  list->add_flag("--json", arguments.as_json, "For scripts");
  list->callback([&] { levin::tool::list_plugins(arguments); });

  CLI::App* show = add_plugins_command(
      plugins, "show", "A plugin's options and defaults", arguments);
  show->add_option("name", arguments.name)->required();
  show->add_flag("--json", arguments.as_json, "For scripts");
  show->callback([&] { levin::tool::show_plugin(arguments); });

  CLI::App* run = add_plugins_command(
      plugins, "run", "A plugin's value and gradient for an input", arguments);
  run->add_option("name", arguments.name)->required();
  run->add_option("--input", arguments.input,
                  R"(A file: {"output": [...], "batch": {"field": [...]}})")
      ->required();
  run->add_option("--options", arguments.options,
                  "The plugin's options, as JSON");
  run->add_flag("--json", "The result is always JSON");
  run->callback([&] { levin::tool::run_plugin(arguments); });

  CLI::App* check = add_plugins_command(
      plugins, "check", "Whether the plugins in a file keep the rules",
      arguments);
  check->add_option("file", arguments.name)->required();
  check->add_option("--input", arguments.input,
                    "As for run. Unset, a random batch");
  check->add_option("--options", arguments.options,
                    "The plugin's options, as JSON. Unset, its own example");
  check->callback([&] { has_passed = levin::tool::check_plugins(arguments); });
}

/// levin::cli parses these commands itself, so here they only serve the help.
const std::vector<std::pair<std::string, std::string>> kConfigCommands = {
    {"fit", "Train the model of a config"},
    {"validate", "Evaluate its newest checkpoint on the validation data"},
    {"test", "Evaluate its newest checkpoint on the test data"},
    {"predict", "Print or save its outputs"},
    {"export", "Write it as safetensors or ONNX"},
    {"find-lr", "Draw its loss against the learning rate"}};

int run(int argc, char** argv) {
  CLI::App app(
      "Trains exported models, and looks at plugins, checkpoints and logs.",
      "levin");
  app.set_version_flag("--version",
                       "levin " LEVIN_VERSION ", LibTorch " TORCH_VERSION);
  app.require_subcommand(1);

  for (const auto& [command, help] : kConfigCommands) {
    if (argc > 1 && argv[1] == command) {
      return levin::tool::run_on_config(argc, argv);
    }
    app.add_subcommand(command, help);
  }

  PluginArguments plugin_arguments;
  bool has_passed = true;
  declare_plugins(app, plugin_arguments, has_passed);

  std::string kind;
  std::string name;
  CLI::App* create =
      app.add_subcommand("new", "Write a folder with a new plugin");
  create->add_option("kind", kind)
      ->required()
      ->check(CLI::IsMember(std::vector<std::string>(
          levin::detail::kKindNames.begin(), levin::detail::kKindNames.end())));
  create->add_option("name", name)->required();
  create->callback([&] { levin::tool::new_plugin(kind, name); });

  std::string path;
  CLI::App* inspect = app.add_subcommand("inspect", "What a checkpoint holds");
  inspect->add_option("checkpoint", path)->required();
  inspect->callback([&] { levin::tool::inspect(path); });

  std::vector<std::string> runs;
  std::string output;
  CLI::App* plot = app.add_subcommand("plot", "Draw the curves of runs as SVG");
  plot->add_option("run_dir", runs)->required();
  plot->add_option(
      "-o,--output", output,
      "Unset, curves.svg in the run's folder, or for several runs in this one");
  plot->callback([&] { levin::tool::plot(runs, output); });

  try {
    app.parse(argc, argv);
  } catch (const CLI::RequiredError& error) {
    // For a misspelled subcommand, CLI11 only says that one is required. Report
    // the unknown word instead.
    const auto unknown = app.remaining(/*recurse=*/true);
    if (unknown.empty()) {
      app.exit(error);
    } else {
      app.exit(CLI::ExtrasError({unknown.front()}));
    }
    return 2;
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  return has_passed ? 0 : 1;
}

}  // namespace

int main(int argc, char** argv) try {
  const int status = run(argc, argv);
  if (status == 0) {
    levin::detail::flush_standard_output();
  }
  return status;
} catch (const std::exception& error) {
  levin::detail::notice("error: " + levin::message_of(error));
  return 1;
}
