// levin fit and its fellow commands, which need no C++.
#include "project.h"

using namespace testing;

namespace {

/// The perceptron's output, from a state dict.
Tensor output_with(const StateDict& weights, Tensor x) {
  for (const std::string layer : {"body.0", "body.2", "fc"}) {
    x = torch::linear(x, weights.tensor(layer + ".weight"),
                      weights.tensor(layer + ".bias"));
    x = layer == "fc" ? x : x.tanh();
  }
  return x;
}

}  // namespace

TEST_CASE(
    "fit ends at PyTorch's weights, which export writes under Python's names") {
  const Project project;
  output_of(project.levin(
      {"fit", GENERATE("--trainer.devices=1", "--trainer.devices=2",
                       "--trainer.compile=strict",
                       "--model.options.recompute=body")}));
  const StateDict wanted = from_pytorch("trained");
  check_close(project.exported(), wanted, 1e-6);

  const StateDict data = from_pytorch("data");
  const Tensor output = output_with(wanted, data.tensor("x"));
  CHECK(gap(project.predicted(), output) < 1e-5);

  const Outcome tested = project.levin({"validate", "test"});
  const double loss =
      torch::cross_entropy_loss(output, data.tensor("y")).item<double>();
  CHECK(std::stod(matches(output_of(tested), "test_loss +(\\S+)").at(0)) ==
        near(loss, 1e-5));
  CHECK_THAT(tested.err,
             ContainsSubstring(R"(has no "test", so its "val" is used)"));

  output_of(project.levin({"export", "--output", "out.onnx"}));
  CHECK_THAT(read(project.folder / "out.onnx"),
             ContainsSubstring("body.0.weight"));
}

TEST_CASE(
    "what export writes is what predicted: a new head, merged adapters and the "
    "average") {
  const Project project(R"({
      "model": {"options": {"head": {"layer": "fc", "outputs": 4}, "lora": {"layers": "body.*", "rank": 2}}},
      "losses": [{"name": "cross_entropy"}], "trainer": {"max_epochs": 3, "base_weights": "net.pt2"},
      "regularizers": [{"name": "gradient_penalty", "weight": 0.1, "options": {"mode": "input", "field": "x"}}],
      "callbacks": [{"name": "ema", "options": {"decay": 0.8}}]})");
  output_of(project.levin({"fit"}));
  CHECK_THAT(
      output_of(
          tool({"inspect", project.folder /
                               "levin_logs/version_0/checkpoints/last.ckpt"})),
      ContainsSubstring("and 4 more in"));

  const StateDict weights = project.exported();
  const StateDict start = from_pytorch("perceptron").under("state/");
  CHECK(weights.names() == start.names());
  CHECK(weights.tensor("body.0.bias").equal(start.tensor("body.0.bias")));
  CHECK(gap(weights.tensor("body.0.weight"), start.tensor("body.0.weight")) >
        1e-4);
  CHECK(gap(project.predicted(),
            output_with(weights, from_pytorch("data").tensor("x"))) < 1e-5);
}

TEST_CASE("adapters are loaded again, but never at another scale") {
  const Project project(
      R"({"model": {"options": {"lora": {"layers": "body.*", "rank": 2}}}})");
  output_of(project.levin({"fit", "--model.options.lora.alpha=6"}));
  for (const Words& words :
       {Words{"validate"}, Words{"fit", "--trainer.resume=auto"}}) {
    CHECK_THAT(
        error_of(project.levin(words)),
        ContainsSubstring("alpha over rank: 3 in the checkpoint, 1 now"));
  }

  output_of(project.levin({"fit", "--trainer.max_epochs=0",
                           "--model.options.lora.alpha=6",
                           "--model.options.lora.weights=" +
                               export_file("lora_trained.safetensors").string(),
                           "export", "--output", "merged.safetensors"}));
  const StateDict trained = from_pytorch("lora_trained").under("body.0.");
  CHECK(gap(saved_tensors(project.folder / "merged.safetensors")
                .tensor("body.0.weight"),
            trained.tensor("weight") +
                3 * trained.tensor("lora_B.weight")
                        .mm(trained.tensor("lora_A.weight"))) < 1e-6);

  CHECK_THAT(
      project
          .levin(
              {"fit", "--model.options.lora.trainable=fc.*",
               R"(--callbacks=[{"name": "freeze", "options": {"freeze": "body.*"}}])"})
          .err,
      ContainsSubstring("every LoRA adapter is frozen"));
}

