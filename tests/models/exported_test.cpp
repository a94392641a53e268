// levin::Exported against the Python models that its files came from.
#include "exports.h"

using namespace testing;

TEST_CASE("an export computes what its Python model does, in both modes") {
  const auto [file, name] = GENERATE(
      table<std::string, std::string>({{"convnet.pt2", "convnet"},
                                       {"language.pt2", "language"},
                                       {"recurrent.pt2", "recurrent"},
                                       {"regions.pt2", "regions"},
                                       {"regularized.pt2", "regularized"},
                                       {"functional.pt2", "regularized"},
                                       {"siamese.pt2", "siamese"},
                                       {"script.pt", "regularized"}}));
  CAPTURE(file);
  const TempDir folder;
  const CapturedErrors warnings;

  const StateDict wanted = from_pytorch(name);
  Exported net(export_file(file));
  const StateDict found =
      behaviour_of(net, inputs_in(wanted), folder / "state");

  // One region computes in bfloat16.
  for (const char* part :
       {"train/", "gradient/", "state/", "eval/", "single/"}) {
    CAPTURE(part);
    check_close(found.under(part), wanted.under(part),
                name == "regions" ? 0.04 : 5e-5);
  }
  CHECK(warnings.text().empty());
}

TEST_CASE("an export has Python's names, types and ties") {
  Exported net(export_file("language.pt2"));
  const auto parameters = net->named_parameters();
  CHECK(parameters["head.weight"].is_same(parameters["embedding.weight"]));
  CHECK(net->named_buffers().keys() == std::vector<std::string>{"frequencies"});
  CHECK(net->named_modules()["layer.norm1"]->name() == "LayerNorm");
  CHECK(net->inputs().at(1).name == "batch_mask");
  CHECK(net->inputs().at(1).type == torch::kBool);

  // A state dict lacks the transient buffer, and a .pt2 file holds a state
  // dict.
  const TempDir folder;
  levin::save_weights(*net, folder / "weights.safetensors");
  CHECK(levin::load_weights(*net, folder / "weights.safetensors").empty());
  CHECK(levin::load_weights(*net, export_file("language.pt2")).empty());

  Exported regions(export_file("regions.pt2"));
  CHECK(regions(torch::ones({2, 4})).scalar_type() == torch::kBFloat16);
}

TEST_CASE("an export follows its module to another type, and so does a clone") {
  const StateDict wanted = from_pytorch("language");
  Exported original(export_file("language.pt2"));
  original->eval();
  original->to(torch::kDouble);
  Exported twin(
      std::dynamic_pointer_cast<levin::ExportedImpl>(original->clone()));

  const auto parameters = twin->named_parameters();
  CHECK(parameters["head.weight"].is_same(parameters["embedding.weight"]));
  original->parameters().front().detach().zero_();

  const Tensor logits = twin->call(inputs_in(wanted))["logits"];
  CHECK(logits.scalar_type() == torch::kDouble);
  CHECK(gap(logits, wanted.tensor("eval/logits")) < 1e-5);
}

TEST_CASE("each submodule of an export has a mode of its own") {
  Exported net(export_file(GENERATE("regularized.pt2", "script.pt")));
  const Tensor x = torch::randn({64, 4});
  const auto batches_seen = [&] {
    return net->named_buffers()["layers.1.num_batches_tracked"].item<int64_t>();
  };

  net->named_modules()["layers.3"]->eval();
  CHECK(net(x).equal(net(x)));
  CHECK(batches_seen() == 2);

  net->train();
  net->named_modules()["layers.1"]->eval();
  CHECK(!net(x).equal(net(x)));
  CHECK(batches_seen() == 2);
}

TEST_CASE("an export is a layer like any other") {
  const StateDict wanted = from_pytorch("perceptron");
  torch::nn::Sequential stack(Exported(export_file("perceptron.pt2")),
                              torch::nn::Tanh());
  CHECK(gap(stack->forward(wanted.tensor("input/0")),
            wanted.tensor("eval/output").tanh()) < 1e-6);

  Exported net(export_file("perceptron.pt2"));
  net->replace_module("fc", torch::nn::Linear(8, 2));
  CHECK_THROWS_WITH(net(wanted.tensor("input/0")),
                    ContainsSubstring("replace_head"));
}

