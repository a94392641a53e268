#include <levin/distributed/launch.h>

namespace levin::detail {

Launch::Launch(const Options& trainer)
    : devices_(trainer["devices"]),
      device_count_(trainer.get("devices", 1, Range::at_least(1))) {}

Membership Launch::join(std::optional<Group> own_group) const {
  if (device_count_ > 1) {
    devices_.fail("expected 1: this Levin trains in a single process");
  }
  return {.group = std::move(own_group).value_or(Group())};
}

}  // namespace levin::detail
