#include <chrono>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <levin/core/tensors.h>
#include <levin/distributed/state_transfer.h>
#include <levin/io/json.h>
#include <levin/loader/plugin_instance.h>
#include <levin/optim/optimizer_parts.h>
#include <levin/plugin/context_data.h>
#include <levin/support/modules.h>
#include <levin/support/random.h>
#include <levin/support/text.h>
#include <levin/train/checkpoint/checkpointer.h>
#include <levin/train/weights.h>

namespace levin::detail {
namespace {

/// Puts what `part.save` gives under a prefix.
template <typename Part>
void save_under(StateDict& state, std::string_view prefix, const Part& part) {
  StateDict own;
  part.save(own);
  state.insert(prefix, own);
}

std::string plugin_list(const Options& specs) {
  Names entries;
  for (const auto& spec : specs.items()) {
    const auto name = spec.get<std::string>("name");
    entries.push_back(label_of(spec) == name ? name
                                             : name + " as " + label_of(spec));
  }
  return fmt::format("[{}]", fmt::join(entries, ", "));
}

std::string count_text(std::optional<int64_t> count) {
  return count ? std::to_string(*count) : "unknown";
}

StateDict state_of_rank(const StateDict& state, int64_t rank) {
  return state.under(fmt::format("ranks/{}/", rank));
}

void write_files(const SavePlan& plan, const TensorFile& contents) {
  for (const auto& path : plan.write) {
    make_folders(path.parent_path());
    if (&path == &plan.write.front()) {
      write_safetensors(path, contents);
    } else if (path != plan.write.front()) {
      duplicate_file(plan.write.front(), path);
    }
  }

  // Old files go only once the new ones are safe.
  for (const auto& path : plan.remove) {
    std::error_code ignored;
    if (std::ranges::count(plan.write, path) == 0) {
      fs::remove(path, ignored);
    }
  }
}

}  // namespace

Checkpointer::Checkpointer(RunState& run, Engine& engine, const Loader* loader,
                           Evaluation* validation)
    : run_(run), engine_(engine), loader_(loader), validation_(validation) {}

void Checkpointer::reach(Moment moment) {
  const auto& monitors = run_.callbacks.monitors();
  for (Monitor* monitor : monitors) {
    monitor->check(run_, moment);
  }
  run_.agree();

  SavePlan plan;
  for (Monitor* monitor : monitors) {
    monitor->plan_saves(run_, moment, plan);
  }
  std::ranges::copy(run_.take_checkpoint_requests(),
                    std::back_inserter(plan.write));
  if (!plan.write.empty()) {
    save(plan);
  }
}

void Checkpointer::save(const SavePlan& plan, const StateDict& extra) {
  StateDict state = collect_shared_state(extra);
  int rank = 0;
  for (const auto& own : gather_state(run_.group(), collect_rank_state())) {
    state.insert(fmt::format("ranks/{}/", rank++), own);
  }

  // Dates order the files for "resume": "auto", so they must never go back. A
  // save after the cut shares the cut's date, and so does not outrank it.
  if (!run_.is_cut_short) {
    const std::chrono::nanoseconds now =
        std::chrono::system_clock::now().time_since_epoch();
    saved_at_ = std::max<int64_t>(now.count(), saved_at_ + 1);
  }

  if (run_.group().rank() == 0) {
    TensorFile contents{
        .tensors = as_state_dict(run_.weights()),
        .metadata = {{kFormatKey, std::to_string(kCheckpointFormat)},
                     {kSavedAtKey, std::to_string(saved_at_)},
                     {kConfigKey, run_.config_json()},
                     {kSetupKey, json_object(setup())},
                     {kFolderKey, run_.folder.path().value_or("").filename()}}};
    contents.tensors.insert(kStatePrefix, state);
    write_files(plan, contents);
  }
  run_.group().barrier();  // so that the file is there for every rank
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): the hooks add to it
StateDict Checkpointer::collect_shared_state(StateDict extra) {
  const Host& host = *run_.context.data().host;
  StateDict state;
  state.set_integer("seed", static_cast<int64_t>(host.seed));
  state.set_integer("world_size", run_.group().size());
  save_under(state, "progress/", run_.progress);
  save_under(state, "loss_scaler/", host.scaler);
  save_under(state, "terms/", engine_.objective);
  save_under(state, "callbacks/", run_.callbacks);
  for (size_t i = 0; i < run_.optimizer_list.size(); ++i) {
    save_under(state, fmt::format("optimizers/{}/", i), run_.optimizer_list[i]);
  }

  StateDict results;
  run_.save_results(results);
  state.insert("results/", results);

  run_.call(&Hooks::on_save_checkpoint, extra);
  state.insert("extra/", extra);
  return state;
}

StateDict Checkpointer::collect_rank_state() const {
  StateDict state;
  state.set("random/cpu", generator_state(global_generator()));
  if (const auto device = run_.environment.placement.device; !device.is_cpu()) {
    state.set("random/device", generator_state(global_generator(device)));
  }
  for (const auto& [path, generator] : run_.context.data().host->generators) {
    state.set("random/plugins/" + path + "generator",
              generator_state(generator));
  }

  save_under(state, "logbook/", run_.train_book);
  save_under(state, "metrics/", engine_.metrics);
  if (validation_ != nullptr) {
    save_under(state, "validation/", *validation_);
  }

  StateDict window;
  engine_.descent.save_window(window);
  state.insert("window/", window);
  if (run_.group().rank() > 0) {
    state.insert("buffers/", as_state_dict(buffers_of(run_.module())));
    state.insert("terms/", engine_.own_term_state());
  }
  return state;
}

std::map<std::string, std::string> Checkpointer::setup() const {
  Names optimizers;
  Names schedulers;
  for (const auto& optimizer : run_.optimizer_list) {
    optimizers.push_back(fmt::format("{} with {} group(s)", optimizer.name(),
                                     optimizer.group_count()));
    const auto& scheduler = optimizer.parts().scheduler;
    schedulers.push_back(scheduler ? scheduler->spec().get<std::string>("name")
                                   : "none");
  }

  std::map<std::string, std::string> setup = {
      {"optimizers", fmt::format("[{}]", fmt::join(optimizers, ", "))},
      {"schedulers", fmt::format("[{}]", fmt::join(schedulers, ", "))},
      {"added callbacks",
       fmt::format("[{}]", fmt::join(run_.callbacks.own_classes(), ", "))},
      {"accumulate_grad_batches",
       std::to_string(run_.settings.accumulate_grad_batches)}};
  for (const char* list : {"losses", "regularizers", "metrics", "callbacks"}) {
    setup[list] = plugin_list(run_.config()[list]);
  }
  if (loader_ != nullptr) {
    setup["batch_size"] = count_text(loader_->batch_size());
    setup["batches"] = count_text(loader_->size());
  }
  return setup;
}

void Checkpointer::check_fit(const Checkpoint& checkpoint) const {
  Names problems = differences(run_.weights(), checkpoint.weights);
  const bool is_in_epoch =
      checkpoint.state.integer("progress/is_epoch_open") != 0;
  const Options saved = Options::parse(checkpoint.metadata.at(kSetupKey));

  for (const auto& [key, now] : setup()) {
    const auto before = saved.get(key, now);
    if (before == now) {
      continue;
    }
    const auto change =
        fmt::format("{}: {} in the checkpoint, {} now", key, before, now);
    // What was saved stays valid under these, at least from an epoch's start.
    if (key == "metrics" || key == "schedulers" || key.ends_with("callbacks") ||
        (key == "batches" && !is_in_epoch)) {
      if (run_.group().rank() == 0) {
        warn(change);
      }
    } else {
      problems.push_back(change);
    }
  }

  if (!problems.empty()) {
    throw Error(fmt::format(
        "{}: was saved by another run than this one:\n  {}\nTo start anew, set "
        "trainer.resume to null. To keep only the weights, use "
        "levin::load_weights",
        checkpoint.path.string(), fmt::join(problems, "\n  ")));
  }
}

StateDict Checkpointer::load(const Checkpoint& checkpoint) {
  check_fit(checkpoint);
  const StateDict& state = checkpoint.state;
  Host& host = *run_.context.data().host;

  saved_at_ = std::max(saved_at_, checkpoint.saved_at());
  host.seed = static_cast<uint64_t>(state.integer("seed"));
  if (const auto configured = run_.config().find<int64_t>("seed");
      configured && std::cmp_not_equal(*configured, host.seed) &&
      run_.group().rank() == 0) {
    warn(fmt::format(
        "seed: {} in the checkpoint, {} now. The checkpoint's counts. To start "
        "anew, set trainer.resume to null",
        host.seed, *configured));
  }
  assign_weights(run_.weights(), checkpoint.weights);
  run_.progress.load(state.under("progress/"));
  run_.context.set_step(run_.progress.global_step, run_.progress.epoch);
  run_.load_results(state.under("results/"));
  host.scaler.load(state.under("loss_scaler/"));
  engine_.objective.load(state.under("terms/"));
  run_.callbacks.load(state.under("callbacks/"));
  for (size_t i = 0; i < run_.optimizer_list.size(); ++i) {
    run_.optimizer_list[i].load(state.under(fmt::format("optimizers/{}/", i)));
  }
  load_rank_state(state);

  StateDict extra = state.under("extra/");
  run_.call(&Hooks::on_load_checkpoint, std::as_const(extra));
  return extra;
}

void Checkpointer::load_rank_state(const StateDict& state) {
  const Group& group = run_.group();
  const int64_t saved_ranks = state.integer("world_size");
  if (saved_ranks != group.size() && group.rank() == 0) {
    notice(fmt::format(
        "the checkpoint was saved on {} ranks and goes on with {}, so random "
        "draws will differ. For the current epoch, metric plugins may miss a "
        "part, and a stream for each rank may skip or repeat samples",
        saved_ranks, group.size()));
  }

  run_.train_book = MeterSet();
  std::vector<StateDict> windows;
  for (int64_t rank = group.rank(); rank < saved_ranks; rank += group.size()) {
    run_.train_book.absorb(state_of_rank(state, rank).under("logbook/"));
    windows.push_back(state_of_rank(state, rank).under("window/"));
  }
  if (engine_.descent.is_manual()) {
    windows = {state_of_rank(state, 0).under("window/")};  // averaged already
  }
  engine_.descent.load_window(windows);

  const StateDict own = state_of_rank(state, group.rank());
  assign_weights(buffers_of(run_.module()), own.under("buffers/"));
  engine_.objective.load(own.under("terms/"));
  engine_.metrics.load(own.under("metrics/"));
  if (validation_ != nullptr) {
    validation_->load(own.under("validation/"));
  }
}

void Checkpointer::load_random_state(const Checkpoint& checkpoint) {
  const StateDict random =
      state_of_rank(checkpoint.state, run_.group().rank()).under("random/");
  if (random.contains("cpu")) {
    set_generator_state(global_generator(), random.tensor("cpu"));
  }
  const auto device = run_.environment.placement.device;
  if (random.contains("device") && !device.is_cpu()) {
    set_generator_state(global_generator(device), random.tensor("device"));
  }

  // A generator that the checkpoint lacks had not been drawn from yet.
  Host& host = *run_.context.data().host;
  for (const auto& [path, generator] : host.generators) {
    reseed(generator, derive_seed(host.seed, path, {run_.group().rank()}));
  }
  const StateDict plugins = random.under("plugins/");
  for (const auto& name : plugins.names()) {
    const auto path = name.substr(0, name.rfind('/') + 1);
    const auto generator =
        host.generators.try_emplace(path, make_generator(0)).first;
    set_generator_state(generator->second, plugins.tensor(name));
  }
}

}  // namespace levin::detail
