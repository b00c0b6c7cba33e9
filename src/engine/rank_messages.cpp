#include "engine/rank_messages.h"

namespace keel::engine {

void put_copies(Message& message, const StateCopies& copies) {
  message.put_all(copies.page_transfers)
      .put_all(copies.slot_transfers)
      .put_all(copies.pages)
      .put_all(copies.slots);
}

StateCopies take_copies(Message& message) {
  return {message.take_all<Transfer<PageId>>(), message.take_all<Transfer<SlotId>>(),
          message.take_all<ops::PageCopy>(), message.take_all<StateCopies::SlotCopy>()};
}

}  // namespace keel::engine
