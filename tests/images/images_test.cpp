// Against Pillow and torchvision. See tests/reference/images.py.
#include <random>

#include <levin/images.h>
#include <levin/support/random.h>

#include "support/testing.h"

using namespace testing;

namespace {

fs::path image_file(const std::string& name) {
  return source_dir() / "tests/reference/expected/images" / name;
}

Batch from_peers() {
  return levin::read_safetensors(image_file("expected.safetensors"));
}

void add_images(const TempDir& root, const std::vector<std::string>& names) {
  for (const auto& name : names) {
    fs::create_directories((root / name).parent_path());
    fs::copy_file(image_file("rgb.png"), root / name);
  }
}

}  // namespace

TEST_CASE("every kind of JPEG and PNG has Pillow's pixels") {
  const std::map<std::string, levin::ImageMode> modes = {
      {"rgb", levin::ImageMode::kRgb},
      {"gray", levin::ImageMode::kGray},
      {"unchanged", levin::ImageMode::kUnchanged}};
  const Batch wanted = from_peers();
  int compared = 0;
  for (const auto& [key, pixels] : wanted.fields()) {
    const fs::path place = key;
    if (const auto mode = modes.find(place.parent_path());
        mode != modes.end()) {
      CAPTURE(key);
      const Tensor found =
          levin::read_image(image_file(place.filename()), mode->second);
      CHECK(found.scalar_type() == pixels.scalar_type());
      CHECK(gap(found, pixels) == 0);
      ++compared;
    }
  }
  CHECK(compared == 24);

  auto generator = levin::detail::make_generator(0);
  const Tensor deep = levin::image_transform(json("[]"))(
      levin::read_image(image_file("deep_gray.png")), generator);
  CHECK(gap(deep, wanted["unchanged/deep_gray.png"]
                          .to(torch::kDouble)
                          .expand({3, -1, -1}) /
                      65535) < 1e-7);
}

TEST_CASE("with the same seed, the transforms give what torchvision's give") {
  const Tensor image = levin::read_image(image_file("rgb.png"));
  for (int place = 0;
       const Options& pipeline : expected("transforms")["pipelines"].items()) {
    CAPTURE(pipeline.to_json());
    const auto transform = levin::image_transform(pipeline);
    auto generator = levin::detail::make_generator(place);
    for (const Tensor& wanted :
         from_peers()[c10::str("transformed/", place++)].unbind()) {
      CHECK(gap(transform(image, generator), wanted) < 1e-6);
    }
  }

  CHECK_THROWS_WITH(levin::image_transform(json(R"([{"name": "resise"}])")),
                    ContainsSubstring(R"(Did you mean "resize")"));
  CHECK_THROWS_WITH(
      levin::image_transform(
          json(R"([{"name": "resize", "options": {"size": 3, "mode": 1}}])")),
      ContainsSubstring("[0].options") && ContainsSubstring("mode"));
}

TEST_CASE("a damaged image is an error that names it") {
  const std::string sound = read(image_file(
      GENERATE("rgb.jpg", "progressive.jpg", "rgba.png", "palette.png")));
  const TempDir folder;
  for (size_t length = 0; length + 20 < sound.size(); length += 7) {
    CAPTURE(length);
    CHECK_THROWS_WITH(
        levin::read_image(folder.write("cut.img", sound.substr(0, length))),
        ContainsSubstring("cut.img: cannot be read as an image"));
  }

  // Any other exception, and any crash, fails the test.
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  int refusals = 0;
  for (int trial = 0; trial < 200; ++trial) {
    std::string bytes = sound;
    bytes[random() % bytes.size()] ^= static_cast<char>(1 << (random() % 8));
    try {
      levin::read_image(folder.write("flipped.img", bytes));
    } catch (const levin::Error&) {
      ++refusals;
    }
  }
  CHECK(refusals > 20);
}

TEST_CASE(
    "a folder for each class gives sorted labels, whatever else lies in it") {
  const TempDir root;
  add_images(root, {"train/dog/b.PNG", "train/dog/a.jpeg",
                    "train/dog/young/c.png", "train/cat/z.png",
                    "train/cat/._z.png", "train/.ipynb_checkpoints/x.png",
                    "train/cat/Thumbs.db", "train/cat/y.webp", "val/dog/a.png",
                    "odd/bird/a.png", "new/2.png", "new/1.png"});

  const CapturedErrors warnings;
  const levin::ImageFolder train(root / "train");
  CHECK(train.classes == std::vector<std::string>{"cat", "dog"});
  CHECK(train.labels == std::vector<int64_t>{0, 1, 1, 1});
  CHECK(train.files.at(1) == root / "train/dog/a.jpeg");
  CHECK_THAT(warnings.text(), ContainsSubstring("y.webp"));

  CHECK(levin::ImageFolder(root / "val", train.classes).labels ==
        std::vector<int64_t>{1});
  CHECK(levin::ImageFolder(root / "new", train.classes).labels.empty());
  CHECK_THROWS_WITH(levin::ImageFolder(root / "odd", train.classes),
                    ContainsSubstring(R"(class "bird")"));
  CHECK_THROWS_WITH(levin::ImageFolder(root / "none"),
                    ContainsSubstring("none: cannot be listed"));
}

TEST_CASE("augmented batches do not depend on workers, ranks or a resume") {
  const TempDir root;
  add_images(
      root, {"a/1.png", "a/2.png", "a/3.png", "b/1.png", "b/2.png", "b/3.png"});
  const levin::Dataset images =
      levin::ImageFolder(root.path())
          .dataset(levin::image_transform(
              expected("transforms")["pipelines"].items().back()));
  const auto first_batch = [&](int workers, const levin::Pass& pass) {
    const levin::DatasetLoader loader(
        images, {.batch_size = 3, .shuffle = true, .num_workers = workers});
    return loader.open(pass)().value()["x"];
  };

  const levin::DatasetLoader plain(images, {.batch_size = 3, .shuffle = true});
  const auto next = plain.open({.seed = 5});
  const Tensor first = next().value()["x"];
  CHECK(first.equal(first_batch(2, {.seed = 5})));
  CHECK(
      next().value()["x"].equal(first_batch(1, {.seed = 5, .first_batch = 1})));
  CHECK(first.equal(
      torch::cat({first_batch(0, {.seed = 5, .rank = 0, .world_size = 2}),
                  first_batch(0, {.seed = 5, .rank = 1, .world_size = 2})})));
  CHECK(!first.equal(first_batch(0, {.seed = 5, .epoch = 1})));
}
