// All of Levin, and all of LibTorch. A plugin includes <levin/plugin.h>
// instead.
#pragma once

#include <torch/torch.h>

#include <levin/app/cli.h>
#include <levin/app/stepper.h>
#include <levin/app/trainer.h>
#include <levin/data/csv.h>
#include <levin/data/dataset_loader.h>
#include <levin/data/image.h>
#include <levin/data/pad_collate.h>
#include <levin/data/random_split.h>
#include <levin/data/readers.h>
#include <levin/data/samplers.h>
#include <levin/data/sharded_loader.h>
#include <levin/data/stream_loader.h>
#include <levin/data/tensor_loader.h>
#include <levin/distributed/from_c10d.h>
#include <levin/models/exported.h>
#include <levin/models/fine_tuning.h>
#include <levin/models/onnx.h>
#include <levin/models/recompute.h>
#include <levin/optim/gradients.h>
#include <levin/plugin.h>
#include <levin/runtime/random_stream.h>
#include <levin/train/module.h>
#include <levin/train/weights.h>
