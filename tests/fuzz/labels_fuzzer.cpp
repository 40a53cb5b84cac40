// Lists and COCO files, as the labels of every task.

#include "calibration/labels/read_labels.h"
#include "fuzz/fuzzer.h"

void omf::test::fuzz(std::string_view input) {
  const Signature inputs{.names = {"x"}, .types = {{DType::kUint8, {1}}}};
  static const SampleSet samples = SampleSet::open(scratch_file("a.bin", "?"), {inputs}, {}).front();
  const std::string path = scratch_file(input.starts_with('{') ? "labels.json" : "labels.txt", input);
  const auto read = [&](TaskKind kind, const Shape& shape, const std::vector<std::string>& class_names) {
    const Signature outputs{.names = {"boxes", "scores"}, .types = {{DType::kFloat32, shape}, {DType::kFloat32, {1}}}};
    attempt([&] {
      with_labels_from(path, samples, Task(kind, {.inputs = inputs, .outputs = outputs, .class_names = class_names}));
    });
  };
  read(TaskKind::kClassify, {1, 2}, {});
  read(TaskKind::kClassify, {1, 2}, {"cat", "dog"});
  read(TaskKind::kText, {4, 3}, {"a", "b"});
  for (const TaskKind kind :
       {TaskKind::kDetect, TaskKind::kKeypoints, TaskKind::kEmbed, TaskKind::kRegress, TaskKind::kDecide})
    read(kind, {1, 4}, {});
  attempt([&] { read_class_names(path); });
  attempt([&] { lists_pairs(path); });
}
