// The forms in which weights come from Python. tests/reference/weights.py makes
// the files.
#include <levin/train/checkpoint/checkpoint_file.h>

#include "support/testing.h"

using namespace testing;

namespace {

fs::path weight_file(const std::string& name) {
  return source_dir() / "tests/reference/expected/files" / name;
}

/// The weight of linear() in the script.
Tensor known_weight() {
  return numbers("[[1, 0, 2], [0, -3, 4]]");
}

/// Returns how far the loaded layer is from linear(factor) in the script.
double gap_after_loading(const fs::path& file, const std::string& key = "",
                         double factor = 1) {
  torch::nn::Linear layer(3, 2);
  levin::load_weights(*layer, file, {.key = key});
  return std::max(gap(layer->weight, factor * known_weight()),
                  gap(layer->bias, factor * numbers("[5, 6]")));
}

/// Loads one entry of a file into `target`, and returns that.
Tensor loaded_entry(const fs::path& file, const std::string& name,
                    const Tensor& target) {
  torch::nn::Module module;
  module.register_buffer(name, target);
  const auto report = levin::load_weights(module, file, {.strict = false});
  CHECK(report.missing.empty());
  CHECK(report.misshaped.empty());
  return target;
}

}  // namespace

TEST_CASE("the weights are found in each usual form of file") {
  const std::string name = GENERATE(
      "model.pt", "model_state_dict.pt", "lightning.pt", "tuple.pt",
      "compiled.pt", "extra_state.pt", "protocol_2.pt", "protocol_3.pt",
      "protocol_4.pt", "protocol_5.pt", "big_endian.pt",
      "model.safetensors.index.json", "pytorch_model.bin.index.json");
  CAPTURE(name);
  CHECK(gap_after_loading(weight_file(name)) == 0);
}

TEST_CASE("a dict from LibTorch's pickle_save loads") {
  c10::Dict<std::string, Tensor> dict;
  dict.insert("weight", known_weight());
  dict.insert("bias", numbers("[5, 6]"));
  const auto bytes = torch::pickle_save(dict);
  const TempDir folder;
  CHECK(gap_after_loading(folder.write("a.pt", {bytes.data(), bytes.size()})) ==
        0);
}

TEST_CASE("among several state dicts, only a key chooses") {
  const auto file = weight_file("several.pt");
  CHECK_THROWS_WITH(gap_after_loading(file),
                    ContainsSubstring(R"("model", "nets.ema.0.9")") &&
                        ContainsSubstring("LoadWeightsOptions::key"));
  CHECK(gap_after_loading(file, "model") == 0);
  CHECK(gap_after_loading(file, "nets.ema.0.9", 2) == 0);
  CHECK(gap_after_loading(weight_file("lightning.pt"), "ema", 2) == 0);

  CHECK_THROWS_WITH(gap_after_loading(file, "modl"),
                    ContainsSubstring(R"(Did you mean "model"?)"));
  CHECK_THROWS_WITH(gap_after_loading(weight_file("tied.safetensors"), "model"),
                    ContainsSubstring("has no inner dicts"));
}

TEST_CASE("a tensor of any kind gives its values") {
  const std::string name = GENERATE("negative", "parameter", "buffer", "e4m3",
                                    "e5m2", "coo", "csr", "bsc");
  CAPTURE(name);
  const auto file = weight_file("kinds.pt");
  const auto zeros = torch::zeros({2, 3});
  CHECK(gap(loaded_entry(file, name, zeros.clone()), known_weight()) == 0);
  CHECK(gap(loaded_entry(file, name, zeros.to_sparse()).to_dense(),
            known_weight()) == 0);
}

TEST_CASE("conjugated and unsigned tensors give their values") {
  const auto file = weight_file("kinds.pt");
  const auto conjugate =
      loaded_entry(file, "conjugate", torch::zeros({1}, torch::kComplexFloat));
  CHECK(gap(torch::view_as_real(conjugate), numbers("[[1, -2]]")) == 0);
  CHECK(loaded_entry(file, "uint16", torch::zeros({1})).item<int>() == 65535);
}

TEST_CASE("an entry without values is an error only if the model needs it") {
  const auto file = weight_file("kinds.pt");
  CHECK_THROWS_WITH(loaded_entry(file, "meta", torch::zeros({2, 3})),
                    ContainsSubstring("\"meta\" is a meta tensor"));
  CHECK_THROWS_WITH(loaded_entry(file, "epoch", torch::zeros({0})),
                    ContainsSubstring("not a tensor"));

  torch::nn::Module empty;
  CHECK(levin::load_weights(empty, file, {.strict = false}).unexpected.size() ==
        12);
}

TEST_CASE("a sparse tensor with an index outside its shape is refused") {
  CHECK_THROWS_AS(
      loaded_entry(weight_file("bad_index.pt"), "bias", torch::zeros({2})),
      levin::Error);
}

