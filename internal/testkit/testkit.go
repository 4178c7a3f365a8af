// Package testkit holds the assertions that the tests of every package share.
package testkit

import (
	"io"
	"math"
	"strings"
	"testing"
)

// Check ends the test on an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Must is Check for a call with a result: Must(f())(t).
func Must[V any](value V, err error) func(testing.TB) V {
	return func(t testing.TB) V {
		t.Helper()
		Check(t, err)
		return value
	}
}

// Fails fails the test unless err is an error that says each of words.
func Fails(t testing.TB, err error, words ...string) {
	t.Helper()
	if err == nil {
		t.Errorf("got no error, want one that says %q", words)
		return
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("%q does not say %q", err, word)
		}
	}
}

// CloseLater closes something when the test ends.
func CloseLater(t testing.TB, closer io.Closer) {
	t.Cleanup(func() { Check(t, closer.Close()) })
}

// Errors returns the largest difference over the largest magnitude of want, and the relative L2 error.
// A NaN in got gives NaN.
func Errors(got, want []float32) (ofLargest, relativeL2 float64) {
	if len(got) != len(want) {
		return math.NaN(), math.NaN()
	}
	var worst, largest, squaredError, squared float64
	for i := range want {
		difference, value := float64(got[i])-float64(want[i]), float64(want[i])
		worst, largest = max(worst, math.Abs(difference)), max(largest, math.Abs(value))
		squaredError, squared = squaredError+difference*difference, squared+value*value
	}
	if worst == 0 {
		return 0, 0
	}
	return worst / largest, math.Sqrt(squaredError / squared)
}
