// Package schema says which of a file's columns hold the user, the item, the time and the rest of an event. The reader
// of each format finds a [Layout] with it, and then gives its records to a [Sink] or, for a log, its parts to a [PartSink].
package schema

import (
	"time"

	"github.com/transducer/transducer/model/dataset/internal/timeparse"
)

// MaxHistory is the most events of one user, and so the longest list.
const MaxHistory = 1 << 22

// Options are those of package dataset that a format's reader needs, for one file.
type Options struct {
	Roles
	Format, Header, Quote string
	Zone                  *time.Location
	Partitions            []Partition
	Prober                *timeparse.Prober
	// OfItems says that a record describes an item, and OnlyLabels that nothing but its label is wanted.
	OfItems, OnlyLabels bool
}

// The values of the options.
const (
	FormatTable     = "table"
	FormatSequences = "sequences"
	FormatJSONLines = "jsonl"
	FormatParquet   = "parquet"

	WithHeader = "yes"
	NoHeader   = "no"

	QuoteCSV       = "csv"
	QuoteBackslash = "backslash"
	QuoteNone      = "none"

	NoTime = "none"
)

// Partition is a key=value folder above a file: a column that has one value in all of the file's rows.
type Partition struct{ Key, Value string }

// Field is a column's part of a record: one value, none, or a list.
type Field struct {
	Values [][]byte
	IsList bool
}

// Sink takes the records of one file, one after another.
type Sink interface {
	Start(layout *Layout)
	Records
}

// Records copies what it keeps of each record.
type Records interface {
	// AddCells takes a record that has text in each column, and its number from 1.
	AddCells(cells [][]byte, record int) error
	// AddFields takes a record whose columns may be lists. Only those of [Layout.Used] need be set.
	AddFields(fields []Field, record int) error
}
