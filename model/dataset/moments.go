package dataset

import (
	"iter"
	"math"
	"slices"
)

// moments are a chunk's times in Unix microseconds. Most logs' are close together or whole seconds, and take half the memory.
type moments struct {
	earliest, unit int64
	ticks          []uint32 // from the earliest
	micros         []int64  // in place of ticks that would not fit
}

// pack copies some times, at least one.
func pack(micros []int64) moments {
	earliest, latest, wholeSeconds, wholeMillis := micros[0], micros[0], true, true
	for _, at := range micros {
		earliest, latest = min(earliest, at), max(latest, at)
		wholeSeconds, wholeMillis = wholeSeconds && at%1e6 == 0, wholeMillis && at%1e3 == 0
	}
	m := moments{earliest: earliest, unit: 1}
	if wholeSeconds {
		m.unit = 1e6
	} else if wholeMillis {
		m.unit = 1e3
	}
	if uint64(latest-earliest)/uint64(m.unit) > math.MaxUint32 {
		return moments{earliest: earliest, micros: slices.Clone(micros)}
	}
	m.ticks = make([]uint32, len(micros))
	for i, at := range micros {
		switch since := uint64(at - earliest); m.unit { // dividing by a constant is far quicker
		case 1e6:
			m.ticks[i] = uint32(since / 1e6)
		case 1e3:
			m.ticks[i] = uint32(since / 1e3)
		default:
			m.ticks[i] = uint32(since)
		}
	}
	return m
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

func (m *moments) appendTo(micros []int64) []int64 {
	for _, tick := range m.ticks {
		micros = append(micros, m.earliest+int64(tick)*m.unit)
	}
	return append(micros, m.micros...)
}
