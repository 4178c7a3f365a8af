package main

import (
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/transducer/transducer/model"
)

// replyWriter writes batches of replies in one format.
type replyWriter interface {
	// encode may be called from several goroutines at once. The caller then calls each batch's write, in order.
	encode(replies []model.Reply) (write func() error)
	close() error
}

func newReplyWriter(format string, out io.Writer, console *console) replyWriter {
	switch format {
	case "csv":
		return &csvReplies{out: out, console: console, header: csvHeader}
	case "parquet":
		return newParquetReplies(out, console)
	}
	return jsonReplies{out}
}

type jsonReplies struct{ out io.Writer }

func (w jsonReplies) encode(replies []model.Reply) func() error {
	var text []byte
	for _, reply := range replies {
		line, err := reply.MarshalJSON()
		if err != nil {
			return func() error { return err }
		}
		text = append(append(text, line...), '\n')
	}
	return func() error { _, err := w.out.Write(text); return err }
}

func (jsonReplies) close() error { return nil }

const csvHeader = "user,rank,item,label,score,line\n"

type csvReplies struct {
	out     io.Writer
	console *console
	header  string // until it is written
}

func (w *csvReplies) encode(replies []model.Reply) func() error {
	var text []byte
	for _, reply := range replies {
		user := textCell(reply.User)
		for i, item := range reply.Items {
			text = append(append(text, user...), ',')
			text = append(strconv.AppendInt(text, int64(i+1), 10), ',')
			text = append(append(text, textCell(item.Item)...), ',')
			text = append(append(text, textCell(item.Label)...), ',')
			if reply.Fallback == "" {
				text = strconv.AppendFloat(text, float64(item.Score), 'f', -1, 32)
			}
			text = append(strconv.AppendInt(append(text, ','), int64(reply.Line), 10), '\n')
		}
	}
	return func() error {
		noteBesideRows(replies, w.console)
		text, w.header = slices.Insert(text, 0, []byte(w.header)...), ""
		_, err := w.out.Write(text)
		return err
	}
}

func (*csvReplies) close() error { return nil }

// noteBesideRows sends to stderr what a row has no place for.
func noteBesideRows(replies []model.Reply, console *console) {
	for _, reply := range replies {
		if reply.Err != nil {
			console.notef("%v", failure(reply))
		}
		if len(reply.Unknown) > 0 {
			console.warn("items that the model does not know were skipped; --output jsonl lists them")
		}
		for _, field := range reply.Ignored {
			console.warn(fmt.Sprintf("the field %q is ignored", field))
		}
	}
}

// failure says which request was refused, and why.
func failure(reply model.Reply) error {
	if reply.User == "" {
		return fmt.Errorf("line %d: %w", reply.Line, reply.Err)
	}
	return fmt.Errorf("line %d: %w (user %.80q)", reply.Line, reply.Err, reply.User)
}

var (
	// formulaStart also looks after each semicolon: where that is the list separator, a spreadsheet starts a cell
	// there, whatever the quotes.
	formulaStart    = regexp.MustCompile(`(^|;)(['"\s\pZ]*[=+\-@])`)
	negativeInteger = regexp.MustCompile(`^-\d+$`)
)

// textCell spells a user's text as a CSV cell. It puts an apostrophe before what a spreadsheet would run as a
// formula. Text that looks so escaped gets one too, so this can be undone.
func textCell(text string) string {
	text = strings.Map(withoutControls, text)
	if strings.ContainsAny(text, "=+-@") && !negativeInteger.MatchString(text) {
		text = formulaStart.ReplaceAllString(text, "$1'$2")
	}
	if strings.ContainsAny(text, `,;"`) || text != strings.TrimSpace(text) || text == `\.` { // which ends PostgreSQL's input
		return `"` + strings.ReplaceAll(text, `"`, `""`) + `"`
	}
	return text
}

// withoutControls keeps text from steering a terminal or starting a row. Tabs and line breaks still separate words.
func withoutControls(r rune) rune {
	switch {
	case !unicode.IsControl(r):
		return r
	case unicode.IsSpace(r):
		return ' '
	}
	return -1
}