TEST_CASE("what cannot be switched is named, and a second export switches it") {
  const StateDict wanted = from_pytorch("noisy");
  const Tensor& x = wanted.tensor("input/0");
  const CapturedErrors warnings;

  SECTION("noise in eval mode") {
    Exported net(export_file("noisy.pt2"));
    net(x);
    CHECK(warnings.text().empty());
    net->eval();
    net(x);
    CHECK_THAT(warnings.text(),
               ContainsSubstring("aten::randn_like also runs in eval mode"));
  }
  SECTION("a write through a view, or the mode of a trace") {
    const auto [file, message] = GENERATE(table<std::string, std::string>(
        {{"averaging.pt2", "aten::add_ also runs in eval mode"},
         {"trace.pt", "stays in training mode"}}));
    Exported net(export_file(file));
    net(x);
    CHECK(warnings.text().empty());
    net->eval();
    net(x);
    CHECK_THAT(warnings.text(), ContainsSubstring(message));
  }
  SECTION("an export in eval mode") {
    Exported(export_file("in_eval_mode.pt2"))(x);
    CHECK_THAT(warnings.text(),
               ContainsSubstring(
                   R"(cannot switch on aten::batch_norm in "layers.1")"));
  }
  SECTION("two exports") {
    Exported net(
        export_file("noisy.pt2"),
        levin::ExportedOptions{.eval_path = export_file("noisy_eval.pt2")});
    CHECK(!net(x).equal(net(x)));
    net->eval();
    net->named_parameters()["fc.bias"].detach().add_(1);
    CHECK(gap(net(x), wanted.tensor("eval/output") + 1) < 1e-6);
    CHECK(warnings.text().empty());

    CHECK_THROWS_WITH(Exported(export_file("noisy.pt2"),
                               levin::ExportedOptions{
                                   .eval_path = export_file("static.pt2")}),
                      ContainsSubstring("two exports of one model"));
  }
}

TEST_CASE(
    "an input for which the export does not hold is refused with the remedy") {
  Exported fixed(export_file("static.pt2"));
  CHECK(fixed(torch::ones({4, 4})).size(0) == 4);
  CHECK_THROWS_WITH(
      fixed(torch::ones({3, 4})),
      ContainsSubstring(
          R"(static.pt2: the input "x" is float32[3, 4], expected float32[4, 4])") &&
          ContainsSubstring("dynamic_shapes"));
  CHECK_THROWS_WITH(fixed(torch::ones({4, 4}, torch::kLong)),
                    ContainsSubstring("is int64[4, 4]"));
  CHECK_THROWS_WITH(fixed->call({}), ContainsSubstring(R"(expected 1: "x")"));

  Exported picky(export_file("picky.pt2"));
  CHECK(picky(torch::ones({1, 9})).equal(torch::full({1, 9}, 2.0)));
  CHECK_THROWS_WITH(
      picky(torch::ones({2, 7})),
      ContainsSubstring("only holds where") && ContainsSubstring("% 3"));
  CHECK_THROWS_WITH(picky(torch::ones({2, 21})),
                    ContainsSubstring("at most 20"));

  Exported language(export_file("language.pt2"));
  CHECK_THROWS_WITH(
      language->call({torch::zeros({2, 5}, torch::kLong),
                      torch::ones({2, 4}, torch::kBool)}),
      ContainsSubstring("int64[2, 5]") && ContainsSubstring("bool[2, 4]"));
}

TEST_CASE("batch norm refuses to train on one value, as it does in Python") {
  Wrapped model{
      Exported(export_file(GENERATE("regularized.pt2", "functional.pt2")))};
  CHECK_THROWS_WITH(levin::Trainer(with_momentum()).fit(model, five_batches()),
                    ContainsSubstring("more than 1 value per channel") &&
                        ContainsSubstring("drop_last"));
  CHECK(model.net->named_buffers()["layers.1.running_var"]
            .isfinite()
            .all()
            .item<bool>());
}

TEST_CASE("a graph that cannot or must not be run is refused with the remedy") {
  const auto [before, after, message] =
      GENERATE(table<std::string, std::string, std::string>(
          {{R"("major": 8)", R"("major": 9)",
            "schema 9.20, but this Levin reads 8.0 to 8.20. Export"},
           {R"("minor": 20)", R"("minor": 21)", "or use a later Levin"},
           {"aten.tanh.default", "aten.tanhh.default",
            "unknown operation torch.ops.aten.tanhh.default"},
           {"aten.tanh.default", "mine.tanh.default",
            "If it is a custom operator"},
           {"torch.ops.aten.tanh.default", "os.system",
            "unknown operation os.system"},
           {"aten.tanh.default", "aten.from_file.default", "could name a file"},
           {R"("nodes")", R"("knots")", "its graph is damaged"}}));
  const TempDir folder;
  const fs::path file = edited_export(folder, "perceptron.pt2", before, after);
  CHECK_THROWS_WITH(Exported(file), ContainsSubstring(file.string()) &&
                                        ContainsSubstring(message));
}

TEST_CASE("a file that holds no model is named as what it is") {
  const auto [name, message] = GENERATE(table<std::string, std::string>(
      {{"saving.pt", "aten::save"},
       {"data.safetensors", "is not a zip file"},
       {"../weights.pt", "torch.save wrote it"},
       {"none.pt2", "No such file"}}));
  CHECK_THROWS_WITH(Exported(export_file(name)),
                    ContainsSubstring(name) && ContainsSubstring(message));
}
