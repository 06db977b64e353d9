#pragma once

// Events as lines of JSON, as docs/formats.md describes them.

#include "base/json_reader.h"
#include "base/json_writer.h"
#include "model/event.h"

namespace cuwarden {

inline constexpr uint64_t kEventSchema = 1;

// With its newline.
std::string encode_event(const Event& event);
// For a format that carries the event inside an object of its own.
void write_event(JsonLine& line, const Event& event);
// Encoding the result gives the same line again. The document's `check` tells whether the line was
// whole. An event of a type that only a later release has gives nothing.
std::optional<Event> decode_event(const JsonObject& line);

// The alert store keeps these in the same form.
void write_container(JsonLine& line, const Container& container);
void write_slurm(JsonLine& line, const std::optional<SlurmJob>& slurm);
void read_identity(const JsonObject& holder, Process& process);
void write_holder(JsonLine& line, const std::optional<Holding>& holder);
std::optional<Holding> read_holder(const JsonObject& parent);
std::vector<MiningTrait> read_traits(const JsonObject& holder);

}  // namespace cuwarden
