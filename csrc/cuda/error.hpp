#pragma once

#include <stdexcept>
#include <string>

#include "api.hpp"

namespace ptiming::cuda {

// Its message leads with the cause, in words that a user can act on.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// `api` gives the driver's own words for the result.
std::string explain(const Api& api, Result result, const char* function);

}  // namespace ptiming::cuda
