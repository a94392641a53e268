#include <csignal>
#include <cstdlib>
#include <fstream>
#include <set>

#include <c10/util/ScopeExit.h>

#include <levin/distributed/launchers.h>

#include "job.h"

using namespace testing;

namespace {

/// The local addresses of a process's TCP sockets, in the kernel's hexadecimal.
std::set<std::string> addresses_of(pid_t process) {
  constexpr std::string_view kMappedToIpv6 = "0000000000000000FFFF0000";
  const fs::path folder = "/proc/" + std::to_string(process);
  std::set<fs::path> files;
  for (const auto& file : fs::directory_iterator(folder / "fd")) {
    std::error_code closed_meanwhile;
    files.insert(fs::read_symlink(file, closed_meanwhile));
  }

  std::set<std::string> addresses;
  for (const char* table : {"net/tcp", "net/tcp6"}) {
    std::ifstream rows(folder / table);
    for (std::string row; std::getline(rows, row);) {
      std::istringstream line(row);
      const Words cells(std::istream_iterator<std::string>(line), {});
      if (files.contains("socket:[" + cells.at(9) + "]")) {
        const auto address = cells[1].substr(0, cells[1].find(':'));
        addresses.insert(address.starts_with(kMappedToIpv6)
                             ? address.substr(kMappedToIpv6.size())
                             : address);
      }
    }
  }
  return addresses;
}

const std::set<std::string>& only_loopback() {
  static const std::set<std::string> addresses = {"0100007F"};
  return addresses;
}

bool has_ended(pid_t process) {
  std::string status;
  std::getline(std::ifstream("/proc/" + std::to_string(process) + "/stat"),
               status);
  return status.empty() || status.find(") Z ") != std::string::npos;
}

/// The seat that these variables stand for. It connects to nothing.
std::optional<levin::detail::RankInfo> rank_given(Words variables) {
  std::vector<char*> entries(variables.size() + 1, nullptr);
  for (size_t i = 0; i < variables.size(); ++i) {
    entries[i] = variables[i].data();
  }
  const auto restore = c10::make_scope_exit(
      [before = std::exchange(environ, entries.data())] { environ = before; });
  return levin::detail::rank_from_launcher();
}

void check_group_of_three(const Job& job, const std::string& name, int rank) {
  CAPTURE(name, rank);
  const StateDict seen = job.seen(name, rank);
  CHECK(seen.number("mean") == 2);
  CHECK(gap(seen.tensor("grid"), numbers("[[0, 2], [6, 6]]")) == 0);
  CHECK(gap(seen.tensor("ranges"), numbers("[0, 0, 1, 2]")) == 0);
  CHECK(seen.text("texts") ==
        "," + std::string(3000, 'b') + "," + std::string(6000, 'c') + ",");
  CHECK((rank == 1 ? !seen.contains("sum_of_ends")
                   : seen.number("sum_of_ends") == 1 + 3));
}

}  // namespace

TEST_CASE("local ranks listen on loopback alone, and die with their parent") {
  // A child that sleeps cannot notice that its connections have closed.
  Job job;
  const Options config = with_mishap(
      scenario("classify", R"({"trainer": {"devices": 2}})"), 1, 2, "stall");
  Process& parent = job.start_with({}, {{"stall", config}});
  const pid_t child = job.sleeper(1);

  CHECK(addresses_of(parent.id()) == only_loopback());
  CHECK(addresses_of(child) == only_loopback());
  CHECK_FALSE(has_ended(child));
  parent.signal(SIGKILL);
  wait_until([&] { return has_ended(child); });
}

TEST_CASE("ranks that meet at 127.0.0.1 listen nowhere else") {
  Job job;
  const Configs configs = {
      {"stall", with_mishap(scenario("classify"), 0, 2, "stall")}};
  job.start(0, 2, configs);
  job.start(1, 2, configs);
  CHECK(addresses_of(job.sleeper(0)) == only_loopback());
}

TEST_CASE("local ranks share the cores") {
  Job job;
  const Options config = scenario("classify");
  job.limits_threads = false;
  job.start_with({}, {{"one", config}});
  job.start_with({}, {{"two", config.with("trainer.devices", "2")}});
  job.expect_success();

  const int64_t all = job.seen("one", 0).integer("threads");
  for (const int rank : {0, 1}) {
    CHECK(job.seen("two", rank).integer("threads") ==
          std::max<int64_t>(all / 2, 1));
  }
}

TEST_CASE("a group has collectives and subgroups, under SLURM's variables") {
  Job job;
  for (const char* rank : {"0", "1", "2"}) {
    job.start_with(
        {c10::str("SLURM_PROCID=", rank), "SLURM_NTASKS=3", "SLURM_STEP_ID=0",
         "SLURM_STEP_NODELIST=127.0.0.[1-3]", "MASTER_PORT=" + job.port},
        {{"group", scenario("use_group")}});
  }
  job.expect_success();
  for (const int rank : {0, 1, 2}) {
    check_group_of_three(job, "group", rank);
  }
}

