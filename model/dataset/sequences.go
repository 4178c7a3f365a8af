package dataset

import (
	"bytes"
	"context"
	"errors"
	"slices"
)

// readSequences reads lines that each hold a user and then that user's items, oldest first.
func (r *reader) readSequences(ctx context.Context, lines *lines, first sample) error {
	if o := r.options; o.Action != "" || o.Label != "" && o.Labels == "" || len(o.Where)+len(o.Columns) > 0 || o.Time != "" && o.Time != noTimeColumn {
		return errors.New("each line is a user and then items, so there is no column for --time, --action, --label or --where")
	}
	r.start(&layout{
		header: [][]byte{[]byte("first on a line"), []byte("the rest")}, width: 2,
		item: 1, time: absent, timeOfDay: absent, action: absent, label: absent,
	}, "line")
	afterUser, linesAbove := first.afterUser(), 0
	if r.options.Header != noHeader {
		linesAbove = 1 + slices.IndexFunc(first, func(line []byte) bool {
			if r.options.Header == withHeader {
				return !isBlank(line)
			}
			user, items := cutUser(trim(line), afterUser)
			return rolesOf(Options{}, nil).user.matches([][]byte{user}) != nil && (!digitRuns.Match(items) || bytes.Contains(bytes.ToLower(items), []byte("item")))
		})
	}
	fields := []field{{}, {isList: true}}
	return lines.each(ctx, func(line []byte) error {
		if lines.number <= linesAbove || isComment(line) || len(bytes.Trim(line, ",;|\t ")) == 0 {
			return nil
		}
		user, items := cutUser(line, afterUser)
		fields[0].values, fields[1].values = append(fields[0].values[:0], user), splitList(fields[1].values[:0], items)
		return r.addFields(fields, lines.number)
	})
}

// afterUser finds what ends the user on most lines: the items may be separated by something else.
func (s sample) afterUser() string {
	rows, votes, best := s.rows(), map[string]int{}, spaces
	for _, line := range rows {
		found, at := spaces, len(line)
		for _, separator := range []string{doubleColon, "\t", ": ", ";", "|", ","} {
			if i := bytes.Index(line, []byte(separator)); i >= 0 && i < at {
				found, at = separator, i
			}
		}
		// In "17 4,5" the user is 17, and in "Ann Lee,4,5" she is Ann Lee.
		if word, _, more := bytes.Cut(trim(line[:at]), []byte(spaces)); more && found != "\t" && digitRuns.Match(word) {
			found = spaces
		}
		if !bytes.Contains(trim(line), []byte(found)) {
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
		line = trim(line)
	case doubleColon:
		line, afterUser = bytes.ReplaceAll(line, []byte(doubleColon), []byte("\t")), "\t"
	}
	user, items, _ = bytes.Cut(line, []byte(afterUser))
	user, _ = unquote(trim(user))
	// Quotes are around the whole list only if there are no others.
	if inside, quoted := unquote(bytes.TrimRight(trim(items), ",;|")); quoted && !bytes.ContainsAny(inside, `"'`) {
		items = inside
	}
	return user, trim(items)
}
