// Graphs, their batches and their layers, without the rest of Levin.
#pragma once

#include <levin/graph/fixed_size_loader.h>
#include <levin/graph/graph_loader.h>
#include <levin/graph/masked_loss.h>
#include <levin/graph/nn/attention.h>
#include <levin/graph/nn/batch_norm.h>
#include <levin/graph/nn/convs.h>
#include <levin/graph/nn/gin.h>
#include <levin/graph/nn/hetero_conv.h>
#include <levin/graph/tu.h>
