package train

import (
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/byuser"
)

// nthTime returns the time that would have some index if the chosen events to train on were sorted, and how many are
// older. index is given their number. It narrows the time down by counting, since a copy of them might not fit in memory.
func nthTime(split *dataset.Split, chosen selection, index func(events int) int) (time int64, older, events int) {
	const bins = 1 << 13
	type core struct {
		counts [bins]int
		chosen []bool
	}
	first, span, wanted := split.Log.Summary.First, split.Log.Summary.Last-split.Log.Summary.First+1, -1
	for shift := 63; shift > 0; {
		for shift = 0; (span-1)>>shift >= bins; {
			shift++
		}
		var counts [bins]int
		for _, own := range byuser.Each(len(split.Log.Users), nil, func(own *core, user int) {
			times := split.Train(user).Times
			own.chosen = chosen.appendTo(own.chosen[:0], user, len(times))
			for event, time := range times {
				if own.chosen[event] && first <= time && time < first+span {
					own.counts[(time-first)>>shift]++
				}
			}
		}) {
			for bin, count := range own.counts {
				if counts[bin] += count; wanted < 0 {
					events += count
				}
			}
		}
		if events == 0 {
			return 0, 0, 0
		}
		wanted = index(events)
		bin := 0
		for ; older+counts[bin] <= wanted; bin++ {
			older += counts[bin]
		}
		first, span = first+int64(bin)<<shift, 1<<shift
	}
	return first, older, events
}
