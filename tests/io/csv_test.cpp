#include "support/testing.h"

using namespace testing;

namespace {

levin::Table table_of(std::string_view text,
                      const levin::CsvOptions& options = {}) {
  const TempDir folder;
  return levin::read_csv(folder.write("a.csv", text), options);
}

}  // namespace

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

TEST_CASE("no row of data is taken for the header or for a title") {
  const auto* iris = "5.1,3.5,setosa\n4.9,3,virginica\n";
  CHECK_THROWS_WITH(table_of(iris), ContainsSubstring("line 1: found numbers"));
  CHECK(table_of(iris, {.header = false}).rows() == 2);
  CHECK_THROWS_WITH(table_of("5.1,NA,setosa\n4.9,3,virginica\n"),
                    ContainsSubstring("line 1: found numbers"));
  CHECK_THROWS_WITH(table_of("x,y,kind,\n1,2,cat,\n3,4,dog,check\n5,6,cat,"),
                    ContainsSubstring("line 1: column 4 has no name"));
  CHECK_THROWS_WITH(table_of("x\n1,5\n2,5\n"),
                    ContainsSubstring("set the delimiter to ';'"));
  CHECK(gap(table_of("x\n1,5\n2,5\n", {.delimiter = ';'}).numbers({"x"}),
            numbers("[[1.5], [2.5]]")) == 0);

  CHECK(table_of("Saved:,Monday,\na,b,c\n1,2,3\n").rows() == 1);
  CHECK(table_of("size,2019,2020\n1,2,3\n").rows() == 1);
  CHECK(table_of(",0,1\n0,2,3\n").rows() == 1);
  CHECK(gap(table_of("0,1\n5,6\n", {.header = true}).numbers({"1"}),
            numbers("[[6]]")) == 0);
}

TEST_CASE("a missing value fills neither a label nor drops a row") {
  CHECK_THROWS_WITH(
      table_of("x,y\n1,1\n2,\n", {.missing = 0}).labels("y"),
      ContainsSubstring(
          "line 3: column \"y\": found an empty cell, expected a label"));
  CHECK(gap(table_of("y\n1\n\"\"\n\n3\n", {.missing = -1}).numbers({"y"}),
            numbers("[[1], [-1], [3]]")) == 0);
  CHECK(table_of("a,b\n\"\"\n1,2\n\"\",\"\"\n").rows() == 1);
  CHECK_THROWS_WITH(table_of("\"\"\n"), ContainsSubstring("is empty"));
}

TEST_CASE("a column of dates does not decide another's decimal mark") {
  const auto table = table_of("day;price\n24.12;1,250\n25.12;2,500\n");
  CHECK_THROWS_WITH(table.numbers({"price"}),
                    ContainsSubstring("this is 1250 or 1.25"));
  CHECK(gap(table_of("day;price\n24.12;1,250\n25.12;2,5\n").numbers({"price"}),
            numbers("[[1.25], [2.5]]")) == 0);
}

TEST_CASE("a number that its type cannot hold is an error") {
  const auto [cell, type] = GENERATE(
      table<std::string, at::ScalarType>({{"300", at::kByte},
                                          {"-1", at::kByte},
                                          {"2", at::kBool},
                                          {"3000000000", at::kInt},
                                          {"1.5", at::kLong},
                                          {"9007199254740993", at::kLong},
                                          {"inf", at::kLong},
                                          {"1e39", at::kFloat},
                                          {"70000", at::kHalf},
                                          {"+nan", at::kFloat},
                                          {"nan(1)", at::kFloat}}));
  CHECK_THROWS_WITH(table_of("a,b\n0,1\n1," + cell).numbers({"a", "b"}, type),
                    ContainsSubstring("line 3: column \"b\": found \"" + cell));
}

TEST_CASE("the usual marks for a gap are missing numbers") {
  const std::string gap_mark = GENERATE("?", "None", "<NA>", "#NA", "\\N");
  const std::string text = "a,b\n1," + gap_mark + "\n3,4\n";
  CHECK(gap(table_of(text, {.missing = -1}).numbers_except({}),
            numbers("[[1, -1], [3, 4]]")) == 0);
  CHECK_THROWS_WITH(table_of(text).numbers({"b"}),
                    ContainsSubstring("Set the option \"missing\""));
  CHECK_THROWS_WITH(table_of("1," + gap_mark + "\n3,4\n"),
                    ContainsSubstring("line 1: found numbers"));
}

TEST_CASE("among text labels, a question mark is a class") {
  CHECK(table_of("x,job\n1,?\n2,None\n3,cook\n").labels("job").classes ==
        std::vector<std::string>{"?", "None", "cook"});
}

TEST_CASE("True and False are 1 and 0") {
  const auto table = table_of("true,b\nTrue,FALSE\nFalse,true\n");
  CHECK(gap(table.numbers_except({}), numbers("[[1, 0], [0, 1]]")) == 0);
  CHECK(
      table.numbers({"b"}, at::kBool).equal(torch::tensor({{false}, {true}})));
  CHECK(table.labels("true").codes.equal(torch::tensor({1, 0})));

  CHECK_THROWS_WITH(table_of("True,False\nFalse,False\n"),
                    ContainsSubstring("line 1: found True or False"));
  CHECK(table_of("True,False\n3,4\n").rows() == 1);
}

TEST_CASE("the columns of a wide table can be read in any order") {
  const Tensor cells = torch::arange(700 * 50).view({700, 50});
  std::string text;
  for (int64_t i = 0; i < cells.numel(); ++i) {
    text += c10::str(i % 7 == 0 ? c10::str(" \"", i, "\"") : c10::str(i),
                     i % 50 == 49 ? "\n" : ",");
  }
  const TempDir folder;
  const auto table =
      levin::read_csv(folder.write("wide.csv", text), {.header = false});
  CHECK(table.numbers_except({}, torch::kLong).equal(cells));
  CHECK(table.numbers({"49", "16", "15", "15", "33", "0"}, torch::kLong)
            .equal(
                cells.index_select(1, torch::tensor({49, 16, 15, 15, 33, 0}))));
}
