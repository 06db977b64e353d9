#pragma once

/* Where a module ends. Load calls carry no length, so sensors and file readers must all work it
 * out alike. This is freestanding C: it uses no library and no header. */

typedef unsigned char cw_u8;
typedef unsigned short cw_u16;
typedef unsigned int cw_u32;
typedef unsigned long long cw_u64;

#define CW_INLINE static inline __attribute__((always_inline, unused))

/* Sixteen times the largest real module. */
#define CW_MAX_MODULE_SIZE (1ULL << 30)
/* Modules behind one wrapper. NCCL has 128. */
#define CW_MAX_MODULES_PER_LOAD 8192U

#define CW_WRAPPER_MAGIC 0x466243B1U
#define CW_FATBIN_MAGIC 0xBA55ED50U
#define CW_ELF_MAGIC 0x464C457FU
#define CW_TILE_IR_MAGIC 0x6C69547FU
#define CW_MACHINE_CUDA 190

enum cw_content { CW_TEXT, CW_WRAPPER, CW_FATBIN, CW_ELF, CW_TILE_IR };

enum cw_fault {
  CW_FAULT_NONE,
  CW_FAULT_NULL,        /* a null pointer */
  CW_FAULT_UNMAPPED,    /* not even the first byte can be read */
  CW_FAULT_TRUNCATED,   /* it claims more bytes than can be read */
  CW_FAULT_OVERSIZED,   /* it claims more than CW_MAX_MODULE_SIZE */
  CW_FAULT_BAD_HEADER,  /* it has a known magic number, but a header that makes no sense */
  CW_FAULT_BAD_WRAPPER, /* an unknown version, a wrapper in a wrapper, or too long a list */
  CW_FAULT_NO_END,      /* a format whose end cannot be found */
  CW_FAULT_NO_FILE,     /* the path cannot be opened */
  CW_FAULT_NOT_REGULAR  /* the path is no regular file */
};

struct cw_wrapper {
  cw_u32 magic;
  cw_u32 version;
  cw_u64 fatbin;
  cw_u64 prelinked; /* in version 2, a list of fatbins that ends with a null pointer */
};

struct cw_fatbin_header {
  cw_u32 magic;
  cw_u16 version;
  cw_u16 header_size;
  cw_u64 body_size;
};

struct cw_elf_header {
  cw_u8 ident[16];
  cw_u16 type, machine;
  cw_u32 version;
  cw_u64 entry, segment_table, section_table;
  cw_u32 flags;
  cw_u16 header_size, segment_entry_size, segment_count;
  cw_u16 section_entry_size, section_count, names_section;
};

struct cw_section_header {
  cw_u32 name, type;
  cw_u64 flags, address, offset, size;
  cw_u32 link, info;
  cw_u64 alignment, entry_size;
};

struct cw_segment_header {
  cw_u32 type, flags;
  cw_u64 offset, virtual_address, physical_address, file_size, memory_size, alignment;
};

struct cw_extent {
  cw_u64 size;
  enum cw_fault fault;
};

CW_INLINE enum cw_content cw_classify(cw_u32 first_word) {
  if (first_word == CW_WRAPPER_MAGIC) return CW_WRAPPER;
  if (first_word == CW_FATBIN_MAGIC) return CW_FATBIN;
  if (first_word == CW_ELF_MAGIC) return CW_ELF;
  if (first_word == CW_TILE_IR_MAGIC) return CW_TILE_IR;
  return CW_TEXT;
}

/* The greater of `end` and offset + size. It saturates just past the limit. */
CW_INLINE cw_u64 cw_extend(cw_u64 end, cw_u64 offset, cw_u64 size) {
  if (size == 0) return end;
  if (offset > CW_MAX_MODULE_SIZE || size > CW_MAX_MODULE_SIZE) return CW_MAX_MODULE_SIZE + 1;
  return offset + size > end ? offset + size : end;
}

CW_INLINE int cw_is_fatbin_header(const struct cw_fatbin_header* header) {
  return header->magic == CW_FATBIN_MAGIC && header->version == 1 &&
         header->header_size == sizeof *header;
}

CW_INLINE cw_u64 cw_fatbin_end(const struct cw_fatbin_header* header) {
  return cw_extend(sizeof *header, sizeof *header, header->body_size);
}

CW_INLINE int cw_is_cubin_header(const struct cw_elf_header* header) {
  return header->ident[4] == 2 && header->ident[5] == 1 && header->machine == CW_MACHINE_CUDA &&
         header->section_count != 0 &&
         header->section_entry_size == sizeof(struct cw_section_header) &&
         (header->segment_count == 0 ||
          header->segment_entry_size == sizeof(struct cw_segment_header));
}

/* Either table can come last. */
CW_INLINE cw_u64 cw_cubin_tables_end(const struct cw_elf_header* header) {
  const cw_u64 end = cw_extend(sizeof *header, header->section_table,
                               header->section_count * sizeof(struct cw_section_header));
  return cw_extend(end, header->segment_table,
                   header->segment_count * sizeof(struct cw_segment_header));
}

