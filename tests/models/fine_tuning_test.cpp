// Freezing, new heads, LoRA, and files that hold a part of the weights.
#include "exports.h"

using namespace testing;

namespace {

namespace nn = torch::nn;

/// The exported perceptron, written in torch::nn.
struct PerceptronImpl : nn::Module {
  explicit PerceptronImpl(int64_t classes = 3)
      : fc(register_module("fc", nn::Linear(8, classes))) {}

  Tensor forward(const Tensor& x) { return fc(body->forward(x)); }

  nn::Sequential body =
      register_module("body", nn::Sequential(nn::Linear(4, 8), nn::Tanh(),
                                             nn::Linear(8, 8), nn::Tanh()));
  nn::Linear fc;
};
TORCH_MODULE(Perceptron);

template <typename Net>
void check_lora(Net net, const std::string& compile) {
  const Tensor x = from_pytorch("perceptron").tensor("input/0");
  const Tensor before = net->forward(x);
  levin::add_lora(*net, {.layers = {"body.*"}, .rank = 2, .alpha = 6});
  CHECK(net->forward(x).equal(before));

  levin::load_weights(*net, export_file("lora_start.safetensors"));
  Wrapped model(net);
  levin::Trainer(with_momentum().with("trainer.compile", compile))
      .fit(model, five_batches());
  check_close(state_of(*net), from_pytorch("lora_trained"), 1e-6);

  net->to(torch::kCPU, torch::kDouble);
  const Tensor adapted = net->forward(x.to(torch::kDouble));
  CHECK(gap(adapted, before) > 0.01);
  levin::merge_lora(*net);
  CHECK(gap(net->forward(x.to(torch::kDouble)), adapted) < 1e-14);
  CHECK(state_of(*net).names() == from_pytorch("trained").names());
}

/// The names of the weights that differ.
std::vector<std::string> changed(const StateDict& before,
                                 const StateDict& after) {
  std::vector<std::string> names = before.names();
  std::erase_if(names, [&](const auto& name) {
    return before.tensor(name).equal(after.tensor(name));
  });
  return names;
}

using WeightNames = std::vector<std::string>;

}  // namespace

TEST_CASE("LoRA trains as its paper's formula does in PyTorch, and merges") {
  const std::string compile = GENERATE("false", "strict");
  SECTION("exported") {
    check_lora(Exported(export_file("perceptron.pt2")), compile);
  }
  SECTION("torch::nn") {
    Perceptron net;
    levin::load_weights(*net, export_file("perceptron.pt2"));
    check_lora(net, compile);
  }
}

TEST_CASE(
    "an adapter reaches code that uses the weight without calling the layer") {
  nn::MultiheadAttention attention(4, 2);
  levin::add_lora(*attention,
                  {.layers = {"out_proj"}, .rank = 1, .trainable = {"*.bias"}});
  const auto parameters = attention->named_parameters();
  CHECK(parameters["out_proj.bias"].requires_grad());
  CHECK(!parameters["in_proj_weight"].requires_grad());

  const Tensor& up = parameters["out_proj.lora_B.weight"];
  up.detach().fill_(1);
  const Tensor sum = parameters["out_proj.weight"] +
                     up.mm(parameters["out_proj.lora_A.weight"]);
  CHECK(gap(attention->out_proj->weight * 1, sum) == 0);
  CHECK_THROWS_WITH(attention->out_proj->weight.zero_(),
                    ContainsSubstring("merge_lora"));

  const Tensor x = torch::randn({3, 2, 4});
  const Tensor adapted = std::get<0>(attention(x, x, x));
  levin::merge_lora(*attention);
  CHECK(gap(std::get<0>(attention(x, x, x)), adapted) < 1e-6);
}

TEST_CASE("a mistake in fine-tuning is named, and changes nothing") {
  Exported net(export_file("language.pt2"));
  CHECK_THROWS_WITH(levin::add_lora(*net, {.layers = {"*.query"}}),
                    ContainsSubstring(R"("*.query" matches no linear layer)") &&
                        ContainsSubstring("layer.self_attn.out_proj"));
  CHECK_THROWS_WITH(levin::add_lora(*net, {.layers = {"*"}}),
                    ContainsSubstring(R"(tied to "embedding.weight")"));
  CHECK_THROWS_WITH(levin::replace_head(*net, "haed", 2),
                    ContainsSubstring(R"("head")"));
  CHECK(std::ranges::all_of(net->parameters(), &Tensor::requires_grad));
}

TEST_CASE("a new head has another size, and the rest keeps its weights") {
  const StateDict before = from_pytorch("perceptron").under("state/");
  Exported exported(export_file("perceptron.pt2"));
  levin::replace_head(*exported, "fc", 7);
  CHECK(exported(torch::ones({2, 4})).sizes() == at::IntArrayRef{2, 7});
  CHECK(changed(before, state_of(*exported)) ==
        WeightNames{"fc.bias", "fc.weight"});
  CHECK(exported->named_parameters()["fc.weight"].abs().max().item<double>() <=
        1 / std::sqrt(8));

  Perceptron native(7);
  CHECK(levin::load_weights(*native, export_file("perceptron.pt2"),
                            {.exclude = {"fc.*"}})
            .empty());
  CHECK(changed(before, state_of(*native)) ==
        WeightNames{"fc.bias", "fc.weight"});
}

