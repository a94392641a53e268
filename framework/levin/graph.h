// All of Levin, with graphs. Released programs include only this header and use
// the Trainer, so it must keep including levin.h. Code that needs only graphs
// and their layers includes <levin/graph/all.h>, which is lighter.
#pragma once

#include <levin/graph/all.h>
#include <levin/levin.h>