TEST_CASE("a file of weights may have the old head") {
  const Project project(
      R"({"model": {"options": {"head": {"layer": "fc", "outputs": 4}}}})");
  output_of(project.levin({"fit", "export", "--output", "out.safetensors",
                           "--trainer.max_epochs=0",
                           "--model.options.weights=" +
                               export_file("trained.safetensors").string()}));
  const StateDict weights = saved_tensors(project.folder / "out.safetensors");
  check_close(weights.under("body."), from_pytorch("trained").under("body."),
              0);
  CHECK(weights.tensor("fc.bias").size(0) == 4);
}

TEST_CASE("a model with a loss of its own is shipped without it") {
  const Project project(
      R"({"losses": [], "model": {"options": {"inputs": ["x", "y"]}}})");
  fs::copy_file(export_file("own_loss.pt2"), project.folder / "net.pt2",
                fs::copy_options::overwrite_existing);
  output_of(project.levin({"fit", "export", "--output", "out.onnx"}));
  CHECK_THAT(read(project.folder / "out.onnx"),
             ContainsSubstring("logits") && !ContainsSubstring("loss"));

  CHECK_THAT(
      error_of(project.levin({"fit", R"(--model.options.inputs=["y", "x"])"})),
      ContainsSubstring(R"(would give the field "y" to the input "x")"));
}

TEST_CASE("a teacher is another export") {
  const Project project(R"({"model": {"options": {"teacher": "net.pt2"}},
      "losses": [{"name": "distillation"}]})");
  output_of(project.levin({"fit"}));
  check_close(project.exported(), from_pytorch("perceptron").under("state/"),
              1e-6);
}

TEST_CASE("CSV files may order their columns and classes as they like") {
  const Project project(
      R"({"data": {"name": "csv", "options": {"train": "train.csv", "val": "val.csv",
      "predict": "new.csv", "label": "kind", "batch_size": 4, "shuffle": false}}})");
  const StateDict data = from_pytorch("data");
  std::string text = "a;b;kind;c;d\r\n";
  for (int64_t row = 0; row < 17; ++row) {
    const auto cell = [&](int64_t column) {
      return std::to_string(data.tensor("x")[row][column].item<float>());
    };
    text += c10::str(cell(0), ";", cell(1), ";class ",
                     data.tensor("y")[row].item<int64_t>(), ";", cell(2), ";",
                     cell(3), "\r\n");
  }
  project.folder.write("train.csv", text);
  project.folder.write("val.csv", "kind,d,c,b,a\nclass 2,4,3,2,1\n");
  project.folder.write("new.csv", "d,note,c,b,a\n4,x,3,2,1\n");

  const std::string printed = output_of(project.levin({"fit"}));
  check_close(project.exported(), from_pytorch("trained"), 1e-5);
  const Tensor output = output_with(from_pytorch("trained"),
                                    torch::arange(1.0, 5.0).unsqueeze(0));
  CHECK(gap(project.predicted(), output) < 1e-4);
  CHECK(std::stod(matches(printed, "val_loss +(\\S+)").at(0)) ==
        near(-output.log_softmax(1)[0][2].item<double>(), 1e-4));

  project.folder.write("val.csv", "kinds,d,c,b,a\nclass 2,4,3,2,1\n");
  CHECK_THAT(
      error_of(project.levin({"validate"})),
      ContainsSubstring(R"(from 0 on, are "class 0", "class 1", "class 2")") &&
          ContainsSubstring("val.csv") && ContainsSubstring(R"("kind")"));
}

