// What a block keeps in shared memory while it finds one query's best items.
#pragma once

#include "search_query.cuh"

constexpr int kMaxThreads = 512;

// The candidates for the k best. All of the block's threads call each method together.
struct Best {
  Key *keys, *spare;
  uint32_t& count;
  uint32_t capacity, k;  // there is room for k and a key from each thread
  Key least = 1;         // k items are known to reach it, unless it is below every item's

  // Sorts so many distinct keys, the highest first: short stretches by counting, and then
  // by merging them in pairs. A barrier must come before it, and one ends it.
  DEVICE void sort(uint32_t length) {
    constexpr uint32_t kStretch = 32;
    each_pass(length, [&](uint32_t i, Key key) {
      uint32_t first = i / kStretch * kStretch, place = first;
#pragma unroll 8
      for (uint32_t other = first; other < min(first + kStretch, length); other++) place += keys[other] > key;
      return place;
    });
    for (uint32_t size = kStretch; size < length; size *= 2) {
      each_pass(length, [&](uint32_t i, Key key) {
        uint32_t first = (i ^ size) & -size, end = min(first + size, length), above = 0;
        for (uint32_t step = size; step > 0; step /= 2) above += first + above + step <= end && keys[first + above + step - 1] > key ? step : 0;
        return (i & ~size) + above;
      });
    }
  }

  template <class Place>
  DEVICE void each_pass(uint32_t length, Place place_of) {
    for (uint32_t i = threadIdx.x; i < length; i += blockDim.x) spare[place_of(i, keys[i])] = keys[i];
    __syncthreads();
    Key* sorted = spare;
    spare = keys, keys = sorted;
  }

  // Deals so many things to bins, and takes the k-th best of the bins' best for the least. With twice k bins, few more than k things
  // reach that. best_of(first, stride) is a key that some item reaches, among every stride-th thing. There must be no candidates yet.
  template <class BestOf>
  DEVICE void bound(uint32_t things, uint32_t bins, BestOf best_of) {
    uint32_t stride = max(bins, blockDim.x), used = min(stride, things);
    for (uint32_t first = threadIdx.x; first < used; first += blockDim.x) spare[first] = best_of(first, stride);
    __syncthreads();
    if (k > things) return;
    for (uint32_t bin = threadIdx.x; bin < bins; bin += blockDim.x) {
      Key high = bin + 1;  // distinct, and below every item's
#pragma unroll 8
      for (uint32_t i = bin; i < used; i += bins) high = max(high, spare[i]);
      keys[bin] = high;
    }
    __syncthreads();
    sort(min(bins, things));
    least = keys[k - 1];
    Key* unread = spare;  // so that an offer needs no barrier first
    spare = keys, keys = unread;
  }

  DEVICE void offer(Key key) {
    bool crowded = false;
    if (key >= least) {
      uint32_t place = atomicAdd(&count, 1);
      keys[place] = key;
      crowded = place + blockDim.x >= capacity;
    }
    if (!__syncthreads_or(crowded)) return;
    sort(count);
    least = keys[k - 1];
    if (threadIdx.x == 0) count = k;
    __syncthreads();
  }

  // Once they are sorted.
  DEVICE Key at(uint32_t place) const { return place < count ? keys[place] : 0; }
};

// Where a search's best items go.
struct Results {
  Matrix<int> ids;
  Matrix<float> scores;
  float* excluded_scores;  // may be null
  uint32_t places;
  uint32_t k;         // the most items that can be found, and at least 1
  uint32_t capacity;  // of Best, which takes twice so many keys
  uint32_t bins;      // a power of two, from k up to the capacity

  DEVICE Best best_in(Key* keys, uint32_t& count) const { return {keys, keys + capacity, count, capacity, k}; }

  DEVICE void write(int query, const Best& best) const {
    for (uint32_t place = threadIdx.x; place < places; place += blockDim.x) {
      ids.row(query)[place] = id_of(best.at(place)), scores.row(query)[place] = score_of(best.at(place));
    }
  }
  DEVICE void write_excluded(uint32_t index, float score) const { excluded_scores[index] = fmaxf(score, -INFINITY); }  // which replaces NaN
};

// Runs of 2^shift items, at most 64, that wait to be scored. They are hashed, so that one pass over a list finds its items in them.
struct Runs {
  static constexpr uint32_t kCapacity = kMaxThreads;
  uint32_t count, runs[kCapacity], barred[kCapacity][2];
  int heads[kCapacity], next[kCapacity];

  DEVICE void clear() {
    if (threadIdx.x == 0) count = 0;
    for (uint32_t i = threadIdx.x; i < kCapacity; i += blockDim.x) heads[i] = -1;
  }

  DEVICE static uint32_t hash(uint32_t run) { return __umulhi(run * 0x9E3779B1, kCapacity); }

  DEVICE void put(uint32_t slot, uint32_t run) {
    runs[slot] = run, barred[slot][0] = barred[slot][1] = 0;
    next[slot] = atomicExch(&heads[hash(run)], slot);
  }

  // Reports whether there was room.
  DEVICE bool add(uint32_t run) {
    uint32_t slot = atomicAdd(&count, 1);
    if (slot < kCapacity) put(slot, run);
    return slot < kCapacity;
  }

  DEVICE void bar(const Lists& lists, Span span, int shift) {
    each_listed(lists, span, [&](uint32_t item, uint32_t) {
      uint32_t run = item >> shift, offset = item - (run << shift);
      for (int slot = heads[hash(run)]; slot >= 0; slot = next[slot]) {
        if (runs[slot] == run) atomicOr(&barred[slot][offset / 32], 1u << offset % 32);
      }
    });
  }

  // The index-th of the runs' items, unless it is barred.
  DEVICE uint32_t item(uint32_t index, int shift) const {
    uint32_t slot = index >> shift, offset = index - (slot << shift);
    return barred[slot][offset / 32] >> offset % 32 & 1 ? kNoItem : (runs[slot] << shift) + offset;
  }
};

// The groups that hold an item which a query excludes or has a term for, and in a large table some others.
struct ListedGroups {
  static constexpr uint32_t kWords = 1024;
  uint32_t words[kWords];

  DEVICE void clear() {
    for (uint32_t i = threadIdx.x; i < kWords; i += blockDim.x) words[i] = 0;
  }
  DEVICE void add(uint32_t group) { atomicOr(&words[group / 32 % kWords], 1u << group % 32); }
  DEVICE bool has(uint32_t group) const { return words[group / 32 % kWords] >> group % 32 & 1; }
};

// The threads that have seen a high enough maximum, each by its highest group.
struct Leads {
  uint32_t count, groups[kMaxThreads];
};
