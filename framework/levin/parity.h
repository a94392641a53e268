// Tests that two ways to compute a model agree. It needs no test framework.
#pragma once

#include <levin/graph.h>
#include <levin/parity/harness.h>
#include <levin/parity/random_graphs.h>
#include <levin/parity/training_stepper.h>
