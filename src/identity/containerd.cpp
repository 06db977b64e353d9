#include <sys/socket.h>
#include <sys/un.h>

#include <filesystem>

#include "identity/bolt.h"
#include "identity/engines.h"
#include "identity/oci_records.h"
#include "platform/proc.h"

namespace cuwarden {
namespace {

constexpr std::string_view kDatabase = "/io.containerd.metadata.v1.bolt/meta.db";

// Connects only to learn who listens, and sends nothing.
Result<pid_t> listener_of(const FileView& files, const std::string& path) {
  const FileDescriptor handle = TRY(files.locate(path));
  sockaddr_un address{.sun_family = AF_UNIX};
  own_descriptor_path(handle.get()).copy(address.sun_path, sizeof address.sun_path - 1);
  const FileDescriptor link(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!link ||
      connect(link.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0)
    return system_error(path);
  const auto peer = peer_of(link.get());
  if (!peer) return system_error(path);
  return peer->pid;
}

// Nothing that a shim has names containerd's root folder, but containerd holds the file open.
Result<MappedFile> open_database(const FileView& files, const std::string& socket) {
  const pid_t daemon = TRY(listener_of(files, socket));
  std::error_code error;
  for (std::filesystem::directory_iterator file(proc_path(daemon, "fd"), error), end; file != end;
       file.increment(error)) {
    const auto target = read_link(file->path());
    if (target && target->ends_with(kDatabase)) return MappedFile::open(file->path());
  }
  return fail("the containerd at {} has no database open", socket);
}

}  // namespace

Status add_containerd_details(const FileView& files, const std::string& socket,
                              const std::string& name_space, ContainerRecord& record) {
  // A tenant's shim could name any socket. Its annotations are all that counts.
  if (record.container.is_unverified) return Ok{};
  const MappedFile file = TRY(open_database(files, socket));
  const Bytes database = file.bytes();
  Container& container = record.container;
  const auto field = [&](Bytes key) {
    return bolt_value(database, {"v1", name_space, "containers", container.id, key});
  };
  const auto label = [&](Bytes key) {
    return bolt_value(database, {"v1", name_space, "containers", container.id, "labels", key});
  };
  const auto created = TRY(field("createdat"));
  if (!created) return fail("containerd's database does not list it");
  const std::string image = TRY(field("image")).value_or("");
  if (container.image.empty()) container.image = image;
  if (container.name.empty()) container.name = TRY(label("nerdctl/name")).value_or("");
  if (record.claim.empty() && !record.pod) record.claim = TRY(label(kWorkloadLabel)).value_or("");

  // The tag may have moved since. Go writes times so that they sort as bytes.
  const auto tagged = TRY(bolt_value(database, {"v1", name_space, "images", image, "updatedat"}));
  if (container.image_digest.empty()) container.image_digest = pinned_digest(image);
  if (container.image_digest.empty() && tagged && *tagged <= *created) {
    container.image_digest =
        TRY(bolt_value(database, {"v1", name_space, "images", image, "target", "digest"}))
            .value_or("");
  }
  return Ok{};
}

}  // namespace cuwarden
