#include "helpers/catch.h"
#include "helpers/command.h"
#include "helpers/files.h"
#include "helpers/onnx_text.h"
#include "helpers/tensors.h"
#include "support/text.h"

namespace omf::test {
namespace {

class VendorFixture {
 protected:
  VendorFixture() {
    onnx::ModelProto proto =
        onnx_model("(float[N,3,H,W] input) => (float[] output) { middle = Conv(input, w)  output = Sin(middle) }");
    proto.mutable_graph()->mutable_node(0)->set_name("conv \"1\"");
    add_initializer(proto, "w", Random(1).floats({4, 3, 1, 1}, -0.01F, 0.01F));
    folder.write("m.onnx", proto.SerializeAsString());
  }

  Words atc(const Words& flags) const {
    return Words{"atc", "--model", model, "--framework=5", "--output=" + folder / "out", "--soc_version=Ascend310P3"} +
           flags;
  }
  Words lite(const Words& flags) const {
    return Words{"converter_lite", "--modelFile=" + model, "--outputFile=" + folder / "out",
                 "--inputShape=input:1,3,8,8"} +
           flags;
  }
  std::string result_of(const Words& command) const {
    succeed(command);
    return succeed({"inspect", folder / "out.omf"}).out;
  }

  TempFolder folder;
  std::string model = folder / "m.onnx", shape = "--input_shape=input:1,3,8,8";
};

TEST_CASE_METHOD(VendorFixture, "atc prints a native command that gives the same file", "[cli]") {
  const Outcome outcome = succeed(atc({shape, "--output_type=FP16", "--log=info", "--out_nodes=conv \"1\":0"}));
  CHECK_CONTAINS(outcome.err, "--log has no meaning here");
  CHECK_CONTAINS(outcome.err, ".omf container, not an .om");
  const std::string file = content_of(folder / "out.omf");
  CHECK_CONTAINS(succeed({"inspect", folder / "out.omf"}).out, "middle float16[1,4,8,8]");

  folder.write("out.omf", "");
  const std::string native = outcome.out.substr(0, outcome.out.find('\n'));
  CHECK(spawn({"sh", "-c", shell_command({OMFORGE_COMMAND}) + native.substr(native.find(' '))}).status == 0);
  CHECK((content_of(folder / "out.omf") == file));
}

TEST_CASE_METHOD(VendorFixture, "atc's gears, ports and AIPP files carry over", "[cli]") {
  const std::string geared = result_of(atc({"--input_shape=input:1,3,-1,-1", "--dynamic_image_size=8,6;4,2",
                                            "--input_fp16_nodes=input", "--out_nodes=output:0"}));
  CHECK_CONTAINS(geared, "input float16[1,3,8,6]");
  CHECK_CONTAINS(geared, "output float32[1,4,4,2]");
  CHECK_CONTAINS(result_of(atc({"--input_shape=input:-1,3,8,8", "--dynamic_batch_size=1,4"})), "[4,3,8,8]");

  const auto aipp = [&](const std::string& keys) {
    return atc({shape, "--insert_op_conf",
                folder.write("aipp.cfg", "# Camera\r\naipp_op {\r\n aipp_mode : static\r\n" + keys + "\r\n}\r\n")});
  };
  CHECK_CONTAINS(
      result_of(
          aipp("input_format: RGB888_U8 rbuv_swap_switch: true\nmean_chn_0: 100 min_chn_0: 0.5\nvar_reci_chn_2: 0.25\n"
               "crop: true src_image_size_w: 16 src_image_size_h: 12 load_start_pos_w: 4 load_start_pos_h: 2 "
               "crop_size_w: 8 crop_size_h: 8")),
      "--color bgr --layout nchw --resize center-crop:12 --mean 100.5,0,0 --std 1,1,4");
  const std::string yuv =
      "input_format: YUV420SP_U8 csc_switch: true matrix_r0c0: 256 matrix_r0c1: 454\n"
      "matrix_r1c0: 256 matrix_r1c1: -88 matrix_r1c2: -183 matrix_r2c0: 256 matrix_r2c2: ";
  CHECK_CONTAINS(result_of(aipp(yuv + "359")), "--color bgr");
  CHECK_CONTAINS(omforge(aipp(yuv + "403")).err, "BT.601");
  CHECK_CONTAINS(omforge(aipp("input_format: RGB888_U8 mean_chn0: 1")).err, "did you mean 'mean_chn_0'");
}

TEST_CASE_METHOD(VendorFixture, "An AIPP file leaves the channel order to the user", "[cli]") {
  const auto aipp = [&](const std::string& keys, const Words& flags = {}) {
    return atc(Words{shape, "--insert_op_conf", folder.write("aipp.cfg", "aipp_op {\n" + keys + "\n}\n")} + flags);
  };
  const std::string swapping = "input_format: RGB888_U8 rbuv_swap_switch: true";
  CHECK_CONTAINS(succeed(aipp(swapping)).err, "if it feeds BGR, as OpenCV does, add --color=rgb");
  CHECK_CONTAINS(succeed(aipp("input_format: RGB888_U8")).err, "add --color=bgr");
  CHECK_CONTAINS(result_of(aipp(swapping, {"--color=rgb"})), "--color rgb");

  const std::string to_gray = "input_format: YUV420SP_U8 csc_switch: true matrix_r0c0: 256";
  CHECK_CONTAINS(omforge(aipp(to_gray)).out, "--color=gray");
  CHECK_CONTAINS(omforge(aipp(to_gray, {"--color=rgb"})).err, "contradicts");

  const std::string with_defaults =
      "input_format: RGB888_U8 resize: false single_line_mode: false support_rotation: false cpadding_value: 0\n"
      "related_input_name: \"input\" crop: true src_image_size_w: 16 src_image_size_h: 12 load_start_pos_w: 4 "
      "load_start_pos_h: 2 crop_size_w: 0";
  CHECK_CONTAINS(result_of(aipp(with_defaults)), "center-crop:12");
}

TEST_CASE_METHOD(VendorFixture, "--keep_dtype names Ascend's operator types", "[cli]") {
  const Outcome outcome = succeed(atc({shape, "--keep_dtype", folder.write("keep.cfg", "# FP32\nOpType::Conv2D\n")}));
  CHECK_CONTAINS(outcome.out, "--cpu-nodes=Conv ");
  CHECK(outcome.err.find("matches no") == std::string::npos);
}

TEST_CASE_METHOD(VendorFixture, "Vendor flags that change nothing are accepted", "[cli]") {
  CHECK_CONTAINS(succeed(atc({shape, "--op_debug_level=0", "--host_env_os=linux"})).err,
                 "--host_env_os has no meaning");
  CHECK_CONTAINS(
      succeed(lite({"--saveType=MINDIR_LITE", "--trainModel=false", "--infer=false", "--device=Ascend"})).out,
      "--soc=npu310");
}

TEST_CASE_METHOD(VendorFixture, "converter_lite reads pictures as BGR unless it is told otherwise", "[cli]") {
  const std::string ini = folder.write("q.cfg", "quant_type=WEIGHT_QUANT\nenable_encode=false\ninput_type=IMAGE\n");
  CHECK_CONTAINS(result_of(lite({"--configFile=" + ini})), "--color bgr");
}

TEST_CASE_METHOD(VendorFixture, "converter_lite's flags and quantization file carry over", "[cli]") {
  CHECK_CONTAINS(result_of(lite({"--fmk=ONNX", "--inputDataFormat=NCHW", "--fp16=on"})), "input float32[1,3,8,8]");
  const std::string weights_only = result_of(lite({"--quantType=WEIGHT_QUANT"}));
  CHECK_CONTAINS(weights_only, "quantization weight-int8");
  CHECK_CONTAINS(weights_only, "input float32[1,8,8,3]");

  const std::string ini = folder.write(
      "quant.cfg",
      "[common_quant_param]\n# "
      "Both\nquant_type=FULL_QUANT\nbit_num=8\n[full_quant_param]\nactivation_quant_method=KL\ntarget_device=KIRIN\n"
      "[data_preprocess_param]\ncalibrate_path=input:" +
          source_path("samples/fashion/calib") +
          "\ninput_type=IMAGE\nimage_to_format=BGR\nnormalize_mean=[127.5, 127.5, 120]\nnormalize_std=[2, 2, 2]\n");
  const std::string full = result_of(lite({"--configFile=" + ini, "--inputDataType=UINT8"}));
  CHECK_CONTAINS(full, "kirin, quantization int8");
  CHECK_CONTAINS(full, "input uint8[1,8,8,3]");
  CHECK_CONTAINS(full, "--color bgr --layout nhwc --resize stretch --mean 127.5,127.5,120 --std 2,2,2");
}

TEST_CASE_METHOD(VendorFixture, "A quantization file may have any line ends, but not be empty", "[cli]") {
  const auto with_file = [&](const std::string& text) { return lite({"--configFile=" + folder.write("q.cfg", text)}); };
  CHECK_CONTAINS(result_of(with_file("[common_quant_param]\rquant_type=WEIGHT_QUANT\rbit_num=8\r")), "weight-int8");
  for (const char* text : {"", "[common_quant_param]\n# quant_type=WEIGHT_QUANT\n"}) {
    CHECK_CONTAINS(omforge(with_file(text)).err, "holds no key=value line");
  }
}

TEST_CASE_METHOD(VendorFixture, "A vendor flag that would change the result is refused", "[cli]") {
  const std::string secret = "30313233343536373839414243444546";
  for (const Words& command :
       {atc({shape, "--precision_mode=force_fp32"}), atc({shape, "--compress_weight_conf=x"}),
        atc({"--input_shape=input:1~8,3,8,8"}), atc({"--input_shape=input:-1,3,8,8"}),
        atc({shape, "--output_type=UINT8"}), lite({"--fmk=CAFFE"}), lite({"--outputDataFormat=NHWC"}),
        lite({"--encryption=true"}), lite({"--encryptKey=" + secret}),
        lite({"--configFile", folder.write("q.cfg", "bit_num=4")})}) {
    const Outcome outcome = omforge(command);
    INFO(command.back());
    CHECK(outcome.status == 2);
    CHECK(outcome.err.find(secret) == std::string::npos);
  }
  CHECK(folder.list() == Words{"m.onnx", "q.cfg"});
}

TEST_CASE_METHOD(VendorFixture, "The partitions are drawn, estimated and gated", "[cli]") {
  const Words target{model, "--soc=Ascend310", "--input-shape=input:1,3,8,8"};
  CHECK_CONTAINS(succeed(Words{"inspect", "--dot", folder / "g.dot"} + target).out,
                 "not measured); the whole model may belong on the CPU");
  CHECK_CONTAINS(content_of(folder / "g.dot"), R"(label="Conv2d\nconv \"1\""])");
  CHECK_CONTAINS(content_of(folder / "g.dot"), R"(\nnpu310 has no Sin")");
  succeed(Words{"convert", "--min-npu-share=0.9"} + target);
  CHECK(omforge(Words{"convert", "--min-npu-share=0.9", "--cpu-nodes=Conv"} + target).status == 3);
}

TEST_CASE_METHOD(VendorFixture, "An export needs the key", "[cli]") {
  succeed({"keygen", "--output-dir", folder / "keys"});
  succeed(
      {"convert", model, "--soc=npu910", "--input-shape=input:1,3,8,8", "--encrypt-key", folder / "keys/encrypt.key"});
  const Words command{"export", folder / "m.omf", "-o", folder / "exported.onnx"};
  const Words key{"--decrypt-key", folder / "keys/encrypt.key"};
  CHECK(omforge(command + Words{"--format=onnx"}).status == 4);
  CHECK(folder.list() == Words{"keys", "m.omf", "m.onnx"});
  CHECK_CONTAINS(succeed(command + key + Words{"--format=ascend"}).out,
                 "--soc_version=Ascend910A --input_shape=input:1,3,8,8");
}

}  // namespace
}  // namespace omf::test
