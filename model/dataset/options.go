package dataset

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/transducer/transducer/model/dataset/internal/schema"
	"github.com/transducer/transducer/model/dataset/internal/timeparse"
)

// Options says how to read a log. The zero value recognises the format and the
// usual column names, and keeps every event. A model stores the options' JSON.
type Options struct {
	// Mounts are further file systems, each by how its paths start, such as "s3://". The rest of such a path is a name
	// in that file system, whose files must also be [io.ReaderAt].
	Mounts map[string]fs.FS `json:"-"`

	// Format is "table", "sequences" (a line is a user, then items), "jsonl" or
	// "parquet". By default each file's is recognised from its content.
	Format string `json:"format,omitempty"`
	// Header is "yes" or "no", for a table whose first row could be either.
	Header string `json:"header,omitempty"`
	// Quote is how a table's cells are quoted: "csv" (a quote inside quotes is doubled), "backslash" (it follows a
	// backslash, as Spark writes it) or "none". The default reads CSV, and fails where a file looks like one of the others.
	Quote string `json:"quote,omitempty"`

	// A column is given by its name, in any case, or by its position from 1.
	User   string `json:"user,omitempty"`
	Item   string `json:"item,omitempty"`
	Time   string `json:"time,omitempty"`   // "none" reads the log without times
	Order  string `json:"order,omitempty"`  // a number that orders events of the same time; never guessed
	Action string `json:"action,omitempty"` // what the user did, such as a click or a rating; guessed only for AutoAction
	Label  string `json:"label,omitempty"`  // an item's display name; never guessed
	// Columns are further columns to keep with each event, such as a ranker's context.
	Columns []string `json:"columns,omitempty"`
	// Labels is the path of a table of items and their display names. Label is then a column of that table.
	Labels string `json:"-"`
	// CatalogueItem is the column of ids in a table of items, if it has neither the log's name nor a usual one.
	CatalogueItem string `json:"-"`

	// Timezone is the IANA zone of times that name none, and of days. The default is UTC.
	Timezone string `json:"timezone,omitempty"`
	// DateOrder is "dmy" or "mdy", for dates such as 03/04/2024. It is needed
	// only when no date in the log settles the question.
	DateOrder string `json:"date_order,omitempty"`
	// TimeUnit is "days" or "seconds", for times such as 45322.5, which could be a spreadsheet's day numbers.
	TimeUnit string `json:"time_unit,omitempty"`

	// Missing are words, such as NULL, that stand for an unknown user or item, as an empty cell and \N always do.
	// The word "none" says that there are no such words, for a log in which most events are those of a user called NA.
	Missing []string `json:"missing,omitempty"`

	// Where keeps the rows that meet every condition, such as "Quantity>0" or "event=view,cart".
	Where []string `json:"where,omitempty"`
	// DropItems are ids whose events are dropped.
	DropItems []string `json:"drop_items,omitempty"`
	// Until drops the events after a moment, or after the end of a date. It is not stored, since the
	// next log is read for its later events. Without it, a few events that are dated in the future, or long after
	// all others, are left out, and many in the future are an error.
	Until string `json:"-"`
	// MinEvents drops the users who have fewer events after the other filters.
	MinEvents int `json:"min_events,omitempty"`

	// Memory is the bytes that events may take while they are read and trained on. A larger log is kept in files in
	// [os.TempDir], with the same results. The default is half of what the machine or the container has.
	Memory int64 `json:"-"`
}

// noMissingWords, in Options.Missing, says that every word is an id.
const noMissingWords = "none"

func (o *Options) isMissing(id string) bool {
	return id != noMissingWords && slices.Contains(o.Missing, id)
}

// Remembered returns the options that a model stored, as its Provenance.Log. An imported model has none.
func Remembered(stored json.RawMessage) (options Options, err error) {
	if len(stored) > 0 {
		if err := json.Unmarshal(stored, &options); err != nil {
			return Options{}, fmt.Errorf("the model's record of how its log was read: %w", err)
		}
	}
	return options, nil
}

// Validate finds the faults that need no file to be seen.
func (o Options) Validate() error {
	if o.MinEvents < 0 {
		return fmt.Errorf("Options.MinEvents is %d; it must not be negative", o.MinEvents)
	}
	if o.Memory < 0 {
		return fmt.Errorf("Options.Memory is %d; it must not be negative", o.Memory)
	}
	_, zoneErr := o.timeParser()
	_, untilErr := o.end()
	_, whereErr := parseConditions(o)
	return cmp.Or(
		checkChoice("Options.Format", o.Format, schema.FormatTable, schema.FormatSequences, schema.FormatJSONLines, schema.FormatParquet),
		checkChoice("Options.Header", o.Header, schema.WithHeader, schema.NoHeader),
		checkChoice("Options.Quote", o.Quote, schema.QuoteCSV, schema.QuoteBackslash, schema.QuoteNone),
		checkChoice("Options.TimeUnit", o.TimeUnit, timeparse.UnitDays, timeparse.UnitSeconds),
		checkChoice("Options.DateOrder", o.DateOrder, timeparse.DayFirst, timeparse.MonthFirst),
		zoneErr, untilErr, whereErr)
}

func checkChoice(option, given string, choices ...string) error {
	if given == "" || slices.Contains(choices, given) {
		return nil
	}
	last := len(choices) - 1
	return fmt.Errorf("%s is %q; it must be %s or %s", option, given, strings.Join(choices[:last], ", "), choices[last])
}
