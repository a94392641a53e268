#include <iostream>
#include <map>

#include <fmt/format.h>

#include <levin/core/tensors.h>
#include <levin/io/base_weights.h>
#include <levin/support/table.h>
#include <levin/train/checkpoint/checkpoint_file.h>

#include "commands.h"

namespace levin::tool {
namespace {

using detail::TableRows;

void print_section(std::string_view title, const TableRows& rows,
                   size_t first_number) {
  if (!rows.empty()) {
    std::cout << fmt::format("\n{}\n{}", title,
                             detail::format_table(rows, first_number));
  }
}

/// Of a large tensor only the shape is shown, unless that must be put together
/// from parts, whose names have an @.
bool is_shown(std::string_view name, uint64_t bytes) {
  constexpr uint64_t kSmall = 4096;
  return bytes <= kSmall || name.starts_with("levin/results/") ||
         name.find('@') != std::string_view::npos;
}

TableRows weight_rows(const StateDict& weights) {
  TableRows rows;
  for (const auto& name : weights.names()) {
    rows.push_back({" ", name, detail::describe(weights.tensor(name))});
  }
  return rows;
}

/// A row for each optimizer, term, callback and rank.
TableRows part_rows(const StateDict& state) {
  std::map<std::string, std::pair<int64_t, size_t>> parts;
  for (const auto& name : state.names()) {
    const bool has_members =
        name.starts_with("optimizers/") || name.starts_with("terms/") ||
        name.starts_with("callbacks/") || name.starts_with("ranks/");
    const size_t first_slash = name.find('/');
    auto& [count, bytes] = parts[name.substr(
        0, has_members ? name.find('/', first_slash + 1) : first_slash)];
    ++count;
    bytes += state.tensor(name).nbytes();
  }

  TableRows rows;
  for (const auto& [name, size] : parts) {
    rows.push_back({" ", name, fmt::format("{} values", size.first),
                    fmt::format("{} bytes", size.second)});
  }
  return rows;
}

TableRows result_rows(const StateDict& results) {
  TableRows rows;
  std::string names = results.text("names");
  for (const auto& row : results.tensor("values").unbind()) {
    const size_t end = names.find('\n');
    rows.push_back({" ", names.substr(0, end),
                    fmt::format("{:.6g}", detail::value_of(row[0]))});
    names.erase(0, end + 1);
  }
  return rows;
}

}  // namespace

void inspect(const std::filesystem::path& file) {
  if (!detail::read_safetensors_metadata(file).contains(detail::kFormatKey)) {
    const StateDict tensors =
        detail::read_safetensors(file, detail::EditedFile::kRefuse, is_shown)
            .tensors;
    std::cout << file.string()
              << ": plain safetensors, with no training state\n";
    print_section("Tensors", weight_rows(tensors), 3);
    return;
  }

  const detail::Checkpoint checkpoint = detail::read_checkpoint(file, is_shown);
  const auto counter = [&](const std::string& name) {
    return std::to_string(checkpoint.state.integer(name));
  };
  std::cout << detail::format_table(
      {{"file", file.string()},
       {"format", checkpoint.metadata.at(detail::kFormatKey)},
       {"checksum",
        checkpoint.metadata.at(detail::kChecksumKey) + " (it matches)"},
       {"epoch", counter("progress/epoch")},
       {"batches_in_epoch", counter("progress/batches_in_epoch")},
       {"global_step", counter("progress/global_step")},
       {"seed", counter("seed")},
       {"ranks", counter("world_size")}},
      2);

  print_section("Logged values",
                result_rows(checkpoint.state.under("results/")), 2);
  print_section("Weights", weight_rows(checkpoint.weights), 3);
  if (checkpoint.metadata.contains(detail::kBaseKey)) {
    const Options base =
        Options::parse(checkpoint.metadata.at(detail::kBaseKey));
    std::cout << fmt::format("  and {} more in {}\n",
                             base["weights"].keys().size(),
                             base.get<std::string>("file"));
  }
  print_section("State", part_rows(checkpoint.state), 2);
  std::cout << "\nConfig\n"
            << checkpoint.metadata.at(detail::kConfigKey) << '\n';
}

}  // namespace levin::tool
