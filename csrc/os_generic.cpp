// Standard C++ alone: times are right, and the OS counters are unavailable.
#include "os.hpp"

#include <cstdlib>

namespace ptiming::os {

Counters read_counters() noexcept { return {}; }

std::vector<std::string> working_counters() { return {}; }

bool trusts_cycle_counter() { return false; }

// Only glibc's malloc is known to change its ways after a large free.
void* map_pages(std::size_t bytes) noexcept { return std::calloc(bytes, 1); }

void unmap_pages(void* pages, std::size_t /*bytes*/) noexcept { std::free(pages); }

}  // namespace ptiming::os
