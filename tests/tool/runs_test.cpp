// levin inspect and levin plot, on the files of a real run.
#include <regex>

#include "support.h"

namespace testing {
namespace {

/// Two epochs of three steps, which log a value under each of `names`.
struct FinishedRun {
  explicit FinishedRun(const Words& names = {}) {
    Scalar model;
    model.step = [&](const Batch& batch) {
      for (const auto& name : names) {
        model.log(name, batch["x"].sum());
      }
      return Step{.loss = (model.w * batch["x"]).mean(), .output = model.w * 1};
    };
    levin::Trainer trainer(writing_to(root.path(), R"({"seed": 42,
      "trainer": {"max_epochs": 2, "log_every_n_steps": 1},
      "optimizer": {"name": "sgd", "options": {"lr": 1, "momentum": 0.5}},
      "regularizers": [{"name": "l1", "weight": 0}]})"));
    trainer.fit(model, loader_of("[1, 2, 3]"), loader_of("[0]"));
    folder = *trainer.log_dir();
    checkpoint = *trainer.best_checkpoint();
  }

  TempDir root;
  fs::path folder;
  fs::path checkpoint;
};

std::string with_single_spaces(const std::string& text) {
  return std::regex_replace(text, std::regex(" +"), " ");
}

TEST_CASE("inspect says what a checkpoint holds") {
  const FinishedRun finished;
  const auto text =
      with_single_spaces(output_of(tool({"inspect", finished.checkpoint})));
  for (const char* line : {"\nepoch 2\n", "\nglobal_step 6\n", "\nseed 42\n",
                           "\nranks 1\n", "\n val_loss 0\n", "\n w float64[]\n",
                           "\n optimizers/0 ", R"("momentum": 0.5)"}) {
    CHECK_THAT(text, ContainsSubstring(line));
  }

  std::string bytes = read(finished.checkpoint);
  bytes.back() ^= 1;
  CHECK_THAT(
      error_of(tool({"inspect", finished.root.write("damaged.ckpt", bytes)})),
      ContainsSubstring("damaged.ckpt: ") && ContainsSubstring("checksum"));
}

TEST_CASE("inspect takes plain safetensors, and nothing else") {
  const fs::path folder = source_dir() / "tests/reference/expected";
  CHECK_THAT(
      output_of(tool({"inspect", folder / "weights.safetensors"})),
      ContainsSubstring("no training state") && ContainsSubstring("weight"));
  CHECK_THAT(error_of(tool({"inspect", folder / "weights.json"})),
             ContainsSubstring("weights.json: "));
  CHECK_THAT(error_of(tool({"inspect", folder / "none.ckpt"})),
             ContainsSubstring("none.ckpt"));
}

TEST_CASE("plot keeps every name as text") {
  const FinishedRun finished(
      {"a,b", "say \"hi\"", "<script>&</script>", "=1+1", "it's"});
  CHECK(output_of(tool({"plot", finished.folder})) ==
        (finished.folder / "curves.svg").string() + '\n');
  const std::string svg = read(finished.folder / "curves.svg");

  const Words texts = matches(svg, "<text [^>]*>([^<]*)</text>");
  for (const char* text :
       {"a,b", "say &#34;hi&#34;", "&#60;script&#62;&#38;&#60;/script&#62;",
        "=1+1", "it&#39;s", "loss", "train_loss_step", "val_loss"}) {
    CAPTURE(text);
    CHECK(std::ranges::count(texts, text) > 0);
  }
  const Words tags = matches(svg, "</?([^ >]*)");
  CHECK(std::set(tags.begin(), tags.end()) ==
        std::set<std::string>{"g", "path", "rect", "svg", "text"});
}

TEST_CASE("plot draws the values to scale, and leaves out what is not finite") {
  const TempDir folder;
  folder.write("metrics.csv",
               "step,train_loss,val_loss\r\n0,4,\r\n5,1,\r\n7,nan,inf\r\n"
               "10,0,2\r\n");
  output_of(tool({"plot", ".", "-o", "out.svg"}, folder.path()));

  // The plotting area is from 62 to 400 across, and from 205 up to 34.
  CHECK(matches(read(folder / "out.svg"), "d=\"([^\"]*)h0\"") ==
        Words{"M62.0 34.0L231.0 162.2L400.0 205.0", "M400.0 119.5"});
}

TEST_CASE("plot reads a log as read_csv does") {
  const TempDir folder;
  const auto curves = [&](std::string_view log) {
    folder.write("metrics.csv", log);
    output_of(tool({"plot", folder.path()}));
    return read(folder / "curves.svg");
  };
  const std::string plain = curves("step,loss\r\n0,0.5\r\n2,1.25\r\n3,1");
  CHECK(curves("step,loss\n0,\"0,5\"\n1,N/A\n2,\"1,25\"") == plain);
  CHECK(curves("step;loss\r\n0;0,5\r\n2;1,25\r\n") == plain);

  folder.write("metrics.csv", "time,loss\n0,4\n");
  CHECK_THAT(error_of(tool({"plot", folder.path()})),
             ContainsSubstring(R"(no column "step")"));
}

TEST_CASE("plot thins a long curve, and keeps its spikes") {
  std::string log = "step,loss\n";
  for (int step = 0; step <= 100'000; ++step) {
    log += c10::str(step, step == 50'001 ? ",9\n" : ",1\n");
  }
  const TempDir folder;
  folder.write("metrics.csv", log);
  output_of(tool({"plot", folder.path()}));
  const std::string svg = read(folder / "curves.svg");
  CHECK(svg.size() < 50'000);
  CHECK(svg.find("L231.0 34.0L") != std::string::npos);
}

TEST_CASE("plot writes no SVG under another format's name") {
  const TempDir folder;
  folder.write("metrics.csv", "step,loss\n0,4\n");
  CHECK_THAT(error_of(tool({"plot", ".", "-o", "a.png"}, folder.path())),
             ContainsSubstring(R"(found "a.png", expected an .svg file)"));
  CHECK(!fs::exists(folder / "a.png"));
}

TEST_CASE("a misspelled command is named") {
  CHECK_THAT(tool({"plto", "runs"}).err, ContainsSubstring("plto"));
  CHECK_THAT(tool({"plugins", "lsit"}).err, ContainsSubstring("lsit"));
}

TEST_CASE("plot says when there is nothing to draw") {
  const TempDir folder;
  CHECK_THAT(error_of(tool({"plot", folder.path()})),
             ContainsSubstring("has no metrics.csv"));
  folder.write("metrics.csv", "epoch,step\r\n0,1\r\n");
  CHECK_THAT(error_of(tool({"plot", folder.path()})),
             ContainsSubstring("holds no values"));
}

}  // namespace
}  // namespace testing
