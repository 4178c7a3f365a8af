package schema

import (
	"fmt"
	"slices"
	"strings"
)

// ItemRoles are those of a table of items. given names its column of ids, logs names that of the log, and label that of the names.
func ItemRoles(given, logs, label string) Roles {
	usual := slices.Concat([][]string{{plainName(logs)}}, usualNames["Item"][:1], [][]string{{"id"}}, usualNames["Item"][1:2])
	return Roles{Item: Role{strings.TrimSpace(given), "CatalogueItem", usual}, Label: Role{label, "Label", usualLabels}}
}

// NameByPosition names the columns of a table of items that has no header. MovieLens's has a title and then genres.
func (l *Layout) NameByPosition(isMovieLens bool) {
	for column := range l.Width {
		l.names[column] = fmt.Append(nil, "column", column+1)
	}
	if l.Width > 1 {
		l.names[1] = []byte("title")
	}
	if l.Width == 3 && isMovieLens {
		l.names[2] = []byte("genres")
	}
}

// RawName is a column's name as the file has it.
func (l *Layout) RawName(column int) string { return string(l.names[column]) }

// assignItems finds the item of a table of items, and keeps its label or else every other column that has a name.
func (o Options) assignItems(l *Layout) (err error) {
	if l.Item, err = o.Item.Find(l); err != nil {
		return err
	} else if l.Item == Absent {
		return fmt.Errorf("no item %w among %s; name it with Options.CatalogueItem", ErrNoColumn, l.ListNames())
	}
	if o.OnlyLabels {
		if l.Label, err = o.Label.Find(l); err == nil && l.Label == Absent {
			err = fmt.Errorf("no label %w among %s; name it with Options.Label", ErrNoColumn, l.ListNames())
		}
		l.Kept = []int{l.Label}
		return err
	}
	for column, name := range l.names {
		// pandas writes its index without a name, or with one of these.
		if text := string(name); column != l.Item && plainName(text) != "" && !strings.HasPrefix(text, "Unnamed: ") && !strings.HasPrefix(text, "__index_level_") {
			l.Kept = append(l.Kept, column)
		}
	}
	return nil
}