/* SHT_NULL and SHT_NOBITS take no room, nor do NVIDIA's global, local and shared memory. */
CW_INLINE cw_u64 cw_section_file_size(const struct cw_section_header* section) {
  const cw_u32 type = section->type;
  const int no_room = type == 0 || type == 8 || type == 0x70000007 || type == 0x70000009 ||
                      type == 0x7000000A || type == 0x70000015;
  return no_room ? 0 : section->size;
}

/* The functions below serve callers that can read the bytes in place. `readable` says how many of
 * the `wanted` bytes at `start` may be read. */
typedef cw_u64 (*cw_readable)(const void* context, const char* start, cw_u64 wanted);

CW_INLINE struct cw_extent cw_extent_of(cw_u64 size, enum cw_fault fault) {
  const struct cw_extent extent = {size, size > CW_MAX_MODULE_SIZE ? CW_FAULT_OVERSIZED : fault};
  return extent;
}

CW_INLINE struct cw_extent cw_measure_fatbin(const char* start, cw_readable readable,
                                             const void* context) {
  struct cw_fatbin_header header;
  if (readable(context, start, sizeof header) < sizeof header) {
    return cw_extent_of(0, CW_FAULT_TRUNCATED);
  }
  __builtin_memcpy(&header, start, sizeof header);
  if (!cw_is_fatbin_header(&header)) return cw_extent_of(0, CW_FAULT_BAD_HEADER);
  return cw_extent_of(cw_fatbin_end(&header), CW_FAULT_NONE);
}

CW_INLINE struct cw_extent cw_measure_cubin(const char* start, cw_readable readable,
                                            const void* context) {
  struct cw_elf_header header;
  if (readable(context, start, sizeof header) < sizeof header) {
    return cw_extent_of(0, CW_FAULT_TRUNCATED);
  }
  __builtin_memcpy(&header, start, sizeof header);
  if (!cw_is_cubin_header(&header)) return cw_extent_of(0, CW_FAULT_BAD_HEADER);

  cw_u64 end = cw_cubin_tables_end(&header);
  const cw_u64 sections_size = header.section_count * sizeof(struct cw_section_header);
  const cw_u64 segments_size = header.segment_count * sizeof(struct cw_segment_header);
  if (end > CW_MAX_MODULE_SIZE ||
      readable(context, start + header.section_table, sections_size) < sections_size ||
      (segments_size != 0 &&
       readable(context, start + header.segment_table, segments_size) < segments_size)) {
    return cw_extent_of(end, CW_FAULT_TRUNCATED);
  }
  for (cw_u64 at = 0; at < sections_size; at += sizeof(struct cw_section_header)) {
    struct cw_section_header section;
    __builtin_memcpy(&section, start + header.section_table + at, sizeof section);
    end = cw_extend(end, section.offset, cw_section_file_size(&section));
  }
  for (cw_u64 at = 0; at < segments_size; at += sizeof(struct cw_segment_header)) {
    struct cw_segment_header segment;
    __builtin_memcpy(&segment, start + header.segment_table + at, sizeof segment);
    end = cw_extend(end, segment.offset, segment.file_size);
  }
  return cw_extent_of(end, CW_FAULT_NONE);
}

/* Text ends at its NUL. Where that is missing, the size is how much could be read. */
CW_INLINE struct cw_extent cw_measure_text(const char* start, cw_readable readable,
                                           const void* context) {
  cw_u64 size = 0;
  while (size <= CW_MAX_MODULE_SIZE) {
    const cw_u64 count = readable(context, start + size, 4096);
    if (count == 0) break;
    const char* nul = (const char*)__builtin_memchr(start + size, 0, count);
    if (nul) return cw_extent_of((cw_u64)(nul - start), CW_FAULT_NONE);
    size += count;
  }
  return cw_extent_of(size, CW_FAULT_TRUNCATED);
}

CW_INLINE enum cw_content cw_content_at(const char* start, cw_readable readable,
                                        const void* context) {
  cw_u32 first_word = 0;
  if (readable(context, start, sizeof first_word) == sizeof first_word) {
    __builtin_memcpy(&first_word, start, sizeof first_word);
  }
  return cw_classify(first_word);
}

/* It reads headers only: whether all `size` bytes can be read is left to the caller. */
CW_INLINE struct cw_extent cw_measure(const char* start, cw_readable readable,
                                      const void* context) {
  switch (cw_content_at(start, readable, context)) {
    case CW_FATBIN:
      return cw_measure_fatbin(start, readable, context);
    case CW_ELF:
      return cw_measure_cubin(start, readable, context);
    case CW_WRAPPER:
      return cw_extent_of(0, CW_FAULT_BAD_WRAPPER);
    case CW_TILE_IR:
      return cw_extent_of(0, CW_FAULT_NO_END);
    default:
      return cw_measure_text(start, readable, context);
  }
}
