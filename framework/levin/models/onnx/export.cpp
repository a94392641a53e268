#include <ATen/ops/arange.h>
#include <c10/util/ScopeExit.h>
#include <fmt/format.h>

#include <levin/compile/record/recorder.h>
#include <levin/core/tensors.h>
#include <levin/data/samples.h>
#include <levin/models/onnx.h>
#include <levin/models/onnx/call.h>
#include <levin/runtime/precision.h>
#include <levin/support/file.h>
#include <levin/support/modules.h>
#include <levin/support/random.h>

namespace levin::detail {
namespace onnx {
namespace {

constexpr std::string_view kFixedBatchRemedy =
    "For a file that takes one batch size, set OnnxOptions::dynamic_batch to "
    "false";

/// The tape ends in a call to the host, which is handed the outputs.
struct RecordedPass {
  compile::Tape tape;
  std::vector<std::string> output_names;
};

Batch named_inputs(const ExampleInputs& example) {
  const size_t count = example.tensors.size();
  Batch inputs;
  for (size_t i = 0; i < count; ++i) {
    const std::string usual = count == 1 ? "x" : fmt::format("x{}", i);
    inputs.set(i < example.names.size() ? example.names[i] : usual,
               example.tensors[i].detach().cpu());
  }
  return inputs;
}

/// With a gradient to come, LibTorch avoids the shortcuts that read a tensor
/// without an operation. The copy lets the module change its input in place.
Batch differentiable_copies(const Batch& inputs) {
  Batch copies;
  for (const auto& [name, tensor] : inputs.fields()) {
    copies.set(
        name,
        tensor.detach().requires_grad_(tensor.is_floating_point()).clone());
  }
  return copies;
}

std::variant<RecordedPass, compile::Refusal> try_to_record(
    const Forward& forward, const Batch& example) {
  Batch inputs;
  for (const auto& [name, tensor] : example.fields()) {
    inputs.set(name, tensor.clone(at::MemoryFormat::Contiguous));
  }

  std::vector<at::Generator> generators;
  const compile::FieldMemory field_memory(example);
  compile::Recorder recorder({.device = at::kCPU,
                              .strict_name = "",
                              .generators = generators,
                              .field_memory = field_memory});
  recorder.add_fields(inputs);

  std::vector<std::string> names;
  {
    const ExampleInputs outputs(forward(differentiable_copies(inputs)));
    names = outputs.names;
    on_host(
        {"the outputs", Timing::kAfter},
        [](const std::vector<at::Tensor>& /*tensors*/) {}, outputs.tensors);
  }

  // A tensor of the pass that is still alive after this has been kept.
  inputs = {};
  auto result = recorder.finish();
  if (auto* recording = std::get_if<compile::Recording>(&result)) {
    return RecordedPass{.tape = std::move(recording->tape),
                        .output_names = names};
  }
  return std::get<compile::Refusal>(result);
}

RecordedPass record_pass(const Forward& forward, const Batch& example) {
  auto result = try_to_record(forward, example);
  if (const auto* refusal = std::get_if<compile::Refusal>(&result);
      refusal != nullptr && refusal->may_pass) {
    result = try_to_record(forward, example);
  }
  if (const auto* refusal = std::get_if<compile::Refusal>(&result)) {
    throw Error("export_onnx: cannot record the forward pass, because it " +
                refusal->cause);
  }

  RecordedPass& pass = std::get<RecordedPass>(result);
  if (pass.output_names.empty()) {
    throw Error("export_onnx: the forward pass returns no tensor");
  }
  return std::move(pass);
}

std::vector<RecordedPass> record_at_each_size(const Forward& forward,
                                              const Batch& example) {
  const int64_t samples = count_samples(example, "export_onnx");
  if (samples == 0) {
    throw Error("export_onnx: expected at least one sample in the examples");
  }

  std::vector<RecordedPass> passes;
  for (const int64_t size : kBatchSizes) {
    const Batch resized =
        gather_samples(example, at::arange(size, at::kLong).remainder(samples));
    try {
      forward(resized);
    } catch (const std::exception& error) {
      forward(example);  // if this fails too, the size is not to blame
      throw Error(
          fmt::format("export_onnx: the module fails on a batch of {}: {}. {}",
                      size, message_of(error), kFixedBatchRemedy));
    }
    passes.push_back(record_pass(forward, resized));
  }
  return passes;
}

std::vector<const compile::Operation*> operations_of(
    const compile::Tape& tape) {
  std::vector<const compile::Operation*> operations;
  for (const compile::Instruction& instruction : tape.instructions) {
    if (const auto* operation = std::get_if<compile::Operation>(&instruction)) {
      operations.push_back(operation);
    }
  }
  return operations;
}

const std::vector<compile::ValueId>& outputs_of(const compile::Tape& tape) {
  for (const auto& instruction : std::views::reverse(tape.instructions)) {
    const auto* call = std::get_if<compile::HostCall>(&instruction);
    if (call != nullptr && call->label.starts_with("the outputs")) {
      return call->inputs;
    }
  }
  throw Error("export_onnx: the recording has no outputs");
}

void check_same_operations(const std::vector<RecordedPass>& passes) {
  const auto is_alike = [](const auto* one, const auto* other) {
    return one->op == other->op && one->inputs.size() == other->inputs.size() &&
           one->results.size() == other->results.size();
  };

  const auto first = operations_of(passes.front().tape);
  for (const RecordedPass& pass : passes) {
    const auto own = operations_of(pass.tape);
    const auto [one, other] = std::ranges::mismatch(first, own, is_alike);
    if (one != first.end() || other != own.end() ||
        pass.output_names != passes.front().output_names) {
      throw Error(fmt::format(
          "export_onnx: the forward pass does other things for another batch "
          "size{}, as a loop over the samples would. {}",
          other != own.end() ? ", from " + compile::name_of(**other) + " on"
                             : "",
          kFixedBatchRemedy));
    }
  }
}

void check_keeps_no_state(const compile::Tape& tape) {
  for (const compile::Operation* operation : operations_of(tape)) {
    const auto is_state = [&](compile::BufferId id) {
      return tape.buffers[id].kind == compile::Buffer::Kind::kState;
    };
    if (std::ranges::any_of(operation->written, is_state) &&
        !is_batch_norm(*operation)) {
      throw Error(fmt::format(
          "export_onnx: the forward pass changes one of the module's tensors "
          "with {}, even in eval mode. An ONNX file keeps no state",
          compile::name_of(*operation)));
    }
  }
}

Graph translate_passes(const std::vector<RecordedPass>& passes,
                       const Batch& example, const NamedTensors& weights) {
  // One recording of a fixed batch stands for all.
  Each<const compile::Tape*> tapes;
  Each<std::vector<const compile::Operation*>> operations;
  for (size_t i = 0; i < kRecordings; ++i) {
    tapes[i] = &passes[i % passes.size()].tape;
    operations[i] = operations_of(*tapes[i]);
  }

  Graph graph;
  Recordings recordings(tapes, graph, weights);
  for (compile::ValueId id = 0; const auto& [name, tensor] : example.fields()) {
    Each<compile::ValueId> field;
    field.fill(id++);
    recordings.write(field, graph.add_input(name, tensor.scalar_type(),
                                            recordings.layout_of(field).sizes));
  }

  for (size_t step = 0; step < operations.front().size(); ++step) {
    Each<const compile::Operation*> operation;
    for (size_t i = 0; i < kRecordings; ++i) {
      operation[i] = operations[i][step];
    }
    Call(recordings, operation).translate();
  }

  for (size_t place = 0;
       const std::string& name : passes.front().output_names) {
    Each<compile::ValueId> output;
    for (size_t i = 0; i < kRecordings; ++i) {
      output[i] = outputs_of(*tapes[i]).at(place);
    }
    graph.add_output(name, recordings.read(output),
                     recordings.layout_of(output).sizes);
    ++place;
  }
  graph.prune();
  return graph;
}

}  // namespace
}  // namespace onnx

void write_onnx(torch::nn::Module& module, const Forward& forward,
                const ExampleInputs& example, const fs::path& path,
                const OnnxOptions& options) {
  const c10::InferenceMode with_autograd(false);
  const NoAutocastGuard no_autocast;
  const RandomStateGuard keep_random_state;
  const EvalModeGuard eval_mode(module);

  // On a GPU, the recording would have the operations of cuDNN.
  const NamedTensors weights = weights_of(module);
  const at::Device device =
      weights.is_empty() ? at::kCPU : weights.front()->device();
  const auto move_back =
      c10::make_scope_exit([&] { move_module(module, device, std::nullopt); });
  move_module(module, at::kCPU, std::nullopt);

  const Batch inputs = onnx::named_inputs(example);
  std::vector<onnx::RecordedPass> passes;
  if (options.dynamic_batch) {
    passes = onnx::record_at_each_size(forward, inputs);
  } else {
    passes.push_back(onnx::record_pass(forward, inputs));
  }
  onnx::check_same_operations(passes);
  onnx::check_keeps_no_state(passes.front().tape);

  std::string bytes;
  try {
    const c10::NoGradGuard no_grad;
    bytes = onnx::translate_passes(passes, inputs, weights).serialized();
  } catch (const onnx::Untranslatable& refusal) {
    throw Error("export_onnx: cannot translate an operation " + refusal.reason);
  }
  make_folders(path.parent_path());
  write_file(path, bytes);

  if (!weights.is_empty() && weights.front()->scalar_type() == at::kDouble) {
    warn(
        fmt::format("{}: the weights are float64, for which ONNX Runtime lacks "
                    "many kernels. For it, convert the module to float32 first",
                    path.string()));
  }
}

}  // namespace levin::detail