TEST_CASE("an exported model learns from folders of images") {
  const Project project(
      R"({"trainer": {"max_epochs": 15}, "metrics": [{"name": "accuracy"}],
      "data": {"name": "image_folder", "options": {"train": "images", "val": "images", "shuffle": true,
        "balance_classes": true, "transforms": [{"name": "resize", "options": {"size": [6, 6]}}]}}})");
  fs::copy_file(export_file("convnet.pt2"), project.folder / "net.pt2",
                fs::copy_options::overwrite_existing);
  torch::manual_seed(0);
  for (int i = 0; i < 24; ++i) {
    const Tensor image = torch::rand({3, 8 + i, 8}) / 4;
    image[i % 3 == 0 ? 0 : 2] += 0.7;
    levin::write_png(
        project.folder /
            c10::str("images/", i % 3 == 0 ? "red/" : "blue/", i, ".png"),
        image);
  }

  const Outcome fitted = project.levin(
      {"fit", "--data.options.batch_size=24", "--trainer.max_epochs=40"});
  if (fitted.err.find("built without libjpeg") != std::string::npos) {
    SKIP("this build has no levin::images");
  }
  CHECK(std::stod(matches(output_of(fitted), "val_accuracy +(\\S+)").at(0)) >
        0.9);

  project.folder.write("images/red/3.png", "<html>");
  CHECK_THAT(error_of(project.levin({"validate"})),
             ContainsSubstring("red/3.png: cannot be read as an image"));
}

TEST_CASE("find-lr draws its curve, and plot compares runs") {
  const Project project;
  CHECK_THAT(output_of(project.levin({"find-lr"})),
             ContainsSubstring("suggested_lr"));
  CHECK_THAT(read(project.folder / "lr_curve.svg"),
             ContainsSubstring("learning rate"));
  CHECK(!fs::exists(project.folder / "levin_logs"));

  output_of(project.levin({"fit"}));
  output_of(project.levin({"fit", "--optimizer.options.lr=0.01"}));
  error_of(project.levin({"fit", R"(--model.options.inputs=["z"])"}));
  output_of(tool({"plot", "version_0", "version_1", "version_2"},
                 project.folder / "levin_logs"));
  CHECK_THAT(read(project.folder / "levin_logs/curves.svg"),
             ContainsSubstring(">version_0: val_loss<") &&
                 ContainsSubstring(">version_1: val_loss<"));
}

TEST_CASE("a mistake in the model or the data is reported at its place") {
  const auto [flag, message] = GENERATE(table<std::string, std::string>(
      {{"--data.options.val=vall.npz", "data.options.val: there is no file"},
       {"--data.options.batchsize=3", R"(Did you mean "batch_size")"},
       {"--data.name=array", "data.name"},
       {"--data.options.val=config.json", "expected a .npz or .safetensors"},
       {"--trainer.base_weights=" + export_file("script.pt").string(),
        "trainer.base_weights: /"},
       {R"(--model.options.inputs=["x", "y"])",
        R"(one for each of the model's inputs: "x")"},
       {"--model.options.output=logits",
        R"(model.options.output: no output "logits")"},
       {"--model.options.lora.layers=query",
        R"(model.options.lora: add_lora: "query" matches no)"},
       {"--model.options.path=" + export_file("static.pt2").string(),
        "dynamic_shapes"}}));
  const Project project;
  CHECK_THAT(error_of(project.levin({"fit", flag})),
             ContainsSubstring(message));
}

TEST_CASE("export says what it needs") {
  const Project project;
  CHECK_THAT(error_of(project.levin({"export", "--output", "out.pt"}), 2),
             ContainsSubstring(".safetensors or .onnx"));
  CHECK_THAT(error_of(project.levin({"export", "--output", "out.onnx"})),
             ContainsSubstring("Fit first"));
}
