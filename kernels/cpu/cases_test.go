package cpu

import (
	"testing"

	"github.com/transducer/transducer/internal/cases"
)

// TestCases splits work as a larger machine would, whatever this one has.
func TestCases(t *testing.T) { cases.Run(t, open(t, 7)) }
