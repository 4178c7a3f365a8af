// What softmax attention does to a tile of scores before the exponential, in either direction.
#pragma once

#include <float.h>
#include <math.h>

#include "attention_mask.cuh"
#include "attention_products.cuh"
#include "attention_worker.cuh"

constexpr float kLog2E = 1.4426950408889634f, kLn2 = 0.6931471805599453f;

DEVICE float fast_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

// The seed of a query's and a head's dropout, whose draws are by key.
DEVICE uint32_t dropout_seed(const Dropout& dropout, int64_t row, int head) { return draw(dropout.random.row(row), head); }

// A thread's values come in groups of four: two neighbouring columns, in two rows. The features that
// most calls lack loop over these groups and yield a bit for each value, which keeps their code short.
DEVICE void replace_marked(float (&values)[kTileValues], uint32_t marks, float replacement) {
  UNROLL for (int i = 0; i < kTileValues; i++) if (marks >> i & 1) values[i] = replacement;
}

DEVICE void zero_marked(Weights& weights, uint32_t marks) {
  UNROLL for (int i = 0; i < kTileValues; i++) if (marks >> i & 1) weights[i / 8][i / 2 % 4] &= i % 2 ? 0xFFFF : 0xFFFF0000;
}

// Marks the values that dropout drops. draws(first, i) is the draw of value first + i.
template <class Draws>
DEVICE uint32_t mark_dropped(const Dropout& dropout, Draws draws) {
  uint32_t marks = 0;
#pragma unroll 1
  for (int first = 0; first < kTileValues; first += 4) {
    uint32_t group = 0;
    UNROLL for (int i = 0; i < 4; i++) group |= (draws(first, i) < dropout.threshold) << i;
    marks |= group << first;
  }
  return marks;
}

// Walks this thread's elements of an array, a group at a time.
template <bool OwnsKeys>
struct BroadcastWalk {
  const Broadcast& array;
  int64_t first;
  int row, col;

  DEVICE BroadcastWalk(const SoftmaxParams& p, const Broadcast& array, const Step& step, const Tile& own) : array(array) {
    Fragment at;
    int first_query = p.schedule[reinterpret_cast<const ScheduleHeader*>(p.schedule)->first_positions + step.members[0].sequence];
    row = own.position + at.row(0) - (OwnsKeys ? 0 : first_query), col = step.streamed.position + at.col(0) - (OwnsKeys ? first_query : 0);
    first = step.members[0].sequence * array.sequence_step + step.head * array.head_step + row * down() + col * across();
  }
  DEVICE int64_t down() const { return OwnsKeys ? array.key_step : array.query_step; }
  DEVICE int64_t across() const { return OwnsKeys ? array.query_step : array.key_step; }

  DEVICE bool has(int i) const {
    return uint32_t(row + i / 2 * 8) < (OwnsKeys ? array.keys : array.queries) && uint32_t(col + i % 2) < (OwnsKeys ? array.queries : array.keys);
  }
  DEVICE int64_t index(int i) const { return first + (i & 2 ? 8 * down() : 0) + (i & 1 ? across() : 0); }
  template <class T>
  DEVICE T read(int i, T absent) const {
    return has(i) ? __ldg(static_cast<const T*>(array.data) + index(i)) : absent;
  }
  DEVICE void advance() { first += 8 * across(), col += 8; }
};

// Calls visit(part) for each Size values in turn. They rotate through the same registers, so the loop stays rolled.
template <int Size, class Visit>
DEVICE void for_each_part(float (&values)[kTileValues], Visit visit) {
#pragma unroll 1
  for (int turn = 0; turn < kTileValues / Size; turn++) {
    float part[Size];
    UNROLL for (int i = 0; i < Size; i++) part[i] = values[i];
    visit(part);
    UNROLL for (int i = 0; i < kTileValues; i++) values[i] = i + Size < kTileValues ? values[i + Size] : part[i + Size - kTileValues];
  }
}

// Adds the bias, and makes −∞ what is not seen, the streamed tile's padding included.
template <bool OwnsKeys, class S>
DEVICE void finish_scores(float (&scores)[kTileValues], const SoftmaxParams& p, const Member<S>& me, const Step& step) {
  const Tile& own = step.members[me.member].own;
  constexpr int kLoads = 8;  // in flight
  if (!S::kIsPlain && p.scales_early) {
    BroadcastWalk<OwnsKeys> walk(p, p.score_bias, step, own);
    for_each_part<kLoads>(scores, [&](float (&part)[kLoads]) {
      UNROLL for (int i = 0; i < kLoads; i++) {
        float bias = widen<typename S::Float>(walk.template read<uint16_t>(i % 4, 0)), score = fmaf(part[i], p.alpha, bias);
        part[i] = score == -INFINITY ? score : fmaxf(score * kLog2E, -FLT_MAX);  // a finite bias never hides
        if (i % 4 == 3) walk.advance();
      }
    });
  }
  Mask(p.schedule, me.w.mask).apply<OwnsKeys>(scores, -INFINITY, own, step.streamed);
  bool has_visible = !S::kIsPlain && p.visible.data;
  if (step.streamed.pad == 0 && !has_visible) return;
  auto groups_before = [&](int col) { return __funnelshift_lc(~0u, 0, 4 * ((step.streamed.pad - col + 7) / 8)); };
  uint32_t hidden = groups_before(Fragment().col(0)) & 0x55555555 | groups_before(Fragment().col(1)) & 0xAAAAAAAA;
  if (has_visible) {
    BroadcastWalk<OwnsKeys> walk(p, p.visible, step, own);
#pragma unroll 1
    for (int first = 0; first < kTileValues; first += kLoads) {
      UNROLL for (int i = 0; i < kLoads; i++) {
        hidden |= !walk.template read<uint8_t>(i % 4, 1) << first << i;
        if (i % 4 == 3) walk.advance();
      }
    }
  }
  replace_marked(scores, hidden, -INFINITY);
}
