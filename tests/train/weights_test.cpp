#include "support/training.h"

using namespace testing;

namespace {

/// As in tests/reference/weights.py.
torch::nn::Sequential small_cnn(int64_t classes = 3) {
  namespace nn = torch::nn;
  return nn::Sequential(nn::Conv2d(1, 2, 2), nn::BatchNorm2d(2), nn::Flatten(),
                        nn::Linear(8, classes));
}

fs::path from_pytorch(const std::string& name) {
  return source_dir() / "tests/reference/expected" / name;
}

}  // namespace

TEST_CASE("weights that PyTorch saved give PyTorch's output") {
  auto model = small_cnn();
  CHECK(levin::load_weights(
            *model, from_pytorch(GENERATE("weights.safetensors", "weights.pt")))
            .empty());

  model->eval();
  const auto reference = expected("weights");
  CHECK(gap(model->forward(reference.get<Tensor>("x").to(torch::kFloat)),
            reference.get<Tensor>("output")) < 1e-6);
}

TEST_CASE("exported weights have PyTorch's names, types and values") {
  const TempDir folder;
  auto model = small_cnn();
  levin::load_weights(*model, from_pytorch("weights.pt"));
  levin::save_weights(*model, folder / "own.safetensors");

  const Batch own = levin::read_safetensors(folder / "own.safetensors");
  const Batch theirs =
      levin::read_safetensors(from_pytorch("weights.safetensors"));
  CHECK(own.fields().size() == theirs.fields().size());
  for (const auto& [name, tensor] : theirs.fields()) {
    CHECK(own[name].dtype() == tensor.dtype());
    CHECK(own[name].equal(tensor));
  }
}

TEST_CASE(
    "a strict load changes nothing unless all fits, and a lax one reports") {
  auto model = small_cnn(/*classes=*/5);
  model->push_back(torch::nn::PReLU());
  const auto flat = [&] {
    return torch::nn::utils::parameters_to_vector(model->parameters());
  };
  const auto before = flat();
  const auto file = from_pytorch("weights.safetensors");

  CHECK_THROWS_WITH(
      levin::load_weights(*model, file),
      ContainsSubstring("3.weight") && ContainsSubstring("4.weight"));
  CHECK(flat().equal(before));

  using Names = std::vector<std::string>;
  const auto report = levin::load_weights(*model, file, {.strict = false});
  CHECK(report.missing == Names{"4.weight"});
  CHECK(report.misshaped == Names{"3.weight", "3.bias"});
  CHECK(model->named_parameters()["0.weight"].equal(
      levin::read_safetensors(file)["0.weight"]));

  Scalar other;
  CHECK(levin::load_weights(other, file, {.strict = false}).unexpected.size() ==
        9);
}

TEST_CASE("a file from before PyTorch 1.6 is named as such") {
  // It starts with a pickle of this number: torch.serialization.MAGIC_NUMBER.
  const TempDir folder;
  const auto file = folder.write(
      "old.pth", "\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.");
  CHECK_THROWS_WITH(levin::load_weights(*small_cnn(), file),
                    ContainsSubstring("PyTorch before 1.6"));
}

TEST_CASE("a mismatch in many tensors is a short error") {
  const auto with_length = [](int64_t length) {
    auto module = std::make_shared<torch::nn::Module>();
    for (int i = 0; i < 500; ++i) {
      module->register_parameter(c10::str("w", i), torch::zeros({length}));
    }
    return module;
  };
  const TempDir folder;
  levin::save_weights(*with_length(1), folder / "weights");
  CHECK_THROWS_WITH(
      levin::load_weights(*with_length(2), folder / "weights"),
      ContainsSubstring("and 490 more") && !ContainsSubstring("\"w10\""));
}
