omforge_sources(omforge_calibration
  box_labels.cpp class_labels.cpp coco_labels.cpp label_table.cpp mask_labels.cpp read_labels.cpp sample_index.cpp
  value_labels.cpp)
