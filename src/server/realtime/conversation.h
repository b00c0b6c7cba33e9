#pragma once

#include <list>
#include <memory>
#include <nlohmann/json.hpp>
#include <string>

#include "server/json/fields.h"
#include "server/realtime/line.h"

namespace keel::realtime {

struct Item {
  // So much of the text had been said by then.
  struct Mark {
    long time_ms;
    std::size_t bytes;
  };

  const std::string& id() const { return shown["id"].get_ref<const std::string&>(); }

  // Takes from a reply the words that were not heard by then.
  void truncate(long time_ms);

  Json shown;                  // as events give it, without any sound
  std::string pcm;             // a user's sound, while it may be needed
  int rate = 0;                // of that
  std::size_t sound_part = 0;  // its place in the content
  std::unique_ptr<Errand> transcribing;
  std::vector<Mark> marks;  // of a spoken reply
  bool is_dropped = false;  // from the prompt, as the context is full
};

// A client's item, checked. Any sound is at `rate`.
Item read_item(const Field& item, int rate);

// Throws InvalidRequest unless it has whole 16-bit samples.
std::string read_pcm(const Field& base64);

std::string wav_of(const Item& item);

class Conversation {
 public:
  using Items = std::list<std::shared_ptr<Item>>;

  // After the item that `previous` names, or at the end. Throws InvalidRequest if it has no room.
  std::shared_ptr<Item> add(Item item, const Field& previous = {nullptr, ""});
  // These two throw InvalidRequest if there is no such item.
  Item& find(const Field& id) const { return **place_of(id); }
  void remove(const Field& id) { items_.erase(place_of(id)); }

  // The item and the id of the one before it, as members of an event.
  Json show(const Item& item) const;
  bool awaits_transcripts() const;

  // For the chat route, with sounds as they are or else as their transcripts.
  Json messages(const std::string& instructions, bool with_sounds) const;

  // Leaves the older half of the user's turns out of those. False if only one is left.
  bool drop_old_turns();

 private:
  Items::const_iterator place_of(const Field& id) const;

  Items items_;
};

}  // namespace keel::realtime
