#include "support/npy.h"

using namespace testing;
using levin::Pass;
using levin::ShardedLoader;

namespace {

/// Row i of "x" is (i, -i, 2i), and that of "y" is i.
Batch rows_between(int64_t first, int64_t end) {
  const Tensor y = torch::arange(first, end);
  return {{"x", torch::stack({y, -y, 2 * y}, 1).to(torch::kFloat)}, {"y", y}};
}

constexpr double kRowMb = 20.0 / (1 << 20);

/// Writes files of these lengths, and returns the pattern for them.
fs::path write_shards(const TempDir& folder,
                      const std::vector<int64_t>& lengths) {
  int64_t first = 0;
  for (int number = 8; const int64_t length : lengths) {
    levin::write_safetensors(
        folder / c10::str("part-", number++, ".safetensors"),
        rows_between(first, first + length));
    first += length;
  }
  return folder / "part-*.safetensors";
}

/// The samples of each batch. It checks that the fields stay together.
std::vector<Tensor> batches_of(const levin::Loader& loader, const Pass& pass) {
  std::vector<Tensor> batches;
  bool is_together = true;
  for (auto next = loader.open(pass); auto batch = next();) {
    const Tensor y = (*batch)["y"];
    is_together &= gap((*batch)["x"], torch::stack({y, -y, 2 * y}, 1)) == 0;
    batches.push_back(y);
  }
  CHECK(is_together);
  return batches;
}

Tensor order_of(const levin::Loader& loader, const Pass& pass = {}) {
  std::vector<Tensor> batches = batches_of(loader, pass);
  batches.push_back(torch::zeros({0}, torch::kLong));
  return torch::cat(batches);
}

/// What this process has read so far: "rchar" bytes, in "syscr" calls.
int64_t io_count(const std::string& name) {
  const std::string text = read("/proc/self/io");
  return std::stoll(text.substr(text.find(name) + name.size() + 1));
}

}  // namespace

TEST_CASE("shards follow each other in the order of their numbers") {
  const TempDir folder;
  const ShardedLoader loader({{write_shards(folder, {5, 0, 1, 17})}},
                             {.batch_size = 4, .shuffle = true});
  CHECK(loader.size() == 6);
  CHECK(order_of(loader, {.allow_shuffle = false}).equal(torch::arange(23)));
}

TEST_CASE("a shuffle of shards gives each sample once, from any batch on") {
  const int64_t batch_size = GENERATE(1, 7, 300, 6000);
  const double buffer_rows = GENERATE(1, 2500, 1e9);
  CAPTURE(batch_size, buffer_rows);
  const TempDir folder;
  const fs::path pattern = write_shards(folder, {1000, 3, 0, 4000});
  levin::ShardedLoaderOptions options{
      .batch_size = batch_size,
      .shuffle = true,
      .shuffle_buffer_mb = buffer_rows * kRowMb};
  const ShardedLoader loader({{pattern}}, options);

  const Tensor order = order_of(loader, {.seed = 1});
  CHECK(std::get<0>(order.sort()).equal(torch::arange(5003)));
  CHECK_FALSE(order.equal(order_of(loader, {.seed = 2})));
  CHECK_FALSE(order.equal(order_of(loader, {.seed = 1, .epoch = 1})));

  const int64_t count = loader.size().value();
  for (const int64_t first : {count / 2, count - 1, count}) {
    CHECK(order_of(loader, {.seed = 1, .first_batch = first})
              .equal(order.slice(0, first * batch_size)));
  }

  options.drop_last = true;
  CHECK(order_of(ShardedLoader({{pattern}}, options), {.seed = 1})
            .equal(order.slice(0, 0, 5003 - (5003 % batch_size))));
}

TEST_CASE("the ranks' slices of shards make up the batches of one process") {
  const TempDir folder;
  const ShardedLoader loader({{write_shards(folder, {30, 41})}},
                             {.batch_size = GENERATE(2, 5),
                              .shuffle = GENERATE(false, true),
                              .shuffle_buffer_mb = 20 * kRowMb});
  const std::vector<Tensor> whole = batches_of(loader, {});
  std::vector<std::vector<Tensor>> slices(whole.size());
  for (int rank = 0; rank < 3; ++rank) {
    const auto own = batches_of(loader, {.rank = rank, .world_size = 3});
    REQUIRE(own.size() == whole.size());
    for (size_t batch = 0; batch < own.size(); ++batch) {
      slices[batch].push_back(own[batch]);
    }
  }
  for (size_t batch = 0; batch < whole.size(); ++batch) {
    CHECK(torch::cat(slices[batch]).equal(whole[batch]));
  }
}

