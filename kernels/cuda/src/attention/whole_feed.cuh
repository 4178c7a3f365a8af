// The loading warp of a worker that takes whole sequences.
#pragma once

#include "attention_feed.cuh"
#include "whole_sequences.cuh"

// The helpers' loading warp follows the workers' last. It runs the same code, which spares the instruction cache.
template <class S, class Block>
struct WholeFeeder : Feeder<S> {
  using Base = Feeder<S>;
  using Base::p, Base::w, Base::head, Base::lane;
  static constexpr int kTogether = S::kBiased ? S::kWorkers : 1;

  Block& block;
  int worker;
  const MaskRule rule = this->header().mask;

  DEVICE bool helps() const { return S::kBiased && worker == S::kWorkers; }

  // With the bias, a block's workers take neighbouring heads. Where those run out, the last is repeated.
  DEVICE void begin(int group) { head = this->key_head = min(group * kTogether + worker % kTogether, p.heads - 1); }

  DEVICE void meet(const Meeting& meeting) {
    if constexpr (S::kBiased) {
      if (helps()) return block.helpers.send(p, rule, meeting, min(p.heads - head, S::kWorkers), this->sent.steps++);
    }
    if (meeting.first) {
      if (lane() == 0) w.entries->tile = meeting.keys, w.entries->sequence = meeting.sequence;
      __syncwarp();
    }
    const typename Base::Streamed streamed{{meeting.queries}, {kQ}};
    this->split = meeting.use.bits;
    this->send_step(streamed, {1, meeting.full}, 1, meeting.last);
    this->send_tiles(streamed, meeting.first);
  }

  DEVICE void zero(const Destination& to, const Tile& tile) const {
    constexpr int kAcross = S::kWidth / kVector;
    const int col = lane() % kAcross * kVector;
    _Pragma("unroll 1") for (int i = lane() / kAcross; i < kTile - tile.pad && col < to.head_stride; i += 32 / kAcross) {
      *reinterpret_cast<uint4*>(to.rows.row(tile.row + i) + (head * to.head_stride + col)) = {};
    }
  }

  DEVICE void lack(bool of_keys, const Tile& tile) const {
    if (!helps()) of_keys ? zero(p.dk, tile), zero(p.dv, tile) : zero(p.dq, tile);
  }

  DEVICE void run() {
    this->pass = kGradKV;
    if (!helps() && lane() == 0) w.mask = rule;
    walk_sequences(p, (p.heads + kTogether - 1) / kTogether, S::kBiased ? 0 : worker, S::kWorkers / kTogether, *this);
    if constexpr (S::kBiased) {
      if (helps()) return block.helpers.send_end(this->sent.steps);
    }
    int stage = w.step_ring.await_empty(this->sent.steps);
    if (lane() == 0) w.steps[stage]->pass = kFinished;
    w.step_ring.full[stage].arrive_if(lane() == 0);
  }
};
