package schema

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/transducer/transducer/model/dataset/internal/scan"
	"github.com/transducer/transducer/model/dataset/internal/timeparse"
)

// Absent is the column of a role that has none.
const Absent = -1

// MaxSampledColumns bounds the search for a column by its values.
const MaxSampledColumns = 1024

// Layout says where a file's events are. Columns count from 0, and the partitions follow the file's own.
type Layout struct {
	Record    string // what a record is called: a line or a row
	Width     int    // the file's own columns
	HasHeader bool
	IsExport  bool // of a server, whose events need no action
	Empty     bool // the file is known to have no records

	User, Item, Time, Action, Label, Order int
	TimeOfDay                              int   // if the time's column has only the date
	Tested                                 []int // by each condition
	Kept                                   []int // for Options.Columns
	// TextLists are the columns whose text is a list. If there are any, the item is among them.
	TextLists []int

	Notes      []string // what looks wrong
	OrderHint  string   // a note for a log that has events of the same time
	names      [][]byte
	partitions [][]byte // their values
	sampler    func(column int) [][]byte
	samples    map[int][][]byte
	prober     *timeparse.Prober
}

// NewLayout describes a file whose roles are not yet assigned. The header is nil if it has none, and sample
// returns a column's values in the first rows.
func (o Options) NewLayout(record string, header [][]byte, width int, sample func(column int) [][]byte) *Layout {
	l := &Layout{
		Record: record, Width: width, HasHeader: header != nil,
		User: Absent, Item: Absent, Time: Absent, Action: Absent, Label: Absent, Order: Absent, TimeOfDay: Absent,
		names: make([][]byte, width), sampler: sample, samples: map[int][][]byte{}, prober: o.Prober,
	}
	copy(l.names, header)
	for _, partition := range o.Partitions {
		if key := plainName(partition.Key); !slices.ContainsFunc(l.names, func(name []byte) bool { return plainName(string(name)) == key }) {
			l.names, l.partitions = append(l.names, []byte(partition.Key)), append(l.partitions, []byte(partition.Value))
		}
	}
	return l
}

// Cell returns a record's text in a column, which may be a partition or absent.
func (l *Layout) Cell(cells [][]byte, column int) []byte {
	if column >= l.Width {
		return l.partitions[column-l.Width]
	}
	return scan.Cell(cells, column)
}

// Name is a column's name in quotes, or its position from 1.
func (l *Layout) Name(column int) string {
	if name := l.names[column]; len(name) > 0 {
		return scan.Excerpt(name)
	}
	return strconv.Itoa(column + 1)
}

// ListNames names the first columns, for a message.
func (l *Layout) ListNames() string {
	const most = 40
	var names []string
	for _, name := range l.names[:min(len(l.names), most)] {
		names = append(names, scan.Excerpt(name))
	}
	if len(l.names) > most {
		names = append(names, "...")
	}
	return strings.Join(names, ", ")
}

func (l *Layout) assigned() []int {
	return slices.Concat([]int{l.User, l.Item, l.Time, l.TimeOfDay, l.Action, l.Label, l.Order}, l.Kept)
}

// Used lists the file's own columns that are read.
func (l *Layout) Used() []int {
	columns := append(l.assigned(), l.Tested...)
	slices.Sort(columns)
	return slices.DeleteFunc(slices.Compact(columns), func(column int) bool { return column == Absent || column >= l.Width })
}

// spare lists the columns that have no role, among those that can be sampled.
func (l *Layout) spare() (columns []int) {
	assigned := l.assigned()
	for column := range l.names {
		if !slices.Contains(assigned, column) && (column < MaxSampledColumns || column >= l.Width) {
			columns = append(columns, column)
		}
	}
	return columns
}

// values returns a column's values in the first rows. A partition has one.
func (l *Layout) values(column int) [][]byte {
	if column >= l.Width {
		return l.partitions[column-l.Width:][:1]
	}
	if _, sampled := l.samples[column]; !sampled {
		l.samples[column] = l.sampler(column)
	}
	return l.samples[column]
}

// filled returns those of a column's first values that are not empty.
func (l *Layout) filled(column int) [][]byte {
	return slices.DeleteFunc(slices.Clone(l.values(column)), func(value []byte) bool { return len(value) == 0 || string(value) == `\N` })
}

func (l *Layout) kind(column int) timeparse.Kind { return l.prober.KindOf(l.filled(column)) }

// String names the columns that were taken.
func (l *Layout) String() string {
	text := fmt.Sprintf("user %s, item %s", l.Name(l.User), l.Name(l.Item))
	if l.TextLists != nil {
		text += " (lists)"
	}
	if l.Action != Absent {
		text += ", action " + l.Name(l.Action)
	}
	if l.Label != Absent {
		text += ", label " + l.Name(l.Label)
	}
	switch {
	case l.TimeOfDay != Absent:
		text += fmt.Sprintf(", time %s and %s", l.Name(l.Time), l.Name(l.TimeOfDay))
	case l.Time != Absent:
		text += ", time " + l.Name(l.Time)
	case l.Order != Absent:
		text += ", no time"
	default:
		text += ", no time (events are in file order)"
	}
	if l.Order != Absent {
		text += ", order " + l.Name(l.Order)
	}
	return text
}
