#include "optimizer/states.h"

#include <algorithm>
#include <cctype>
#include <optional>
#include <set>
#include <utility>

#include "support/text.h"

namespace omf {
namespace {

/// What each * of the pattern stands for in `name`, if it matches.
std::optional<std::vector<std::string>> match_stars(std::string_view pattern, std::string_view name) {
  const size_t star = pattern.find('*');
  if (star == std::string_view::npos) return pattern == name ? std::optional(std::vector<std::string>()) : std::nullopt;
  if (!name.starts_with(pattern.substr(0, star))) return std::nullopt;
  for (size_t end = star; end <= name.size(); ++end) {
    if (auto parts = match_stars(pattern.substr(star + 1), name.substr(end))) {
      parts->emplace(parts->begin(), name.substr(star, end - star));
      return parts;
    }
  }
  return std::nullopt;
}

/// The name of the output that a pattern gives for an input, if it matches that.
std::optional<std::string> partner_of(const std::string& input, const StatePattern& pattern) {
  const auto parts = match_stars(pattern.input, input);
  if (!parts) return std::nullopt;
  std::string output;
  auto part = parts->begin();
  for (const char letter : pattern.output) output += letter == '*' ? *part++ : std::string(1, letter);
  return output;
}

std::vector<std::string> names_of_ports(const std::vector<Port>& ports) {
  std::vector<std::string> names(ports.size());
  std::ranges::transform(ports, names.begin(), &Port::name);
  return names;
}

/// A port's name without the words that say whether it is the old value or the new one.
std::string without_direction(const std::string& name) {
  static const std::set<std::string> directions{"in",  "init", "initial", "input", "last",    "new",  "next",
                                                "old", "out",  "output",  "past",  "present", "prev", "updated"};
  constexpr std::string_view kOldCache = "past_key_values";  // Hugging Face calls the new one just "present".
  std::string words = lowercase(name.starts_with(kOldCache) ? name.substr(kOldCache.size()) : name);
  std::ranges::replace_if(
      words, [](unsigned char letter) { return std::isalnum(letter) == 0; }, ' ');
  std::vector<std::string> kept = split(words, ' ');
  std::erase_if(kept, [](const std::string& word) { return directions.contains(word); });
  return join(kept, "");
}

std::string with_star_for_first_number(std::string name) {
  constexpr std::string_view kDigits = "0123456789";
  const size_t first = name.find_first_of(kDigits);
  if (first != std::string::npos) name.replace(first, name.find_first_not_of(kDigits, first) - first, "*");
  return name;
}

bool have_paired_names(const std::string& input, const std::string& output) {
  const std::string before = without_direction(input);
  const std::string after = without_direction(output);
  if (before.empty()) return false;
  // PyTorch calls the first and the last of a sequence of states h0 and hn.
  const std::string stem = before.ends_with('0') ? before.substr(0, before.size() - 1) : before;
  return after == before || after == before + "n" || after == stem + "n";
}

/// Equal, or one element longer on one axis, as a cache that grows.
bool have_paired_types(const TensorType& input, const TensorType& output) {
  if (input.dtype != output.dtype || input.rank() != output.rank()) return false;
  int64_t difference = 0;
  for (size_t axis = 0; axis < input.shape.size(); ++axis)
    difference += std::abs(output.shape[axis] - input.shape[axis]);
  return difference <= 1;
}

}  // namespace

StatePattern StatePattern::parse(const std::string& text) {
  constexpr int kMostStars = 4;  // Matching tries every way to share a name out among them.
  const size_t equals = text.find('=');
  StatePattern pattern{.input = text.substr(0, equals),
                       .output = equals == std::string::npos ? "" : text.substr(equals + 1)};
  const auto stars = std::ranges::count(pattern.input, '*');
  const bool has_matching_stars = stars <= kMostStars && stars == std::ranges::count(pattern.output, '*');
  if (pattern.input.empty() || pattern.output.empty() || !has_matching_stars) {
    fail_as(ErrorKind::kUsage, "'", text, "' is not valid; write INPUT=OUTPUT, like h=h_next or 'past.*=present.*', ",
            "with as many * on one side as on the other, and at most ", kMostStars);
  }
  return pattern;
}

std::vector<StatePair> match_states(const std::vector<std::string>& inputs, const std::vector<std::string>& outputs,
                                    const std::vector<StatePattern>& patterns) {
  std::vector<StatePair> pairs;
  for (const StatePattern& pattern : patterns) {
    const size_t known = pairs.size();
    std::optional<std::string> missing;
    for (size_t input = 0; input < inputs.size(); ++input) {
      const std::optional<std::string> partner = partner_of(inputs[input], pattern);
      if (!partner) continue;
      const size_t output = std::ranges::find(outputs, *partner) - outputs.begin();
      // A pattern may also match inputs that are not fed back, as a decoder's keys of the encoder's output.
      if (output == outputs.size()) {
        missing = partner;
        continue;
      }
      require(std::ranges::count(pairs, input, &StatePair::input) == 0, "--state names '", inputs[input], "' twice");
      pairs.push_back({.input = input, .output = output});
    }
    if (pairs.size() > known) continue;
    require(missing.has_value(), "--state ", pattern.text(), " matches no input; the model's are: ", join(inputs),
            suggestion(pattern.input, inputs));
    fail("--state ", pattern.text(), " needs an output '", *missing, "', but the model's are: ", join(outputs),
         suggestion(*missing, outputs));
  }
  std::ranges::sort(pairs, {}, &StatePair::input);
  return pairs;
}

void tie_states(Graph& graph, const std::vector<StatePattern>& patterns, StateShapes shapes) {
  if (patterns.empty()) return;
  std::set<std::string> tied_inputs;
  std::set<std::string> tied_outputs;
  for (const StatePair& pair : match_states(names_of_ports(graph.inputs), names_of_ports(graph.outputs), patterns)) {
    const Port& input = graph.inputs[pair.input];
    const Port& output = graph.outputs[pair.output];
    const TensorType type = graph.type(input.tensor);
    const TensorType& next = graph.type(output.tensor);
    const bool grows = shapes == StateShapes::kMayGrow && next.rank() == type.rank() && next.dtype == type.dtype;
    require((next == type || grows) && output.row_count == kAbsent, "--state feeds '", output.name, "', which is ",
            output.row_count == kAbsent ? "" : "at most ", to_string(graph.type(output.tensor)), ", back to '",
            input.name, "', which is ", to_string(type),
            "; they need one type, or a range from --dim for an axis that grows");
    graph.states.push_back({.name = input.name,
                            .input = input.tensor,
                            .output = output.tensor,
                            .initial = graph.add_value({type, Tensor::zeros(type)}),
                            .output_name = output.name});
    tied_inputs.insert(input.name);
    tied_outputs.insert(output.name);
  }
  std::erase_if(graph.inputs, [&](const Port& port) { return tied_inputs.contains(port.name); });
  std::erase_if(graph.outputs, [&](const Port& port) { return tied_outputs.contains(port.name); });
  require(!graph.outputs.empty(), "--state takes all the model's outputs, so a run would give nothing; name one more ",
          "tensor with --outputs");
}

std::vector<StatePattern> likely_states(const Graph& graph) {
  std::vector<StatePattern> found;
  if (graph.inputs.size() < 2) return found;
  for (const Port& input : graph.inputs) {
    const auto output = std::ranges::find_if(graph.outputs, [&](const Port& port) {
      return have_paired_types(graph.type(input.tensor), graph.type(port.tensor)) &&
             have_paired_names(input.name, port.name);
    });
    if (output != graph.outputs.end()) found.push_back({.input = input.name, .output = output->name});
  }
  // A stream has something that goes in and something that comes out.
  if (found.size() == graph.inputs.size() || found.size() >= graph.outputs.size()) return {};

  constexpr size_t kMostSpelledOut = 3;
  if (found.size() <= kMostSpelledOut) return found;
  std::vector<StatePattern> shortened;
  for (const StatePattern& pair : found) {
    const StatePattern general{.input = with_star_for_first_number(pair.input),
                               .output = with_star_for_first_number(pair.output)};
    const bool gives_pair = std::ranges::count(general.input, '*') == std::ranges::count(general.output, '*') &&
                            partner_of(pair.input, general) == pair.output;
    const StatePattern& chosen = gives_pair ? general : pair;
    if (std::ranges::count(shortened, chosen.input, &StatePattern::input) == 0) shortened.push_back(chosen);
  }
  return shortened;
}

std::vector<OpenState> open_states(Graph& graph) {
  std::vector<OpenState> opened;
  for (const State& state : std::exchange(graph.states, {})) {
    opened.push_back({.name = state.name, .output_name = state.output_name, .initial = *graph.constant(state.initial)});
    graph.inputs.push_back({.name = state.name, .tensor = state.input});
    graph.outputs.push_back({.name = state.next_name(), .tensor = state.output});
  }
  return opened;
}

void close_states(Graph& graph, const std::vector<OpenState>& states) {
  const size_t inputs = graph.inputs.size() - states.size();
  const size_t outputs = graph.outputs.size() - states.size();
  for (size_t index = 0; index < states.size(); ++index) {
    const OpenState& state = states[index];
    graph.states.push_back({.name = state.name,
                            .input = graph.inputs[inputs + index].tensor,
                            .output = graph.outputs[outputs + index].tensor,
                            .initial = graph.add_value({state.initial.type(), state.initial}),
                            .output_name = state.output_name});
  }
  graph.inputs.resize(inputs);
  graph.outputs.resize(outputs);
}

}  // namespace omf
