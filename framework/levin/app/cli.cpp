#include <iostream>

#include <CLI/CLI.hpp>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <levin/app/cli.h>
#include <levin/app/cli_export.h>
#include <levin/app/startup.h>
#include <levin/app/trainer.h>
#include <levin/core/messages.h>
#include <levin/io/safetensors.h>
#include <levin/runtime/signals.h>
#include <levin/support/file.h>
#include <levin/support/table.h>
#include <levin/support/text.h>

namespace levin::detail {
namespace {

constexpr int kUsageError = 2;

struct Arguments {
  Names commands;
  Names config_files;
  std::vector<std::pair<std::string, std::string>> overrides;
  std::string output;
  bool prints_config = false;
};

/// Takes out --a.b=value and --a.b value, which no parser can know in advance.
/// Returns the rest in reverse, as CLI11 wants it.
Names take_overrides(std::span<const char* const> words, Arguments& arguments) {
  const Names own_flags = {"--config", "--print-config", "--output", "--help",
                           "--"};
  Names rest;
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string word = words[i];
    const std::string flag = word.substr(0, word.find('='));
    if (!flag.starts_with("--") || std::ranges::count(own_flags, flag) > 0) {
      rest.insert(rest.begin(), word);
    } else if (flag.size() < word.size()) {
      arguments.overrides.emplace_back(flag.substr(2),
                                       word.substr(flag.size() + 1));
    } else if (i + 1 < words.size() &&
               !std::string_view(words[i + 1]).starts_with("--")) {
      arguments.overrides.emplace_back(flag.substr(2), words[++i]);
    } else {
      throw CLI::ParseError(fmt::format("{0}: expected {0}=VALUE.{1}", flag,
                                        did_you_mean(flag, own_flags)),
                            kUsageError);
    }
  }
  return rest;
}

void declare(CLI::App& app, Arguments& arguments) {
  app.add_option("command", arguments.commands, "What to run, in this order")
      ->required()
      ->check(CLI::IsMember(
          {"fit", "validate", "test", "predict", "export", "find-lr"}));
  app.add_option("--config", arguments.config_files,
                 "A JSON config. Later ones win")
      ->allow_extra_args(false);
  app.add_flag("--print-config", arguments.prints_config,
               "Print the merged config and stop");
  app.add_option("--output", arguments.output,
                 "The file for predict's result (.safetensors), the exported "
                 "model (.safetensors or .onnx) or find-lr's curve (.svg)");
  app.footer(
      "Any value in the config can be set, as in --trainer.max_epochs=3.");
}

void check_output(const Arguments& arguments) {
  const auto fail = [](const std::string& problem) {
    throw CLI::ParseError(problem, kUsageError);
  };

  Names writers;
  std::ranges::copy_if(arguments.commands, std::back_inserter(writers),
                       [](const std::string& command) {
                         return command == "predict" || command == "export" ||
                                command == "find-lr";
                       });
  if (!arguments.output.empty() && writers.size() != 1) {
    fail(writers.empty()
             ? "--output: only predict, export and find-lr write to it"
             : "--output: is for one command, but would be written by " +
                   quoted_list(writers));
  }

  const fs::path extension = fs::path(arguments.output).extension();
  if (std::ranges::count(writers, "export") > 0) {
    if (extension != ".safetensors" && extension != ".onnx") {
      fail(
          "export: expected --output with a file that ends in .safetensors or "
          ".onnx");
    }
    if (arguments.commands.back() != "export") {
      fail("export: must be the last command");
    }
  }
  if (writers == Names{"find-lr"} && !arguments.output.empty() &&
      extension != ".svg") {
    fail("find-lr: expected --output with a file that ends in .svg");
  }
}

Options config_of(const Arguments& arguments) {
  Options config;
  for (const auto& file : arguments.config_files) {
    const Options later = Options::load(file);
    later.keys();  // fails unless it is an object
    config = config.merged(later);
  }
  for (const auto& [path, value] : arguments.overrides) {
    config = config.with(path, value);
  }
  return config;
}

void print(const Results& results) {
  TableRows rows;
  for (const auto& [name, value] : results) {
    rows.push_back({name, fmt::format("{:.6g}", value)});
  }
  std::cout << format_table(rows, 2) << std::flush;
}

/// Without a file, each sample is a line of comma-separated numbers.
void print(const at::Tensor& predictions, const std::string& file) {
  if (!predictions.defined()) {
    throw Error("predict_step gave no Step::output");
  }
  if (!file.empty()) {
    TensorFile contents;
    contents.tensors.set("output", predictions);
    write_safetensors(file, contents);
    return;
  }
  for (const auto& sample : predictions.to(at::kDouble).unbind()) {
    const auto row = sample.contiguous();
    std::cout << fmt::format(
        "{:.9g}\n",
        fmt::join(std::span(row.const_data_ptr<double>(), row.numel()), ","));
  }
}

void print(const LrFinderResult& curve, const std::string& file) {
  const std::string chart = file.empty() ? "lr_curve.svg" : file;
  curve.write_svg(chart);
  notice("drew the loss against the learning rate in " + chart);

  const auto suggestion = curve.suggestion();
  if (!suggestion) {
    throw Error("find-lr: the loss did not fall at any learning rate");
  }
  std::cout << fmt::format("suggested_lr  {:.3g}\n", *suggestion);
}

/// So that a wrong path shows before hours of training.
void check_writable(const fs::path& file) {
  if (fs::is_directory(file)) {
    throw Error(fmt::format("--output: {} is a folder, expected a file",
                            file.string()));
  }
  // Opening a FIFO would tell its reader that this is all.
  if (!AtomicFile::is_stream(file)) {
    make_folders(fs::absolute(file).parent_path());
    const AtomicFile never_committed(file);
  }
}

/// So that a missing loader shows before the commands that come first have run.
void check_has_data(const Names& commands, const Program& program) {
  for (const auto& command : commands) {
    if (std::ranges::count(program.commands_without_data, command) > 0) {
      throw Error(
          fmt::format("{}: the data module does not override {}_dataloader",
                      command, command == "validate" ? "val" : command));
    }
  }
}

/// A fit that a signal stops saves, unless checkpoints are off.
void report_signal(const Trainer& trainer) {
  const SignalWatch watch;  // the same signal may have ended a pipe's reader
  const bool can_resume =
      trainer.log_dir() &&
      trainer.config()["trainer"].get("enable_checkpointing", true);
  notice(fmt::format(
      "stopped by signal {}{}", trainer.stop_signal(),
      can_resume ? ". To go on from here, add --trainer.resume=auto" : ""));
}

template <typename Make>
auto construct_from(const Options& options, const Make& make) {
  auto made = make(options);
  options.keys();
  options.reject_unknown_keys();
  return made;
}

void run_and_print(const std::string& command, Trainer& trainer,
                   Trainable& model, DataModule& data,
                   const std::string& output) {
  const auto print_once = [&](const auto&... result) {
    if (trainer.group().rank() == 0 && trainer.stop_signal() == 0) {
      print(result...);
    }
  };

  if (command == "fit") {
    print_once(trainer.fit(model, data));
  } else if (command == "validate") {
    print_once(trainer.validate(model, data));
  } else if (command == "test") {
    print_once(trainer.test(model, data));
  } else if (command == "predict") {
    print_once(trainer.predict(model, data), output);
  } else {
    print_once(trainer.find_lr(model, data), output);
  }
}

int run_commands(const Arguments& arguments, const Program& program) {
  const Options config = config_of(arguments);
  if (arguments.prints_config) {
    const RunConfig parsed =
        parse_config(config, program.registry, Driver::kTrainer);
    std::cout << parsed.json.to_json() << '\n';
    return 0;
  }

  check_has_data(arguments.commands, program);
  Trainer trainer(config, program.registry);
  const auto data = construct_from(trainer.config()["data"], program.make_data);
  const auto model =
      construct_from(trainer.config()["model"], [&](const Options& options) {
        return program.make_model(options, *data);
      });
  const bool prints = trainer.group().rank() == 0;
  if (prints && !arguments.output.empty()) {
    check_writable(arguments.output);
  }
  const std::string& first = arguments.commands.front();
  if (first != "fit" && first != "find-lr") {
    trainer.restore(*model);
  }

  for (const auto& command : arguments.commands) {
    if (command == "export") {
      export_model(trainer, *model, *data, arguments.output, program);
    } else {
      run_and_print(command, trainer, *model, *data, arguments.output);
    }

    if (const int signal = trainer.stop_signal(); signal != 0) {
      if (prints) {
        report_signal(trainer);
      }
      return 128 + signal;
    }
  }
  return 0;
}

}  // namespace

int run_cli(int argc, const char* const* argv, const Program& program) {
  const std::span words(argv, static_cast<size_t>(argc));
  CLI::App app(
      "Trains and evaluates a model with Levin.",
      words.empty() ? "" : fs::path(words.front()).filename().string());
  Arguments arguments;
  declare(app, arguments);

  try {
    app.parse(take_overrides(words.subspan(words.empty() ? 0 : 1), arguments));
    check_output(arguments);

    const int status = run_commands(arguments, program);
    if (status == 0) {
      flush_standard_output();
    }
    return status;
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kUsageError;
  } catch (...) {
    send_message(Severity::kError, current_message());
    return 1;
  }
}

}  // namespace levin::detail
