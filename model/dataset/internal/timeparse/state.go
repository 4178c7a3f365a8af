package timeparse

import "cmp"

// State is what earlier times have settled about the reading of later ones. The parts of a log are read at once,
// each from the latest state that is known.
type State struct {
	order         string
	readAny       bool   // in this file
	compactLayout string // set if this file's numbers are dates, such as 20240131
}

// InNextFile keeps what holds for the whole log.
func (s State) InNextFile() State { return State{order: s.order} }

// After returns the state after a part that was read from one state to another.
// It fails if the part might have been read differently from s.
func (s State) After(from, to State) (next State, ok bool) {
	switch {
	case s == from:
		return to, true
	case s.order != from.order:
		return s, false
	case !to.readAny:
		return s, true
	}
	return to, to.compactLayout == s.compactLayout
}

// Doubts are what only the whole log can settle.
type Doubts struct {
	dayNumber    string // the first number that could be a spreadsheet's day
	otherNumbers bool

	// Until a date settles the order, doubtful ones are read day first and
	// their other reading is kept.
	undecided  []otherReading
	firstDoubt string
}

// StartPart takes the start of a message about one of the file's records, such as "a.csv: line".
func (p *Parser) StartPart(file string, from State) {
	if from.order != p.order {
		p.forgetHours()
	}
	p.file, p.State, p.Doubts = file, from, Doubts{}
}

// Add takes the doubts of the next part.
func (d *Doubts) Add(part Doubts) {
	d.dayNumber, d.firstDoubt = cmp.Or(d.dayNumber, part.dayNumber), cmp.Or(d.firstDoubt, part.firstDoubt)
	d.otherNumbers = d.otherNumbers || part.otherNumbers
}