TEST_CASE("shards that are sorted by class give mixed batches in long reads") {
  const TempDir folder;
  constexpr int64_t kRows = 400'000;
  const ShardedLoader loader({{write_shards(folder, {kRows / 2, kRows / 2})}},
                             {.batch_size = 100,
                              .shuffle = true,
                              .shuffle_buffer_mb = 50'000 * kRowMb});

  // Ten classes. A uniform shuffle leaves one out of a batch of 100 with a
  // chance of 0.9^100, and has two missing once in a hundred million.
  const int64_t calls = io_count("syscr");
  const Tensor classes =
      order_of(loader).view({-1, 100}).div(kRows / 10, "floor");
  CHECK(torch::one_hot(classes).any(1).sum(1).min().item<int>() >= 9);
  CHECK(io_count("syscr") - calls < kRows / 25);

  // A rank reads its own share, and a late start reads only what is left.
  const auto bytes_for = [&](const Pass& pass) {
    const int64_t before = io_count("rchar");
    order_of(loader, pass);
    return static_cast<double>(io_count("rchar") - before);
  };
  CHECK(bytes_for({.rank = 1, .world_size = 4}) ==
        near(20.0 * kRows / 4, 0.01));
  CHECK(bytes_for({.first_batch = 3999}) < 1.01 * 20 * 50'000);
}

TEST_CASE("each field may have NPY files of its own") {
  const TempDir folder;
  folder.write("x_1.npy", npy_bytes(rows_between(0, 9)["x"], "<f4"));
  folder.write("x_2.npy",
               npy_bytes(rows_between(9, 20)["x"], "<f4", /*is_fortran=*/true));
  folder.write("y.npy", npy_bytes(torch::arange(20), "<i8"));

  const ShardedLoader loader(
      {{folder / "x_*.npy", "x"}, {folder / "y.npy", "y"}},
      {.batch_size = 3, .shuffle = GENERATE(false, true)});
  CHECK(std::get<0>(order_of(loader).sort()).equal(torch::arange(20)));
}

TEST_CASE("shards are read as NumPy saves them") {
  const fs::path saved = source_dir() / "tests/reference/expected";
  const auto second_row = [](const levin::Shards& shards) {
    const ShardedLoader loader({shards});
    return loader.open({.first_batch = 1})().value()[shards.field];
  };
  const Tensor wanted = torch::arange(12, 24).view({1, 3, 4});
  CHECK(gap(second_row({saved / "fortran_big_endian.npy", "x"}), wanted) == 0);
  CHECK(gap(second_row({saved / "files/plain.npz", "fortran"}), wanted) == 0);
  CHECK_THROWS_WITH(second_row({saved / "files/compressed.npz", "x"}),
                    ContainsSubstring("not numpy.savez_compressed"));
}

TEST_CASE("an empty shard may have any type and shape") {
  const TempDir folder;
  const fs::path pattern = write_shards(folder, {3, 2});
  const Tensor nothing = torch::zeros({0}, torch::kDouble);
  for (const char* name : {"part-1.safetensors", "part-99.safetensors"}) {
    levin::write_safetensors(folder / name, {{"x", nothing}, {"y", nothing}});
  }
  CHECK(order_of(ShardedLoader({{pattern}})).equal(torch::arange(5)));
}

TEST_CASE("shards that do not fit together are refused by name") {
  const TempDir folder;
  const fs::path pattern = write_shards(folder, {4});
  const auto with_another = [&](const Batch& fields) {
    levin::write_safetensors(folder / "part-9.safetensors", fields);
    return ShardedLoader({{pattern}});
  };
  const Batch rows = rows_between(4, 6);

  CHECK_THROWS_WITH(
      with_another({{"x", rows["x"]}}),
      ContainsSubstring(
          R"(part-9.safetensors: has the arrays "x", expected "x", "y")"));
  CHECK_THROWS_WITH(
      with_another({{"x", rows["x"].to(torch::kDouble)}, {"y", rows["y"]}}),
      ContainsSubstring("x: has rows of float64[3], expected float32[3]"));
  CHECK_THROWS_WITH(with_another({{"x", rows["x"]}, {"y", torch::arange(3)}}),
                    ContainsSubstring(R"(y: has 3 rows, expected 2 like "x")"));
  CHECK_THROWS_WITH(with_another({{"x", rows["x"]}, {"y", torch::tensor(1)}}),
                    ContainsSubstring("y: is a scalar"));
  CHECK_THROWS_WITH(ShardedLoader({{folder / "*.npy"}}),
                    ContainsSubstring("*.npy: matches no file"));

  const ShardedLoader loader = with_another(rows);
  const fs::path extra = folder.write("z.npy", npy_bytes(rows["y"], "<i8"));
  CHECK_THROWS_WITH(ShardedLoader({{extra}}),
                    ContainsSubstring("Say which field it is"));
  CHECK_THROWS_WITH(ShardedLoader({{pattern}, {extra, "z"}}),
                    ContainsSubstring(R"(the field "z")") &&
                        ContainsSubstring("z.npy on, have 2 rows, expected 6"));

  const fs::path last = folder / "part-9.safetensors";
  fs::last_write_time(last, fs::last_write_time(last) + std::chrono::hours(1));
  CHECK_THROWS_WITH(order_of(loader),
                    ContainsSubstring("part-9.safetensors: has changed"));
}
