#include "support/testing.h"

using namespace testing;
using namespace std::string_literals;

TEST_CASE("IDX reads the same plain and gzipped") {
  const TempDir folder;
  const auto shorts = "\0\0\x0B\x02\0\0\0\x02\0\0\0\x01\x01\x02\xFF\xFE"s;
  const auto file = folder.write("a", shorts);
  REQUIRE(run({"gzip", "--keep", file}).status == 0);

  CHECK(gap(levin::read_idx(file), numbers("[[258], [-2]]")) == 0);
  CHECK(levin::read_idx(folder / "a.gz").equal(levin::read_idx(file)));

  const auto packed = read(folder / "a.gz");
  const auto reading = [&](const std::string& bytes) {
    return levin::read_idx(folder.write("b", bytes));
  };
  CHECK_THROWS_WITH(reading(packed.substr(0, packed.size() - 6)),
                    ContainsSubstring("truncated"));
  CHECK_THROWS_WITH(reading(shorts.substr(0, 15)),
                    ContainsSubstring("truncated"));
  CHECK_THROWS_WITH(reading(shorts + "x"),
                    ContainsSubstring("more data than its shape [2, 1]"));
  CHECK_THROWS_WITH(reading("hello"), ContainsSubstring("is not an IDX file"));
  CHECK_THROWS_WITH(reading("\0\0\x08\x03"s + std::string(12, '\xFF')),
                    ContainsSubstring("more than the file holds"));
}

TEST_CASE("a gzipped IDX may unpack to hundreds of times its size") {
  const TempDir folder;
  std::string bytes = "\0\0\x0B\x01\0\x01\0\0"s + std::string(1 << 17, '\0');
  bytes.back() = 7;
  REQUIRE(run({"gzip", folder.write("a", bytes)}).status == 0);

  const auto array = levin::read_idx(folder / "a.gz");
  CHECK(array.numel() == 1 << 16);
  CHECK(array.nonzero().item<int>() == (1 << 16) - 1);
  CHECK(array.sum().item<int>() == 7);
}

TEST_CASE("a batch finds each of very many fields") {
  Batch many;
  for (int i = 0; i < 100; ++i) {
    many.set(std::to_string(i), torch::tensor(i));
  }
  many.set("3", torch::tensor(-1));
  const Batch copy = many;
  CHECK(copy.fields().size() == 100);
  CHECK_FALSE(copy.contains("100"));
  for (int i = 0; i < 100; ++i) {
    CHECK(copy[std::to_string(i)].item<int>() == (i == 3 ? -1 : i));
  }
}

TEST_CASE("NPY and safetensors read as Python wrote them") {
  const auto saved = source_dir() / "tests/reference/expected";
  const auto values = torch::arange(24).view({2, 3, 4});
  CHECK(levin::read_npy(saved / "plain.npy").equal(values.to(torch::kFloat)));
  CHECK(levin::read_npy(saved / "fortran_big_endian.npy")
            .equal(values.to(torch::kInt)));
  CHECK(levin::read_safetensors(saved /
                                "weights.safetensors")["1.num_batches_tracked"]
            .item<int>() == 1);

  const TempDir folder;
  const auto bytes = read(saved / "plain.npy");
  for (size_t size = 0; size < bytes.size(); size += 7) {
    CHECK_THROWS_AS(levin::read_npy(folder.write("a", bytes.substr(0, size))),
                    levin::Error);
  }
}

TEST_CASE("an NPZ file gives a field for each array") {
  const auto saved = source_dir() / "tests/reference/expected/files";
  const std::string name = GENERATE("plain.npz", "compressed.npz", "zip64.npz");
  CAPTURE(name);
  const auto is_right = [](const Batch& arrays) {
    const auto values = torch::arange(24).view({2, 3, 4});
    return arrays.fields().size() == 4 &&
           arrays["x"].equal(values.to(torch::kFloat)) &&
           arrays["fortran"].equal(values.to(torch::kShort)) &&
           arrays["flag"].equal(torch::tensor(true)) &&
           arrays["empty"].sizes() == torch::IntArrayRef{0, 2};
  };
  CHECK(is_right(levin::read_npz(saved / name)));

  // A changed byte is either refused, or lies where it does not matter.
  const TempDir folder;
  const std::string bytes = read(saved / name);
  for (size_t i = 0; i < bytes.size(); ++i) {
    std::string damaged = bytes;
    damaged[i] ^= 4;
    Batch arrays;
    try {
      arrays = levin::read_npz(folder.write("a", damaged));
    } catch (const levin::Error&) {
      continue;
    }
    CAPTURE(i);
    CHECK(is_right(arrays));
  }
}

TEST_CASE("an NPZ file may unpack to far more than its size, but no objects") {
  const auto saved = source_dir() / "tests/reference/expected/files";
  CHECK(levin::read_npz(saved / "long.npz")["arr_0"]
            .to(torch::kLong)
            .equal(torch::arange(600'000) % 7));
  CHECK_THROWS_WITH(
      levin::read_npz(saved / "objects.npz"),
      ContainsSubstring("objects.npz: names.npy: cannot be read"));
  CHECK_THROWS_WITH(levin::read_npy(saved / "plain.npz"),
                    ContainsSubstring("levin::read_npz"));
}
