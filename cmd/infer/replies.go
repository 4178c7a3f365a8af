package main

import (
	"bufio"
	"encoding/csv"
	"fmt"
	"regexp"
	"strconv"

	"github.com/transducer/transducer/model"
)

// replyWriter writes a batch of replies and flushes it.
type replyWriter interface {
	write(replies []model.Reply) error
}

func newReplyWriter(format string, console *console) replyWriter {
	if format == "csv" {
		rows := csv.NewWriter(console.out)
		_ = rows.Write([]string{"user", "rank", "item", "label", "score", "line"}) // a failure shows at the flush
		return csvReplies{rows, console}
	}
	return jsonReplies{bufio.NewWriter(console.out)}
}

type jsonReplies struct{ out *bufio.Writer }

func (w jsonReplies) write(replies []model.Reply) error {
	encoder := jsonEncoder(w.out)
	for _, reply := range replies {
		if err := encoder.Encode(reply); err != nil {
			return err
		}
	}
	return w.out.Flush()
}

// csvReplies sends to stderr what a row has no place for.
type csvReplies struct {
	rows    *csv.Writer
	console *console
}

func (w csvReplies) write(replies []model.Reply) error {
	for _, reply := range replies {
		if reply.Err != nil {
			w.console.notef("line %d: %v", reply.Line, reply.Err)
		}
		if len(reply.Unknown) > 0 {
			w.console.warn("items that the model does not know were skipped; --output jsonl lists them")
		}
		for _, field := range reply.Ignored {
			w.console.warn(fmt.Sprintf("the field %q is ignored", field))
		}
		for i, item := range reply.Items {
			score := ""
			if reply.Fallback == "" {
				score = strconv.FormatFloat(float64(item.Score), 'f', -1, 32)
			}
			row := []string{textCell(reply.User), strconv.Itoa(i + 1), textCell(item.Item), textCell(item.Label), score, strconv.Itoa(reply.Line)}
			if err := w.rows.Write(row); err != nil {
				return err
			}
		}
	}
	w.rows.Flush()
	return w.rows.Error()
}

var (
	formulaStart    = regexp.MustCompile(`^'*[\t\r]|^'*\s*[=+\-@]`)
	negativeInteger = regexp.MustCompile(`^-\d+$`)
)

// textCell puts an apostrophe before text that a spreadsheet would run as a
// formula. Text that looks so escaped gets one too, so this can be undone.
func textCell(text string) string {
	if formulaStart.MatchString(text) && !negativeInteger.MatchString(text) {
		return "'" + text
	}
	return text
}
