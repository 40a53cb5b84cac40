#include <tuple>

#include "calibration/fixture.h"
#include "calibration/labels/mask_labels.h"
#include "calibration/labels/read_labels.h"
#include "helpers/catch.h"
#include "helpers/files.h"

namespace omf::test {
namespace {

/// A folder of samples, and labels that are written beside it.
class LabelledFolder {
 public:
  explicit LabelledFolder(const std::vector<std::string>& names) {
    for (const std::string& name : names) folder.write("data/" + name, "?");
    samples_ = SampleSet::open(folder / "data", {{.names = {"x"}, .types = {{DType::kUint8, {1}}}}}, {}).front();
  }

  template <class Kind>
  std::vector<Kind> read(const std::string& name, const Task& task) const {
    const SampleSet labelled = with_labels_from(folder / name, samples_, task);
    std::vector<Kind> labels;
    for (size_t index = 0; index < labelled.size(); ++index) {
      if (const auto* label = std::get_if<Kind>(&labelled.label(index))) labels.push_back(*label);
    }
    return labels;
  }

  template <class Kind>
  std::vector<Kind> read_list(const std::string& text, const Task& task) const {
    folder.write("labels.txt", text);
    return read<Kind>("labels.txt", task);
  }

  TempFolder folder;

 private:
  SampleSet samples_;
};

Task classifier(int64_t classes, const std::vector<std::string>& names = {}) {
  return {TaskKind::kClassify, model_with_output({1, classes}, names)};
}

TEST_CASE("Class lists are read however they were saved", "[calibration]") {
  const LabelledFolder data({"one.bin", "two b.bin"});
  const std::string text =
      GENERATE(as<std::string>(), "one.bin 2\ntwo b.bin 0", "\xEF\xBB\xBFone.bin,2\r\n\r\ntwo b.bin,0\r\n",
               "file\tlabel\ntwo b\t0\none\t2\n", "\"one.bin\";\"red fox\"\n\"two b.bin\";\"cat\"\n",
               "2.0,val/one.bin\r0.0,val\\two b.bin\r", "2\n0\n", "2.000e+00\n0.000E+00\n", "label\nred fox\ncat\n",
               "# one.bin 1\nMy labels, 2024\nother.bin 1\none.bin|2\ntwo b.bin  0\n", "one.bin red fox\ntwo b cat\n",
               "red fox one.bin\n0 \"two b.bin\"\n", "one.bin,2,train\ntwo b.bin,cat,0\n",
               "id,file,label\n0,one.bin,red fox\n1,two b.bin,cat\n", ",file,label\n0,one.bin,2\n1,two b.bin,0\n",
               "Labels, by file\none.bin,2\ntwo b.bin,0\n", "No.,Image,动物\n1,one.bin,2\n2,two b.bin,0\n",
               "Export of Monday;;\nClass ID;Width;File name\n2;1;one.bin\n0;1;two b.bin\n;;\n");
  INFO(text);
  CHECK(data.read_list<int64_t>(text, classifier(3, {"cat", "dog", "red fox"})) == Shape{2, 0});
}

TEST_CASE("Samples that are named by numbers are not taken for classes or ids", "[calibration]") {
  const LabelledFolder data({"1.bin", "2.bin"});
  const std::string text = GENERATE(as<std::string>(), "1,2\n2,0\n9,1\n", "label,id\n2,1\n0,2\n",
                                    ",image,class\n1,2,0\n2,1,2\n", "2 1.bin\n0 2.bin\n", "2\n0\n");
  INFO(text);
  CHECK(data.read_list<int64_t>(text, classifier(3)) == Shape{2, 0});
}

TEST_CASE("A class list that could be misread is refused", "[calibration]") {
  const LabelledFolder data({"10.bin", "2.bin"});
  std::string text;
  std::string message;
  std::tie(text, message) = GENERATE(table<std::string, std::string>({
      {"2.bin 2\n", "no label for '10.bin'"},
      {"2.bin 2\n2.bin 1\n", "line 2: this sample already has another label"},
      {"2.bin,2,1\n", "line 1: expected a file name and one class"},
      {"0,2.bin,1\n", "add a header"},
      {"0,2.bin,Dog\n", "'Dog' is not among the class names; did you mean 'dog'?"},
      {"id,file,label\n0,2.bin,Dog\n", "line 2: 'Dog' is not among"},
      {"file,label,id\n2.bin,,1\n", "it has no class"},
      {"file,animal,id\n2.bin,Dog,1\n", "'Dog' is not among"},
      {"2.bin 3\n", "label 3 is beyond the model's 3 classes"},
      {"0\n1\n", "'10.bin' is read before '2.bin'"},
      {"0\n1\n1\n", "3 classes without file names, for 2 samples"},
  }));
  CHECK_REFUSED(data.read_list<int64_t>(text, classifier(3, {"cat", "dog", "fox"})), message);
}

TEST_CASE("Class folders count in order only if there is one for each class", "[calibration]") {
  const LabelledFolder data({"a/1.bin", "b/2.bin", "猫/3.bin", "@eaDir/4.bin"});
  CHECK(data.read<int64_t>("data", classifier(3)) == Shape{0, 1, 2});
  CHECK(data.read<int64_t>("data", classifier(4, {"猫", "b", "other", "a"})) == Shape{3, 1, 0});
  CHECK_REFUSED(data.read<int64_t>("data", classifier(4)), "has 3 class subfolders, but the model has 4 classes");
  CHECK(LabelledFolder({"10/a.bin", "2/b.bin"}).read<int64_t>("data", classifier(20)) == Shape{10, 2});
}

TEST_CASE("Boxes are read from lists and from YOLO's files", "[calibration]") {
  const LabelledFolder data({"a.bin", "b.bin", "c.bin"});
  ModelInterface model = detector_of(3);
  model.head_blank = 0;
  model.class_names = {"cat", "dog"};
  const Task task(TaskKind::kDetect, model);
  const Box box{.left = 1, .top = 2, .right = 11, .bottom = 22.5};

  for (const char* text : {"a.bin 1 2 11 22.5 1\nb.bin\n", "a.bin;1;2;11;22,5;dog\nb.bin;;;;;\n",
                           "filename,width,height,class,xmin,ymin,xmax,ymax\na.bin,99,99,dog,1,2,11,22.5\nb.bin\n"}) {
    INFO(text);
    const auto labels = data.read_list<BoxLabels>(text, task);
    REQUIRE(labels.size() == 2);  // The third is not labelled, whereas the second has no objects.
    CHECK(labels[0].objects.at(0).box == box);
    CHECK(labels[0].objects.at(0).class_index == 2);
    CHECK(labels[1].objects.empty());
  }
  CHECK_FALSE(data.read_list<BoxLabels>("a.bin 1 2 11 22\n", task).at(0).has_classes);
  CHECK_REFUSED(data.read_list<BoxLabels>("a.bin 50 50 10 10\n", task), "not a corner and a size");
  CHECK_REFUSED(data.read_list<BoxLabels>("file,x,y,w,h\na.bin,1,1,9,9\n", task), "must name the corners");

  data.folder.write("yolo/b.txt", "0 0.5 0.5 0.25 0.5\r\n\r\n");
  const auto yolo = data.read<BoxLabels>("yolo", task);
  REQUIRE(yolo.size() == 3);
  CHECK(yolo[1].are_fractions);
  CHECK(yolo[1].objects.at(0).box == Box{.left = 0.375, .top = 0.25, .right = 0.625, .bottom = 0.75});
  CHECK(yolo[1].objects.at(0).class_index == 1);
  data.folder.write("yolo/c.txt", "2 0.5 0.5 0.1 0.1\n");
  CHECK_REFUSED(data.read<BoxLabels>("yolo", task), "c.txt, line 1: label 2 is beyond the model's 2 classes");
  data.folder.write("yolo/c.txt", "0 120 80 30 30\n");
  CHECK_REFUSED(data.read<BoxLabels>("yolo", task), "YOLO labels run from 0 to 1");
}

TEST_CASE("COCO's categories become classes by name, by order or by id", "[calibration]") {
  const LabelledFolder data({"a.bin"});
  data.folder.write("coco.json", R"({"images": [{"id": "x", "file_name": "val/a.bin", "width": 10, "height": 10}],
      "annotations": [{"image_id": "x", "category_id": 5, "bbox": [1, 1, 2, 2]}],
      "categories": [{"id": 5, "name": "dog"}, {"id": 1, "name": "cat"}]})");
  const auto class_for = [&](int64_t classes, const std::vector<std::string>& names) {
    ModelInterface model = detector_of(classes);
    model.class_names = names;
    return data.read<BoxLabels>("coco.json", Task(TaskKind::kDetect, model)).at(0).objects.at(0).class_index;
  };
  CHECK(class_for(3, {"dog", "fox", "cat"}) == 0);
  CHECK(class_for(2, {}) == 1);
  CHECK(class_for(6, {}) == 5);
  CHECK_REFUSED(class_for(80, {}), "it has 2 categories, but the model has 80 classes");
  data.folder.write("coco.json", R"([{"image_id": 1}])");
  CHECK_REFUSED(class_for(2, {}), "'images' is missing");
}

TEST_CASE("COCO's ids may be written with a decimal point", "[calibration]") {
  const LabelledFolder data({"a.bin"});
  const auto objects_with = [&](const std::string& category) {
    data.folder.write("coco.json", R"({"images": [{"id": 7, "file_name": "a.bin", "width": 10, "height": 10}],
        "categories": [{"id": 0, "name": "cat"}, {"id": 1.0, "name": "dog"}],
        "annotations": [{"image_id": 7.0, "bbox": [1, 1, 2, 2], "category_id": )" +
                                       category + "}]}");
    return data.read<BoxLabels>("coco.json", Task(TaskKind::kDetect, detector_of(2))).at(0).objects;
  };
  CHECK(objects_with("1.0").at(0).class_index == 1);
  CHECK_REFUSED(objects_with("0.5"), "'category_id' is 0.5, but must be a whole number");
  CHECK_REFUSED(objects_with("1,"), "coco.json is not valid JSON: parse error at line 3");
}

TEST_CASE("A mask's values become classes", "[calibration]") {
  using Classes = std::vector<int32_t>;
  const MaskLabel palette{source_path("tests/data/masks/palette.png")};
  CHECK(read_mask_label(palette, 3).classes == Classes{0, 1, 2, kUnlabelledPixel, 2, 0});

  const TempFolder folder;
  const auto classes_of = [&](const std::vector<uint8_t>& values, int64_t classes) {
    return read_mask_label({folder.write("mask.png", encode_png(gray_image(3, 1, values)))}, classes).classes;
  };
  CHECK(classes_of({0, 250, 255}, 2) == Classes{0, 1, 1});
  CHECK(classes_of({0, 1, 255}, 2) == Classes{0, 1, kUnlabelledPixel});
  CHECK_REFUSED(classes_of({0, 1, 7}, 5), "it holds class 7, which is beyond the model's 5 classes");
  CHECK_REFUSED(classes_of({0, 1, 7}, 2), "it holds class 7");
  CHECK_REFUSED(read_mask_label(palette, 2), "it holds class 2");
  CHECK_REFUSED(read_mask_label({source_path("tests/data/images/rgb.png")}, 2), "it has colours");
}

TEST_CASE("Numbers, transcripts and pairs are read from lists", "[calibration]") {
  const LabelledFolder data({"a.bin", "b.bin"});
  SECTION("numbers") {
    const Task task(TaskKind::kRegress, model_with_output({1, 1}));
    for (const char* text :
         {"a.bin -1.5\nb.bin 2e1\n", "a.bin;-1,5\nb.bin;20\n", "file,id,target\na.bin,7,-1.5\nb.bin,8,20\n",
          "price,file\n-1.5,a.bin\n20,b.bin\n", "-1.5 a.bin\n20 b.bin\n", "a.bin,-1.5,train\nb.bin,20,test\n",
          "file,price,id\na.bin,-1.5,7\nb.bin,20,8\n", "0,a.bin,-1.5\n1,b.bin,20\n"}) {
      INFO(text);
      const auto labels = data.read_list<NumberLabels>(text, task);
      CHECK(std::vector{labels.at(0).values.at(0), labels.at(1).values.at(0)} == std::vector<double>{-1.5, 20});
    }
    CHECK_REFUSED(data.read_list<NumberLabels>("a.bin,1,5\n", task), "it has 2 value(s)");
    CHECK_REFUSED(data.read_list<NumberLabels>("file,price,year\na.bin,N/A,2020\nb.bin,20,2021\n", task), "\"target\"");
    CHECK_REFUSED(data.read_list<NumberLabels>("a.bin\t1,234\n", task), "'1,234' is not a number");
  }
  SECTION("transcripts") {
    const Task task(TaskKind::kText, model_with_output({1, 8, 3}, {"a", "b"}));
    for (const char* text :
         {"a.bin\tsay \"hi\",  you\nb.bin\t\n", "a.bin say \"hi\",  you\nb.bin\n", "a.bin,say \"hi\",  you\nb.bin,\n",
          "file,text,id\na.bin,\"say \"\"hi\"\",  you\",1\nb.bin,,2\n"}) {
      INFO(text);
      const auto labels = data.read_list<Transcript>(text, task);
      CHECK(labels.at(0).text == "say \"hi\",  you");
      CHECK(labels.at(1).text.empty());
    }
    CHECK(data.read_list<Transcript>("a.bin\t\"Hi\" I say\nb.bin\t\"\n", task).at(0).text == "\"Hi\" I say");
  }
  SECTION("pairs") {
    const Task task(TaskKind::kEmbed, model_with_output({1, 8}));
    for (const char* text : {"a.bin b.bin 1\nb.bin a.bin 0\nz.bin a.bin 1\n", "1 a.bin b.bin\n0 b.bin a.bin\n",
                             "file_x,file_y,decision\na.bin,b.bin,Yes\nb.bin,a.bin,No\n"}) {
      INFO(text);
      const auto labels = data.read_list<PairLabels>(text, task);
      REQUIRE(labels.at(0).pairs.size() == 1);
      CHECK(labels[0].pairs[0].other == "b.bin");
      CHECK(labels[0].pairs[0].is_same);
      CHECK_FALSE(labels.at(1).pairs.at(0).is_same);
    }
  }
}

}  // namespace
}  // namespace omf::test
