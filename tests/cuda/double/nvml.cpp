// libnvidia-ml.so.1, compiled against the real nvml.h. It finds no GPU by index, since the order
// is not CUDA's.
#include <nvml.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>

#include "machine.hpp"

using simulated::knob;

struct nvmlDevice_st {
  int gpu;
  bool is_mig_instance;
};

namespace {

std::array<nvmlDevice_st, 2> gpus{{{0, false}, {1, false}}};
nvmlDevice_st mig_instance{0, true};

nvmlReturn_t query(const std::function<nvmlReturn_t()>& body) {
  simulated::spend(20'000);
  if (knob("nvml_users") == 0) {
    simulated::violate("NVML was used while shut down");
    return NVML_ERROR_UNINITIALIZED;
  }
  return body();
}

// Only a whole GPU has clocks.
template <typename Value>
nvmlReturn_t answer(nvmlDevice_t device, Value* out, std::int64_t value) {
  return query([&] {
    *out = static_cast<Value>(value);
    return device->is_mig_instance ? NVML_ERROR_INVALID_ARGUMENT
                                   : static_cast<nvmlReturn_t>(knob("nvml_query_error"));
  });
}

nvmlReturn_t find(const std::string& name, const char* format, nvmlDevice_t* device) {
  for (nvmlDevice_st& gpu : gpus) {
    std::array<char, 64> own{};
    std::snprintf(own.data(), own.size(), format, gpu.gpu);
    if (name == own.data()) {
      *device = &gpu;
      return NVML_SUCCESS;
    }
  }
  return NVML_ERROR_NOT_FOUND;
}

// Ours is the first, then the busy ones, then the idle ones.
std::vector<unsigned> process_ids() {
  std::vector<unsigned> ids{knob("nvml_has_our_pids") != 0 ? static_cast<unsigned>(getpid()) : 1};
  for (int other = 0; other < knob("busy_processes") + knob("idle_processes"); ++other) {
    ids.push_back(5'000'000 + other);
  }
  return ids;
}

template <typename Entry, typename Fill>
nvmlReturn_t list(const std::vector<unsigned>& ids, Entry* entries, unsigned* count,
                  const Fill& fill) {
  const bool fits = entries != nullptr && *count >= ids.size();
  *count = ids.size();
  for (std::size_t i = 0; fits && i < ids.size(); ++i) {
    entries[i] = Entry{};
    entries[i].pid = ids[i];
    fill(entries[i]);
  }
  return fits ? NVML_SUCCESS : NVML_ERROR_INSUFFICIENT_SIZE;
}

}  // namespace

nvmlReturn_t nvmlInitWithFlags(unsigned /*flags*/) {
  knob("nvml_users") += static_cast<int>(knob("nvml_init_error") == 0);
  return static_cast<nvmlReturn_t>(knob("nvml_init_error"));
}

nvmlReturn_t nvmlShutdown() {
  return query([] {
    --knob("nvml_users");
    return NVML_SUCCESS;
  });
}

nvmlReturn_t nvmlSystemGetDriverVersion(char* version, unsigned size) {
  std::snprintf(version, size, "580.0");
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByUUID(const char* uuid, nvmlDevice_t* device) {
  return query([&] {
    if (knob("nvml_knows_uuids") == 0) {
      return NVML_ERROR_NOT_FOUND;
    }
    if (knob("mig") == 0) {
      return find(uuid, "GPU-00112233-4455-6677-8899-aabbccddee%02x", device);
    }
    const nvmlReturn_t result = find(uuid, "MIG-00112233-4455-6677-8899-aabbccddee%02x", device);
    *device = &mig_instance;
    return result;
  });
}

nvmlReturn_t nvmlDeviceGetHandleByPciBusId(const char* id, nvmlDevice_t* device) {
  const bool lost = knob("nvml_knows_bus_ids") == 0;
  return query([&] { return lost ? NVML_ERROR_NOT_FOUND : find(id, "0000:%02x:00.0", device); });
}

nvmlReturn_t nvmlDeviceGetDeviceHandleFromMigDeviceHandle(nvmlDevice_t instance,
                                                          nvmlDevice_t* device) {
  *device = &gpus.at(instance->gpu);
  return instance->is_mig_instance ? NVML_SUCCESS : NVML_ERROR_INVALID_ARGUMENT;
}

nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t device, nvmlClockType_t type, unsigned* mhz) {
  const std::int64_t sm = knob("nvml_stale_mhz") != 0 ? knob("nvml_stale_mhz") : knob("sm_mhz");
  return answer(device, mhz, type == NVML_CLOCK_MEM ? 2619 : sm);
}

nvmlReturn_t nvmlDeviceGetMaxClockInfo(nvmlDevice_t device, nvmlClockType_t /*sm*/, unsigned* mhz) {
  return answer(device, mhz, 1980 + device->gpu);  // So that a test can tell them apart.
}

nvmlReturn_t nvmlDeviceGetCurrentClocksEventReasons(nvmlDevice_t device, unsigned long long* bits) {
  return answer(device, bits, knob("reasons"));
}

nvmlReturn_t nvmlDeviceGetCurrentClocksThrottleReasons(nvmlDevice_t device,
                                                       unsigned long long* bits) {
  return answer(device, bits, knob("reasons"));
}

nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t device, int /*count*/, nvmlFieldValue_t* field) {
  if (field->fieldId != NVML_FI_DEV_PERF_POLICY_POWER) {
    simulated::violate("a field was read whose meaning is not sure");
  }
  field->valueType = NVML_VALUE_TYPE_UNSIGNED_LONG_LONG;
  field->nvmlReturn = static_cast<nvmlReturn_t>(knob("nvml_field_error"));
  const bool known = field->nvmlReturn == NVML_SUCCESS;
  return answer(device, &field->value.ullVal, known ? knob("power_capped_ns") : simulated::now());
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses(nvmlDevice_t device, unsigned* count,
                                                  nvmlProcessInfo_t* processes) {
  return query([&] {
    if (knob("mig") != 0 && !device->is_mig_instance) {
      return NVML_ERROR_NO_PERMISSION;
    }
    if (knob("nvml_lists_processes") == 0) {
      *count = 0;
      return NVML_SUCCESS;
    }
    return list(process_ids(), processes, count, [](nvmlProcessInfo_t&) {});
  });
}

nvmlReturn_t nvmlDeviceGetProcessUtilization(nvmlDevice_t /*device*/,
                                             nvmlProcessUtilizationSample_t* samples,
                                             unsigned* count, unsigned long long /*since*/) {
  return query([&] {
    if (knob("nvml_has_utilisation") == 0) {
      return NVML_ERROR_NOT_SUPPORTED;
    }
    std::vector<unsigned> ids = process_ids();
    ids.resize(1 + knob("busy_processes"));  // An idle process has no sample.
    return list(ids, samples, count, [](nvmlProcessUtilizationSample_t& sample) {
      sample.pid += knob("nvml_sample_pid_shift");
      sample.smUtil = 40;
    });
  });
}
