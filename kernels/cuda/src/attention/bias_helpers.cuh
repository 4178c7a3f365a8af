// HSTU's time and position bias, taken off the workers' hands. One warpgroup builds it for all of a block's
// workers, a step ahead of them, and another sums its gradient, a step behind. Both loop over blocks of 16×16.
// That leaves out the padding and what is hidden, and lets the code of all roles share the instruction cache.
#pragma once

#include "block_bias_sums.cuh"
#include "hstu_scores.cuh"
#include "whole_sequences.cuh"

// Each helping warp takes the strip of keys that the workers' warps of its number have.
template <class S>
struct BiasHelpers {
  static constexpr int kStrips = kTile / kStripRows, kTimeStages = 2, kBucketStages = 3, kValueStages = S::kWhole.bias_stages;

  // A step. After the last comes one without heads.
  struct alignas(16) Note {
    int distance;  // the first query's position less the first key's
    // Bit kStrips × (strip of keys) + (strip of queries) says that something is seen there, and 16 bits on that the band hides a part.
    uint32_t blocks;
    int heads;

    DEVICE int distance_at(int keys, int queries) const { return distance + kStripRows * (queries - keys); }
  };

  struct Times {
    int64_t keys[kTile], queries[kTile];
    float positions[2 * kTile];  // by the query's column less the key's row, from −kTile
    Note note;
  } times[kTimeStages];

  struct BucketBytes {
    uint2 bytes[kStrips][kWarpgroup];
    Note notes[kWarps];
  } buckets[kBucketStages];

  float4 values[kValueStages][kTileValues / 4][kWarpgroup];  // as the workers' threads hold their scores
  BlockBiasSums sums[kWarps];
  int cells[kCells];
  float time[kTimeBuckets];
  Ring<kTimeStages> time_ring;
  Ring<kBucketStages> bucket_ring;
  Ring<kValueStages> value_ring;

  DEVICE void init() { time_ring.init(32 + 1, kWarps), bucket_ring.init(kWarpgroup, kWarps), value_ring.init(kWarpgroup, S::kWorkers * kWarps); }

  // The helpers' loading warp calls these.
  DEVICE void announce(int stage, const Note& note) {
    const bool leads = Fragment().lane == 0;
    if (leads) times[stage].note = note;
    time_ring.full[stage].arrive_if(leads);
    time_ring.full[stage].arrive_after_copies();
  }

  DEVICE void send(const AttentionParams& p, const MaskRule& rule, const Meeting& meeting, int heads, uint32_t item) {
    const Tile &keys = meeting.keys, &queries = meeting.queries;
    const int lane = Fragment().lane, key_strip = lane / kStrips % kStrips, query_strip = lane % kStrips, centre = p.bias.centre;
    Note note{queries.position - keys.position, 0, heads};
    const int distance = note.distance_at(key_strip, query_strip), reach = lane < 16 ? kStripRows - 1 : 1 - kStripRows;
    const bool in_band = rule.spans_per_query > 0 || distance - reach <= rule.before && distance + reach >= -rule.after;
    note.blocks = __ballot_sync(kAllLanes, lane < 16 ? in_band && key_strip >= keys.pad / kStripRows && query_strip >= queries.pad / kStripRows : !in_band);
    const int stage = time_ring.await_empty(item);
    Times& step = times[stage];
    _Pragma("unroll 1") for (int i = lane; i < kTile; i += 32) {
      copy_async(step.keys + i, p.bias.key_times + keys.row_at(i));
      copy_async(step.queries + i, p.bias.query_times + queries.row_at(i));
      UNROLL for (int at = i; at < i + 2 * kTile; at += kTile) {
        copy_async(step.positions + at, p.bias.position + max(min(centre - note.distance + kTile - at, 2 * centre), 0));
      }
    }
    announce(stage, note);
  }

  DEVICE void send_end(uint32_t item) { announce(time_ring.await_empty(item), {}), await_all_copies(); }

