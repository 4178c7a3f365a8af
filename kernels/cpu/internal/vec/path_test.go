package vec

import (
	"strings"
	"testing"
)

// onEachPath runs a test on all the assembly that the processor can run, or else on the twins.
func onEachPath(t *testing.T, test func(*testing.T)) {
	for _, p := range paths[:max(1, len(paths)-1)] {
		p.use()
		t.Run(p.name, test)
	}
}

func TestEnvironmentChoosesThePath(t *testing.T) {
	from := []path{{name: "fast"}, {name: "older"}, {name: "go"}}
	for wanted, want := range map[string]string{"": "fast", "older": "older", "Go": "go"} {
		if got, err := choose(from, wanted); got.name != want || err != nil {
			t.Errorf("%q gave %s and %v, want %s", wanted, got.name, err, want)
		}
	}
	if _, err := choose(from, "sse"); err == nil || !strings.Contains(err.Error(), `TRANSDUCER_CPU_PATH is "sse"`) {
		t.Errorf("an unknown path gave %v", err)
	}
}
