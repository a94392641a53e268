// What the logs and the terminal get.
#include <thread>

#include <levin/callbacks/status_line.h>

#include "support/training.h"

using namespace testing;

namespace {

void fit_logging(const TempDir& root, int epochs,
                 const std::vector<std::string>& names) {
  Scalar model;
  model.step = [&](const Batch&) {
    for (const auto& name : names) {
      model.log(name, model.value(), {.on_step = false});
    }
    return Step{.loss = model.w * 1};
  };
  const CapturedErrors notices;
  Trainer(descending_in(root, R"({"trainer": {"resume": "auto"}})")
              .with("trainer.max_epochs", std::to_string(epochs)))
      .fit(model, ones(1));
}

size_t letters_in(std::string_view utf8) {
  return std::ranges::count_if(utf8,
                               [](char byte) { return (byte & 0xC0) != 0x80; });
}

}  // namespace

TEST_CASE(
    "the CSV log takes new columns after a resume, and keeps its history") {
  const TempDir root;
  fit_logging(root, 2, {"a"});
  fit_logging(root, 4, {"a", "b"});
  CHECK(read(root / "version_0/metrics.csv") ==
        "a,b,epoch,step,train_loss\r\n"
        "0,,0,0,0\r\n-1,,1,1,-1\r\n-2,-2,2,2,-2\r\n-3,-3,3,3,-3\r\n");
}

TEST_CASE("odd names stay text in the CSV log") {
  const TempDir root;
  const std::vector<std::string> names = {"=1+1", "a,b", "c\"d"};
  fit_logging(root, 1, names);
  fit_logging(root, 2, names);
  CHECK(read(root / "version_0/metrics.csv")
            .starts_with(R"('=1+1,"a,b","c""d",epoch,)"));
  for (const auto& name : names) {
    CHECK(logged(root / "version_0", name) == std::vector<double>{0, -1});
  }
}

TEST_CASE("lr_monitor logs each step's rate under Lightning's name") {
  const TempDir root;
  Scalar model;
  Trainer(descending_in(root, R"({"trainer": {"log_every_n_steps": 1},
      "lr_scheduler": {"name": "exponential", "interval": "step", "options": {"gamma": 0.5}},
      "callbacks": [{"name": "lr_monitor"}]})"))
      .fit(model, ones(3));
  CHECK(logged(root / "version_0", "lr-SGD") == std::vector{1.0, 0.5, 0.25});
}

TEST_CASE("the profiler puts time where it was spent") {
  Scalar model;
  levin::Registry registry;
  registry.add("nap", [&](const Batch&, const Tensor&, const auto&) {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    return levin::Term{.value = model.w * 0};
  });
  const CapturedErrors table;
  Trainer(
      quiet(
          R"({"regularizers": [{"name": "nap"}], "callbacks": [{"name": "profiler"}]})"),
      registry)
      .fit(model, ones(2));

  for (const auto* phase :
       {"\ndata", "\nforward", "\nbackward", "\noptimizer"}) {
    CHECK_THAT(table.text(), ContainsSubstring(phase));
  }
  const std::string label = "plugin nap";
  CHECK(std::stod(table.text().substr(table.text().find(label) +
                                      label.size())) >= 0.1);
}

TEST_CASE("the summary counts shared and frozen parameters rightly") {
  Scalar model;
  const auto head = model.register_module("head", torch::nn::Linear(3, 2));
  model.register_module("tied", head);
  head->bias.requires_grad_(false);
  const CapturedErrors table;
  Trainer(quiet(R"({"trainer": {"enable_model_summary": true}})"))
      .fit(model, ones(1));
  CHECK_THAT(table.text(),
             ContainsSubstring("head  Linear") &&
                 ContainsSubstring("9 parameters, 7 of them trainable"));
}

TEST_CASE("the live line fits any width, and has no colour unless wanted") {
  levin::detail::Sparkline curve;
  for (int step = 0; step < 1000; ++step) {
    curve.add(-step);
  }
  CHECK(curve.text().starts_with("█"));
  CHECK(curve.text().ends_with("▁"));

  levin::detail::Status status{.title = "Epoch 1/3",
                               .done = 50,
                               .total = 200,
                               .rate = 5,
                               .curve = curve.text()};
  status.values.set("größe", 0.25);
  for (size_t columns = 1; columns < 130; ++columns) {
    const auto line =
        levin::detail::live_line(status, columns, /*has_colour=*/false);
    CHECK(letters_in(line) <= columns);
    CHECK(line.find('\x1b') == std::string::npos);
  }
  CHECK_THAT(levin::detail::live_line(status, 130, /*has_colour=*/true),
             ContainsSubstring("\x1b[") && ContainsSubstring(curve.text()) &&
                 ContainsSubstring("5.0 it/s") &&
                 ContainsSubstring("0:30 left"));
}
