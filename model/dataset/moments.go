package dataset

import (
	"iter"
	"math"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/internal/spill"
)

// moments are a chunk's times in Unix microseconds. Most logs' are close together or whole seconds, and take half the memory.
type moments struct {
	earliest, latest, unit int64
	ticks                  []uint32 // from the earliest
	micros                 []int64  // in place of ticks that would not fit
}

// pack copies some times, at least one, by way of a spare buffer.
func pack(space *spill.Space, micros []int64, spare *[]uint32) (m moments, err error) {
	m = moments{earliest: micros[0], latest: micros[0], unit: 1}
	wholeSeconds, wholeMillis := true, true
	for _, at := range micros {
		m.earliest, m.latest = min(m.earliest, at), max(m.latest, at)
		if !wholeSeconds || at%1e6 != 0 {
			wholeSeconds, wholeMillis = false, wholeMillis && at%1e3 == 0
		}
	}
	if wholeSeconds {
		m.unit = 1e6
	} else if wholeMillis {
		m.unit = 1e3
	}
	if uint64(m.latest-m.earliest)/uint64(m.unit) > math.MaxUint32 {
		m.micros, err = spill.Keep(space, micros)
		return m, err
	}
	*spare = number.Resized(*spare, len(micros))
	for i, ticks := 0, *spare; i < len(micros); i++ {
		ticks[i] = uint32(inUnits(micros[i]-m.earliest, m.unit))
	}
	m.ticks, err = spill.Keep(space, *spare)
	return m, err
}

// inUnits divides only by constants, which is far quicker.
func inUnits(micros, unit int64) uint64 {
	switch unit {
	case 1e6:
		return uint64(micros) / 1e6
	case 1e3:
		return uint64(micros) / 1e3
	}
	return uint64(micros)
}

func (m *moments) len() int { return len(m.ticks) + len(m.micros) }

func (m *moments) at(event int) int64 {
	if m.ticks == nil {
		return m.micros[event]
	}
	return m.earliest + int64(m.ticks[event])*m.unit
}

func (m *moments) all() iter.Seq2[int, int64] {
	return func(yield func(int, int64) bool) {
		for event := 0; event < m.len() && yield(event, m.at(event)); {
			event++
		}
	}
}

// appendTicks appends the times as counts of a unit, which is no larger than their own, from an earlier time.
func (m *moments) appendTicks(ticks []uint64, from, unit int64) []uint64 {
	first, scale := inUnits(m.earliest-from, unit), uint64(m.unit/unit)
	for _, tick := range m.ticks {
		ticks = append(ticks, first+uint64(tick)*scale)
	}
	for _, at := range m.micros {
		ticks = append(ticks, inUnits(at-from, unit))
	}
	return ticks
}
