package dataset

import (
	"fmt"
	"strings"
	"time"
)

// Summary says what was read, so that a person can see a wrong column or unit.
type Summary struct {
	Files                int
	Users, Items, Events int   // kept
	First, Last          int64 // Unix seconds; 0 without times
	Spilled              bool  // whether the events are in temporary files, since they do not fit in Options.Memory

	SkippedRows                 int // rows without a user or an item
	FilteredRows                int // by Options.Where
	LateEvents                  int // after Options.Until
	UnwantedEvents              int // of Options.DropItems
	MisdatedEvents              int // in the future, or long after all others; a note names them
	DroppedUsers, DroppedEvents int // under Options.MinEvents

	UnmatchedItems []string // those of Options.DropItems that the log does not have
	EmptyFiles     []string // those without rows
	Columns        []string // the columns taken, once for each different layout
	Notes          []string // what was read but looks wrong
}

// String describes the log in a few lines.
func (s Summary) String() string {
	read := fmt.Sprintf("read %s of %s on %s", count(s.Events, "event"), count(s.Users, "user"), count(s.Items, "item"))
	if s.Files > 1 {
		read += " from " + count(s.Files, "file")
	}
	if s.First != 0 || s.Last != 0 {
		read += fmt.Sprintf(", %s to %s UTC", dateTime(s.First), dateTime(s.Last))
	}
	lines := []string{read}
	for _, columns := range s.Columns {
		lines = append(lines, "columns: "+columns)
	}
	if s.Spilled {
		lines = append(lines, "the events do not fit in Options.Memory, and are kept in temporary files")
	}
	if len(s.EmptyFiles) > 0 {
		lines = append(lines, fmt.Sprintf("no rows in %s: %s", count(len(s.EmptyFiles), "file"), firstFew(s.EmptyFiles)))
	}
	lines = append(lines, s.losses()...)
	for _, note := range s.Notes {
		lines = append(lines, "note: "+note)
	}
	return strings.Join(lines, "\n")
}

// losses says what was read and not kept.
func (s Summary) losses() (lines []string) {
	add := func(n int, noun, format string) {
		if n > 0 {
			lines = append(lines, fmt.Sprintf(format, count(n, noun)))
		}
	}
	add(s.SkippedRows, "row", "skipped %s without a user or an item")
	add(s.FilteredRows, "row", "Options.Where dropped %s")
	add(s.LateEvents, "event", "Options.Until dropped %s")
	add(s.UnwantedEvents, "event", "Options.DropItems dropped %s")
	add(s.DroppedUsers, "user", "Options.MinEvents dropped %s with "+count(s.DroppedEvents, "event"))
	return lines
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

func dateTime(seconds int64) string { return time.Unix(seconds, 0).UTC().Format(time.DateTime) }

// firstFew joins the start of a list, for a message.
func firstFew(texts []string) string {
	const most = 5
	if len(texts) > most {
		return strings.Join(texts[:most], ", ") + ", ..."
	}
	return strings.Join(texts, ", ")
}
