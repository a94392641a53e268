// The data "arrays", from files that stay on the disk.
#include "project.h"
#include "support/npy.h"

using namespace testing;

namespace {

constexpr int64_t kCapMb = 400;

Outcome under_cap(Words words, const Project& project) {
  words.insert(words.begin(), {"prlimit", c10::str("--data=", kCapMb << 20),
                               build_dir() / "bin/levin"});
  words.insert(words.end(), {"--config", "config.json"});
  return run(words, project.folder.path());
}

/// Writes "x", "y", and a field of 64 KiB a row that makes up four times the
/// cap.
void write_large_data(const TempDir& folder) {
  constexpr int64_t kRows = 4 * kCapMb * 16;
  torch::manual_seed(0);
  const Tensor x = torch::randn({kRows, 4});
  folder.write("x.npy", npy_bytes(x, "<f4"));
  folder.write("y.npy", npy_bytes(x.slice(1, 0, 3).argmax(1), "<i8"));

  std::string header = npy_bytes(torch::zeros({0, 0}), "<f4");
  const std::string shape = c10::str("(", kRows, ", 16384,), }");
  header.replace(header.find("(0, 0,), }"), shape.size(), shape);
  fs::resize_file(folder.write("bulk.npy", header),
                  header.size() + (kRows << 16));
}

}  // namespace

TEST_CASE("arrays in any arrangement of files train to PyTorch's weights") {
  const Project project(GENERATE(
      R"({"data": {"options": {"mmap": true}}})",
      R"({"data": {"options": {"shuffle_buffer_mb": 1}}})",
      R"({"data": {"options": {"train": "part*.safetensors"}}})",
      R"({"data": {"options": {"train": ["part9.safetensors", "part10.safetensors"]}}})",
      R"({"data": {"options": {"train": {"x": "x.npy", "y": "data.safetensors"}}}})",
      R"({"data": {"options": {"train": {"x": "x.npz", "y": "data.safetensors"}}}})",
      R"({"data": {"options": {"train": {"x": "x.npy", "y": "part*"}}},
          "trainer": {"devices": 2}})"));
  const StateDict data = from_pytorch("data");
  const Tensor& x = data.tensor("x");
  const Tensor& y = data.tensor("y");
  project.folder.write("x.npy", npy_bytes(x.to(torch::kDouble), "<f8"));
  project.folder.write("y.npy", npy_bytes(torch::zeros_like(y), "<i8"));
  output_of(run(
      {"cmake", "-E", "tar", "cf", "x.npz", "--format=zip", "x.npy", "y.npy"},
      project.folder.path()));
  levin::write_safetensors(project.folder / "part9.safetensors",
                           {{"x", x.slice(0, 0, 7)}, {"y", y.slice(0, 0, 7)}});
  levin::write_safetensors(project.folder / "part10.safetensors",
                           {{"x", x.slice(0, 7)}, {"y", y.slice(0, 7)}});

  output_of(project.levin({"fit"}));
  check_close(project.exported(), from_pytorch("trained"), 1e-6);
}

TEST_CASE("a mistake in the files of arrays is named before any training") {
  const auto [options, message] = GENERATE(table<std::string, std::string>(
      {{R"({"val": {"x": "none*.npy"}})", "val.x: there is no file"},
       {R"({"train": []})", "train: is empty"},
       {R"({"train": "data.*", "balance_classes": true})",
        "balance_classes: draws samples at random"},
       {R"({"train": {"z": "data.safetensors"}})", R"(has no array "z")"}}));
  const Project project(R"({"data": {"options": )" + options + "}}");
  CHECK_THAT(error_of(project.levin({"fit"})), ContainsSubstring(message));
}

TEST_CASE("an epoch over four times a memory cap resumes to the same bits") {
  const char* config = R"({"data": {"options": {
      "train": {"x": "x.npy", "y": "y.npy", "bulk": "bulk.npy"}, "val": null,
      "batch_size": 64, "shuffle": true}}, "trainer": {"threads": 1}})";
  const Project project(config);
  if (under_cap({"fit", "--print-config"}, project).status != 0) {
    SKIP("the libraries alone exceed the cap, as with CUDA or a sanitizer");
  }
  write_large_data(project.folder);
  CHECK_THAT(error_of(under_cap({"fit"}, project)),
             ContainsSubstring("bulk.npy: there is not enough memory"));

  const std::string way = GENERATE("--data.options.mmap=true",
                                   "--data.options.shuffle_buffer_mb=32");
  const auto fit = [&](const char* root, const char* steps) {
    const Words flags = {c10::str("--trainer.default_root_dir=", root),
                         c10::str("--trainer.max_steps=", steps), way};
    output_of(under_cap(
        {"fit", "--trainer.resume=auto", flags[0], flags[1], flags[2]},
        project));
    return project.exported(flags);
  };
  const StateDict unbroken = fit("unbroken", "400");
  CHECK_FALSE(fit("broken", "250")
                  .tensor("fc.weight")
                  .equal(unbroken.tensor("fc.weight")));
  check_close(fit("broken", "400"), unbroken, 0);
}
