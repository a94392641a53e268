#include "support/npy.h"

using namespace testing;

TEST_CASE("a mapped array has the file's values, and never changes the file") {
  const TempDir folder;
  const fs::path path = folder.write(
      "a.npy", read(source_dir() / "tests/reference/expected/plain.npy"));
  const Tensor wanted = torch::arange(24.0).view({2, 3, 4});

  const Tensor mapped = levin::map_npy(path);
  CHECK(mapped.equal(wanted));
  mapped.mul_(2);
  CHECK(levin::read_npy(path).equal(wanted));

  fs::remove(path);
  CHECK(mapped.equal(2 * wanted));
}

TEST_CASE("a safetensors file maps to the fields that it reads to") {
  const TempDir folder;
  const Batch fields = {{"a", torch::randn({3000, 3})},
                        {"b", torch::randn({5}).gt(0)},
                        {"c", torch::zeros({0, 2})},
                        {"d", torch::tensor(7)},
                        {"e", torch::randn({7}, torch::kBFloat16)}};
  levin::write_safetensors(folder / "a", fields);

  const Batch mapped = levin::map_safetensors(folder / "a");
  REQUIRE(mapped.fields().size() == 5);
  for (const auto& [name, field] : fields.fields()) {
    CHECK(mapped[name].equal(field));
  }

  const std::string bytes = read(folder / "a");
  CHECK_THROWS_WITH(levin::map_safetensors(
                        folder.write("b", bytes.substr(0, bytes.size() - 1))),
                    ContainsSubstring("bytes of data"));
}

TEST_CASE("an array that cannot be mapped is refused by name") {
  CHECK_THROWS_WITH(
      levin::map_npy(source_dir() /
                     "tests/reference/expected/fortran_big_endian.npy"),
      ContainsSubstring("fortran_big_endian.npy: cannot be mapped, because its "
                        "numbers are big-endian"));
}

TEST_CASE("a loader reads only its batches of a file larger than any memory") {
  const bool is_fortran = GENERATE(false, true);
  const TempDir folder;

  // A terabyte, of which the file system stores only the header.
  constexpr int64_t kSide = 1 << 20;
  std::string header =
      npy_bytes(torch::zeros({0, 0}, torch::kByte), "|u1", is_fortran);
  header.replace(header.find("(0, 0,), }"), 22, "(1048576, 1048576,), }");
  const fs::path path = folder.write("a.npy", header);
  fs::resize_file(path, header.size() + (kSide * kSide));

  const levin::TensorLoader loader(
      {{"x", levin::map_npy(path).narrow(1, 0, 16)}},
      {.batch_size = 2, .shuffle = true});
  const Batch batch = loader.open({.first_batch = 400'000})().value();
  CHECK(batch["x"].equal(torch::zeros({2, 16}, torch::kByte)));
}