TEST_CASE("weights are saved and loaded in parts, and under a prefix") {
  const TempDir folder;
  const fs::path file = folder / "part.safetensors";
  Perceptron source;
  levin::save_weights(
      *source, file,
      {.prefix = "backbone.", .include = {"body.*"}, .exclude = {"*.bias"}});
  const WeightNames saved = {"body.0.weight", "body.2.weight"};
  CHECK(saved_tensors(file).under("backbone.").names() == saved);

  Perceptron target;
  const StateDict before = state_of(*target);
  CHECK_THROWS_WITH(levin::load_weights(*target, file, {.prefix = "backbone."}),
                    ContainsSubstring("missing"));
  CHECK_THROWS_WITH(levin::load_weights(*target, file, {.prefix = "trunk."}),
                    ContainsSubstring("no name starts with"));
  CHECK_THROWS_WITH(levin::save_weights(*target, file, {.include = {"head.*"}}),
                    ContainsSubstring("matches no weight"));

  levin::load_weights(*target, file,
                      {.prefix = "backbone.", .include = {"body.*.weight"}});
  CHECK(changed(before, state_of(*target)) == saved);
  CHECK(target->named_parameters()["body.2.weight"].cpu().equal(
      source->named_parameters()["body.2.weight"]));

  const Tensor columns = torch::arange(6).view({2, 3}).t();
  levin::write_safetensors(folder / "new/fields.safetensors",
                           {{"a b", columns}});
  CHECK(levin::read_safetensors(folder / "new/fields.safetensors")["a b"].equal(
      columns));
}

TEST_CASE(
    "a frozen part stands still with its batch norm until its time comes") {
  const Options config =
      with_momentum(
          R"({"trainer": {"resume": "auto", "enable_checkpointing": true},
        "callbacks": [{"name": "freeze", "options": {"freeze": "*", "unfreeze": "*.4.*",
          "schedule": [{"epoch": 2, "unfreeze": "*.1.*"}, {"step": 13, "unfreeze": "*.0.weight"}]}}]})")
          .with("trainer.compile", GENERATE("false", "true"));
  const auto fit = [&](const TempDir& root, const Options& chosen, int steps) {
    Wrapped model{Exported(export_file("regularized.pt2"))};
    levin::Trainer(chosen.with("trainer.default_root_dir", root.path().string())
                       .with("trainer.max_epochs", "9")
                       .with("trainer.max_steps", std::to_string(steps)))
        .fit(model, five_batches(/*drops_last=*/true));
    CHECK(std::ranges::all_of(model.parameters(), &Tensor::requires_grad));
    CHECK(std::ranges::all_of(model.net->modules(), &nn::Module::is_training));
    return state_of(*model.net).under("layers.");
  };

  const CapturedErrors notices;
  const StateDict start =
      state_of(*Exported(export_file("regularized.pt2"))).under("layers.");
  const TempDir root;
  CHECK(changed(start, fit(root, config, 8)) ==
        WeightNames{"4.bias", "4.weight"});

  const StateDict thawed = fit(root, config, 13);
  CHECK(changed(start, thawed).size() == 7);
  CHECK(thawed.integer("1.num_batches_tracked") == 5);

  const StateDict resumed = fit(root, config, 14);
  CHECK(changed(start, resumed).front() == "0.weight");
  check_close(resumed, fit(TempDir(), config, 14), 0);

  const StateDict tracking =
      fit(TempDir(),
          config.with("callbacks[0].options.train_batch_norm", "true"), 8);
  CHECK(tracking.integer("1.num_batches_tracked") == 8);
  CHECK_THROWS_WITH(
      fit(TempDir(),
          config.with("callbacks[0].options.schedule[1].step", "null"), 1),
      ContainsSubstring("schedule[1]: expected either"));
}

TEST_CASE("a checkpoint leaves a frozen base out, and needs it unchanged") {
  const TempDir root;
  const fs::path base = root / "base.pt2";
  fs::copy_file(export_file("perceptron.pt2"), base);
  const fs::path last = root / "version_0/checkpoints/last.ckpt";

  const auto fit = [&](const Options& config, int epochs) {
    // The weights come from the base alone.
    Wrapped model{Exported(export_file("perceptron.pt2"))};
    if (config["trainer"].contains("resume") && fs::exists(last)) {
      model.net->parameters().front().detach().zero_();
    }
    levin::Trainer(config.with("trainer.max_epochs", std::to_string(epochs)))
        .fit(model, five_batches());
    return state_of(model);
  };
  const Options plain = with_momentum(R"({"trainer": {"precision": "64-true"},
      "callbacks": [{"name": "freeze", "options": {"freeze": "*.body.*",
                     "schedule": [{"epoch": 2, "unfreeze": "*.body.2.*"}]}}]})");
  const Options saving =
      plain
          .merged(json(
              R"({"trainer": {"resume": "auto", "enable_checkpointing": true}})"))
          .with("trainer.default_root_dir", root.path().string())
          .with("trainer.base_weights", base.string());

  const CapturedErrors notices;
  fit(saving, 1);
  CHECK(saved_tensors(last).under("net.").names() ==
        WeightNames{"fc.bias", "fc.weight"});
  const StateDict resumed = fit(saving, 3);
  check_close(resumed, fit(plain, 3), 0);
  CHECK(saved_tensors(last).under("net.").names().size() == 4);

  // The project may move as a whole.
  const TempDir elsewhere;
  fs::copy(root.path(), elsewhere.path(), fs::copy_options::recursive);
  fs::remove(base);
  Wrapped loaded{Perceptron()};
  loaded.to(torch::kDouble);
  levin::load_weights(loaded, elsewhere / "version_0/checkpoints/last.ckpt");
  check_close(state_of(loaded), resumed, 0);

  CHECK_THROWS_WITH(levin::load_weights(loaded, last),
                    ContainsSubstring("base.pt2: the file is missing"));
  levin::save_weights(*Perceptron(), base);
  CHECK_THROWS_WITH(
      fit(saving, 4),
      ContainsSubstring("is not what it was when the checkpoint was saved"));
}