TEST_CASE("a tied weight needs only one of its names in the file") {
  torch::nn::Module model;
  const auto wte = model.register_module("wte", torch::nn::Embedding(2, 3));
  const auto head =
      model.register_module("lm_head", std::make_shared<torch::nn::Module>());
  const auto file = weight_file("tied.safetensors");

  SECTION("one tensor under two names") {
    head->register_parameter("weight", wte->weight);
    CHECK(levin::load_weights(model, file).empty());
    CHECK(gap(wte->weight, known_weight()) == 0);
  }
  SECTION("two tensors with the same memory") {
    head->register_parameter("weight", torch::zeros({2, 3}))
        .set_data(wte->weight);
    CHECK(levin::load_weights(model, file).empty());
    CHECK(gap(wte->weight, known_weight()) == 0);
  }
  SECTION("a copy is not tied") {
    head->register_parameter("weight", wte->weight.detach().clone());
    CHECK_THROWS_WITH(levin::load_weights(model, file),
                      ContainsSubstring("missing from the file"));
  }
}

TEST_CASE("a shard must be there, in the index's folder, with its tensors") {
  const TempDir folder;
  fs::create_directory(folder / "model");
  fs::copy(weight_file("model-00001-of-00002.safetensors"), folder / "first");
  fs::copy(weight_file("model-00002-of-00002.safetensors"),
           folder / "model/second");
  fs::create_symlink("../first", folder / "model/link");
  const auto loading = [&](const std::string& shard) {
    return gap_after_loading(folder.write(
        "model/index.json",
        R"({"weight_map": {"bias": "second", "weight": ")" + shard + "\"}}"));
  };

  CHECK(loading("link") == 0);
  CHECK_THROWS_WITH(loading("first"),
                    ContainsSubstring("its shard \"first\" is missing"));
  CHECK_THROWS_WITH(loading("../first"),
                    ContainsSubstring("inside the index's folder"));
  CHECK_THROWS_WITH(loading(folder / "first"),
                    ContainsSubstring("inside the index's folder"));
  CHECK_THROWS_WITH(loading("second"),
                    ContainsSubstring(R"(lists "weight" in "second")"));
  CHECK_THROWS_WITH(gap_after_loading(folder.write("config.json", "{}")),
                    ContainsSubstring("not the index of a sharded model"));
}

TEST_CASE("a checkpoint that Python wrote again is still checked") {
  const auto loading = [](const fs::path& file) {
    return loaded_entry(file, "w", torch::zeros({2, 3}));
  };
  const auto original = source_dir() / "tests/frozen/format_1.ckpt";
  const TempDir folder;
  const auto damaged = [&](const fs::path& file) {
    std::string bytes = read(file);
    bytes.back() ^= 1;
    return folder.write("damaged.ckpt", bytes);
  };
  const CapturedErrors warnings;

  SECTION("with the same contents, its checksum holds") {
    const auto file = weight_file("rewritten.ckpt");
    REQUIRE(read(file) != read(original));
    torch::nn::Module model;
    const auto net = model.register_module(
        "net", torch::nn::Sequential(torch::nn::Linear(4, 16)));
    levin::load_weights(model, file, {.strict = false});
    CHECK(net->parameters().front().equal(
        levin::read_safetensors(original)["net.0.weight"]));
    CHECK_NOTHROW(levin::detail::read_checkpoint(file));
    CHECK(warnings.text().empty());
  }
  SECTION("with other contents, it loads with a warning and does not resume") {
    const auto edited = weight_file("edited.ckpt");
    CHECK(gap(loading(edited), known_weight()) == 0);
    CHECK_THAT(warnings.text(),
               ContainsSubstring("edited.ckpt: is damaged, or "
                                 "another program has edited"));
    CHECK_THROWS_AS(levin::detail::read_checkpoint(edited), levin::Error);
    CHECK_THROWS_AS(
        levin::detail::read_checkpoint(damaged(weight_file("rewritten.ckpt"))),
        levin::Error);
  }
  SECTION("damage to a file that is as Levin wrote it is refused") {
    levin::save_weights(*torch::nn::Linear(3, 2), folder / "own");
    for (const auto& file : {original, folder / "own"}) {
      CHECK_THROWS_WITH(loading(damaged(file)),
                        ContainsSubstring("is damaged: its contents"));
    }
  }
}

TEST_CASE("a file that holds no state dict is named as what it is") {
  const auto [name, what] = GENERATE(table<std::string, std::string>(
      {{"script.pt", "a TorchScript archive"},
       {"legacy.pt", "PyTorch before 1.6"},
       {"whole_module.pt", "class torch.nn.modules.linear.Linear"},
       {"plain.npz", "levin::read_npz"},
       {"../plain.npy", "levin::read_npy"}}));
  CHECK_THROWS_WITH(gap_after_loading(weight_file(name)),
                    ContainsSubstring(name) && ContainsSubstring(what));
}

TEST_CASE("a pointer that Git LFS left is named as such") {
  const TempDir folder;
  CHECK_THROWS_WITH(
      gap_after_loading(folder.write(
          "model.safetensors", "version https://git-lfs.github.com/spec/v1\n")),
      ContainsSubstring("git lfs pull"));
}
