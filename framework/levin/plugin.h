// All that a plugin needs. It is light: tensors, and not the whole of torch.h.
#pragma once

#include <levin/core/error.h>
#include <levin/core/messages.h>
#include <levin/core/pattern.h>
#include <levin/plugin/behaviours.h>
#include <levin/plugin/context.h>
#include <levin/plugin/define.h>
#include <levin/plugin/extensions.h>
#include <levin/plugin/metric_extensions.h>
#include <levin/plugin/objective.h>
#include <levin/plugin/supervised_loss.h>
