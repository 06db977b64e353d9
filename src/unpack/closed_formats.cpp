#include "unpack/closed_formats.h"

#include <endian.h>

#include <bitset>

#include "base/multi_search.h"
#include "base/text.h"
#include "platform/host_elf.h"

namespace cuwarden {
namespace {

using namespace std::string_view_literals;

struct Signature {
  Bytes bytes;
  std::string_view reason;
  size_t offset = 0;
};

constexpr std::string_view kSplitZip = "it is a part of a split zip file";
constexpr std::string_view kEncrypted = "it is encrypted";
constexpr std::string_view kDiskImage = "it is the image of a disk";
constexpr std::string_view kOldSquashfs = "it is a SquashFS image from before version 4";
constexpr std::string_view kPyInstaller = "it is a program that PyInstaller has packed";

constexpr auto kSignatures = std::to_array<Signature>({
    {"\x89LZO\0\r\n\x1A\n"sv, "it is compressed with lzop"},
    {"LRZI\0"sv, "it is compressed with lrzip"},
    {"07070X0000", "it is an RPM payload in the form for files of 4 GiB or more"},
    {"GRZipII\0"sv, "it is compressed with grzip"},
    {"\xFF\x06\0\0sNaPpY"sv, "it is compressed with Snappy"},
    {"7kSt\xA0\x31\x83\xD3", "it is a ZPAQ archive"},
    {"MSWIM\0\0\0"sv, "it is a WIM archive"},
    {"PK\7\x08PK\3\4", kSplitZip},
    {"LUKS\xBA\xBE", kEncrypted},
    {"Salted__", kEncrypted},
    {"U2FsdGVkX1", kEncrypted},  // The same in base64.
    {"age-encryption.org/v1\n", kEncrypted},
    {"-----BEGIN AGE ENCRYPTED FILE-----", kEncrypted},
    {"-----BEGIN PGP MESSAGE-----", kEncrypted},
    {"\x8C\x0D\x04\x09\x03", kEncrypted},  // gpg --symmetric, with AES-256
    {"\x8C\x0D\x04\x07\x03", kEncrypted},  // and with AES-128
    {"\xE2\xE1\xF5\xE0", "it is an EROFS image", 1024},
    {"\x53\xEF\1\0\1\0"sv, "it is an ext2, ext3 or ext4 image", 1080},
    {"\x53\xEF\0\0\1\0"sv, "it is an ext2, ext3 or ext4 image", 1080},  // not unmounted
    {"Compressed ROMFS", "it is a cramfs image", 16},
    {"sqsh\0"sv, kOldSquashfs},
    {"QFI\xFB\0\0\0"sv, kDiskImage},
    {"KDMV\1\0\0\0"sv, kDiskImage},
    {"KDMV\3\0\0\0"sv, kDiskImage},
    {"vhdxfile", kDiskImage},
    {"EFI PART\0\0\1\0"sv, kDiskImage, 512},
});

enum class EndMark { kZipDirectory, kPyInstallerCookie };
constexpr std::array<Bytes, 2> kEndMarks = {"PK\5\6", "MEI\014\013\012\013\016"};
constexpr size_t kZipEndSize = 22;
constexpr size_t kMaxZipComment = 65535;

// `record` runs to the end of the file.
std::string_view unread_zip(Bytes record) {
  const auto number = [&](size_t offset) { return read_at<uint16_t>(record, offset).value_or(0); };
  const uint16_t disk = number(4);
  const uint16_t members = number(10);
  const size_t size = kZipEndSize + number(20);
  if (record.size() < size || !all_zero(record.substr(size)) || members == 0) return {};
  return disk != 0 ? kSplitZip : "it ends as a zip file does, but cannot be opened as one";
}

// PyInstaller's own code has the mark too, but not followed by sizes that fit.
bool is_pyinstaller_cookie(Bytes cookie, uint64_t file_size) {
  const auto number = [&](size_t offset) -> uint64_t {
    return be32toh(read_at<uint32_t>(cookie, offset).value_or(0));
  };
  const uint64_t archive_size = number(8);
  const uint64_t table_end = number(12) + number(16);
  return archive_size <= file_size && table_end != 0 && table_end < archive_size;
}

// OpenPGP's packet with a session key for one recipient, then another such packet or the data.
bool is_encrypted_for_recipient(Bytes start) {
  const bool is_long = start.starts_with('\x85');
  if (!is_long && !start.starts_with('\x84')) return false;
  const size_t header = is_long ? 3 : 2;
  const size_t size = is_long ? be16toh(read_at<uint16_t>(start, 1).value_or(0))
                              : read_at<uint8_t>(start, 1).value_or(0);
  const auto is_one_of = [&](size_t offset, Bytes values) {
    return offset < start.size() && values.find(start[offset]) != Bytes::npos;
  };
  const size_t algorithm = header + 9;
  return is_one_of(header, "\3") && is_one_of(algorithm, "\1\x10\x12") &&
         is_one_of(header + size, "\x84\x85\xD2\xD4");
}

// How a line of base64 starts if it encodes gzip, bzip2, xz, zstd, zip or the output of `openssl
// enc`.
constexpr std::array<Bytes, 6> kEncodedPayloads = {"\nH4sI",  "\nQlpo",  "\n/Td6WFoA",
                                                   "\nKLUv/", "\nUEsDB", "\nU2FsdGVkX1"};

bool has_base64_payload(Bytes script) {
  // An uncompressed tar file has no such start, but makeself puts it last.
  constexpr size_t kEndSize = 1024;
  constexpr int kMaxLines = 20;
  const auto is_base64 = [](char c) {
    return is_word_character(c) || c == '+' || c == '/' || c == '=' || c == '\n';
  };
  return search_any<kEncodedPayloads>(script, 0) ||
         (script.size() > kEndSize &&
          std::all_of(script.end() - kEndSize, script.end(), is_base64) &&
          std::count(script.end() - kEndSize, script.end(), '\n') < kMaxLines);
}

}  // namespace

std::string_view closed_format_by_start(Bytes start) {
  if (is_encrypted_for_recipient(start)) return kEncrypted;
  for (const Signature& signature : kSignatures) {
    if (slice(start, signature.offset, signature.bytes.size()) == signature.bytes)
      return signature.reason;
  }
  // The usual settings, a dictionary of a size that libarchive does not expect, and no stated size.
  if (start.starts_with("\x5D\0"sv) && slice(start, 5, 9) == "\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF\0"sv)
    return "it is compressed with lzma in an unusual way";
  const uint16_t squashfs_version = read_at<uint16_t>(start, 28).value_or(0);
  return start.starts_with("hsqs") && squashfs_version >= 1 && squashfs_version < 4 ? kOldSquashfs
                                                                                    : "";
}

std::string_view closed_format_by_end(Bytes end, uint64_t size) {
  size_t from = end.size() - std::min(end.size(), kZipEndSize + kMaxZipComment);
  while (const auto hit = search_any<kEndMarks>(end, from)) {
    from = hit->offset + 1;
    const Bytes rest = end.substr(hit->offset);
    if (static_cast<EndMark>(hit->needle) == EndMark::kPyInstallerCookie) {
      if (is_pyinstaller_cookie(rest, size)) return kPyInstaller;
    } else if (const std::string_view reason = unread_zip(rest); !reason.empty()) {
      return reason;
    }
  }
  return {};
}

std::string_view closed_program(Bytes file) {
  if (file.starts_with("#!") && has_base64_payload(file))
    return "it is a script with a payload in base64";
  if (!file.starts_with(ELFMAG)) return {};
  // UPX puts its mark after a program's headers, and near the end of programs and libraries alike.
  constexpr size_t kStart = 512;
  constexpr size_t kEnd = 40;
  if (search(file.substr(0, kStart), "UPX!") != Bytes::npos ||
      search(file, "UPX!", file.size() - std::min(file.size(), kEnd)) != Bytes::npos) {
    return "it is a program that UPX has packed";
  }
  // Nuitka's payload has no mark, but lies in a small launcher that sets this variable.
  constexpr size_t kLauncherSize = 512 << 10;
  if (search(file.substr(0, kLauncherSize), "NUITKA_ONEFILE_PARENT") != Bytes::npos)
    return "it is a program that Nuitka has packed";
  return HostElf(file).has_section("pydata") ? kPyInstaller : "";
}

bool looks_packed(Bytes bytes) {
  // Less is a checksum or a label. Even a packed module is larger.
  constexpr size_t kBlockSize = 256;
  // Random bytes take 162 different values in a block, give or take 5. Code and text take far
  // fewer.
  constexpr size_t kMinValues = 145;
  // Any large file has some hashes and tables.
  constexpr size_t kMinShare = 8;
  // Linux's modules end with their signature.
  if (bytes.ends_with("~Module signature appended~\n")) return false;
  size_t blocks = 0;
  size_t random = 0;
  for (size_t at = 0; const auto block = slice(bytes, at, kBlockSize); at += kBlockSize) {
    if (all_zero(*block)) continue;
    std::bitset<256> values;
    for (const char c : *block) values.set(static_cast<uint8_t>(c));
    ++blocks;
    if (values.count() >= kMinValues) ++random;
  }
  return random != 0 && random * kMinShare >= blocks;
}

}  // namespace cuwarden
