#pragma once

#include <span>
#include <vector>

#include "engine/request.h"
#include "ops/shortlist.h"

namespace keel::engine {

// The decisions of one beam search, as transformers makes them, with no sequence or cache in them.
// Each beam has a number below the request's `choices`, which passes to its best continuation.
// Of equal scores the first is that of the better beam, then of its better candidate; a hypothesis
// that has ended stays ahead of later ones.
class BeamSearch {
 public:
  // How one beam of the next round comes about.
  struct Move {
    int beam = 0;
    int parent = 0;
    int common = 0;  // generated tokens that the two had in common; 0 for a new beam
    Token token = 0;
  };

  // `request` must outlive this. The search starts with beam 0 alone.
  explicit BeamSearch(const Request& request);

  // For each beam. transformers keeps more, but takes no more than these from any one beam: all
  // its stop tokens, and a token for every beam.
  int candidates_wanted() const;

  // Takes a beam's candidates, and the alternatives for its logprobs. True once all beams' are in.
  bool report(int beam, std::span<const ops::Candidate> candidates,
              std::span<const ops::TokenScore> top);
  // Then ends the round. Gives a move for each beam that goes on, which is fewer than all only if
  // few tokens are allowed, or none if the search is over.
  std::vector<Move> advance();
  // False if it came to a point where no token was allowed, before any hypothesis had ended.
  bool has_result() const { return !ended_.empty(); }
  // Then gives the sink the best hypotheses as its choices, best first.
  void deliver(RequestSink& sink) const;

 private:
  static constexpr int kPrompt = -1;

  // Hypotheses are paths in a tree of tokens, so that extending one copies nothing.
  struct Node {
    int parent = kPrompt;
    Token token = 0;
    Logprobs logprobs;
  };

  struct Beam {
    int node = kPrompt;
    float score = 0;
    std::vector<ops::Candidate> candidates;
    std::vector<ops::TokenScore> top;
  };

  struct Continuation {
    int parent = 0;  // a beam
    ops::Candidate candidate{};
    float score = 0;
  };

  struct Ended {
    int node = kPrompt;
    float score = 0;  // after the length penalty
    Finish finish = Finish::length;
  };

  std::vector<Continuation> rank_continuations() const;
  int add_node(const Continuation& continuation);
  float penalized(float score, int length) const;
  void keep_if_better(const Continuation& continuation, Finish finish);
  bool can_improve(float best_score) const;
  std::vector<Move> go_on_with(std::span<const Continuation> chosen);
  int common_tokens(int beam, int other) const;

  const Request& request_;
  int length_ = 0;  // of every beam, in generated tokens
  int reported_ = 0;
  std::vector<Node> nodes_;
  std::vector<Beam> beams_;    // by number
  std::vector<int> order_{0};  // their numbers, best first
  std::vector<Ended> ended_;   // best first
};

}  // namespace keel::engine
