#include <algorithm>
#include <utility>

#include <levin/compile/record/buffer_table.h>
#include <levin/compile/record/tripwire.h>

namespace levin::detail::compile {
namespace {

using Kind = Buffer::Kind;

const c10::StorageImpl* storage_of(const at::Tensor& tensor) {
  return tensor.storage().unsafeGetStorageImpl();
}

bool is_one_number(const at::Tensor& tensor) {
  return tensor.is_cpu() && tensor.numel() == 1 &&
         tensor.storage().nbytes() == tensor.itemsize();
}

}  // namespace

BufferTable::~BufferTable() {
  set_sealing(false);
  for (const Entry& entry : entries_) {
    if (entry.is_armed) {
      remove_tripwire(entry.storage);
    }
  }
}

bool BufferTable::knows(const at::Tensor& tensor) const {
  return live_.contains(storage_of(tensor));
}

ValueId BufferTable::add(const at::Tensor& tensor, Kind kind) {
  // A gradient is fed anew after each call to the host.
  if (const auto old = live_.find(storage_of(tensor)); old != live_.end()) {
    disarm(old->second);
    entries_[old->second].storage = {};
  }

  const auto id = static_cast<BufferId>(tape_.buffers.size());
  tape_.buffers.push_back(
      {.kind = kind,
       .device = tensor.device(),
       .bytes = tensor.storage().nbytes(),
       .first_value = static_cast<ValueId>(tape_.values.size())});
  entries_.push_back({.storage = tensor.storage()});
  live_[storage_of(tensor)] = id;
  disarmed_.push_back(id);
  return value_on(id, tensor);
}

ValueId BufferTable::add_constant(const at::Tensor& tensor) {
  at::Tensor constant = tensor.variable_data();
  if (tensor.unsafeGetTensorImpl()->is_wrapped_number()) {
    constant = copy_of_memory(tensor);
    constant.unsafeGetTensorImpl()->set_wrapped_number(true);
  }

  const auto id = static_cast<BufferId>(tape_.buffers.size());
  tape_.buffers.push_back(
      {.kind = Kind::kConstant,
       .device = tensor.device(),
       .bytes = 0,
       .first_value = static_cast<ValueId>(tape_.values.size()),
       .constant = constant});
  entries_.emplace_back();
  return value_on(id, tensor);
}

ValueId BufferTable::value_of(const at::Tensor& tensor) {
  if (tensor.unsafeGetTensorImpl()->is_wrapped_number() || tensor.is_meta() ||
      tensor._is_zerotensor()) {
    return add_constant(tensor);
  }
  if (!is_plain(tensor)) {
    throw Refusal{.cause = "uses a sparse, nested or quantized tensor"};
  }

  if (!knows(tensor)) {
    add(tensor, Kind::kState);
    if (is_one_number(tensor)) {
      // LibTorch makes such tensors without an operation.
      tape_.buffers.back().constant = copy_of_memory(tensor);
    }
  }
  const BufferId id = live_.at(storage_of(tensor));
  if (tape_.buffers[id].kind == Kind::kState) {
    note_sighting(id, tensor);
  }
  return value_on(id, tensor);
}

ValueId BufferTable::value_on(BufferId buffer, const at::Tensor& tensor) {
  const Geometry geometry = Geometry::of(tensor);
  std::vector<ValueId>& known = entries_[buffer].values;
  for (const ValueId id : known) {
    if (tape_.values[id].geometry == geometry) {
      return id;
    }
  }
  tape_.values.push_back({.buffer = buffer, .geometry = geometry});
  return known.emplace_back(static_cast<ValueId>(tape_.values.size() - 1));
}

void BufferTable::note_sighting(BufferId buffer, const at::Tensor& tensor) {
  auto& sightings = entries_[buffer].sightings;
  const c10::TensorImpl* identity = tensor.unsafeGetTensorImpl();
  if (std::ranges::count(sightings, identity, &Sighting::identity) == 0) {
    sightings.push_back({.identity = identity,
                         .tensor = WeakTensor(tensor),
                         .geometry = Geometry::of(tensor)});
  }
}

void BufferTable::note_write(BufferId buffer) {
  entries_[buffer].is_written = true;
  if (tape_.buffers[buffer].kind == Kind::kField) {
    throw Refusal{.cause = "changes a field of the batch in place"};
  }
}

void BufferTable::disarm(BufferId buffer) {
  Entry& entry = entries_[buffer];
  if (std::exchange(entry.is_armed, false)) {
    disarmed_.push_back(buffer);
    if (seals_) {
      set_sealed(entry.storage, false);
    }
    if (remove_tripwire(entry.storage)) {
      throw Refusal{.cause = std::string(kRawAccess)};
    }
  }
}

void BufferTable::disarm_all() {
  for (const auto& [storage, id] : live_) {
    disarm(id);
  }
}

// State gets no tripwire, because other threads may be using it.
void BufferTable::rearm() {
  for (const BufferId id : std::exchange(disarmed_, {})) {
    Entry& entry = entries_[id];
    if (entry.storage && !entry.is_armed &&
        tape_.buffers[id].kind != Kind::kState) {
      entry.is_armed = set_tripwire(entry.storage);
      if (entry.is_armed && seals_) {
        set_sealed(entry.storage, true);
      }
    }
  }
}

void BufferTable::set_sealing(bool seals) {
  if (std::exchange(seals_, seals) == seals) {
    return;
  }
  for (const Entry& entry : entries_) {
    if (entry.is_armed) {
      set_sealed(entry.storage, seals);
    }
  }
}

void BufferTable::sweep() {
  for (auto next = live_.begin(); next != live_.end();) {
    const BufferId id = next->second;
    if (entries_[id].storage.use_count() == 1) {
      next = live_.erase(next);
      release(id);
    } else {
      ++next;
    }
  }
}

void BufferTable::release(BufferId id) {
  disarm(id);
  Buffer& buffer = tape_.buffers[id];
  entries_[id].storage = {};

  if (buffer.kind == Kind::kState) {
    if (!buffer.constant.defined() || entries_[id].is_written) {
      throw Refusal{.cause =
                        "replaces a tensor that it had kept, or makes one "
                        "without an operation, as from_blob() does",
                    .may_pass = true};
    }
    buffer.kind = Kind::kConstant;
  }
}

void BufferTable::finish(const std::vector<at::Tensor>& gradients,
                         Guards& guards) {
  sweep();
  disarm_all();
  for (const at::Tensor& gradient : gradients) {
    const auto found = live_.find(storage_of(gradient));
    if (found != live_.end() &&
        tape_.buffers[found->second].kind != Kind::kState) {
      live_.erase(found);
    }
  }

  for (const auto& [storage, id] : live_) {
    if (tape_.buffers[id].kind != Kind::kState) {
      throw Refusal{.cause =
                        "keeps one of its tensors for later. Copy it into a "
                        "tensor that is there already, or keep it in a hook",
                    .may_pass = true};
    }
    guard_state(id, guards);
  }
}

void BufferTable::guard_state(BufferId id, Guards& guards) {
  const Entry& entry = entries_[id];
  Buffer& buffer = tape_.buffers[id];
  buffer.storage = entry.storage.getWeakStorageImpl();
  buffer.address = entry.storage.data();
  buffer.constant.reset();

  for (const Sighting& sighting : entry.sightings) {
    const at::Tensor tensor = sighting.tensor.lock();
    if (!tensor.defined()) {
      continue;  // it was only a view
    }
    if (!sighting.geometry.describes(tensor) ||
        !tensor.storage().is_alias_of(entry.storage)) {
      throw Refusal{.cause =
                        "changes the shape or the storage of a tensor "
                        "that it keeps",
                    .may_pass = true};
    }
    guards.add_tensor(tensor);
  }
}

}  // namespace levin::detail::compile
