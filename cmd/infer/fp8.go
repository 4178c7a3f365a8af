package main

import (
	"github.com/transducer/transducer/model"
)

func noteIfNoFP8(about model.Description, console *console) {
	if len(about.FP8Layers) == 0 {
		console.notef("note: no linear layer is wide enough to gain from FP8, so none uses it; --force-fp8 overrides this")
	}
}

// withForcedFP8 returns the number format that a flag and --force-fp8 ask for together.
func withForcedFP8(flag string, format *string, forced bool) (string, error) {
	switch {
	case forced && format != nil && *format != "fp8":
		return "", usagef("--force-fp8 does not go with %s %s", flag, *format)
	case forced:
		return "fp8", nil
	case format == nil:
		return "", nil
	}
	return *format, nil
}
