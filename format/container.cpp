#include "format/container.h"

#include "format/compression.h"
#include "format/file.h"
#include "format/limits.h"
#include "format/serialize.h"

namespace omf {
namespace {

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "containers are little-endian and read in place");

constexpr std::array<uint8_t, 8> kMagic{0x89, 'O', 'M', 'F', '\r', '\n', 0x1A, '\n'};
// The "v1" in these is that of the cryptographic construction, which all format versions share.
constexpr std::string_view kSignatureContext = "omforge container v1 signature";
constexpr std::string_view kContentKeyPurpose = "omforge container v1 content";
constexpr std::string_view kKeyCheckPurpose = "omforge container v1 key check";
constexpr size_t kChunkBytes = 1 << 20;

enum Flag : uint32_t { kSigned = 1, kEncrypted = 2, kCompressed = 4, kKnownFlags = 7 };
enum SegmentIndex : uint8_t { kGraph, kWeights };

using ShortId = std::array<uint8_t, 16>;

struct Header {
  std::array<uint8_t, 8> magic = kMagic;
  uint32_t version = kFormatVersion;
  uint32_t flags = 0;
  std::array<uint8_t, 32> salt{};
  ShortId key_check{}, signer{};
  struct {
    uint64_t stored_bytes = 0, raw_bytes = 0;
  } segments[2];
  uint64_t model_version = 0;
  uint32_t held_back = 0;  ///< The part of kRolloutSteps that the roll-out leaves out.
  uint32_t reserved = 0;

  bool has(Flag flag) const { return (flags & flag) != 0; }
  std::string_view view() const { return {reinterpret_cast<const char*>(this), sizeof(Header)}; }
  uint64_t offset(SegmentIndex index) const {
    return sizeof(Header) +
           (index == kGraph ? 0 : round_up(static_cast<int64_t>(segments[0].stored_bytes), kAlignment));
  }
  uint64_t body_bytes() const { return offset(kWeights) + segments[kWeights].stored_bytes; }
  uint64_t trailer_bytes() const { return (has(kSigned) ? sizeof(crypto::Signature) : 0) + sizeof(crypto::Digest); }
};
static_assert(sizeof(Header) == 128 && std::has_unique_object_representations_v<Header>);

template <class... Parts>
void verify_that(bool condition, const Parts&... parts) {
  if (!condition) fail_as(ErrorKind::kVerification, parts...);
}

ShortId shorten(const std::array<uint8_t, 32>& bytes) {
  ShortId id;
  std::copy_n(bytes.begin(), id.size(), id.begin());
  return id;
}

ShortId signer_id(const crypto::VerifyKey& key) { return shorten(crypto::sha256(crypto::view(key.bytes))); }

ShortId key_check(const Header& header, const crypto::EncryptionKey& key) {
  return shorten(crypto::derive_key(crypto::view(key.bytes), crypto::view(header.salt), kKeyCheckPurpose).bytes);
}

/// AES-GCM in counted chunks, so that none can be dropped, repeated or moved, under a key of this file alone.
class SegmentCipher {
 public:
  SegmentCipher(const Header& header, const crypto::EncryptionKey& key)
      : header_(header),
        key_(crypto::derive_key(crypto::view(key.bytes), crypto::view(header.salt), kContentKeyPurpose)) {}

  static size_t sealed_size(size_t plain) { return plain + chunks(plain, kChunkBytes) * crypto::kTagBytes; }

  void encrypt(SegmentIndex segment, std::string_view plain, uint8_t* sealed) const {
    const size_t count = chunks(plain.size(), kChunkBytes);
    for (size_t chunk = 0; chunk < count; ++chunk) {
      crypto::encrypt(key_, nonce(segment, chunk, count), header_.view(),
                      plain.substr(chunk * kChunkBytes, kChunkBytes), sealed + chunk * kSealedChunkBytes);
    }
  }

  Bytes decrypt(SegmentIndex segment, std::string_view sealed) const {
    const size_t count = chunks(sealed.size(), kSealedChunkBytes);
    verify_that(sealed.size() >= (count - 1) * kSealedChunkBytes + crypto::kTagBytes, "a segment is cut short");
    return Bytes::create(sealed.size() - count * crypto::kTagBytes, [&](uint8_t* plain) {
      for (size_t chunk = 0; chunk < count; ++chunk) {
        const std::string_view part = sealed.substr(chunk * kSealedChunkBytes, kSealedChunkBytes);
        verify_that(
            crypto::decrypt(key_, nonce(segment, chunk, count), header_.view(), part, plain + chunk * kChunkBytes),
            "decryption failed: the file was changed after it was encrypted");
      }
    });
  }

