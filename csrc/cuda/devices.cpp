#include "devices.hpp"

#include <array>
#include <cstddef>
#include <string_view>

#include "context.hpp"
#include "driver.hpp"
#include "error.hpp"

namespace ptiming::cuda {
namespace {

bool is_active(int index) {
  unsigned flags = 0;
  int active = 0;
  driver().primary_state(device_at(index), &flags, &active);
  return active != 0;
}

ContextHandle current_context() {
  ContextHandle context = nullptr;
  if (const Api* api = driver_if_started()) {
    api->current_context(&context);
  }
  return context;
}

std::string text_of(const Function<char*, int, Device>& query, Device device) {
  std::array<char, 256> text{};
  query(text.data(), static_cast<int>(text.size()) - 1, device);
  return text.data();
}

std::string format(const Uuid& uuid) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text;
  for (std::size_t i = 0; i < uuid.size(); ++i) {
    if (i == 4 || i == 6 || i == 8 || i == 10) {
      text += '-';
    }
    text += {kDigits[uuid[i] / 16], kDigits[uuid[i] % 16]};
  }
  return text;
}

}  // namespace

int device_count() {
  int count = 0;
  driver().device_count(&count);
  return count;
}

int driver_version() {
  int version = 0;
  driver().driver_version(&version);
  return version;
}

Device device_at(int index) {
  if (const int count = device_count(); index < 0 || index >= count) {
    throw Error("there is no GPU " + std::to_string(index) + ": the driver sees " +
                std::to_string(count) + ", numbered from 0 after CUDA_VISIBLE_DEVICES");
  }
  Device device = 0;
  driver().device_at(&device, index);
  return device;
}

Identity identify(int index) {
  const Api& api = driver();
  const Device device = device_at(index);
  Uuid uuid{};
  api.device_uuid(&uuid, device);
  return {text_of(api.device_name, device), format(uuid), text_of(api.device_bus_id, device)};
}

std::vector<int> started_devices() {
  std::vector<int> started;
  const int count = driver_if_started() == nullptr ? 0 : device_count();
  for (int index = 0; index < count; ++index) {
    if (is_active(index)) {
      started.push_back(index);
    }
  }
  return started;
}

std::optional<int> current_device() {
  Device device = 0;
  // A context that was destroyed can still be current, and then has no device.
  if (current_context() == nullptr || driver().current_device.unchecked(&device) != kSuccess) {
    return std::nullopt;
  }
  return device;  // A device's handle is its index.
}

bool in_foreign_context() {
  const std::optional<int> index = current_device();
  return index && (!is_active(*index) || Context(*index).handle() != current_context());
}

}  // namespace ptiming::cuda