  // The values are scaled as the scores are, and hide what lies outside the band.
  DEVICE void build(const AttentionParams& p) {
    const int warp = warp_uniform(Fragment().warp), thread = threadIdx.x % kWarpgroup;
    const float factor = 0.5f * p.alpha;
    const MaskRule rule = reinterpret_cast<const ScheduleHeader*>(p.schedule)->mask;
    for (int i = thread; i < kCells; i += kWarpgroup) copy_async(cells + i, p.bias.cells + i);
    for (int i = thread; i < kTimeBuckets; i += kWarpgroup) time[i] = p.bias.time[i] * factor;
    await_all_copies();
    sync_threads(2, kWarpgroup);
    const StripPlace at;
    auto diagonal = [](int i) { return i % 2 + i / 4 * 8 - i / 2 % 2 * 8; };  // less that of value 0
    for (uint32_t item = 0;; item++) {
      const Times& step = times[time_ring.await_full(item)];
      const int64_t* keys = step.keys + kStripRows * warp;
      const int64_t own[] = {keys[at.row(0)], keys[at.row(2)]};
      const Note note = step.note;
      BucketBytes& found = buckets[bucket_ring.await_empty(item)];
      auto& built = values[value_ring.await_empty(item)];
      if (at.lane == 0) found.notes[warp] = note;
      uint32_t blocks = note.blocks >> kStrips * warp;
      _Pragma("unroll 1") for (int strip = 0; strip < kStrips; strip++, blocks >>= 1) {
        const int ahead = kStripRows * (strip - warp) + at.col(0) - at.row(0);
        StripScores block;
        if (!(blocks & 1)) {
          UNROLL for (float& value : block) value = kHiddenScore;
        } else {
          uint32_t words[2] = {};
          UNROLL for (int i = 0; i < kStripValues; i++) {
            const longlong2 pair = *reinterpret_cast<const longlong2*>(step.queries + kStripRows * strip + at.col(i / 4 * 4));
            const uint32_t bucket = StepBias<true>{.cells = cells}.bucket_of(own[i / 2 % 2] - (i % 2 ? pair.y : pair.x));
            block[i] = fmaf(step.positions[kTile + ahead + diagonal(i)], factor, time[bucket]);
            words[i / 4] += bucket << i % 4 * 8;
          }
          found.bytes[strip][thread] = {words[0], words[1]};
        }
        if (blocks >> 16 & blocks & 1) {
          const uint32_t into_band = note.distance + ahead + uint32_t(rule.after);
          UNROLL for (int i = 0; i < kStripValues; i++) if (into_band + diagonal(i) > uint32_t(rule.before) + rule.after) block[i] = kHiddenScore;
        }
        UNROLL for (int i = 0; i < kStripValues; i += 4) built[2 * strip + i / 4][thread] = {block[i], block[i + 1], block[i + 2], block[i + 3]};
      }
      value_ring.full[item % kValueStages].arrive();
      bucket_ring.full[item % kBucketStages].arrive();
      time_ring.release(item);
      if (note.heads == 0) return;
    }
  }

  // Called by a worker.
  DEVICE void add_to(Scores& scores, uint32_t item) {
    const int stage = value_ring.await_full(item), thread = thread_in_group();
    UNROLL for (int i = 0; i < kTileValues; i += 4) {
      const float4 four = values[stage][i / 4][thread];
      scores[i] += four.x, scores[i + 1] += four.y, scores[i + 2] += four.z, scores[i + 3] += four.w;
    }
    value_ring.release(item);
  }

  // It reads the d_scores that the workers put aside for dQ. These must be the block's first threads.
  DEVICE void sum_gradient(const AttentionParams& p, Worker<S> (&workers)[S::kWorkers]) {
    static_assert(S::kWorkers == 2);
    const int warp = warp_uniform(Fragment().warp), lane = threadIdx.x % 32;
    const float factor = 0.5f * p.alpha * p.scale;
    const uint32_t offset = Panels<2 * kTile>::offset(kStripRows * warp + lane % 16, lane / 16);
    for (int i = threadIdx.x; i < sizeof(sums) / sizeof(int4); i += kWarpgroup) reinterpret_cast<int4*>(sums)[i] = {};
    sync_threads(1, kWarpgroup);
    for (uint32_t item = 0;; item++) {
      const BucketBytes& found = buckets[bucket_ring.await_full(item)];
      const Note note = found.notes[warp];
      if (note.heads == 0) break;
      UNROLL for (Worker<S>& w : workers) w.shared_ring.await_full(item);
      for (uint32_t left = note.blocks >> kStrips * warp & (1 << kStrips) - 1; left; left &= left - 1) {
        const int strip = __ffs(left) - 1;
        uint32_t pairs[2][4], of_values[kStripValues];
        UNROLL for (int i = 0; i < 2; i++) ldmatrix(pairs[i], shared_address(workers[i].d_scores[item % S::kSharedStages]) + (offset ^ 32 * strip));
        StripScores gradients;
        UNROLL for (int i = 0; i < 4; i++) {
          gradients[2 * i] = low_bf16(pairs[0][i]), gradients[2 * i + 1] = high_bf16(pairs[0][i]);
          if (note.heads > 1) gradients[2 * i] += low_bf16(pairs[1][i]), gradients[2 * i + 1] += high_bf16(pairs[1][i]);
        }
        const uint2 bytes = found.bytes[strip][threadIdx.x];
        UNROLL for (int i = 0; i < kStripValues; i++) of_values[i] = __byte_perm(i < 4 ? bytes.x : bytes.y, 0, 0x4440 + i % 4);
        sums[warp].add(p.bias, gradients, of_values, note.distance_at(warp, strip), factor);
      }
      UNROLL for (Worker<S>& w : workers) w.shared_ring.empty[item % S::kSharedStages].arrive();
      bucket_ring.release(item);
    }
    sync_threads(1, kWarpgroup);
    BlockBiasSums::flush(sums, p.bias, factor);
  }
};