 private:
  static constexpr size_t kSealedChunkBytes = kChunkBytes + crypto::kTagBytes;

  static size_t chunks(size_t bytes, size_t chunk_bytes) { return bytes == 0 ? 1 : (bytes - 1) / chunk_bytes + 1; }

  static crypto::Nonce nonce(SegmentIndex segment, uint64_t chunk, uint64_t count) {
    crypto::Nonce nonce{};
    std::memcpy(nonce.data(), &chunk, sizeof(chunk));
    nonce[8] = segment;
    nonce[11] = chunk + 1 == count ? 1 : 0;
    return nonce;
  }

  const Header& header_;
  crypto::EncryptionKey key_;
};

/// It covers the signature too, so that damage anywhere shows without a key.
crypto::Digest checksum(const crypto::Digest& body, std::string_view signature) {
  return crypto::sha256(cat(crypto::view(body), signature));
}

Header read_header(const Bytes& file) {
  require(looks_like_container(file), "not an .omf container; make one with `omforge convert`");
  Header header;
  verify_that(file.size() >= sizeof(header), "the file is cut short; copy it again");
  std::memcpy(&header, file.data(), sizeof(header));
  if (header.version > kFormatVersion) {
    unsupported("the file is too new: it has format version ", header.version, ", and this omforge reads up to ",
                kFormatVersion, "; update omforge");
  }
  if (header.version == 0 || (header.flags & ~kKnownFlags) != 0 || header.held_back > kRolloutSteps ||
      header.reserved != 0) {
    unsupported("the file is too new or damaged: its header has an unknown value; update omforge, or copy it again");
  }
  const bool plausible = header.segments[0].stored_bytes < file.size() && header.segments[1].stored_bytes < file.size();
  verify_that(plausible && header.body_bytes() + header.trailer_bytes() == file.size(),
              "the file is not as long as its header says: it was cut short, extended or damaged; copy it again");
  return header;
}

void verify_trailer(const Bytes& file, const Header& header, const std::optional<TrustedKeys>& trusted) {
  if (!trusted && !crypto::available()) return;
  const crypto::Digest body = crypto::sha256(file.view().substr(0, header.body_bytes()));
  const std::string_view trailer = file.view().substr(header.body_bytes());
  const std::string_view stored_signature = trailer.substr(0, trailer.size() - sizeof(crypto::Digest));
  verify_that(trailer.substr(stored_signature.size()) == crypto::view(checksum(body, stored_signature)),
              "the checksum does not match: the file is damaged; copy it again");
  if (!trusted) return;
  verify_that(header.has(kSigned), "the file is not signed, but a signature is required; convert with --sign-key");
  const crypto::VerifyKey* key = nullptr;
  std::string trusted_ids;
  for (const crypto::VerifyKey& candidate : trusted->keys) {
    if (header.signer == signer_id(candidate)) key = &candidate;
    trusted_ids += cat(trusted_ids.empty() ? "" : " or ", key_id(candidate));
  }
  verify_that(key != nullptr, "the file is signed by key ", to_hex(crypto::view(header.signer)),
              ", not by the trusted key ", trusted_ids);
  crypto::Signature signature;
  std::memcpy(signature.data(), stored_signature.data(), signature.size());
  verify_that(crypto::verify(*key, cat(kSignatureContext, crypto::view(body)), signature),
              "the signature is invalid: the file was changed after it was signed");
}

ContainerInfo describe(const Bytes& file, const Header& header) {
  return {header.version,
          header.has(kSigned),
          header.has(kEncrypted),
          header.has(kCompressed),
          header.has(kSigned) ? to_hex(crypto::view(header.signer)) : "",
          header.body_bytes() + header.trailer_bytes(),
          header.segments[kWeights].raw_bytes,
          header.model_version,
          kRolloutSteps - header.held_back,
          to_hex(file.view().substr(file.size() - sizeof(crypto::Digest)))};
}

Bytes open_segment(const Bytes& file, const Header& header, SegmentIndex index, const OpenKeys& keys) {
  const auto [stored_bytes, raw_bytes] = header.segments[index];
  const auto limit = static_cast<uint64_t>(index == kGraph ? limits::kGraphBytes : limits::kWeightBytes);
  require(raw_bytes <= limit, "a segment of ", raw_bytes, " bytes is above the limit of ", limit);
  Bytes bytes = file.slice(header.offset(index), stored_bytes);
  if (header.has(kEncrypted)) bytes = SegmentCipher(header, *keys.decrypt).decrypt(index, bytes.view());
  if (header.has(kCompressed)) bytes = decompressed(bytes, raw_bytes);
  require(bytes.size() == raw_bytes, "a segment has the wrong size");
  const bool aligned = reinterpret_cast<uintptr_t>(bytes.data()) % kAlignment == 0;
  return aligned ? bytes : Bytes::copy_of(bytes.data(), bytes.size());
}

}  // namespace

