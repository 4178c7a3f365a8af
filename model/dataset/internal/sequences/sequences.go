// Package sequences reads logs whose lines each hold a user and then that user's items, oldest first.
package sequences

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/transducer/transducer/model/dataset/internal/scan"
	"github.com/transducer/transducer/model/dataset/internal/schema"
)

const (
	spaces      = " "
	doubleColon = "::"
)

// Read gives the sink parts that have a record for each line. first is the file's first lines.
func Read(lines *scan.Lines, first [][]byte, options schema.Options, sink schema.PartSink) error {
	layout := options.NewLayout("line", [][]byte{[]byte("first on a line"), []byte("the rest")}, 2, func(int) [][]byte { return nil })
	options.User.Given, options.Item.Given = "1", "2"
	if err := options.Assign(layout); err != nil && len(options.Partitions) > 0 {
		return err
	} else if err != nil {
		return errors.New("each line is a user and then items, so there is no column for Options.Time, Options.Order, Options.Action, Options.Label or Options.Where")
	}
	sink.Start(layout)
	afterUser, linesAbove := afterUser(first), 0
	if options.Header != schema.NoHeader {
		linesAbove = 1 + slices.IndexFunc(first, func(line []byte) bool {
			if options.Header == schema.WithHeader {
				return !scan.IsBlank(line)
			}
			user, items := cutUser(scan.Trim(line), afterUser)
			return schema.NewRole("User", "").IsIn([][]byte{user}) && (!scan.HasDigit(items) || bytes.Contains(bytes.ToLower(items), []byte("item")))
		})
	}
	return schema.AddRanges(lines, sink, func(ctx context.Context, lines *scan.Lines, records schema.BatchSink) error {
		return readLines(ctx, lines, linesAbove, afterUser, records)
	})
}

func readLines(ctx context.Context, lines *scan.Lines, linesAbove int, afterUser string, sink schema.Records) error {
	fields := []schema.Field{{}, {IsList: true}}
	return lines.Each(ctx, func(line []byte) (err error) {
		if lines.Number <= linesAbove || scan.IsComment(line) || len(bytes.Trim(line, ",;|\t ")) == 0 {
			return nil
		}
		user, items := cutUser(line, afterUser)
		fields[0].Values = append(fields[0].Values[:0], user)
		if fields[1].Values, err = scan.SplitList(fields[1].Values[:0], items); err != nil {
			return err
		}
		return sink.AddFields(fields, lines.Number)
	})
}

// afterUser finds what ends the user on most lines: the items may be separated by something else.
func afterUser(first [][]byte) string {
	rows, votes, best := scan.Filled(first), map[string]int{}, spaces
	for _, line := range rows {
		found, at := spaces, len(line)
		for _, separator := range []string{doubleColon, "\t", ": ", ";", "|", ","} {
			if i := bytes.Index(line, []byte(separator)); i >= 0 && i < at {
				found, at = separator, i
			}
		}
		// In "17 4,5" the user is 17, and in "Ann Lee,4,5" she is Ann Lee.
		if word, _, more := bytes.Cut(scan.Trim(line[:at]), []byte(spaces)); more && found != "\t" && scan.HasDigit(word) {
			found = spaces
		}
		if !bytes.Contains(scan.Trim(line), []byte(found)) {
			continue
		}
		if votes[found]++; votes[found] > votes[best] {
			best = found
		}
	}
	return best
}

func cutUser(line []byte, afterUser string) (user, items []byte) {
	switch afterUser {
	case spaces:
		line = scan.Trim(line)
	case doubleColon:
		line, afterUser = bytes.ReplaceAll(line, []byte(doubleColon), []byte("\t")), "\t"
	}
	user, items, _ = bytes.Cut(line, []byte(afterUser))
	user, _ = scan.Unquote(scan.Trim(user))
	// Quotes are around the whole list only if there are no others.
	if inside, quoted := scan.Unquote(bytes.TrimRight(scan.Trim(items), ",;|")); quoted && !bytes.ContainsAny(inside, `"'`) {
		items = inside
	}
	return user, scan.Trim(items)
}
