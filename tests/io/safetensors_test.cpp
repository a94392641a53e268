#include <levin/io/safetensors.h>

#include "support/testing.h"

using namespace testing;

TEST_CASE("tensors of any type and layout come back as they were") {
  levin::detail::TensorFile file{.tensors = {},
                                 .metadata = {{"note", "a \"b\"\n"}}};
  file.tensors.set("strided", torch::arange(6.0).view({2, 3}).t());
  file.tensors.set("half", torch::ones({3}, torch::kBFloat16));
  file.tensors.set("flags", torch::tensor({true, false}));
  file.tensors.set("empty", torch::zeros({0, 4}));
  file.tensors.set_integer("count", int64_t{1} << 60);

  const TempDir folder;
  levin::detail::write_safetensors(folder / "a", file);
  const auto back = levin::detail::read_safetensors(folder / "a");

  REQUIRE(back.tensors.names() == file.tensors.names());
  for (const auto& name : file.tensors.names()) {
    CHECK(back.tensors.tensor(name).equal(file.tensors.tensor(name)));
    CHECK(back.tensors.tensor(name).dtype() ==
          file.tensors.tensor(name).dtype());
  }
  CHECK(back.metadata.at("note") == "a \"b\"\n");
}

TEST_CASE("no truncation and no changed byte passes for a sound file") {
  levin::detail::TensorFile file;
  file.tensors.set("weight", torch::arange(5.0));
  const TempDir folder;
  levin::detail::write_safetensors(folder / "a", file);
  const std::string bytes = read(folder / "a");

  for (size_t i = 0; i < bytes.size(); ++i) {
    CAPTURE(i);
    CHECK_THROWS_AS(
        levin::detail::read_safetensors(folder.write("b", bytes.substr(0, i))),
        levin::Error);

    // Damage to the checksum's name leaves a file without one, which a
    // checkpoint's reader refuses.
    std::string damaged = bytes;
    damaged[i] ^= 1;
    const auto passes = [&] {
      try {
        return levin::detail::read_safetensors(folder.write("b", damaged))
            .metadata.contains("levin.crc32");
      } catch (const levin::Error&) {
        return false;
      }
    };
    CHECK_FALSE(passes());
  }
}

TEST_CASE("a header may not nest deeply, but its strings may hold brackets") {
  const TempDir folder;
  const std::string brackets(64, '[');
  const std::string length = {64, 0, 0, 0, 0, 0, 0, 0};
  CHECK_THROWS_WITH(
      levin::read_safetensors(folder.write("a", length + brackets)),
      ContainsSubstring("nested too deep"));

  levin::detail::write_safetensors(
      folder / "b", {.tensors = {}, .metadata = {{"\"", brackets}}});
  CHECK(levin::detail::read_safetensors_metadata(folder / "b").at("\"") ==
        brackets);
}