std::string write_container(const Model& model, const SealKeys& keys, bool compress) {
  Header header;
  header.model_version = model.version;
  header.held_back = kRolloutSteps - model.rollout;
  if (compress) header.flags |= kCompressed;
  if (keys.sign) {
    header.flags |= kSigned;
    header.signer = signer_id(crypto::public_half(*keys.sign));
  }
  if (keys.encrypt) {
    header.flags |= kEncrypted;
    crypto::fill_random(header.salt.data(), header.salt.size());
    header.key_check = key_check(header, *keys.encrypt);
  }

  auto [graph, weights] = serialize(model);
  std::array<Bytes, 2> payloads{std::move(graph), std::move(weights)};
  for (const SegmentIndex index : {kGraph, kWeights}) {
    Bytes& payload = payloads[index];
    header.segments[index].raw_bytes = payload.size();
    if (compress) payload = compressed(payload);
    header.segments[index].stored_bytes = keys.encrypt ? SegmentCipher::sealed_size(payload.size()) : payload.size();
  }

  std::string file(header.view());
  file.reserve(header.body_bytes() + header.trailer_bytes());
  file.resize(header.body_bytes());
  for (const SegmentIndex index : {kGraph, kWeights}) {
    auto* target = reinterpret_cast<uint8_t*>(file.data() + header.offset(index));
    if (keys.encrypt) {
      SegmentCipher(header, *keys.encrypt).encrypt(index, payloads[index].view(), target);
    } else {
      std::memcpy(target, payloads[index].data(), payloads[index].size());
    }
  }

  const crypto::Digest body = crypto::sha256(file);
  std::string signature;
  if (keys.sign) signature = crypto::view(crypto::sign(*keys.sign, cat(kSignatureContext, crypto::view(body))));
  file += signature;
  file += crypto::view(checksum(body, signature));
  return file;
}

bool looks_like_container(const Bytes& file) { return file.view().substr(0, kMagic.size()) == crypto::view(kMagic); }

ContainerInfo peek_container(const Bytes& file) { return describe(file, read_header(file)); }

ContainerInfo verify_container(const Bytes& file, const std::optional<TrustedKeys>& trusted) {
  const Header header = read_header(file);
  verify_trailer(file, header, trusted);
  return describe(file, header);
}

Model read_container(const Bytes& file, const OpenKeys& keys, ContainerInfo* info) {
  const Header header = read_header(file);
  verify_trailer(file, header, keys.verify);
  if (info != nullptr) *info = describe(file, header);
  if (header.has(kEncrypted)) {
    verify_that(keys.decrypt.has_value(), "the file is encrypted; give its key with --decrypt-key");
    verify_that(header.key_check == key_check(header, *keys.decrypt), "the file was encrypted with another key");
  }
  const Segments segments{open_segment(file, header, kGraph, keys), open_segment(file, header, kWeights, keys)};
  Model model = deserialize(segments, header.version);
  model.version = header.model_version;
  model.rollout = kRolloutSteps - header.held_back;
  return model;
}

Model open_container(const std::string& path, const OpenKeys& keys, ContainerInfo* info) {
  const Bytes file = read_file(path);
  return with_context(path, [&] { return read_container(file, keys, info); });
}

std::string key_id(const crypto::VerifyKey& key) { return to_hex(crypto::view(signer_id(key))); }

}  // namespace omf
