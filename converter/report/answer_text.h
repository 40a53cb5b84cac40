#pragma once

#include <string>

#include "calibration/tasks/task.h"

/// Answers in words, for `run`, drawings and captions.
namespace omf {

/// One line: "bag 9.1, shirt 2.3", "3 x face, 1 x hand", "yes 0.93".
std::string describe_answer(const Task& task, const Answer& answer);

/// "face 0.98"
std::string describe_detection(const Task& task, const Detection& object);

/// "from -1.2 to 3.4, mean 0.5", or the value if there is only one.
std::string describe_values(const std::vector<float>& values);

}  // namespace omf
