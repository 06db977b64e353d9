#pragma once

/* Where a module in the caller's memory ends. The rules are those of base/module_extent.h. */

#include "sensor/ebpf/programs/ring.h"

#define READ_USER(value, address) \
  (bpf_copy_from_user(&(value), sizeof(value), (void*)(address)) == 0)

struct table_walk {
  __u64 table;
  __u64 end;
  __u64 is_truncated;
};

static long extend_by_section(__u32 index, struct table_walk* walk) {
  struct cw_section_header section;
  walk->is_truncated = !READ_USER(section, walk->table + index * sizeof section);
  walk->end = cw_extend(walk->end, section.offset, cw_section_file_size(&section));
  return walk->is_truncated ? 1 : 0;
}

static long extend_by_segment(__u32 index, struct table_walk* walk) {
  struct cw_segment_header segment;
  walk->is_truncated = !READ_USER(segment, walk->table + index * sizeof segment);
  walk->end = cw_extend(walk->end, segment.offset, segment.file_size);
  return walk->is_truncated ? 1 : 0;
}

CW_INLINE struct cw_extent measure_cubin(__u64 address) {
  struct cw_elf_header header;
  if (!READ_USER(header, address)) return cw_extent_of(0, CW_FAULT_TRUNCATED);
  if (!cw_is_cubin_header(&header)) return cw_extent_of(0, CW_FAULT_BAD_HEADER);
  struct table_walk walk = {address + header.section_table, cw_cubin_tables_end(&header), 0};
  if (walk.end > CW_MAX_MODULE_SIZE) return cw_extent_of(walk.end, CW_FAULT_OVERSIZED);
  bpf_loop(header.section_count, extend_by_section, &walk, 0);
  walk.table = address + header.segment_table;
  if (!walk.is_truncated) bpf_loop(header.segment_count, extend_by_segment, &walk, 0);
  return cw_extent_of(walk.end, walk.is_truncated ? CW_FAULT_TRUNCATED : CW_FAULT_NONE);
}

CW_INLINE struct cw_extent measure_fatbin(__u64 address) {
  struct cw_fatbin_header header;
  if (!READ_USER(header, address)) return cw_extent_of(0, CW_FAULT_TRUNCATED);
  if (!cw_is_fatbin_header(&header)) return cw_extent_of(0, CW_FAULT_BAD_HEADER);
  return cw_extent_of(cw_fatbin_end(&header), CW_FAULT_NONE);
}

CW_INLINE struct cw_extent measure_at(__u64 address) {
  char byte;
  __u32 first_word;
  if (!address) return cw_extent_of(0, CW_FAULT_NULL);
  if (!READ_USER(first_word, address)) {
    return cw_extent_of(0, READ_USER(byte, address) ? CW_FAULT_NONE : CW_FAULT_UNMAPPED);
  }
  switch (cw_classify(first_word)) {
    case CW_FATBIN:
      return measure_fatbin(address);
    case CW_ELF:
      return measure_cubin(address);
    case CW_WRAPPER:
      return cw_extent_of(0, CW_FAULT_BAD_WRAPPER);
    case CW_TILE_IR:
      return cw_extent_of(0, CW_FAULT_NO_END);
    default:
      return cw_extent_of(0, CW_FAULT_NONE);
  }
}

/* Sets the size or the fault. Text gets neither, as copying finds its end. */
VERIFIED_ALONE int measure(struct cw_module_record* module) {
  if (!module) return 0;
  const struct cw_extent extent = measure_at(module->address);
  char last;
  module->fault = extent.fault;
  if (!extent.fault && extent.size && !READ_USER(last, module->address + extent.size - 1)) {
    module->fault = CW_FAULT_TRUNCATED;
  }
  module->size = module->fault ? 0 : extent.size;
  return 0;
}
