package main

import (
	"fmt"
	"math"
	"path/filepath"
	"testing"
)

func TestEveryArchitectureWorksWithEveryCommand(t *testing.T) {
	type scores struct {
		NDCG      float64 `json:"ndcg@10"`
		Baselines map[string]struct {
			NDCG float64 `json:"ndcg@10"`
		}
	}
	for _, architecture := range []string{"sasrec", "transformer", "stu", "hstu+transformer"} {
		t.Run(architecture, func(t *testing.T) {
			t.Parallel()
			trained, fp8 := filepath.Join(t.TempDir(), "trained.model"), filepath.Join(t.TempDir(), "fp8.model")
			config := writeFile(t, "config.json", fmt.Sprintf(
				`{"architecture": %q, "dim": 20, "heads": 2, "max_len": 12, "negatives": 16, "batch": 32, "rate": 0.01}`, architecture))
			call(t, exitSuccess, "", "train", "--preset", "hstu", "--holdout", "last", "--config", config, "--epochs", "1", "--force-fp8", "--out", fp8, shopLog)
			contains(t, call(t, exitSuccess, "", "inspect", fp8).out, architecture+": dim 20", "in fp8", "blocks.1.output")
			call(t, exitSuccess, "", "train", "--preset", "hstu", "--holdout", "last", "--config", config, "--epochs", "8", "--out", trained, shopLog)
			call(t, exitSuccess, "", "convert", "--force-fp8", "--model", trained, "--out", fp8)
			var results []scores
			for _, path := range []string{trained, fp8} {
				contains(t, call(t, exitSuccess, "", "inspect", "--dot", path).out, "attention")
				contains(t, call(t, exitSuccess, "", "recommend", "--model", path, shopRequests).out, `"score"`)
				results = append(results, decodeLines[scores](t, call(t, exitSuccess, "", "eval", "--json", "--model", path, shopLog).out)...)
			}
			if got, popular := results[0].NDCG, results[0].Baselines["popular"].NDCG; !(got > 1.5*popular && math.Abs(results[1].NDCG-got) < 0.1*got) {
				t.Errorf("NDCG@10 is %v, in FP8 %v, and by popularity %v", got, results[1].NDCG, popular)
			}
		})
	}
}
