package dataset

import "fmt"

// Options says how to read a log. The zero value recognises the usual column
// names and keeps every user. Errors name each option as the flag of the infer
// command that sets it.
type Options struct {
	// A column is given by its name, in any case, or by its position from 1.
	User  string `json:"user,omitempty"`
	Item  string `json:"item,omitempty"`
	Time  string `json:"time,omitempty"`  // "none" reads the log without times
	Label string `json:"label,omitempty"` // an item's display name; never guessed

	// Timezone is the IANA zone of times that name none. The default is UTC.
	Timezone string `json:"timezone,omitempty"`
	// DateOrder is "dmy" or "mdy", for dates such as 03/04/2024. It is needed
	// only when no date in the log settles the question.
	DateOrder string `json:"date_order,omitempty"`

	// MinEvents drops the users who have fewer events.
	MinEvents int `json:"min_events,omitempty"`
}

const noTimeColumn = "none"

func (o Options) validate() error {
	if o.MinEvents < 0 {
		return fmt.Errorf("--min-events is %d; it must not be negative", o.MinEvents)
	}
	if o.DateOrder != "" && o.DateOrder != dayFirst && o.DateOrder != monthFirst {
		return fmt.Errorf("--date-order is %q; it must be %s or %s", o.DateOrder, dayFirst, monthFirst)
	}
	return nil
}
