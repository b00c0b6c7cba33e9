#include "runtime/collectives.h"

#include <algorithm>

namespace keel {
namespace {

Peers::Values values_in(Matrix rows) {
  return {rows.row<float>(0), static_cast<std::size_t>(rows.rows) * rows.columns};
}

}  // namespace

void Collectives::share_tokens(Token* tokens, int count) {
  const Peers::Values words(reinterpret_cast<float*>(tokens), count);
  leads() ? peers_->send(words, {1, layout_.ranks() - 1}) : peers_->receive(words, 0);
}

void Collectives::enter_stage(Matrix rows) {
  if (!leads()) return peers_->receive(values_in(rows), std::max(rank_ - layout_.shares, 0));
  if (layout_.shares > 1) peers_->send(values_in(rows), {1, layout_.shares - 1});
}

void Collectives::leave_stage(Matrix rows) {
  if (layout_.stages == 1) return;
  if (stage() + 1 < layout_.stages) {
    peers_->send(values_in(rows), {rank_ + layout_.shares, 1});
  } else if (share() == 0) {
    peers_->send(values_in(rows), {0, 1});
  }
  if (leads()) peers_->receive(values_in(rows), layout_.ranks() - layout_.shares);
}

void Collectives::add_parts(Matrix rows, FunctionRef<void()> add) {
  if (share() > 0) peers_->clear(values_in(rows));
  add();
  if (layout_.shares > 1) peers_->sum(values_in(rows));
}

}  // namespace keel
