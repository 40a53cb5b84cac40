#pragma once

// The tanh form of GELU is x * (1 + tanh(kGeluTanhScale * (x + kGeluTanhCubic * x^3))) / 2.

namespace omf {

constexpr double kGeluTanhScale = 0.7978845608028654;  ///< sqrt(2 / pi)
constexpr double kGeluTanhCubic = 0.044715;

}  // namespace omf
