// Steps whose waits and calls are counted, on the simulated device and on CUDA.
#pragma once

#include "compile/twins.h"

namespace testing {

/// Every feature that could make the host wait for a device.
inline Options with_everything_on() {
  return quiet(R"({
    "trainer": {"precision": "16-mixed", "gradient_clip_val": 0.1,
                "log_every_n_steps": 10},
    "regularizers": [{"name": "l2"}, {"name": "l1", "weight":
        {"name": "warmup", "options": {"steps": 50, "to": 0.1}}}],
    "metrics": [{"name": "accuracy", "on_step": true}, {"name": "f1"}],
    "callbacks": [{"name": "ema"}]})");
}

inline void log_in_step(Probe& probe) {
  probe.step = [](Probe& model, const Batch& batch) {
    Step step = model.classify(batch);
    model.log("largest", step.output.amax(), {.on_epoch = true});
    return step;
  };
}

/// Gives a probe a step with `depth` more layers of dropout.
inline auto with_depth(int depth) {
  return [depth](Probe& probe) {
    probe.step = [depth](Probe& model, const Batch& batch) {
      Tensor y = model.forward(batch["x"]);
      for (int i = 0; i < depth; ++i) {
        y = model.dropout(y).sin();
      }
      return Step{.loss = y.mean()};
    };
  };
}

}  // namespace testing
