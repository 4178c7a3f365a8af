package main

import (
	"bufio"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"github.com/transducer/transducer/model"
)

// replyWriter writes a batch of replies and flushes it.
type replyWriter interface {
	write(replies []model.Reply) error
}

func newReplyWriter(format string, console *console) replyWriter {
	if format == "csv" {
		out := bufio.NewWriter(console.out)
		_, _ = out.WriteString("user,rank,item,label,score,line\n") // a failure shows at the flush
		return csvReplies{out, console}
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
	out     *bufio.Writer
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
		user := textCell(reply.User)
		for i, item := range reply.Items {
			score := ""
			if reply.Fallback == "" {
				score = strconv.FormatFloat(float64(item.Score), 'f', -1, 32)
			}
			if _, err := fmt.Fprintf(w.out, "%s,%d,%s,%s,%s,%d\n", user, i+1, textCell(item.Item), textCell(item.Label), score, reply.Line); err != nil {
				return err
			}
		}
	}
	return w.out.Flush()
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
