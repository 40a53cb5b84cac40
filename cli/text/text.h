#pragma once

#include "converter/benchmark.h"
#include "converter/deploy.h"
#include "converter/inspect.h"
#include "converter/predict.h"
#include "runtime-lite/updates/slot_store.h"

/// What the commands print. Names that come from files are made safe for a terminal.
namespace omf {

std::string inspection_text(const std::string& path, const Inspection& found);
std::string verification_text(const std::string& path, const Verification& checked);
std::string sealed_text(const std::string& path, const ContainerInfo& file);
std::string slots_text(const std::array<SlotStore::Slot, 2>& slots);
/// The built-in SoC profiles.
std::string soc_table();

std::string benchmark_text(const Benchmark& result);
/// The answer in words, and the range of each other output.
std::string prediction_text(const Prediction& prediction);

}  // namespace omf
