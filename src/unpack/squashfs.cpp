#include "unpack/squashfs.h"

#include <sqfs/block.h>
#include <sqfs/compressor.h>
#include <sqfs/data_reader.h>
#include <sqfs/dir.h>
#include <sqfs/dir_reader.h>
#include <sqfs/error.h>
#include <sqfs/inode.h>
#include <sqfs/io.h>
#include <sqfs/super.h>

#include <map>

#include "base/sha256.h"
#include "unpack/lzo.h"

namespace cuwarden {
namespace {

using Inode = SquashfsReader::Inode;

// Small enough to stay in the processor's cache, and for a bomb to be noticed.
constexpr size_t kMaxReadSize = 1 << 20;

struct Destroy {
  void operator()(void* object) const { sqfs_destroy(object); }
};
template <class T>
using Owned = std::unique_ptr<T, Destroy>;

Status checked(int status) {
  if (status >= 0) return Ok{};
  if (status == SQFS_ERROR_UNSUPPORTED)
    return cannot_open("the SquashFS image is of a kind that is not supported");
  return fail("the SquashFS image is damaged or cut short");
}

struct MemoryFile : sqfs_file_t {
  Bytes bytes;

  explicit MemoryFile(Bytes image) : sqfs_file_t{}, bytes(image) {
    get_size = [](const sqfs_file_t* self) -> sqfs_u64 { return of(self).size(); };
    read_at = [](sqfs_file_t* self, sqfs_u64 offset, void* into, size_t size) -> int {
      const auto part = slice(of(self), offset, size);
      if (!part) return SQFS_ERROR_OUT_OF_BOUNDS;
      part->copy(static_cast<char*>(into), size);
      return 0;
    };
  }

  static Bytes of(const sqfs_file_t* self) { return static_cast<const MemoryFile*>(self)->bytes; }
};

Result<Owned<sqfs_compressor_t>> new_decompressor(const sqfs_super_t& super) {
  if (super.compression_id == SQFS_COMP_LZO) {
    Owned<sqfs_compressor_t> lzo(new sqfs_compressor_t{});
    lzo->base.destroy = [](sqfs_object_t* self) {
      delete reinterpret_cast<sqfs_compressor_t*>(self);
    };
    lzo->do_block = [](sqfs_compressor_t* /*self*/, const sqfs_u8* in, sqfs_u32 size, sqfs_u8* out,
                       sqfs_u32 room) -> sqfs_s32 {
      const auto unpacked = unpack_lzo({reinterpret_cast<const char*>(in), size},
                                       {reinterpret_cast<char*>(out), room});
      return unpacked ? static_cast<sqfs_s32>(*unpacked) : SQFS_ERROR_COMPRESSOR;
    };
    return lzo;
  }
  sqfs_compressor_config_t config{};
  TRY(checked(sqfs_compressor_config_init(&config,
                                          static_cast<SQFS_COMPRESSOR>(super.compression_id),
                                          super.block_size, SQFS_COMP_FLAG_UNCOMPRESS)));
  sqfs_compressor_t* decompressor = nullptr;
  TRY(checked(sqfs_compressor_create(&config, &decompressor)));
  return Owned<sqfs_compressor_t>(decompressor);
}

Result<Inode> take_inode(int (*get)(sqfs_dir_reader_t*, sqfs_inode_generic_t**),
                         sqfs_dir_reader_t* folders) {
  sqfs_inode_generic_t* inode = nullptr;
  TRY(checked(get(folders, &inode)));
  return Inode(inode, sqfs_free);
}

uint64_t size_of(const Inode& inode) {
  sqfs_u64 size = 0;
  sqfs_inode_get_file_size(inode.get(), &size);
  return size;
}

Member member_of(std::string name, const Inode& inode) {
  Member member{.kind = Member::Kind::kSpecial, .name = std::move(name)};
  const uint16_t type = inode->base.type;
  if (type == SQFS_INODE_DIR || type == SQFS_INODE_EXT_DIR) {
    member.kind = Member::Kind::kFolder;
  } else if (type == SQFS_INODE_FILE || type == SQFS_INODE_EXT_FILE) {
    member.kind = Member::Kind::kFile;
    member.size = size_of(inode);
    member.has_other_names = type == SQFS_INODE_EXT_FILE && inode->data.file_ext.nlink > 1;
  } else if (type == SQFS_INODE_SLINK || type == SQFS_INODE_EXT_SLINK) {
    member.kind = Member::Kind::kSymbolicLink;
    member.target.assign(reinterpret_cast<const char*>(inode->extra),
                         inode->data.slink.target_size);
  }
  return member;
}

// Not the inode's number alone, which an image could give to two different files.
Digest identity_of(const sqfs_inode_generic_t& file) {
  const Bytes blocks(reinterpret_cast<const char*>(file.extra), file.payload_bytes_used);
  return Sha256().add(bytes_of(file.base)).add(bytes_of(file.data.file_ext)).add(blocks).digest();
}

// Where to go on reading, if `offset` lies in a hole that is longer than `kMaxHole`.
uint64_t past_long_hole(const Inode& inode, uint64_t offset, uint64_t block_size) {
  const uint64_t blocks = sqfs_inode_get_file_block_count(inode.get());
  uint64_t end = offset / block_size;
  while (end < blocks && SQFS_IS_SPARSE_BLOCK(inode->extra[end])) ++end;
  return std::max(offset + kMaxHole, end * block_size) - kMaxHole;
}

}  // namespace

struct SquashfsReader::Handles {
  MemoryFile file;
  UnpackBudget& budget;
  sqfs_super_t super{};
  Owned<sqfs_compressor_t> decompressor;
  Owned<sqfs_data_reader_t> data;

