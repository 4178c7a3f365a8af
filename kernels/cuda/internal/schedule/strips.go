package schedule

import (
	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/internal/mask"
)

// StripRows is the most rows in a strip.
const StripRows = 16

// strip is Strip in src/attention/strips.cuh.
type strip struct {
	row, position, firstMet int32
	rowsAndMet              uint32
}

// HasStrips reports whether schedules of this capacity also list strips: its sequences are short in the mean, and its masks are bands.
func HasStrips(c kernels.Capacity) bool {
	const longestMean, mostMet = 512, 1<<24 - 1
	rows := max(c.Queries, c.Keys)
	return c.Spans == 0 && c.CacheRows == 0 && rows <= longestMean*c.Sequences && rows/StripRows < mostMet
}

// MostStrips bounds those of a side. A slot's used and unused rows may each add a partial one.
func MostStrips(rows int, c kernels.Capacity) int { return min(rows/StripRows+2*c.Sequences, rows) }

// stripSide is one sequence's queries or keys, and the number of their first strip.
type stripSide struct {
	mask.Slot
	position, first int
}

func (p *planner) planStrips(s *mask.Sequence) {
	queries, keys := stripSide{s.Queries, s.Position(0), len(p.strips[0])}, stripSide{s.Keys, 0, len(p.strips[1])}
	p.strips[0] = appendStrips(p.strips[0], queries, keys, p.before, p.after)
	p.strips[1] = appendStrips(p.strips[1], keys, queries, p.after, p.before)
}

// appendStrips cuts up one side, whose position x meets the other's from x − below to x + above.
func appendStrips(strips []strip, own, other stripSide, below, above int) []strip {
	for row := own.Start; row < own.Used; row += StripRows {
		rows, position := min(own.Used-row, StripRows), own.position+row-own.Start
		added := strip{row: int32(row), position: int32(position), rowsAndMet: uint32(rows)}
		if start, end := max(position-below-other.position, 0), min(position+rows+above-other.position, other.Len()); start < end {
			added.firstMet = int32(other.first + start/StripRows)
			added.rowsAndMet |= uint32(number.CeilDiv(end, StripRows)-start/StripRows) << 8
		}
		strips = append(strips, added)
	}
	for row := own.Used; row < own.End; row += StripRows { // these meet nothing, and are zeroed
		strips = append(strips, strip{row: int32(row), rowsAndMet: uint32(min(own.End-row, StripRows))})
	}
	return strips
}
