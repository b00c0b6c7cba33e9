#include "models/qwen_image/row_deal.h"

#include <algorithm>

#include "base/rounding.h"

namespace keel::models::qwen_image {

RowDeal::RowDeal(std::span<const Lengths> sequences, int ranks) : hands(ranks) {
  std::vector<ops::PageList> lists;
  for (const auto [pictures, text] : sequences) {
    lists.push_back({static_cast<int>(pages.size()), pictures + text});
    pages.resize(pages.size() + ceil_div(pictures + text, ops::kPageTokens));
  }
  int next_page = 0;
  for (int rank = 0; rank < ranks; ++rank) {
    Hand& hand = hands[rank];
    for (std::size_t index = 0; index < sequences.size(); ++index) {
      const ops::PageList list = lists[index];
      const Range own = layers::even_part(ceil_div(list.tokens, ops::kPageTokens), rank, ranks);
      for (int page = own.first; own.holds(page); ++page)
        pages[list.first + page] = static_cast<PageId>(next_page++);
      hand.pages += own.count;
      const auto within = [&](int position) {
        return std::clamp(position, own.first * ops::kPageTokens,
                          (own.first + own.count) * ops::kPageTokens);
      };
      const int edges[] = {within(0), within(sequences[index][0]), within(list.tokens)};
      for (std::size_t stream = 0; stream < hand.runs.size(); ++stream) {
        const Range run{edges[stream], edges[stream + 1] - edges[stream]};
        hand.runs[stream].push_back({run, list});
        hand.rows[stream] += run.count;
      }
    }
  }
}

}  // namespace keel::models::qwen_image
