package schedule

import "unsafe"

// View is one of the headers with which a schedule starts. They share its lists, and a kernel that is
// given the address of one takes it for the schedule's only header.
type View int

const (
	// Usual lists all tiles.
	Usual View = iota
	// Rest lists the single tiles of the sequences that are too long to be taken whole, and has no tails.
	Rest
	// Paired has pairs of tiles in place of triples, so that a worker leaves one member idle.
	Paired
	views
)

// Offset is in words from the start of the schedule.
func (v View) Offset() int { return int(v) * int(unsafe.Sizeof(header{})/4) }

// seenFrom returns what tiles need of the usual header, with offsets that count from another.
func (h *header) seenFrom(v View) header {
	moved, by := *h, int32(v.Offset())
	moved.spans, moved.pages, moved.firstPositions = h.spans-by, h.pages-by, h.firstPositions-by
	for kind := range moved.lists {
		for side, list := range &h.lists[kind] {
			moved.lists[kind][side] = jobList{list.count, list.entries - by, list.teams - by, list.tails - by}
		}
	}
	return moved
}

// addViews derives the other headers from the usual one. restEntries counts each side's entries that are left by the whole sequences.
func addViews(headers *[views]header, restEntries [2]int) {
	rest, paired := &headers[Rest], &headers[Paired]
	*rest, *paired = headers[Usual].seenFrom(Rest), headers[Usual].seenFrom(Paired)
	for side, count := range restEntries {
		rest.lists[singles][side].count = int32(count)
	}
	paired.lists[triples] = paired.lists[pairs]
}