TEST_CASE("c10d's flight recorder is on only if the user asks for it") {
  const bool asks = GENERATE(false, true);
  const Job job;
  const Configs configs = {
      {"notes", scenario("read_flight_recorder").with("trainer.devices", "2")}};
  const Words variables = asks ? Words{"TORCH_FR_BUFFER_SIZE=10"} : Words{};
  REQUIRE(run(job.command(configs, variables), job.folder.path()).status == 0);

  const StateDict seen = job.seen("notes", 1);
  CHECK((seen.text("notes").find("all_reduce") != std::string::npos) == asks);
  CHECK(seen.integer("is_size_set") == (asks ? 1 : 0));
}

TEST_CASE("a program can hand in a c10d group of its own") {
  Job job;
  for (const int rank : {0, 1, 2}) {
    const auto own = [&](const Options& config, const std::string& name) {
      return Configs::value_type(
          c10::str(name, rank),
          config.with("model.own_group.size", "3")
              .with("model.own_group.rank", std::to_string(rank))
              .with("model.own_group.file", name + ".store"));
    };
    const Options group = scenario("use_group");
    job.start_with({},
                   {own(group, "full"),
                    own(group.with("model.own_group.is_bare", "true"), "bare"),
                    own(scenario("classify"), "fit")});
  }
  job.start_with({}, {{"alone", scenario("classify")}});
  job.expect_success();

  for (const int rank : {0, 1, 2}) {
    check_group_of_three(job, c10::str("full", rank), rank);
    check_group_of_three(job, c10::str("bare", rank), rank);
    check_same_end(job.seen("alone", 0), job.seen(c10::str("fit", rank), rank),
                   1e-10);
  }
}

TEST_CASE("a launcher's variables give a rank its seat") {
  const Words srun = {
      "SLURM_PROCID=5",  "SLURM_NTASKS=8",
      "SLURM_LOCALID=1", "SLURM_STEP_ID=0",
      "SLURM_JOB_ID=77", "SLURM_STEP_NODELIST=gpu[03-05,9],cpu1"};
  const auto task = rank_given(srun).value();
  CHECK(task.rank == 5);
  CHECK(task.size == 8);
  CHECK(task.local_rank == 1);
  CHECK(task.host == "gpu03");

  Words other_job = srun;
  other_job[4] = "SLURM_JOB_ID=78";
  CHECK(rank_given(other_job).value().port != task.port);

  Words torchrun_in_srun = srun;
  torchrun_in_srun.insert(
      torchrun_in_srun.end(),
      {"RANK=11", "WORLD_SIZE=16", "MASTER_ADDR=head", "MASTER_PORT=1234"});
  const auto inner = rank_given(torchrun_in_srun).value();
  CHECK(inner.rank == 11);
  CHECK(inner.host == "head");
  CHECK(inner.port == 1234);

  CHECK(rank_given({"OMPI_COMM_WORLD_RANK=1", "OMPI_COMM_WORLD_SIZE=2",
                    "OMPI_COMM_WORLD_LOCAL_SIZE=2"})
            .value()
            .host == "127.0.0.1");

  // A batch script has the variables of task 0, but is alone.
  CHECK_FALSE(
      rank_given({"SLURM_PROCID=0", "SLURM_NTASKS=8", "ENVIRONMENT=BATCH"}));
  CHECK_FALSE(rank_given({}));
}

TEST_CASE("wrong launch settings are errors") {
  CHECK_THROWS_WITH(rank_given({"RANK=2", "WORLD_SIZE=2"}),
                    ContainsSubstring("RANK is \"2\", expected a whole number "
                                      "from 0 to 1"));
  CHECK_THROWS_WITH(rank_given({"RANK=1", "WORLD_SIZE=2"}),
                    ContainsSubstring("MASTER_ADDR is not set"));
  CHECK_THROWS_WITH(rank_given({"WORLD_SIZE=2"}),
                    ContainsSubstring("WORLD_SIZE is set, but RANK is not"));
  CHECK_THROWS_WITH(levin::Trainer(quiet(R"({"trainer": {"devices": 0}})")),
                    ContainsSubstring("trainer.devices"));
  CHECK_THROWS_WITH(levin::Trainer(quiet(R"({"trainer": {"timeout": 0}})")),
                    ContainsSubstring("trainer.timeout"));

  const Configs three = {
      {"three", scenario("classify", R"({"trainer": {"devices": 3}})")}};
  CHECK_THAT(Job().start(0, 2, three).wait().err,
             ContainsSubstring("is 3, but a launcher has started 2 processes"));
}
