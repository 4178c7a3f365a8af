"""Peers' times in µs, by case and pass, that peers.py repeats and does not measure."""

STATED_ON = "an H100 80GB HBM3 with PyTorch 2.11, CUDA 13.0 and cuDNN 9.19"

FBGEMM = "FBGEMM CUTLASS"
FBGEMM_BF16 = "FBGEMM CUTLASS, in bf16"  # its FP8 pass was not timed
FBGEMM_DENSE_BIAS = "FBGEMM CUTLASS, ready dense bias"
FBGEMM_BLOCK = "FBGEMM, 128x128 blocks on both"
TRITON = "Meta's Triton"
META = "Meta's code, TF32"
TUNED = "tuned PyTorch, no host copies"  # padded bf16, compiled into one CUDA graph
TUNED_JAGGED = "tuned PyTorch with FBGEMM"

STATED: dict[tuple[str, str], dict[str, float]] = {
    ("H1", "forward"): {FBGEMM: 325, TRITON: 177},
    ("H1", "backward"): {FBGEMM: 699, TRITON: 362},
    ("H2", "forward"): {FBGEMM: 199, TRITON: 144},
    ("H2", "backward"): {FBGEMM: 505, TRITON: 281},
    ("H3", "forward"): {FBGEMM: 564, TRITON: 662},
    ("H3", "backward"): {FBGEMM: 1524, TRITON: 2699},
    ("H4", "forward"): {FBGEMM: 426, TRITON: 522},
    ("H4", "backward"): {FBGEMM: 1239},
    ("H5", "forward"): {FBGEMM: 1320},
    ("H5", "backward"): {FBGEMM: 3888},
    ("H5", "fp8"): {FBGEMM_BF16: 1320},
    ("H6", "forward"): {FBGEMM: 1707},
    ("H6", "backward"): {FBGEMM: 7336},
    ("H6", "fp8"): {FBGEMM_BF16: 1707},
    ("H7", "forward"): {FBGEMM_DENSE_BIAS: 380},
    ("H7", "backward"): {FBGEMM_DENSE_BIAS: 758},
    ("H8", "forward"): {FBGEMM_DENSE_BIAS: 661},
    ("H8", "backward"): {FBGEMM_DENSE_BIAS: 2351},
    ("G1", "block"): {"DeepGEMM": 172, FBGEMM_BLOCK: 366},
    ("G2", "block"): {"DeepGEMM": 98, FBGEMM_BLOCK: 207},
    ("G3", "block"): {"DeepGEMM": 73, FBGEMM_BLOCK: 146},
    ("G4", "block"): {"DeepGEMM": 50, FBGEMM_BLOCK: 100},
    ("G5", "block"): {"DeepGEMM": 20.4, FBGEMM_BLOCK: 35.1},
    ("T1", "step"): {TUNED: 31_000, META: 79_000},
    ("T2", "step"): {TUNED: 95_000, META: 193_000},
    ("R1", "small"): {TUNED: 270, META: 24_000},
    ("R1", "large"): {TUNED: 560, META: 47_000},
    ("R2", "small"): {TUNED: 5_400, META: 54_000},
    ("R2", "large"): {TUNED: 41_000, META: 205_000},
    ("P1", "forward"): {TUNED_JAGGED: 7_850},
    ("P1", "step"): {TUNED_JAGGED: 27_600},
    ("P1", "fp8"): {TUNED_JAGGED + ", bf16": 7_850},
}
