// What the kernels of a sampled softmax's forward pass share.
#pragma once

#include "unit_rows.cuh"

struct SoftmaxParams {
  Matrix<bf16> queries, table, d_queries;
  Matrix<float> d_scores;
  const int* positives;
  Matrix<int> negatives;
  float *row_losses, *loss;
  Extent extent;
  int items, candidates;
  float inverse_temperature;

  DEVICE bool in_table(int id) const { return uint32_t(id) < items; }

  // Logits are kept in base 2.
  DEVICE float logit_scale() const { return inverse_temperature * 1.44269504f; }
};

// A token's softmax once all its candidates are in. `mass` is that of the negatives, over 2 to the power of `peak`.
struct TokenSoftmax {
  float peak, mass, total, factor, loss;

  DEVICE TokenSoftmax(const SoftmaxParams& p, bool counted, int live, float target_logit, float peak, float mass)
      : peak(peak),
        mass(mass),
        total(mass + exp2f(target_logit - peak)),
        factor(counted ? p.inverse_temperature / (total * live) : 0),
        loss(counted ? (peak - target_logit) * 0.693147181f + logf(total) : 0) {}

  // From the weighted sum of the negatives' unit vectors, and the target's.
  DEVICE float d_query(float expected, float target_unit) const { return (expected - mass * target_unit) * factor; }

  // Turns the logits in d_scores into their gradients, and stores the loss. So many threads share that.
  DEVICE void store(const SoftmaxParams& p, int64_t token, int member, int members) const {
    float* scores = p.d_scores.row(token);
#pragma unroll 4
    for (int j = 1 + member; j < p.candidates; j += members) scores[j] = exp2f(scores[j] - peak) * factor;
    if (member == 0) scores[0] = -mass * factor, p.row_losses[token] = loss;
  }
};