  Handles(Bytes image, UnpackBudget& shared) : file(image), budget(shared) {}
};

bool is_squashfs(Bytes bytes) {
  return read_at<uint32_t>(bytes, 0) == uint32_t{SQFS_MAGIC} &&
         read_at<uint16_t>(bytes, offsetof(sqfs_super_t, version_major)) == SQFS_VERSION_MAJOR;
}

Result<SquashfsReader> SquashfsReader::open(Bytes image, UnpackBudget& budget) {
  const auto handles = std::make_shared<Handles>(image, budget);
  TRY(checked(sqfs_super_read(&handles->super, &handles->file)));
  const sqfs_super_t& super = handles->super;
  // The table of fragments is read whole, so a number that the image merely claims costs memory.
  if (super.bytes_used < sizeof super || super.bytes_used > image.size() ||
      super.fragment_entry_count > image.size()) {
    TRY(checked(SQFS_ERROR_CORRUPTED));
  }
  handles->decompressor = TRY(new_decompressor(super));
  handles->data.reset(
      sqfs_data_reader_create(&handles->file, super.block_size, handles->decompressor.get(), 0));
  if (!handles->data) throw std::bad_alloc();
  TRY(checked(sqfs_data_reader_load_fragment_table(handles->data.get(), &super)));
  return SquashfsReader(handles);
}

uint64_t SquashfsReader::size() const {
  return handles_->super.bytes_used;
}

Status SquashfsReader::for_each_member(const std::function<Status(const Member&, Inode)>& visit) {
  const Owned<sqfs_dir_reader_t> folders(
      sqfs_dir_reader_create(&handles_->super, handles_->decompressor.get(), &handles_->file, 0));
  if (!folders) throw std::bad_alloc();
  std::vector<std::pair<std::string, Inode>> waiting = {
      {"", TRY(take_inode(sqfs_dir_reader_get_root_inode, folders.get()))}};
  std::map<Digest, std::string> first_names;
  while (!waiting.empty()) {
    const auto [folder, folder_inode] = std::move(waiting.back());
    waiting.pop_back();
    TRY(checked(sqfs_dir_reader_open_dir(folders.get(), folder_inode.get(), 0)));
    while (true) {
      sqfs_dir_entry_t* entry = nullptr;
      const int status = sqfs_dir_reader_read(folders.get(), &entry);
      TRY(checked(status));
      if (status > 0) break;
      std::string name = folder + reinterpret_cast<const char*>(entry->name);
      sqfs_free(entry);
      const Inode inode = TRY(take_inode(sqfs_dir_reader_get_inode, folders.get()));
      TRY(handles_->budget.spend(inode->payload_bytes_used));
      Member member = member_of(std::move(name), inode);
      if (member.has_other_names) {
        const auto [first, is_new] = first_names.try_emplace(identity_of(*inode), member.name);
        if (!is_new)
          member = {.kind = Member::Kind::kHardLink, .name = member.name, .target = first->second};
      }
      TRY(visit(member, inode));
      if (member.kind == Member::Kind::kFolder) waiting.emplace_back(member.name + "/", inode);
    }
  }
  return Ok{};
}

Input SquashfsReader::open_file(Inode inode) {
  const uint64_t size = size_of(inode);
  const auto source = [handles = handles_, inode = std::move(inode), offset = uint64_t{0}](
                          char* into, size_t room) mutable -> Result<size_t> {
    offset = past_long_hole(inode, offset, handles->super.block_size);
    const sqfs_s32 count = sqfs_data_reader_read(handles->data.get(), inode.get(), offset, into,
                                                 std::min(room, kMaxReadSize));
    TRY(checked(count));
    offset += count;
    TRY(handles->budget.spend_on({into, static_cast<size_t>(count)}));
    return static_cast<size_t>(count);
  };
  return Input(source, size);
}

}  // namespace cuwarden
