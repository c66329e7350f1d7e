#include "mapped_arrays.hpp"

#define NPY_NO_DEPRECATED_API NPY_1_22_API_VERSION
#define NPY_TARGET_VERSION NPY_1_22_API_VERSION
#include <numpy/arrayobject.h>

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <new>

#include "os.hpp"

namespace py = pybind11;

namespace ptiming {
namespace {

// Well under glibc's first threshold of 128 KiB. Smaller arrays are not worth two system calls.
constexpr std::size_t kSmallestMapping = std::size_t{16} * 1024;

// Precedes each array, because NumPy does not give the old size when it reallocates.
struct alignas(std::max_align_t) Header {
  std::size_t bytes;
};

Header* header_of(void* data) { return static_cast<Header*>(data) - 1; }

void* allocate(void* /*context*/, std::size_t bytes) {
  const std::size_t total = bytes + sizeof(Header);
  if (total < bytes) {
    return nullptr;
  }
  void* block = bytes < kSmallestMapping ? std::calloc(total, 1) : os::map_pages(total);
  return block == nullptr ? nullptr : new (block) Header{bytes} + 1;
}

void* allocate_zeroed(void* context, std::size_t count, std::size_t size) {
  const bool overflows = size != 0 && count > std::numeric_limits<std::size_t>::max() / size;
  return overflows ? nullptr : allocate(context, count * size);
}

void release(void* /*context*/, void* data, std::size_t /*bytes*/) {
  if (data == nullptr) {
    return;
  }
  Header* header = header_of(data);
  if (header->bytes < kSmallestMapping) {
    std::free(header);
  } else {
    os::unmap_pages(header, header->bytes + sizeof(Header));
  }
}

void* reallocate(void* context, void* data, std::size_t bytes) {
  void* moved = allocate(context, bytes);
  if (moved != nullptr && data != nullptr) {
    std::memcpy(moved, data, std::min(bytes, header_of(data)->bytes));
    release(context, data, 0);
  }
  return moved;
}

}  // namespace

py::capsule make_mapped_allocator() {
  static PyDataMem_Handler handler{
      "ptiming",
      1,
      {nullptr, allocate, allocate_zeroed, reallocate, release},
  };
  return py::capsule(&handler, "mem_handler");
}

py::object swap_array_allocator(const py::capsule& allocator) {
  if (PyArray_ImportNumPyAPI() < 0) {
    throw py::error_already_set();
  }
  PyObject* previous = PyDataMem_SetHandler(allocator.ptr());
  if (previous == nullptr) {
    throw py::error_already_set();
  }
  return py::reinterpret_steal<py::object>(previous);
}

}  // namespace ptiming
