#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "calibration/labels/readers.h"
#include "format/error.h"
#include "support/json_error.h"
#include "support/text.h"

namespace omf {
namespace {

using nlohmann::json;

const json& coco_member(const json& object, const char* key, bool (json::*has_type)() const noexcept,
                        const char* type) {
  const auto found = object.find(key);
  require(found != object.end() && ((*found).*has_type)(), "'", key, "' is missing or is not ", type,
          "; a COCO file has images, annotations and categories");
  return *found;
}

const json& coco_list(const json& object, const char* key) {
  return coco_member(object, key, &json::is_array, "a list");
}
std::string coco_text(const json& object, const char* key) {
  return coco_member(object, key, &json::is_string, "text");
}
double coco_number(const json& object, const char* key) {
  return coco_member(object, key, &json::is_number, "a number");
}
/// A table library may have written 3 as 3.0.
bool is_whole_number(const json& value) {
  constexpr double kLargestExact = 0x1p53;
  if (!value.is_number_float()) return value.is_number_integer();
  const double number = value;
  return number == std::floor(number) && std::fabs(number) <= kLargestExact;
}
/// The id of a picture may be a number or text.
std::string coco_id(const json& object, const char* key) {
  const json& id = coco_member(object, key, &json::is_primitive, "an id");
  return is_whole_number(id) ? std::to_string(id.get<int64_t>()) : id.dump();
}
int64_t coco_category(const json& object, const char* key) {
  const json& id = coco_member(object, key, &json::is_number, "a whole number");
  require(is_whole_number(id), "'", key, "' is ", id.dump(), ", but must be a whole number");
  return id;
}

/// The model's class for each category id. Ids have gaps, and models differ in whether they keep them.
std::map<int64_t, int64_t> classes_of_categories(const json& file, const Task& task) {
  std::map<int64_t, std::string> names;
  for (const json& category : coco_list(file, "categories"))
    names[coco_category(category, "id")] = coco_text(category, "name");
  std::set<int64_t> used;
  for (const json& annotation : coco_list(file, "annotations")) used.insert(coco_category(annotation, "category_id"));
  for (const int64_t id : used) require(id >= 0 && names.contains(id), "category ", id, " is not among 'categories'");

  std::map<int64_t, int64_t> classes;
  const std::vector<std::string>& known = task.class_names();
  const auto class_named = [&](int64_t id) { return std::ranges::find(known, names.at(id)) - known.begin(); };
  const bool match_by_name = std::ranges::all_of(used, [&](int64_t id) { return class_named(id) < std::ssize(known); });
  const bool match_in_order = std::ssize(names) == task.class_count() - (task.blank() ? 1 : 0);
  const bool ids_are_classes =
      task.class_count() == 0 || (!names.empty() && names.rbegin()->first == task.class_count() - 1);
  require(match_by_name || match_in_order || ids_are_classes, "it has ", names.size(),
          " categories, but the model has ", task.class_count(),
          " classes; give --class-names with the categories' names, in the model's order");
  for (const int64_t id : used) {
    if (match_by_name) {
      classes[id] = class_named(id);
    } else {
      classes[id] = match_in_order ? object_class(std::distance(names.begin(), names.find(id)), task) : id;
    }
  }
  return classes;
}

Labels labels_of_coco(const json& file, const SampleSet& samples, const Task& task) {
  struct Picture {
    size_t sample;
    double width, height;
  };
  const SampleIndex index(samples);
  Labels labels(samples.size());
  std::map<std::string, Picture> pictures;
  for (const json& image : coco_list(file, "images")) {
    const std::string name = coco_text(image, "file_name");
    const auto sample = index.find(name);
    if (!sample) continue;
    require(std::holds_alternative<std::monostate>(labels[*sample]), "two pictures are named like '",
            printable_name(name), "'");
    // As fractions, the boxes also fit pictures that were shrunk after they were labelled.
    const bool has_size = image.contains("width") && image.contains("height");
    const Picture picture{.sample = *sample,
                          .width = has_size ? coco_number(image, "width") : 1,
                          .height = has_size ? coco_number(image, "height") : 1};
    require(picture.width > 0 && picture.height > 0, "'", printable_name(name), "' has a width or a height of 0");
    pictures[coco_id(image, "id")] = picture;
    labels[*sample] = BoxLabels{.are_fractions = has_size};
  }

  const std::map<int64_t, int64_t> classes = classes_of_categories(file, task);
  bool has_a_box = false;
  for (const json& annotation : coco_list(file, "annotations")) {
    const auto found = pictures.find(coco_id(annotation, "image_id"));
    if (found == pictures.end()) continue;
    const Picture& picture = found->second;
    const json& numbers = coco_list(annotation, "bbox");
    require(numbers.size() == 4 && std::ranges::all_of(numbers, &json::is_number), "a 'bbox' is not four numbers");
    const auto [x, y, width, height] = numbers.get<std::array<double, 4>>();
    const json crowd = annotation.value("iscrowd", json(0));
    const LabelledBox object{.box = {.left = x / picture.width,
                                     .top = y / picture.height,
                                     .right = (x + width) / picture.width,
                                     .bottom = (y + height) / picture.height},
                             .class_index = classes.at(coco_category(annotation, "category_id")),
                             .is_crowd = crowd.is_boolean() ? crowd.get<bool>() : crowd == 1};
    has_a_box |= !object.is_crowd;
    std::get<BoxLabels>(labels[picture.sample]).objects.push_back(object);
  }
  require(has_a_box || pictures.empty(), "it has no box for any sample");
  return labels;
}

}  // namespace

Labels read_coco_file(const std::string& path, const SampleSet& samples, const Task& task) {
  const std::string text = read_text_file(path);
  Labels labels;
  try {
    labels = with_context(path, [&] { return labels_of_coco(json::parse(text), samples, task); });
  } catch (const json::exception& error) {
    fail_for_json(path, error);
  }
  require_all_labelled(labels, path, samples, "list each picture under 'images', even one without objects");
  return labels;
}

}  // namespace omf
