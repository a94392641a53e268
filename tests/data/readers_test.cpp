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

TEST_CASE("CSV as spreadsheets save it gives the same tensors") {
  const std::string text =
      GENERATE("a,b,kind\n1.5,1234.25,dog\n-2,0.5,cat\n",
               "\xEF\xBB\xBF"
               "a;b;kind\r\n1,5;1.234,25;dog\r\n\r\n-2;0,5;cat",
               "a\tb\tkind\n1.5\t1234.25\tdog\n\t\t\n-2\t5e-1\tcat\n",
               "My data,,,\n,,,\n\"a\", "
               "\"b\",kind,\n1.5,\"1,234.25\",dog,\n-2,.5,\"cat\",\n",
               "sep=|\nA title\na|b|kind\n+1.5|1234.25|dog\n\xE2\x88\x92"
               "2|0.5|cat\n",
               ",a,b,kind\n0,1.5,1234.25,dog\n1,-2,0.5,cat\n");
  CAPTURE(text);

  const TempDir folder;
  const auto table = levin::read_csv(folder.write("a.csv", text));
  CHECK(gap(table.numbers_except({"kind"}),
            numbers("[[1.5, 1234.25], [-2, 0.5]]")) == 0);
  CHECK(table.labels("kind").codes.equal(torch::tensor({1, 0})));
  CHECK(table.labels("kind").classes == std::vector<std::string>{"cat", "dog"});
}

TEST_CASE("a doubtful CSV cell is an error with its line, never a guess") {
  const TempDir folder;
  const auto reading = [&](std::string_view text,
                           const levin::CsvOptions& options = {}) {
    return levin::read_csv(folder.write("a.csv", text), options)
        .numbers_except({});
  };

  CHECK_THROWS_WITH(
      reading("a,b\n1,2\n3,\n"),
      ContainsSubstring("line 3: column \"b\": found an empty cell"));
  CHECK_THROWS_WITH(reading("a,b\n1,x\n"),
                    ContainsSubstring("line 2: column \"b\": found \"x\""));
  CHECK_THROWS_WITH(reading("a,b\n1,2\n3,4\n5\n"),
                    ContainsSubstring("line 4: found 1 cells, expected 2"));
  CHECK_THROWS_WITH(reading("a;b\n1,234;2\n"),
                    ContainsSubstring("this is 1234 or 1.234"));
  CHECK_THROWS_WITH(reading("a,b\n1,\"2\n"),
                    ContainsSubstring("line 2: a quote opens"));
  CHECK_THROWS_WITH(reading("1,2\n3,4\n"),
                    ContainsSubstring("expected a header"));
  CHECK_THROWS_WITH(reading("a,a\n3,4\n"),
                    ContainsSubstring("two columns \"a\""));

  CHECK(gap(reading("a;b\n1,250;2\n", {.decimal = ','}),
            numbers("[[1.25, 2]]")) == 0);
  CHECK(gap(reading("1,NA\n", {.header = false, .missing = -1}),
            numbers("[[1, -1]]")) == 0);
}

TEST_CASE("the embedded digits have the size that their source gives") {
  CHECK(digits()["x"].sizes() == torch::IntArrayRef{1797, 64});
  CHECK(digits()["y"].slice(0, 0, 10).equal(torch::arange(10)));
}

TEST_CASE("labels that look alike stay apart, with a warning") {
  const TempDir folder;
  const auto table =
      levin::read_csv(folder.write("a.csv", "x,kind\n1,cat\n2,Cat.\n3,dog\n"));
  const CapturedErrors warnings;
  CHECK(table.labels("kind", {"cat", "Cat.", "dog"}).classes.size() == 3);
  CHECK(warnings.text().empty());

  CHECK(table.labels("kind").codes.equal(torch::tensor({1, 0, 2})));
  CHECK_THAT(warnings.text(), ContainsSubstring(R"("Cat.", "cat" look alike)"));
}
