// Softmax attention's backward pass over whole sequences.
// Path: hopper
#include "sdpa.cuh"
#include "whole_worker.cuh"

WHOLE_KERNEL(sdpa_whole_32x1, Block, WholeShape<32, false, SoftmaxParams>)
WHOLE_KERNEL(sdpa_whole_64x1, Block, WholeShape<64, false, SoftmaxParams>)
