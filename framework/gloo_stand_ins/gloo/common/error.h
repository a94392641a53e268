// Nothing from this header is needed.
#pragma once
