// HSTU's backward pass over whole sequences.
// Path: hopper
#include "bias_helpers.cuh"
#include "hstu.cuh"
#include "whole_worker.cuh"

template <class S>
struct HelpedBlock : Block<S> {
  BiasHelpers<S> helpers;
};

// In place of the one in hstu_scores.cuh. The helpers' bias hides what lies outside the band, but knows no spans.
template <bool OwnsKeys, bool Fresh = false, Whole S>
DEVICE void add_bias_and_mask(Scores& values, Buckets&, const AttentionParams& p, Block<S>& block, const Member<S>& me, const Ahead& now, float, float hidden,
                              int = 0) {
  const Mask mask(p.schedule, me.w.mask);
  const Step& step = *now.step;
  if constexpr (S::kBiased) {
    static_cast<HelpedBlock<S>&>(block).helpers.add_to(values, me.taken.streamed / 2);
    if (mask.spans_per_query > 0 && now.visibility < kFull) mask.apply_spans<OwnsKeys>(values, hidden, step.members->own, step.streamed);
  } else if (now.visibility < kFull) {
    mask.apply<OwnsKeys>(values, hidden, step.members->own, step.streamed);
  }
}

WHOLE_KERNEL(hstu_whole_32x1, Block, WholeShape<32, false>)
WHOLE_KERNEL(hstu_whole_64x1, Block, WholeShape<64, false>)
WHOLE_KERNEL(hstu_whole_32x2, HelpedBlock, WholeShape<32, true>)
WHOLE_KERNEL(hstu_whole_64x2, HelpedBlock, WholeShape<64, true>)
