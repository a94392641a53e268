// Each parser that Levin wrote, as a function of a file's bytes. Whatever the
// bytes are, it must return or throw levin::Error.
#pragma once

#include <filesystem>
#include <fstream>
#include <map>
#include <string>
#include <string_view>

#include <caffe2/serialize/inline_container.h>

#include <levin/core/error.h>
#include <levin/core/options.h>
#include <levin/data/csv.h>
#include <levin/data/readers.h>
#include <levin/graph/tu.h>
#include <levin/io/weights_file.h>
#include <levin/loader/plugin_file.h>
#include <levin/models/exported.h>
#include <levin/train/checkpoint/checkpoint_file.h>

namespace fuzzing {

namespace fs = std::filesystem;

/// Writes the bytes into `folder`, and reads them from there.
using Parser = void (*)(const fs::path& folder, std::string_view bytes);

inline fs::path written(const fs::path& path, std::string_view bytes) {
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

template <auto kRead>
void parse_file(const fs::path& folder, std::string_view bytes) {
  kRead(written(folder / "input", bytes));
}

inline void parse_checkpoint(const fs::path& folder, std::string_view bytes) {
  levin::detail::read_checkpoint(written(folder / "input", bytes));
}

inline void parse_config(const fs::path& folder, std::string_view bytes) {
  const auto config = levin::Options::load(written(folder / "input", bytes));
  config.merged(config).to_json();
}

inline void parse_csv(const fs::path& folder, std::string_view bytes) {
  const auto table = levin::read_csv(written(folder / "input", bytes));
  table.labels(table.columns().back());
  table.numbers_except({table.columns().back()});
}

inline void parse_weights(const fs::path& folder, std::string_view bytes) {
  levin::detail::read_weights_file(written(folder / "input", bytes),
                                   {.names = {"weight"}});
}

/// The one shard that the index can name holds an empty tensor "w".
inline void parse_shard_index(const fs::path& folder, std::string_view bytes) {
  const std::string header =
      R"({"w":{"dtype":"U8","shape":[0],"data_offsets":[0,0]}})";
  written(folder / "shard",
          static_cast<char>(header.size()) + std::string(7, '\0') + header);
  levin::detail::read_weights_file(written(folder / "index.json", bytes), {});
}

/// The files of a TU data set stand one after another, with "=" between them.
inline void parse_tu(const fs::path& folder, std::string_view bytes) {
  for (const std::string name :
       {"A", "graph_indicator", "graph_labels", "node_labels", "edge_labels",
        "node_attributes", "edge_attributes", "graph_attributes"}) {
    const auto path = folder / ("SET_" + name + ".txt");
    const auto text = bytes.substr(0, bytes.find('='));
    bytes.remove_prefix(std::min(text.size() + 1, bytes.size()));
    if (text.empty()) {
      fs::remove(path);
    } else {
      written(path, text);
    }
  }
  levin::read_tu(folder);
}

/// A zip's checksums would refuse nearly every change. So the bytes are the
/// three JSON records of a .pt2 file, each on a line, and its tensors are all
/// zeros.
inline void parse_pt2(const fs::path& folder, std::string_view bytes) {
  caffe2::serialize::PyTorchStreamWriter zip((folder / "model.pt2").string());
  const auto add = [&](const std::string& name, std::string_view contents) {
    zip.writeRecord(name, std::string(contents).c_str(), contents.size());
  };

  add("archive_format", "pt2");
  for (const char* name :
       {"data/weights/model_weights_config.json",
        "data/constants/model_constants_config.json", "models/model.json"}) {
    const auto line = bytes.substr(0, bytes.find('\n'));
    bytes.remove_prefix(std::min(line.size() + 1, bytes.size()));
    add(name, line);
  }
  for (int i = 0; i < 16; ++i) {
    add("data/weights/weight_" + std::to_string(i), std::string(1024, '\0'));
    add("data/constants/tensor_" + std::to_string(i), std::string(64, '\0'));
  }
  zip.writeEndOfFile();
  const levin::Exported model(folder / "model.pt2");
}

inline const std::map<std::string, Parser>& parsers() {
  static const std::map<std::string, Parser> all = {
      {"checkpoint", parse_checkpoint},
      {"config", parse_config},
      {"csv", parse_csv},
      {"idx", parse_file<levin::read_idx>},
      {"npy", parse_file<levin::read_npy>},
      {"npz", parse_file<levin::read_npz>},
      {"plugin", parse_file<levin::detail::inspect_plugin_file>},
      {"pt2", parse_pt2},
      {"shard_index", parse_shard_index},
      {"torch_save", parse_weights},
      {"tu", parse_tu}};
  return all;
}

/// Whether the parser took the bytes. Any exception but levin::Error passes.
inline bool accepts(Parser parser, const fs::path& folder,
                    std::string_view bytes) {
  try {
    parser(folder, bytes);
    return true;
  } catch (const levin::Error&) {
    return false;
  }
}

}  // namespace fuzzing
