#pragma once

#include <cstdint>
#include <cstring>
#include <memory>
#include <new>
#include <string_view>

namespace omf {

/// Tensors start at a multiple of this many bytes.
constexpr int64_t kAlignment = 64;
/// Readable bytes that follow every buffer of tensors, so that a kernel may load a whole vector at the last element.
constexpr int64_t kSlackBytes = 128;

/// Immutable bytes that keep their owner, a heap block or a mapped file, alive.
class Bytes {
 public:
  Bytes() = default;
  Bytes(std::shared_ptr<const uint8_t> data, size_t size) : data_(std::move(data)), size_(size) {}

  /// Allocates aligned memory with slack and lets `fill(uint8_t*)` write it.
  template <class Fill>
  static Bytes create(size_t size, Fill&& fill) {
    std::shared_ptr<uint8_t> block = allocate(size);
    fill(block.get());
    return {std::move(block), size};
  }

  static Bytes copy_of(const void* data, size_t size) {
    return create(size, [&](uint8_t* block) {
      if (size > 0) std::memcpy(block, data, size);
    });
  }

  /// Uninitialized aligned memory, followed by zeroed slack.
  static std::shared_ptr<uint8_t> allocate(size_t size) {
    static constexpr std::align_val_t kAligned{kAlignment};
    auto* block = static_cast<uint8_t*>(::operator new(size + kSlackBytes, kAligned));
    std::memset(block + size, 0, kSlackBytes);
    return {block, [](uint8_t* pointer) { ::operator delete(pointer, kAligned); }};
  }

  const uint8_t* data() const { return data_.get(); }
  size_t size() const { return size_; }
  std::string_view view() const { return {reinterpret_cast<const char*>(data()), size_}; }
  /// Requires offset + size <= this->size().
  Bytes slice(size_t offset, size_t size) const { return {{data_, data() + offset}, size}; }

 private:
  std::shared_ptr<const uint8_t> data_;
  size_t size_ = 0;
};

}  // namespace omf
