#include <ATen/EmptyTensor.h>
#include <ATen/OpMathType.h>
#include <ATen/ops/full.h>
#include <fmt/format.h>

#include <levin/compile/host_calls.h>
#include <levin/compile/record/recorder.h>
#include <levin/core/extent_reads.h>

namespace levin::detail {

using compile::Recorder;

namespace {

thread_local const Batch* batch_of_step = nullptr;

/// The step's own extent for a field that came with its batch, or else null.
const Extent* extent_in_step(std::string_view name) {
  return batch_of_step == nullptr ? nullptr : batch_of_step->extent(name);
}

}  // namespace

compile::StepScope::StepScope(const Batch& batch)
    : outer_(std::exchange(batch_of_step, &batch)) {}

compile::StepScope::~StepScope() {
  batch_of_step = outer_;
}

bool is_in_compiled_run() {
  return batch_of_step != nullptr;
}

bool is_recording() {
  return Recorder::current() != nullptr;
}

void refuse_to_compile(std::string_view cause) {
  if (is_recording()) {
    Recorder::current()->refuse(std::string(cause));
  }
}

void require(std::string_view subject, std::function<bool()> holds) {
  if (is_recording()) {
    Recorder::current()->guards().add_requirement(subject, std::move(holds));
  }
}

int64_t depending_on_values(std::string_view subject, const Batch& batch,
                            const at::Tensor& tensor, const ValueReader& read) {
  return is_recording()
             ? Recorder::current()->read_values(subject, batch, tensor, read)
             : read(batch, tensor);
}

bool follows_host_call() {
  return is_recording() && Recorder::current()->has_been_cut();
}

void watch_gradients(const NamedTensors& parameters) {
  for (const auto& parameter : parameters) {
    if (is_recording()) {
      Recorder::current()->watch_gradient(parameter.value());
    }
  }
}

// A kernel rounds a number to its op-math type, so both ways give equal bits.
at::Tensor scaled_by(const at::Tensor& scalar, std::function<double()> factor) {
  if (!is_recording()) {
    return scalar.mul(factor());
  }
  const at::ScalarType type =
      scalar.is_floating_point() ? scalar.scalar_type() : at::kFloat;
  const auto options = scalar.options().dtype(at::toOpMathType(type));
  const at::Tensor fed =
      Recorder::current()->feed([factor = std::move(factor), options] {
        return at::full({}, factor(), options);
      });
  return scalar.mul(fed).to(type);
}

at::Tensor with_tensors(const at::Tensor& tensor, TensorMap map) {
  return tensor.defined() ? map(tensor) : tensor;
}

std::vector<at::Tensor> with_tensors(const std::vector<at::Tensor>& tensors,
                                     TensorMap map) {
  std::vector<at::Tensor> mapped;
  mapped.reserve(tensors.size());
  for (const at::Tensor& tensor : tensors) {
    mapped.push_back(with_tensors(tensor, map));
  }
  return mapped;
}

Batch with_tensors(const Batch& batch, TensorMap map) {
  const UncountedExtentReads uncounted;
  Batch mapped = batch;
  for (const auto& [name, field] : batch.fields()) {
    mapped.set(name, map(field));
    if (batch.extent(name) != nullptr && extent_in_step(name) != nullptr) {
      mapped.set_extent(name, *extent_in_step(name));
    }
  }
  return mapped;
}

Step with_tensors(const Step& step, TensorMap map) {
  return {.loss = with_tensors(step.loss, map),
          .output = with_tensors(step.output, map),
          .weight = step.weight,
          .mask = with_tensors(step.mask, map),
          .extras = with_tensors(step.extras, map)};
}

std::string host_part(const at::Tensor& tensor) {
  return tensor.defined() ? "" : " (no tensor)";
}

std::string host_part(const std::vector<at::Tensor>& tensors) {
  std::string text;
  for (size_t i = 0; i < tensors.size(); ++i) {
    text += tensors[i].defined() ? "" : fmt::format(" (no tensor {})", i);
  }
  return text;
}

std::string host_part(const Batch& batch) {
  const UncountedExtentReads uncounted;
  std::string text;
  for (const auto& field : batch.fields()) {
    text += " " + field.first;
    const Extent* extent = batch.extent(field.first);
    if (extent != nullptr && extent_in_step(field.first) == nullptr) {
      text += fmt::format("[{} {} in dimension {}]", extent->real,
                          extent->level, extent->dimension);
    }
  }
  return text.empty() ? text : fmt::format("{} of size {}", text, batch.size());
}

std::string host_part(const Step& step) {
  return fmt::format("{}{}{} Step::weight {}{}",
                     step.loss.defined() ? " loss" : "",
                     step.output.defined() ? " output" : "",
                     step.mask.defined() ? " mask" : "",
                     step.weight.value_or(-1), host_part(step.extras));
}

std::string host_part(double number) {
  return fmt::format(" {}", number);
}

std::string host_part(const std::string& text) {
  return fmt::format(" {:?}", text);
}

at::Tensor compile::placeholder_for(const at::Tensor& tensor) {
  return at::detail::empty_meta(
      tensor.is_nested() ? at::IntArrayRef() : tensor.sizes(), at::kByte);
}

void compile::record_host_call(const HostCallName& call,
                               const std::string& arguments,
                               const std::vector<at::Tensor>& tensors,
                               HostWork work) {
  Recorder::current()->call_host({.label = std::string(call.name) + arguments,
                                  .object = call.object,
                                  .timing = call.timing,
                                  .work = std::move(work)},
                                 tensors, call.is_awaited);
}

}  // namespace levin::detail
