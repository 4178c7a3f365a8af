package main

import "testing"

func TestOptionsAreNamedByTheirFlags(t *testing.T) {
	for message, want := range map[string]string{
		"Options.TimeUnit is wrong":                    "--time-unit is wrong",
		"give Options.Quote=none, or Options.ForceFP8": "give --quote none, or --force-fp8",
		"(EvalOptions.AllowTrained lifts this)":        "(--allow-trained lifts this)",
		"set Tuning.AllEvents or Config.MaxLen":        "set --since all or --max-len",
		`the item "my Options.Item" needs Config.Dim`:  `the item "my Options.Item" needs --dim`,
		"logs/Config.Backup is empty":                  "logs/Config.Backup is empty",
	} {
		if got := withFlagNames(message); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
